"""The settings of the Ming-Freeform-Audio-Edit tasks."""

from stepeval_ext.suites.common.settings import FaithfulSettings, ManifestSettings


class MingEditSettings(ManifestSettings, FaithfulSettings):
    """It has only the shared settings."""
