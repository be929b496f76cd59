"""The names that a suite may import. They are public, and docs/add-a-benchmark.md explains them."""

from stepeval_ext.core.digests import digest
from stepeval_ext.core.edits import INSTRUCTION, ORIGINAL, UNCHANGED, asked_amount, edit_request
from stepeval_ext.core.errors import InputError, nearest, suggest
from stepeval_ext.core.items import (
    TEXT_LABEL,
    Clip,
    EditRequest,
    GenerateRequest,
    Item,
    ItemSet,
    plain_request,
)
from stepeval_ext.core.judging import JudgeRequest, ListenerQuestion, Question
from stepeval_ext.core.languages import language_name
from stepeval_ext.core.measures import (
    LocalModel,
    Measure,
    MeasureRequest,
    MeasureSpec,
    MeasureValue,
)
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.reasoning import without_reasoning
from stepeval_ext.core.scorecards import (
    Criterion,
    MetricValues,
    Scorecard,
    ScoringContext,
    failure_values,
    judged_criterion,
)
from stepeval_ext.core.settings import (
    SKIP,
    AcceptsNone,
    Amount,
    Location,
    Lowercase,
    ModelName,
    Settings,
    SuiteSettings,
)
from stepeval_ext.core.tags import TAG, without_tags
from stepeval_ext.core.tasks import GenerationProtocol, OneClip, TaskContext
from stepeval_ext.io.console import format_list, notice, pluralize, warn
from stepeval_ext.io.files import user_path, write_atomically
from stepeval_ext.io.manifests import audio_path, is_audio_name, written_path
from stepeval_ext.io.rows import (
    FirstSpellings,
    Row,
    finite_number,
    normalize_name,
    read_object,
    read_rows,
    read_text,
    require_in_all_or_none,
)
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.common.downloads import PinnedRepository, hub_dataset
from stepeval_ext.suites.common.manifests import with_ids
from stepeval_ext.suites.common.parsing import read_boolean, read_field
from stepeval_ext.suites.common.settings import ManifestSettings

__all__ = [
    "INSTRUCTION",
    "ORIGINAL",
    "SKIP",
    "TAG",
    "TEXT_LABEL",
    "UNCHANGED",
    "AcceptsNone",
    "Amount",
    "Clip",
    "Criterion",
    "EditRequest",
    "FirstSpellings",
    "GenerateRequest",
    "GenerationProtocol",
    "InputError",
    "Item",
    "ItemSet",
    "JudgeRequest",
    "ListenerQuestion",
    "LocalModel",
    "Location",
    "Lowercase",
    "ManifestSettings",
    "Measure",
    "MeasureRequest",
    "MeasureSpec",
    "MeasureValue",
    "Metric",
    "MetricValues",
    "ModelName",
    "OneClip",
    "PinnedRepository",
    "Question",
    "Row",
    "Scorecard",
    "ScoringContext",
    "Settings",
    "SuiteSettings",
    "TaskContext",
    "asked_amount",
    "audio_path",
    "digest",
    "edit_request",
    "failure_values",
    "find_model",
    "finite_number",
    "format_list",
    "hub_dataset",
    "is_audio_name",
    "judged_criterion",
    "language_name",
    "nearest",
    "normalize_name",
    "notice",
    "plain_request",
    "pluralize",
    "read_boolean",
    "read_field",
    "read_object",
    "read_rows",
    "read_text",
    "require_in_all_or_none",
    "suggest",
    "user_path",
    "warn",
    "with_ids",
    "without_reasoning",
    "without_tags",
    "write_atomically",
    "written_path",
]
