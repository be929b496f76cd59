"""The lm-eval task class that every stepeval YAML names."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import datasets
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask
from lm_eval.config.task import TaskConfig
from lm_eval.tasks._yaml_loader import load_yaml

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import LoadItems, MakeProtocol, MakeScorecard, Task, TaskContext
from stepeval_ext.harness.context import current_command, loading_manager
from stepeval_ext.io.files import read_bytes
from stepeval_ext.io.yaml_limits import require_yaml_within_limits
from stepeval_ext.stats.aggregate import COVERAGE, FAILURE_RATE, Slice, clip_rates, slices

FILTER = "none"
_FUNCTIONS = ("items", "audio_generation", "judge_metric")
_FIXED = {
    "test_split": "test",
    "output_type": "generate_until",
    "generation_kwargs": {"until": []},
    "num_fewshot": 0,
    "repeats": 1,
    "metric_list": [],
}


def _check_yaml_limits(path: Path) -> None:
    """Check a task's file and those that it includes. lm-eval has refused any circle of them."""
    require_yaml_within_limits(path, read_bytes(path))
    includes = load_yaml(path, resolve_func=False, recursive=False).get("include") or []
    for name in [includes] if isinstance(includes, str) else includes:
        _check_yaml_limits(path.resolve().parent / name)


def to_json(value: object) -> str:
    """Encode dataclasses too. `asdict` would first copy each, which takes most of a rerun."""

    def plain(each: Any) -> object:
        names = each.__dataclass_fields__ if is_dataclass(each) else ()
        return {name: getattr(each, name) for name in names} or str(each)

    return json.dumps(value, ensure_ascii=False, default=plain)


