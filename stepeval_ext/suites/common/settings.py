"""The settings that several suites have."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from stepeval_ext.core.settings import AcceptsNone, Amount, Lowercase, ModelName, SuiteSettings


class ManifestSettings(SuiteSettings):
    manifest: Annotated[Path | None, AcceptsNone] = Field(
        default=None, description="the file of the task's items, or sample"
    )
    """The file of a task's rows, or `sample` for a few of ours."""


class SpeechModelSettings(SuiteSettings):
    asr_model: ModelName = None
    """The model that transcribes, or `file.py:Class`. Each benchmark has its own default."""
    asr_precision: Annotated[Literal["float32", "float16", "bfloat16"], Lowercase] = Field(
        default="float32", description="float32, float16 or bfloat16"
    )
    """The precision of a Whisper, Qwen3-ASR or CTC recogniser."""
    speaker_model: ModelName = None
    """The model that compares voices. Each benchmark has its own default."""


class FaithfulSettings(SpeechModelSettings):
    max_wer: Amount = Field(default=20, description="a percentage, such as 20")
    """The highest word error, in percent, of a faithful clip."""
