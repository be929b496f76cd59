"""lm-eval's `evaluate`, when the run has our tasks: connects its model and tasks to the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import RunRecord
from stepeval_ext.core.secrets import public_arguments, redact, refuse_keys
from stepeval_ext.core.settings import Settings, SettingsSource, environment, resolve
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.harness import context
from stepeval_ext.harness.flags import check_flags, settings_from_flags
from stepeval_ext.harness.model import StepevalModel
from stepeval_ext.harness.runs import as_mapping, public_metadata, run_rows, trial_settings
from stepeval_ext.harness.task import FILTER, AudioTask, to_json
from stepeval_ext.harness.task_files import TaskIndex
from stepeval_ext.io.console import notice, warn
from stepeval_ext.io.files import require_writable
from stepeval_ext.report.summary import marked_name, run_summary
from stepeval_ext.report.wandb_log import log_to_wandb

Results = dict[str, Any]


def evaluate_with_our_tasks(
    call_original: Callable[..., Results], arguments: Mapping[str, Any], all_tasks: list[Any]
) -> Results:
    """Run lm-eval's `evaluate`, with an `Evaluation` answering the requests of our tasks.

    Args:
        call_original: Calls lm-eval's function, with any arguments replaced.
        arguments: That function's arguments, by name.
        all_tasks: Every task of the run, ours and others.
    """
    model = _our_model(arguments["lm"])
    names = [task.task_name for task in all_tasks]
    _check_row_choice(arguments.get("limit"), arguments.get("samples"), names)
    tasks = {task.task_name: task for task in all_tasks if isinstance(task, AudioTask)}
    others = [name for name in names if name not in tasks]
    command, dry_run = context.current_command.get(), context.dry_run.get()
    if command:
        command.began = True

    # With no system, a dry run is for the real rows and judge, and clips that are not made yet.
    trial = model.system.trial and not dry_run
    settings = [_task_settings(task, model, tasks, bool(others)) for task in tasks.values()]
    settings = trial_settings(settings) if trial else settings
    prepared = [task.prepare(s, trial) for task, s in zip(tasks.values(), settings, strict=True)]
    if others and dry_run != "estimate":
        model.text_model(others[0])  # if it cannot be loaded, nothing has been made or paid for
    score = not all(task.predict_only for task in tasks.values())

    with Evaluation(settings[0], model.system, prepared, score) as evaluation:
        if dry_run == "fetch":
            fetched = [*evaluation.fetch(), *(f"{name} and its model" for name in others)]
            raise context.DryRunFinished(fetched)
        output = (command and command.output) or settings[0].cache_dir / "records"
        require_writable(output, "Choose another --output_path.")
        responder = _Responder(evaluation, tasks, output)
        changes: dict[str, Any] = {"lm": model}
        # An estimate and a shard do not need the answers of other tasks.
        if others and (dry_run or evaluation.shard):
            changes["task_dict"] = {**arguments["task_dict"], "tasks": tasks, "groups": {}}
        with model.responding(tasks, responder.respond):
            results = call_original(**changes)
    _add_to_results(results, responder.record, responder.path)
    if command:
        command.record = responder.record
        command.summary = run_summary(responder.record, responder.path)
        if command.wandb_args:
            _log_to_wandb(responder.record, command.wandb_args.get("step"))
    return results


def _log_to_wandb(record: RunRecord, step: int | None) -> None:
    try:
        log_to_wandb(record, step)
    except Exception as error:  # noqa: BLE001 (lm-eval has not written its results yet)
        warn(f"the run is not logged to Weights & Biases: {redact(str(error))}")


def hide_arguments(results: Results) -> None:
    """Leave only the public form of the arguments in results that the caller may upload."""
    given = as_mapping(results["config"]["model_args"], "model_args")
    results["config"]["model_args"] = shown = public_arguments(given)
    for config in results["configs"].values():
        metadata = public_metadata(config.get("metadata") or {})
        config["metadata"] = metadata | {name: shown[name] for name in shown.keys() & metadata}


class _Responder:
    """Runs the evaluation when lm-eval asks the model, which it does once, for all tasks."""

    record: RunRecord
    path: Path

    def __init__(
        self, evaluation: Evaluation, tasks: Mapping[str, AudioTask], output: Path
    ) -> None:
        self._evaluation, self._tasks, self._output = evaluation, tasks, output

    def respond(self, requests: Sequence[Instance]) -> list[str]:
        """Score the requested rows, and return each row's clips as JSON."""
        evaluation, rows = self._evaluation, dict[str, list[Item]]()
        for request in requests:
            item = self._tasks[request.task_name].items[request.doc["id"]]
            rows.setdefault(request.task_name, []).append(item)
        if context.dry_run.get():
            raise context.DryRunFinished(evaluation.estimate(rows))
        self.record, self.path = run_rows(evaluation, rows, self._output)
        for task in self.record.tasks:
            self._tasks[task.name].set_record(task)
        return [_clips_json(self._tasks[r.task_name].outcomes[r.doc["id"]]) for r in requests]


