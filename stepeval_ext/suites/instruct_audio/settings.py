"""The settings of the InstructAudio tasks."""

from typing import Annotated

from pydantic import Field

from stepeval_ext.sdk import AcceptsNone, Location, ModelName
from stepeval_ext.suites.common.settings import ManifestSettings, SpeechModelSettings


class InstructAudioSettings(ManifestSettings, SpeechModelSettings):
    emotion_model: ModelName = None
    dtw: bool = Field(default=False, description="true or false")
    songeval: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="SongEval's result.json, or its checkout"
    )
    songeval_python: Annotated[str | None, AcceptsNone] = Field(
        default=None, description="an interpreter, or its environment's folder"
    )
