"""The settings of the InstructAudio tasks."""

from typing import Annotated

from pydantic import Field

from stepeval_ext.sdk import AcceptsNone, Location, ModelName, RunsCode
from stepeval_ext.suites.common.settings import ManifestSettings, SpeechModelSettings


class InstructAudioSettings(ManifestSettings, SpeechModelSettings):
    emotion_model: ModelName = None
    """A FunASR or transformers model. Default: `emotion2vec/emotion2vec_plus_large`."""
    dtw: bool = Field(default=False, description="true or false")
    """Align each clip with its recording before the distortions."""
    songeval: Annotated[Location | None, AcceptsNone, RunsCode] = Field(
        default=None, description="SongEval's result.json, or its checkout"
    )
    """SongEval's checkout, or its `result.json` with `system=files`."""
    songeval_python: Annotated[str | None, AcceptsNone, RunsCode] = Field(
        default=None, description="an interpreter, or its environment's folder"
    )
    """The interpreter for that checkout. Default: stepeval's."""
