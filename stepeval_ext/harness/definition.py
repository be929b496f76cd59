"""A task as its YAML defines it, and the engine's `Task` that is built from that."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval.config.task import TaskConfig
from pydantic_core import to_jsonable_python

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import refuse_keys, without_secrets
from stepeval_ext.core.settings import Settings, SettingsSource
from stepeval_ext.core.setup import TaskSetup
from stepeval_ext.core.tasks import LoadItems, MakeProtocol, MakeScorecard, Task, TaskContext
from stepeval_ext.harness.task_files import FunctionName, check_task_file, read_task_file
from stepeval_ext.suites.common.added_metrics import with_added_metrics

FUNCTIONS = ("items", "audio_generation", "judge_metric")


@dataclass(frozen=True)
class TaskDefinition:
    name: str
    version: Any
    yaml_path: Path | None
    functions: Mapping[str, str]
    """The text of the file's `!function` tags, by key."""
    options: Mapping[str, Any]
    own_settings: SettingsSource
    load_items: LoadItems
    make_protocol: MakeProtocol
    make_scorecard: MakeScorecard

    @classmethod
    def from_config(cls, config: Mapping[str, Any], yaml_path: Path | None) -> "TaskDefinition":
        """Check a YAML's keys. Its functions have been imported, and `metadata` is its own."""
        where = str(yaml_path or config.get("task"))
        for name in config.keys() - {*TaskConfig.__dataclass_fields__, *FUNCTIONS, "class"}:
            raise InputError(
                f"{where}: unknown key '{name}'. Settings go under metadata, and subset, rows, "
                "labels and prompt under dataset_kwargs."
            )
        for name in FUNCTIONS:
            if not callable(config.get(name)):
                raise InputError(
                    f"{where}: '{name}' must name a function with !function. Copy that line from "
                    "one of stepeval's tasks, and select the task by name with --include_path."
                )
        for name in ("metadata", "dataset_kwargs"):
            if not isinstance(config.get(name) or {}, Mapping):
                raise InputError(f"{where}: '{name}' must be a mapping, as in key: value.")
        metadata = dict(config.get("metadata") or {})
        refuse_keys(metadata, where)
        return cls(
            config["task"],
            metadata.pop("version", 0),
            yaml_path,
            function_names(yaml_path) if yaml_path else {},
            dict(config.get("dataset_kwargs") or {}),
            SettingsSource(where, metadata, shared=True),
            *(config[name] for name in FUNCTIONS),
        )

    @classmethod
    def from_file(cls, path: Path) -> "TaskDefinition":
        check_task_file(path)
        config = read_task_file(path)
        named = {n: f for n in FUNCTIONS if isinstance(f := config.get(n), FunctionName)}
        return cls.from_config(config | {n: function.load() for n, function in named.items()}, path)

    def context(self, settings: Settings, trial: bool = False) -> TaskContext:
        return TaskContext(self.name, self.yaml_path, self.options, settings, trial)

    def build(self, settings: Settings, trial: bool, load_items: LoadItems | None = None) -> Task:
        """Call the three functions of the YAML. `load_items` replaces the first."""
        context = self.context(settings, trial)
        protocol, item_set = self.make_protocol(context), (load_items or self.load_items)(context)
        scorecard = with_added_metrics(self.make_scorecard(context, item_set), context)
        options = without_secrets(to_jsonable_python(self.options, fallback=str))
        file = self.yaml_path and self.yaml_path.absolute()
        setup = TaskSetup(file=file, functions=self.functions, options=options)
        return Task(self.name, str(self.version), settings, item_set, protocol, scorecard, setup)


def function_names(file: Path) -> dict[str, str]:
    config = read_task_file(file)
    return {key: f.name for key in FUNCTIONS if isinstance(f := config.get(key), FunctionName)}
