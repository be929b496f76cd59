"""The settings of the critique task."""

from typing import Annotated, Literal

from pydantic import Field

from stepeval_ext.sdk import AcceptsNone, Location, Lowercase, ModelName
from stepeval_ext.suites.common.settings import ManifestSettings


class CritiqueSettings(ManifestSettings):
    critique_form: Annotated[Literal["single", "blind"], Lowercase] = Field(
        default="single", description="single or blind"
    )
    critique_weights: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="a file that `stepeval calibrate` wrote"
    )
    caption_model: ModelName = None
    fluency_model: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="the checkpoint file of FENSE's error detector"
    )