class AudioTask(ConfigurableTask):  # type: ignore[misc]
    """lm-eval builds a task before it says which system runs, and the trial has its own rows.

    So a task starts with one blank row, and `prepare` loads the real ones once the run is known.
    """

    MULTIMODAL = True
    STEPEVAL = True

    def __init__(self, config: Mapping[str, Any]) -> None:
        fields = {key: value for key, value in config.items() if key != "class"}
        merged = dict(fields.get("metadata") or {})
        source = merged.pop("config_source", "inline")
        command = current_command.get()
        files = command.task_files if command else {}
        self.yaml_path = files.get(fields["task"]) if source == "inline" else Path(source)
        if self.yaml_path:
            _check_yaml_limits(self.yaml_path)
        self._functions = {name: fields.pop(name, None) for name in _FUNCTIONS}
        self._options = dict(fields.get("dataset_kwargs") or {})
        self._check(fields)

        manager = loading_manager.get()
        self.run_metadata: Mapping[str, Any] = (manager and manager.metadata) or {}
        self.known_tasks: Sequence[str] = manager.all_subtasks if manager else ()
        self.own_metadata = self._without_run_metadata(merged)
        self.items: dict[str, Item] = {}
        super().__init__(config=fields | deepcopy(_FIXED))
        self.VERSION = self.own_metadata.pop("version", 0)

    def _check(self, fields: Mapping[str, Any]) -> None:
        where = self.yaml_path or fields.get("task")
        for name in fields.keys() - TaskConfig.__dataclass_fields__.keys():
            raise InputError(
                f"{where}: unknown key '{name}'. Settings go under metadata, and subset, rows, "
                "labels and prompt under dataset_kwargs."
            )
        for name, function in self._functions.items():
            if not callable(function):
                raise InputError(
                    f"{where}: '{name}' must name a function with !function. Copy that line from "
                    "one of stepeval's tasks, and select the task by name with --include_path."
                )

    def _without_run_metadata(self, merged: dict[str, Any]) -> dict[str, Any]:
        """Return the YAML's own metadata. In `merged`, the run's has overwritten it."""
        written = load_yaml(self.yaml_path, resolve_func=False) if self.yaml_path else {}
        own = {key: value for key, value in merged.items() if key not in self.run_metadata}
        return dict(written.get("metadata") or {}) | own

    def prepare(self, settings: Settings, trial: bool) -> Task:
        """Call the three functions of the YAML, and return the task for the engine."""
        context = TaskContext(self.task_name, self.yaml_path, self._options, settings, trial)
        load_items: LoadItems = self._functions["items"]
        make_protocol: MakeProtocol = self._functions["audio_generation"]
        make_scorecard: MakeScorecard = self._functions["judge_metric"]
        protocol, item_set = make_protocol(context), load_items(context)
        scorecard = make_scorecard(context, item_set)
        task = Task(self.task_name, str(self.VERSION), settings, item_set, protocol, scorecard)
        self.items = {item.id: item for item in task.rows}
        self._set_rows(task.rows)
        return task

    def download(self, dataset_kwargs: object = None, **kwargs: object) -> None:
        self._set_rows([Item("", "", "", "", "")])

    def _set_rows(self, items: Sequence[Item]) -> None:
        # Paths stay text: the Audio feature of datasets needs torch.
        rows = [
            {
                "id": item.id,
                "text": item.text,
                "lang": item.lang,
                "speaker": item.speaker,
                "label": item.label,
                "voice_audio": item.voice_audio and str(item.voice_audio),
                "voice_text": item.voice_text,
            }
            for item in items
        ]
        self.dataset = {"test": datasets.Dataset.from_list(rows)}
        self.task_docs = self.dataset["test"]

    def doc_to_text(self, doc: Mapping[str, str], doc_to_text: object = None) -> str:
        return doc["text"]

    def doc_to_target(self, doc: Mapping[str, str], doc_to_target: object = None) -> str:
        return doc["label"]

    def fewshot_docs(self) -> None:
        return None

    def fewshot_context(self, doc: Mapping[str, str], **kwargs: object) -> str:
        return doc["text"]

    def build_all_requests(self, *, samples: list[int] | None = None, **kwargs: Any) -> None:
        if not self.items:
            raise InputError(
                f"{self.task_name} was run without stepeval's patches. Call "
                "stepeval_ext.register() before importing from lm_eval, or use `stepeval run`."
            )
        if samples is not None:
            last = len(self.items) - 1
            if not samples or not all(isinstance(n, int) and 0 <= n <= last for n in samples):
                raise InputError(
                    f"--samples for {self.task_name} must be numbers from 0 to {last}."
                )
            # lm-eval takes the rows in order, but numbers them by their place in this list.
            samples[:] = sorted(set(samples))
        # Its request cache is keyed on the task's name alone, and would mix trial and real rows.
        super().build_all_requests(samples=samples, **kwargs | {"cache_requests": False})

    def construct_requests(self, doc: dict[str, str], ctx: str, **kwargs: Any) -> Instance:
        arguments: tuple[str, dict[str, Any]] = (json.dumps(doc, ensure_ascii=False), {})
        return Instance("generate_until", doc, arguments, idx=0, metadata=kwargs["metadata"])

    @property
    def predict_only(self) -> bool:
        return "bypass" in self._metric_fn_list

    def set_record(self, record: TaskRecord) -> None:
        """Keep the task's results, for the methods below that lm-eval calls afterwards."""
        self.outcomes: defaultdict[str, list[Outcome]] = defaultdict(list)
        for outcome in record.outcomes:
            self.outcomes[outcome.item_id].append(outcome)
        parts = slices(record.metrics, record.items, record.outcomes) if record.scores else ()
        self._slices: list[Slice] = [part for part in parts if part.name in record.scores]
        scores = {name: score.value for name, score in record.scores.items()}
        self._scores = scores | clip_rates(record.outcomes) if record.judged else {}

    def apply_filters(self) -> None:
        for instance in self.instances:
            instance.filtered_resps[FILTER] = to_json(self.outcomes[instance.doc["id"]])

    def process_results(self, doc: Mapping[str, str], results: object) -> dict[str, float | None]:
        """Return the row's value in each score, for the samples file, or None if it has none."""
        item, outcomes = self.items[doc["id"]], self.outcomes[doc["id"]]
        if not self._scores:
            # lm-eval counts a task's rows by their metrics, and has this name for "no metric".
            return {"bypass": None} if self.predict_only else {}
        values = {
            part.name: next((v for o in outcomes if (v := part.value(item, o)) is not None), None)
            for part in self._slices
        }
        return values | clip_rates(outcomes)

    def aggregation(self) -> Mapping[str, Callable[[object], float]]:
        """Return the recorded scores. They are means of means, which lm-eval cannot compute."""
        if self.predict_only:
            return dict(super().aggregation())
        return {name: partial(lambda score, _: score, v) for name, v in self._scores.items()}

    def higher_is_better(self) -> dict[str, bool]:
        directions = {part.name: part.metric.higher_is_better for part in self._slices}
        return directions | {COVERAGE: True, FAILURE_RATE: False} if self._scores else {}
