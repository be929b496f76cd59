"""The settings of the AudioRole task."""

from stepeval_ext.sdk import ModelName
from stepeval_ext.suites.common.settings import ManifestSettings, SpeechModelSettings


class AudioRoleSettings(ManifestSettings, SpeechModelSettings):
    aesthetics_model: ModelName = None
    """The model for `aq`. Default: `facebook/audiobox-aesthetics`."""
