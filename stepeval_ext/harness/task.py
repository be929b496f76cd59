"""The lm-eval task class that every stepeval YAML names."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import datasets
import pyarrow
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks._yaml_loader import load_yaml

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.harness.context import current_command, loading_manager
from stepeval_ext.harness.definition import FUNCTIONS, TaskDefinition
from stepeval_ext.harness.task_files import check_task_file
from stepeval_ext.stats.aggregate import COVERAGE, FAILURE_RATE, Slice, clip_rates, slices

FILTER = "none"
_FIXED = {
    "test_split": "test",
    "output_type": "generate_until",
    "generation_kwargs": {"until": []},
    "num_fewshot": 0,
    "repeats": 1,
    "metric_list": [],
}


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
        merged = dict(config.get("metadata") or {})
        source = merged.pop("config_source", "inline")
        command = current_command.get()
        files = command.task_files if command else {}
        yaml_path = files.get(config["task"]) if source == "inline" else Path(source)
        if yaml_path:
            check_task_file(yaml_path)

        manager = loading_manager.get()
        self.run_metadata: Mapping[str, Any] = (manager and manager.metadata) or {}
        self.known_tasks: Sequence[str] = manager.all_subtasks if manager else ()
        included = (manager and manager.include_path) or []
        self.include_paths = included if isinstance(included, list | tuple) else [included]
        # In `merged`, the run's metadata has overwritten the YAML's own.
        written = load_yaml(yaml_path, resolve_func=False) if yaml_path else {}
        own = dict(written.get("metadata") or {})
        own |= {key: value for key, value in merged.items() if key not in self.run_metadata}
        self.definition = TaskDefinition.from_config({**config, "metadata": own}, yaml_path)
        self.items: dict[str, Item] = {}
        self.outcomes: defaultdict[str, list[Outcome]] = defaultdict(list)
        fields = {key: value for key, value in config.items() if key not in ("class", *FUNCTIONS)}
        super().__init__(config=fields | deepcopy(_FIXED))
        self.VERSION = self.definition.version

    def prepare(self, settings: Settings, trial: bool) -> Task:
        """Load the rows, and return the task for the engine."""
        task = self.definition.build(settings, trial)
        self.items = {item.id: item for item in task.rows}
        self.outcomes.clear()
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
        # With no fingerprint, datasets would hash every row for a cache that is not used here.
        table = pyarrow.Table.from_pylist(rows)
        self.dataset = {"test": datasets.Dataset(table, fingerprint=uuid4().hex)}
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
        for outcome in record.outcomes:
            self.outcomes[outcome.item_id].append(outcome)
        parts = slices(record.metrics, record.items, record.outcomes) if record.scores else ()
        self._slices: list[Slice] = [part for part in parts if part.name in record.scores]
        scores = {name: score.value for name, score in record.scores.items()}
        self._scores = scores | clip_rates(record.outcomes) if record.judged else {}

    def doc_iterator(self, **kwargs: Any) -> Iterator[tuple[int, Any]]:
        """Once the run has ended, leave out the rows that an early stop did not reach."""
        docs = super().doc_iterator(**kwargs)
        return (each for each in docs if not self.outcomes or self.outcomes[each[1]["id"]])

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
