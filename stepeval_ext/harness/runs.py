"""The steps of a run that `lm_eval` and the Python API share."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from lm_eval.utils import sanitize_model_name, simple_parse_args_string

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import RunRecord
from stepeval_ext.core.secrets import keys_set, public_arguments
from stepeval_ext.core.settings import SKIP, Settings
from stepeval_ext.engine.clip_state import Rows
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.incomplete import raise_if_incomplete
from stepeval_ext.io.console import notice, warn
from stepeval_ext.io.files import user_path
from stepeval_ext.io.records import noting_unfinished, write_record
from stepeval_ext.report.gate.early_stop import EarlyStop
from stepeval_ext.report.summary import run_warnings
from stepeval_ext.systems.arguments import as_typed


def as_mapping(value: object, where: str, numbers_as_typed: bool = False) -> dict[str, Any]:
    """Return a mapping, or parse text such as that of `--model_args` into one."""
    if isinstance(value, str):
        value = as_typed(simple_parse_args_string(value), [value] if numbers_as_typed else [])
    if not isinstance(value, Mapping | None):
        raise InputError(f"{where} must be a mapping of names to values, as in key: value.")
    return {str(key): entry for key, entry in (value or {}).items()}


def public_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings as lm-eval may write them. Only a judge's options can hold any text."""
    return {
        name: public_arguments(_parsed(value)) if name.endswith("judge_options") else value
        for name, value in metadata.items()
    }


def _parsed(value: object) -> object:
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(value)  # type: ignore[arg-type]
    return value


def folder_name(system_name: str) -> str:
    # A name made of dots would lead out of the output folder.
    return re.sub(r"^\.+$", "_", system_name)


def record_folder(output_path: Path, system_name: str) -> Path:
    """Return the folder in which lm-eval writes its results, given `--output_path`."""
    if output_path.suffix == ".json":
        return output_path.parent
    return output_path / str(sanitize_model_name(folder_name(system_name)))


def unfinished(
    output_path: str | Path | None, name: str, tasks: object
) -> AbstractContextManager[None]:
    """Note under `--output_path` that a run is going on. `name` is empty until it is known."""
    if not output_path:
        return nullcontext()
    output = user_path(output_path).absolute()
    return noting_unfinished(record_folder(output, ""), record_folder(output, name), tasks)


def trial_settings(settings: Sequence[Settings]) -> list[Settings]:
    """Change the settings so that the trial calls no service, and say so."""
    notice("TRIAL: no --model_args were given, so this runs on stepeval's own clips, offline.")
    for key in keys_set():
        notice(f"{key} is set, but the trial does not use it and spends no money.")
    offline = {"judge_adapter": None, "protocol": "iterative"}
    return [
        each.model_copy(update=offline | {"judge": SKIP if each.judge == SKIP else "acoustic"})
        for each in settings
    ]


def run_rows(evaluation: Evaluation, rows: Rows, folder: Path) -> tuple[RunRecord, Path]:
    """Run the rows, write the record in `folder`, print its warnings, and raise if it failed."""
    with_baseline = {t.name: t.settings for t in evaluation.tasks if t.settings.baseline}
    record = evaluation.run(rows, EarlyStop(with_baseline) if with_baseline else None)
    path = write_record(record, folder)
    # First, because after a wrong key a list of every affected clip would hide the cause.
    evaluation.raise_for_bad_input()
    for warning in run_warnings(record):
        warn(warning)
    raise_if_incomplete(record, path, evaluation.stop_reason, bool(evaluation.shard))
    evaluation.finish()
    if stop := evaluation.stop_reason:
        warn(f"the run stopped, {stop}. Run the same command again for the rest.")
    if shard := evaluation.shard:
        notice(f"shard {shard} is made. After the last, run without shard= to score the whole.")
    for task in record.tasks if evaluation.scores_clips else ():
        if not task.judged:
            notice(f"{task.name} has no scores: judge=skip or skip_metrics leaves it no metric.")
    return record, path
