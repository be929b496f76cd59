"""The settings that several suites have."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from stepeval_ext.core.settings import AcceptsNone, Amount, ModelName, SuiteSettings


class ManifestSettings(SuiteSettings):
    manifest: Annotated[Path | None, AcceptsNone] = Field(
        default=None, description="the file of the task's items, or sample"
    )


class SpeechModelSettings(SuiteSettings):
    asr_model: ModelName = None
    speaker_model: ModelName = None


class FaithfulSettings(SpeechModelSettings):
    max_wer: Amount = Field(default=20, description="a percentage, such as 20")
    """The highest word error with which a clip still counts for `faithful_accuracy`."""
