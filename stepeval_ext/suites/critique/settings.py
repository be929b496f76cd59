"""The settings of the critique task."""

from typing import Annotated, Literal

from pydantic import Field

from stepeval_ext.sdk import AcceptsNone, Location, Lowercase, ModelName
from stepeval_ext.suites.common.settings import ManifestSettings


class CritiqueSettings(ManifestSettings):
    critique_form: Annotated[Literal["single", "blind"], Lowercase] = Field(
        default="single", description="single or blind"
    )
    """`blind` hides the instruction until the judge has described the edit. It takes two calls."""
    critique_weights: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="a file that `stepeval calibrate` wrote"
    )
    """Weights from `stepeval calibrate`."""
    caption_model: ModelName = None
    """A sentence-transformers model. Default: all-MiniLM-L6-v2 if all rows are English, else
    paraphrase-multilingual-MiniLM-L12-v2."""
    fluency_model: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="the checkpoint file of FENSE's error detector"
    )
    """FENSE's `echecker_clotho_audiocaps_base.ckpt`, which adds FENSE for English."""
