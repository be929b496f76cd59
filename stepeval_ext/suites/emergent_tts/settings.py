"""The settings of EmergentTTS-Eval."""

from stepeval_ext.suites.common.settings import ManifestSettings, SpeechModelSettings


class EmergentTtsSettings(ManifestSettings, SpeechModelSettings):
    """EmergentTTS-Eval has only the shared settings."""