def _clips_json(outcomes: Sequence[Outcome]) -> str:
    clips = [
        {"iteration": each.iteration, "clip" if each.clip else "failure": made}
        for each in outcomes
        if (made := each.clip or each.failure)
    ]
    return to_json(clips)


def _our_model(model: Any) -> StepevalModel:
    if isinstance(model, CachingLM):
        notice("--use_cache is not used: it cannot tell systems apart. The store does its job.")
        model = model.lm
    if not isinstance(model, StepevalModel):
        raise context.wrong_model_error(type(model).__name__)
    return model


def _check_row_choice(limit: float | None, samples: object, tasks: Sequence[str]) -> None:
    """Raise for mistakes that lm-eval would ignore, after which every row would be paid for."""
    if limit is not None and limit <= 0:
        raise InputError(f"--limit is {limit:g}. Give a number above 0, or leave it out.")
    if not isinstance(samples, Mapping | None):
        raise InputError(
            f'--samples must be JSON, or a file of it, such as {{"{tasks[0]}": [0, 5]}}.'
        )
    for name in (samples or {}).keys() - set(tasks):
        raise InputError(
            f"--samples names '{name}', which is not a task of this run. {suggest(name, tasks)}"
        )


def _task_settings(
    task: AudioTask, model: StepevalModel, tasks: Mapping[str, AudioTask], shared: bool
) -> Settings:
    """Separate the sources of settings that lm-eval has merged, and resolve them.

    `shared` says that the run has other tasks too, whose metadata must be accepted.
    """
    if command := context.current_command.get():
        sources = command.sources
    else:
        call = context.call_arguments.get() or {}
        check_flags(call, "text_model" in model.arguments)
        arguments = {n: getattr(value, "number", value) for n, value in model.arguments.items()}
        arguments["trust_remote_code"] = True
        metadata = {
            key: value
            for key, value in task.run_metadata.items()
            if key not in arguments or arguments[key] != value
        }
        given = (call.get("metadata") or {}, metadata)
        sources = [SettingsSource("metadata", values) for values in given]
        for source in sources:
            refuse_keys(source.values, source.name)
        sources.append(settings_from_flags(call))
    in_yaml = task.definition.own_settings
    sources = [*(replace(source, shared=shared) for source in sources), environment(), in_yaml]
    # Finding the groups takes a moment, and most runs name none.
    has_owner = any("." in str(key) for source in sources for key in source.values)
    groups = TaskIndex(task.include_paths).groups if has_owner else {}
    return resolve(sources, task.task_name, [*tasks, *task.known_tasks], groups)


def _add_to_results(results: Results, record: RunRecord, path: Path) -> None:
    """Add what lm-eval lacks: clustered errors, intervals, signatures and the record's path."""
    for task in record.tasks:
        row = results["results"][task.name]
        if (name := marked_name(task)) != task.name:
            row["alias"] = name
        results["n-samples"][task.name]["original"] = task.total_items
        row["sample_len"] = results["n-samples"][task.name]["effective"] = len(task.items)
        for name, score in task.scores.items():
            row[f"{name}_stderr,{FILTER}"] = "N/A" if score.stderr is None else score.stderr
    results["stepeval"] = {
        "trial": record.trial,
        "signatures": {task.name: str(task.signature) for task in record.tasks},
        "intervals": {
            task.name: {name: [score.low, score.high] for name, score in task.scores.items()}
            for task in record.tasks
        },
        "decisions": {task.name: list(map(asdict, task.decisions)) for task in record.tasks},
        "record": str(path),
    }
