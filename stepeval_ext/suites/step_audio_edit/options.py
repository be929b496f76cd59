"""The three subsets, and what a task's YAML may say under `dataset_kwargs`."""

from dataclasses import dataclass, fields
from pathlib import Path

from stepeval_ext.sdk import InputError, TaskContext, normalize_name, suggest, user_path

EMOTION, STYLE, PARALINGUISTIC = "emotion", "style", "paralinguistic"
# The benchmark misspells the third in its file name and its rows.
SPELLINGS = {
    EMOTION: (EMOTION,),
    STYLE: (STYLE,),
    PARALINGUISTIC: (PARALINGUISTIC, "paralingustic"),
}
CROSSED_NAMES = {subset: f"{subset}_crossed" for subset in (EMOTION, STYLE)}


def subset_named(name: str) -> str:
    """Return the subset that a task's name means. An unknown name is returned in lower case."""
    plain = normalize_name(name).removeprefix("step_audio_edit_")
    return next((subset for subset, names in SPELLINGS.items() if plain in names), plain)


@dataclass(frozen=True)
class DatasetOptions:
    """A task's `dataset_kwargs`."""

    subset: str
    rows: Path | None = None
    """The user's own rows, in place of the benchmark's."""
    labels: tuple[str, ...] = ()
    """The user's own labels, which the judge is offered in place of the benchmark's."""
    prompt: str | None = None
    """The user's own wording of the question."""


def read_options(context: TaskContext) -> DatasetOptions:
    def error(problem: str) -> InputError:
        return InputError(f"{context.yaml_path or context.name}, dataset_kwargs: {problem}")

    given, folder = context.options, context.yaml_path.parent if context.yaml_path else Path()
    known = [field.name for field in fields(DatasetOptions)]
    for name in given.keys() - set(known):
        raise error(f"unknown key '{name}'. {suggest(str(name), known)}")
    for name in ("subset", "rows", "prompt"):
        if not isinstance(given.get(name, ""), str):
            raise error(f"'{name}' must be text. Put it in quotes.")
    subset = subset_named(given.get("subset", ""))
    if subset not in SPELLINGS:
        raise error(f"'subset' is '{subset}'. {suggest(subset, SPELLINGS)}")
    labels = given.get("labels", [])
    if not isinstance(labels, list) or not all(isinstance(x, str) and x.strip() for x in labels):
        raise error("'labels' must be a list of words, such as [calm, 'no'].")
    if subset == PARALINGUISTIC and (labels or "prompt" in given):
        raise error(
            "the paralinguistic judge rates the tags in each text, so it takes no 'labels' or "
            "'prompt'. Remove them."
        )
    if context.trial:
        return DatasetOptions(subset)
    rows = given.get("rows", "").replace("\\", "/")
    return DatasetOptions(
        subset,
        rows=folder / user_path(rows) if rows else None,
        labels=tuple(label.strip() for label in labels),
        prompt=given.get("prompt"),
    )
