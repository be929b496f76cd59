"""Builds a task again from its record, so that its clips can be scored as they were."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import ItemSet
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.settings import (
    ROW_FILTERS,
    Settings,
    SettingsSource,
    environment,
    resolve,
    suite_fields,
)
from stepeval_ext.core.setup import JUDGE_SETTINGS, TASK_SETTINGS, without_addresses
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.core.tasks import Task
from stepeval_ext.harness.definition import TaskDefinition, function_names
from stepeval_ext.harness.task_files import TaskIndex
from stepeval_ext.io.console import format_list, only_warnings
from stepeval_ext.io.files import user_path
from stepeval_ext.io.hashes import file_sha256
from stepeval_ext.judges import JUDGES
from stepeval_ext.report.task_info import own_data
from stepeval_ext.services.user_class import may_run_code

REMEDY = "If its files have moved, give them with --data_dir or --metadata NAME=VALUE."


class RecordedTasks:
    """Builds recorded tasks. A record may be someone else's, so it names no code and no address.

    Args:
        given: The settings on the command line. They win over a record's.
        include_paths: Folders with the user's own task files.
        same_judge: Whether to take the judge from each record too.
    """

    def __init__(
        self,
        given: Sequence[SettingsSource],
        include_paths: Iterable[Path] = (),
        same_judge: bool = False,
    ) -> None:
        self._given, self._same_judge = given, same_judge
        index = TaskIndex(map(user_path, include_paths))
        self._files, self._groups = index.files, index.groups

    @property
    def settings(self) -> Settings:
        """The command's own settings."""
        return resolve([*self._given, environment()], "", self._files, self._groups)

    def build(self, old: TaskRecord) -> Task:
        """Return the task with the record's metrics, or raise if it would score in another way."""
        task = self.build_whole(old)
        names = {metric.name for metric in old.metrics}.difference(task.settings.skip_metrics)
        criteria = (
            replace(criterion, metrics=metrics)
            for criterion in task.scorecard.criteria
            if (metrics := tuple(metric for metric in criterion.metrics if metric.name in names))
        )
        applied = dict.fromkeys([*ROW_FILTERS, "skip_metrics"], ())
        return replace(
            task,
            scorecard=replace(task.scorecard, criteria=tuple(criteria)),
            settings=task.settings.model_copy(update=applied),
        )

    def build_whole(self, old: TaskRecord) -> Task:
        """As `build`, but with the metrics that the run skipped too."""
        definition = self._definition(old)
        task = self._build(old, definition, {})
        # A default model may have changed since. One in a folder is signed by its hash.
        signed = _usable_settings(old.signature.metric_options)
        if models := {
            key: value
            for key, value in signed.items()
            if value != task.scorecard.options.get(key) and not value.startswith("local@")
        }:
            with suppress(InputError):
                task = self._build(old, definition, models)
        for difference in _differences(old, task):
            raise InputError(f"{old.name} cannot be scored as it was: {difference}")
        return task

    def _definition(self, old: TaskRecord) -> TaskDefinition:
        """Return the task's file, or else the recorded one with an installed task's functions."""
        setup = replace(old.setup, options=without_addresses(old.setup.options))
        if old.name in self._files:
            found = TaskDefinition.from_file(self._files[old.name])
            return replace(found, options={**found.options, **setup.options})
        for file in self._files.values():
            if setup.functions and function_names(file) == setup.functions:
                return replace(
                    TaskDefinition.from_file(file),
                    name=old.name,
                    version=old.signature.task_version,
                    yaml_path=setup.file,
                    functions=setup.functions,
                    options=setup.options,
                    own_settings=SettingsSource("the task's file", {}),
                )
        raise InputError(
            f"The task {old.name} is not installed. Give the folder of its YAML file as "
            "--include_path."
        )

    def _build(
        self, old: TaskRecord, definition: TaskDefinition, models: Mapping[str, Any]
    ) -> Task:
        recorded = SettingsSource("the run's record", {**models, **self._recorded(old)})
        sources = [*self._given, recorded, environment(), definition.own_settings]
        settings = resolve(sources, old.name, self._files, self._groups)
        # A scorecard may depend on all the task's rows. A whole run has them, so it needs no
        # manifest unless their recordings have moved.
        own_rows = ItemSet(old.items, ())
        recordings = {clip for item in old.items for clip in item.inputs.values()}
        whole = old.signature.data in (UNKNOWN, own_rows.content_digest) and all(
            file_sha256(clip.path, settings.cache_dir) == clip.sha256 for clip in recordings
        )
        with only_warnings():
            return definition.build(
                settings, old.signature.trial, (lambda _: own_rows) if whole else None
            )

    def _recorded(self, old: TaskRecord) -> dict[str, Any]:
        recorded = without_addresses(old.setup.settings)
        wanted = (*TASK_SETTINGS, "only_present", *self._judge_settings(str(recorded.get("judge"))))
        values = _usable_settings(recorded, wanted)
        folder = values.get("data_dir")
        # Another copy will do only if it has the same data, which `_differences` checks.
        has_other_copy = own_data(old) or "data_dir" in environment().values
        if folder and has_other_copy and not Path(str(folder)).is_dir():
            del values["data_dir"]
        return values

    def _judge_settings(self, recorded_judge: str) -> Sequence[str]:
        """Return the names of those to take from a record."""
        if not self._same_judge or ":" in recorded_judge:  # with a colon it is a user's class
            return ()
        # The options of a judge that is not ours may name anything, such as a server.
        is_ours = {recorded_judge, self.settings.judge} <= {*JUDGES}
        return JUDGE_SETTINGS if is_ours else ("judge",)


def _usable_settings(values: Mapping[str, Any], general: Sequence[str] = ()) -> dict[str, Any]:
    """Return these general settings and those of installed suites, unless they may run code."""
    return {
        name: value
        for name, value in values.items()
        if (name in general or suite_fields(name)) and not may_run_code(name, value)
    }


def _differences(old: TaskRecord, task: Task) -> Iterator[str]:
    signature, scorecard = old.signature, task.scorecard
    if signature.task_version not in (UNKNOWN, task.version):
        yield (
            f"the run had version {signature.task_version} of the task, and this is version "
            f"{task.version}. Run lm_eval again."
        )
    rows = {item.id: item.content() for item in task.item_set.items}
    if signature.data not in (UNKNOWN, task.item_set.content_digest) or any(
        rows.get(item.id) != item.content() for item in old.items
    ):
        yield f"the run had other rows. {REMEDY}"
    if signature.prompt not in (UNKNOWN, scorecard.prompt_digest):
        yield f"the run had another prompt. {REMEDY}"
    known = {metric.name for metric in scorecard.metrics}.union(task.settings.skip_metrics)
    if lacking := [m.name for m in old.metrics if m.name not in known and not m.informational]:
        yield f"these settings do not give {format_list(lacking)}. {REMEDY}"
