"""AudioRole (Li et al., arXiv:2509.23435): answering aloud, in a character's voice and manner.

These three functions are what its YAML file names.
"""

from dataclasses import replace
from pathlib import Path
from typing import cast

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import GenerateRequest, Item, ItemSet, plain_request
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.tasks import GenerationProtocol, TaskContext
from stepeval_ext.suites.audiorole.scorecard import scorecard
from stepeval_ext.suites.audiorole.turns import CONTEXT, QUESTION, read_turns
from stepeval_ext.suites.common.manifests import OneClip, own_manifest

__all__ = ["answer_aloud", "judge_metric", "load_items"]

_SAMPLE = Path(__file__).with_name("sample") / "turns.jsonl"
_UNUSED = cast(str, None)  # what systems are promised for a field that a suite does not use


def load_items(context: TaskContext) -> ItemSet:
    if context.options:
        raise InputError(
            f"{context.yaml_path or context.name}: this task takes no dataset_kwargs. Settings, "
            "such as manifest, go under metadata."
        )
    with own_manifest(context, _SAMPLE) as path:
        return ItemSet(read_turns(path), subset_names=(context.name,))


def answer_aloud(context: TaskContext) -> GenerationProtocol:
    return OneClip(_request)


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    return scorecard(context)


def _request(item: Item) -> GenerateRequest:
    return replace(
        plain_request(item),
        text=_UNUSED,
        lang=item.lang or _UNUSED,
        question_audio=str(item.inputs[QUESTION].path),
        context=item.details.get(CONTEXT),
        target=item.label,
    )
