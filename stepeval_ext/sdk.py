"""The names that a suite may import. They are public, and docs/add-a-benchmark.md explains them."""

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, EditRequest, GenerateRequest, Item, ItemSet, plain_request
from stepeval_ext.core.judging import JudgeRequest, Question
from stepeval_ext.core.measures import Measure, MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, Scorecard, ScoringContext, judged_criterion
from stepeval_ext.core.settings import SuiteSettings
from stepeval_ext.core.tasks import GenerationProtocol, OneClip, TaskContext
from stepeval_ext.io.manifests import audio_path
from stepeval_ext.io.rows import Row, read_rows, read_text
from stepeval_ext.suites.common.downloads import PinnedRepository, hub_dataset
from stepeval_ext.suites.common.manifests import with_ids
from stepeval_ext.suites.common.parsing import read_boolean, read_field
from stepeval_ext.suites.common.settings import ManifestSettings

__all__ = [
    "Clip",
    "Criterion",
    "EditRequest",
    "GenerateRequest",
    "GenerationProtocol",
    "InputError",
    "Item",
    "ItemSet",
    "JudgeRequest",
    "ManifestSettings",
    "Measure",
    "MeasureRequest",
    "MeasureSpec",
    "Metric",
    "OneClip",
    "PinnedRepository",
    "Question",
    "Row",
    "Scorecard",
    "ScoringContext",
    "SuiteSettings",
    "TaskContext",
    "audio_path",
    "digest",
    "hub_dataset",
    "judged_criterion",
    "plain_request",
    "read_boolean",
    "read_field",
    "read_rows",
    "read_text",
    "with_ids",
]
