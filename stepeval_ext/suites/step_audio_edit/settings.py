"""The settings of the Step-Audio-Edit tasks."""

from pydantic import Field

from stepeval_ext.sdk import Amount
from stepeval_ext.suites.common.settings import SpeechModelSettings


class StepAudioEditSettings(SpeechModelSettings):
    measures: bool = Field(default=False, description="true or false")
    """Add `wer`, `voice_similarity` and `faithful_accuracy`."""
    max_wer: Amount = Field(default=20, description="a percentage, such as 20")
    """The highest word error, in percent, of a faithful clip."""
