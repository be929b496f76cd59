"""The settings of the Seed-TTS tasks."""

from stepeval_ext.suites.common.settings import ManifestSettings, SpeechModelSettings


class SeedTtsSettings(ManifestSettings, SpeechModelSettings):
    """Seed-TTS has only the shared settings."""
