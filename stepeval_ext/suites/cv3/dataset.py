"""CV3-Eval's rows. Each split has three lists, whose lines are an id, a space and a value."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from stepeval_ext.sdk import (
    InputError,
    Item,
    ItemSet,
    PinnedRepository,
    Row,
    Settings,
    TaskContext,
    format_list,
    with_ids,
    written_path,
)
from stepeval_ext.suites.common import copies
from stepeval_ext.suites.common.criteria import input_clip
from stepeval_ext.suites.common.ordering import balanced
from stepeval_ext.suites.common.text import script_language
from stepeval_ext.suites.cv3.subsets import CROSS_LINGUAL, EMOTION, Subset, task_subset

UPSTREAM = PinnedRepository(
    "cv3-eval", "FunAudioLLM/CV3-Eval", "f3b7ed549e7c165b5625503028b4af3809403851", {}
)
EMOTIONS = ("happy", "sad", "angry")
RELATION = "text and emotion"
"""The detail that says whether a row's words fit its emotion."""
RELATIONS = {"high": "related", "low": "unrelated"}
_EMOTION_ID = re.compile(f"({'|'.join(EMOTIONS)})_({'|'.join(RELATIONS)})_")
_LISTS = {"text": "text", "prompt_text": "text", "prompt_wav.scp": "path"}
_SAMPLES = Path(__file__).with_name("sample")


def load_items(context: TaskContext) -> ItemSet:
    subset = task_subset(context)
    if copies.uses_sample(context):
        rows = copies.sample_items(_SAMPLES / f"{subset.folder}.jsonl")
        found = [row for row in rows if row.id.startswith(f"{subset.split(row.lang)}-")]
    else:
        found = list(_read_copy(context, subset))
    items = [_labelled(item, subset) for item in found]
    return ItemSet(
        balanced(items, lambda i: i.lang, lambda i: i.label, lambda i: i.details.get(RELATION)),
        subset_names=(subset.folder, context.name),
        interleaved=True,
        splits=tuple(map(subset.split, subset.languages)),
        get_recordings=partial(_get_prompts, context.settings, set()),
    )


def _labelled(item: Item, subset: Subset) -> Item:
    if subset.folder == CROSS_LINGUAL:
        # Upstream does not name a prompt's language, and each of its four has its own script.
        return replace(item, label=f"from_{script_language(item.voice_text or '') or 'en'}")
    if subset.folder == EMOTION and (match := _EMOTION_ID.match(item.id.partition("-")[2])):
        return replace(item, label=match[1], details={RELATION: RELATIONS[match[2]]})
    return item


def _read_copy(context: TaskContext, subset: Subset) -> Iterator[Item]:
    root = UPSTREAM.root(context.settings)
    paths = {
        lang: [f"data/{subset.folder}/{subset.split(lang)}/{name}" for name in _LISTS]
        for lang in subset.languages
    }
    if context.settings.data_dir is None:
        UPSTREAM.download([path for lists in paths.values() for path in lists], root)
    for lang in copies.languages_in_copy(context, root, paths, f"github.com/{UPSTREAM.repository}"):
        yield from _read_split(root, subset, lang)


def _read_split(root: Path, subset: Subset, lang: str) -> Iterator[Item]:
    folder = root / "data" / subset.folder / subset.split(lang)
    lists = {
        name: dict(with_ids(copies.read_pairs(folder / name, ("id", field))))
        for name, field in _LISTS.items()
    }
    for name, row in lists["text"].items():
        if lacking := [file for file, rows in lists.items() if name not in rows]:
            raise row.error(f"{folder / lacking[0]} has no line for '{name}'. Add it.")
        if subset.folder == EMOTION and not _EMOTION_ID.match(name):
            raise row.error(f"the id '{name}' names no emotion. Write it as sad_low_uttid_26 is.")
        yield Item(
            id=f"{subset.split(lang)}-{name}",  # upstream's ids repeat between splits
            text=copies.text_to_speak(row),
            lang=lang,
            speaker="",
            label="",
            voice_audio=_prompt_path(root, lists["prompt_wav.scp"][name]),
            voice_text=lists["prompt_text"][name].require("text"),
        )


def _prompt_path(root: Path, row: Row) -> Path:
    path = PurePosixPath(written_path(row, "path"))
    if ".." in path.parts:  # a download must not be written outside its folder
        raise row.error(f"the path '{path}' has '..'. Write it from the repository's top folder.")
    return root / path


def _get_prompts(settings: Settings, checked: set[Path], items: Sequence[Item]) -> None:
    """Download the rows' prompts if there is no copy, and raise if one is missing or corrupt."""
    prompts = sorted({item.voice_audio for item in items if item.voice_audio} - checked)
    if settings.data_dir is None:
        root = UPSTREAM.root(settings)
        names = [path.relative_to(root).as_posix() for path in prompts if path.is_relative_to(root)]
        UPSTREAM.download(names, root)
    if missing := [str(path) for path in prompts if not path.is_file()]:
        raise InputError(
            f"CV3-Eval's lists name prompts that are missing: {format_list(missing)}. Complete the "
            f"copy from github.com/{UPSTREAM.repository}, or leave data_dir unset to download it."
        )
    for path in prompts:
        input_clip(path)
    checked.update(prompts)
