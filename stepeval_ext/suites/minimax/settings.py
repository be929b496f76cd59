"""The settings of MiniMax's task."""

from stepeval_ext.suites.common.settings import ManifestSettings, SpeechModelSettings


class MiniMaxSettings(ManifestSettings, SpeechModelSettings):
    """It has only the shared settings."""
