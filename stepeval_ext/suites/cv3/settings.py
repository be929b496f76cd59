"""The settings of the CV3-Eval tasks."""

from stepeval_ext.sdk import ModelName
from stepeval_ext.suites.common.settings import FaithfulSettings, ManifestSettings


class Cv3Settings(ManifestSettings, FaithfulSettings):
    emotion_model: ModelName = None
    """The model that hears emotions."""
