"""The settings of the Step-Audio-Edit tasks."""

from pydantic import Field

from stepeval_ext.sdk import Amount
from stepeval_ext.suites.common.settings import SpeechModelSettings


class StepAudioEditSettings(SpeechModelSettings):
    measures: bool = Field(default=False, description="true or false")
    max_wer: Amount = Field(default=20, description="a percentage, such as 20")
