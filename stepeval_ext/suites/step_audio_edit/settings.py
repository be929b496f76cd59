"""The settings of the Step-Audio-Edit tasks."""

from pydantic import Field

from stepeval_ext.suites.common.settings import FaithfulSettings


class StepAudioEditSettings(FaithfulSettings):
    measures: bool = Field(default=False, description="true or false")
    """Add `wer`, `voice_similarity` and `faithful_accuracy`."""
