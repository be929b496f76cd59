"""A task's title and own data. A suite declares them in a task_info.json beside its YAMLs."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.records import first_problem
from stepeval_ext.io.rows import read_object
from stepeval_ext.io.task_folders import task_folders

TASK_INFO_NAME = "task_info.json"


class TaskInfo(BaseModel):
    """It goes by the task's name, so a renamed copy of a YAML does not inherit it."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    title: str = Field(default="", min_length=1)
    short_title: str = Field(default="", exclude=True)
    """Its name in a paper's table. Tasks written as `BENCHMARK (PART)` share a heading."""
    abbreviations: tuple[str, ...] = Field(default=(), exclude=True)
    """The words of metrics' names that are not written in lower case, as they are written."""
    description: str = ""
    rows: int | None = Field(default=None, gt=0)
    """The number of rows in the benchmark's own data."""
    data: str | None = Field(default=None, pattern="^[0-9a-f]{8,64}$")
    """The signature's `data` hash of a run on those rows, or its start."""
    users_rows: bool = Field(default=False, exclude=True)
    """Whether users always bring rows of their own, as when the paper's are private."""

    def is_own_data(self, data: str, rows: int) -> bool | None:
        """Whether a run's data is the benchmark's own. None if that cannot be told."""
        if self.users_rows and not (self.rows or self.data):
            return False
        if self.rows and rows != self.rows:
            return False
        return data.startswith(self.data) if self.data and data != UNKNOWN else None


_TASKS = TypeAdapter(dict[str, TaskInfo])


def read_task_info(own_file: Path | None = None) -> dict[str, TaskInfo]:
    """Read the installed suites' files, and then `own_file`, whose fields replace theirs."""
    files = [file for folder in task_folders() for file in sorted(folder.rglob(TASK_INFO_NAME))]
    tasks: dict[str, TaskInfo] = {}
    for file in [*files, *filter(None, [own_file])]:
        try:
            for name, given in _TASKS.validate_python(read_object(file)).items():
                fields = {field: getattr(given, field) for field in given.model_fields_set}
                tasks[name] = tasks.get(name, TaskInfo()).model_copy(update=fields)
        except ValidationError as error:
            raise InputError(
                f"{file}: {first_problem(error)}. For each task's name, give an object with any "
                "of title, description, rows and data, which is the hash in a run's signature."
            ) from None
    return tasks


_installed = cache(read_task_info)


def readable(name: str, abbreviations: Iterable[str] = ()) -> str:
    """Write a metric's name in words. Suites share metrics, so all their abbreviations apply."""
    installed = (word for info in _installed().values() for word in info.abbreviations)
    spellings = {word.lower(): word for word in (*installed, *abbreviations)}
    return " ".join(spellings.get(word, word) for word in name.split("_"))


def capitalized(words: str) -> str:
    return words[:1].upper() + words[1:]


def task_title(task: str) -> str:
    """Return a task's short title, or else its title, or else its name in words."""
    info = _installed().get(task, TaskInfo())
    return info.short_title or info.title or capitalized(readable(task))


def benchmark_and_part(task: str) -> tuple[str, str]:
    """Return the two parts of a title such as `Seed-TTS (English)`. The second may be empty."""
    benchmark, _, part = task_title(task).partition(" (")
    return benchmark, part.removesuffix(")")


def has_private_rows(task: str) -> bool:
    return _installed().get(task, TaskInfo()).users_rows


def own_data(task: TaskRecord) -> bool | None:
    """Whether a task ran on its benchmark's own data. None if that cannot be told."""
    info = None if task.signature.trial else _installed().get(task.name)  # a trial has its own mark
    return info.is_own_data(task.signature.data, task.total_items) if info else None
