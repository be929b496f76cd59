"""Helpers for the suites that read a copy of upstream's data, in upstream's layout."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.tasks import TaskContext, filter_key
from stepeval_ext.io.console import format_list, notice
from stepeval_ext.io.rows import Row, read_rows, read_text
from stepeval_ext.suites.common.manifests import given_manifest, is_sample
from stepeval_ext.suites.common.text import has_words

VOICES = Path(__file__).parents[2] / "trial_clips"
_NAMES_SHOWN = 24
# It would become part of a word, and that word would count as an error.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")


def uses_sample(context: TaskContext) -> bool:
    """Return whether `manifest=sample` was given. Raises for any other manifest."""
    manifest = given_manifest(context)
    if manifest and not is_sample(manifest):
        raise InputError(
            f"{context.name} reads a copy of its benchmark from data_dir, and no manifest but "
            f"sample. If {manifest} is for another task, write TASK.manifest={manifest}."
        )
    return manifest is not None


def only_option(context: TaskContext, key: str, choices: Collection[str]) -> str:
    """Return the value of `key`, which must be all that the task's `dataset_kwargs` hold."""
    for choice in choices:
        if context.options == {key: choice}:
            return choice
    raise InputError(
        f"{context.yaml_path or context.name}: dataset_kwargs must hold just {key}, as one of "
        f"{', '.join(choices)}. Settings, such as lang, go under metadata."
    )


def sample_items(file: Path) -> Iterator[Item]:
    """Read a suite's sample. Each row's `voice` names one of the trial's clips."""
    clips = read_rows(VOICES / "clips.jsonl", ("file",))
    words = {row.require("file"): row.require("text").replace("[TAG] ", "") for row in clips}
    for row in read_rows(file, ("id",)):
        item_id, text, lang, voice = map(row.require, ("id", "text", "lang", "voice"))
        yield Item(item_id, text, lang, row.text("speaker") or "", "", VOICES / voice, words[voice])


def languages_in_copy(
    context: TaskContext, root: Path, paths: Mapping[str, Sequence[str]], source: str
) -> list[str]:
    """Return the languages that a copy has. Raises if one that is to run lacks a file.

    Args:
        context: The task. Without the setting `lang`, a language with no file at all is left out.
        root: The copy's top folder.
        paths: Each language's files and folders, from `root`.
        source: Where the benchmark is published.
    """
    missing = {lang: [p for p in its if not (root / p).exists()] for lang, its in paths.items()}
    if all(len(missing[lang]) == len(paths[lang]) for lang in paths):
        raise InputError(
            f"data_dir {root} has no {next(iter(paths.values()))[0]}, nor any other list of "
            f"{context.name}. Point it at the top folder of a copy of {source}, or leave it unset "
            "to download that. For one task or group alone, write "
            f"{context.name}.data_dir=FOLDER or {context.name}.data_dir=none."
        )
    begun = [lang for lang in paths if len(missing[lang]) < len(paths[lang])]
    chosen = [*map(filter_key, context.settings.lang)]
    if needed := [path for lang in chosen or begun for path in missing.get(lang, ())]:
        raise InputError(
            f"{context.name}: {root} has no {format_list(needed)}. Complete the copy from "
            f"{source}, or choose other languages with {context.name}.lang=CODE:CODE."
        )
    absent = [lang for lang in paths if missing[lang]]
    if absent and not chosen:
        notice(
            f"{context.name}: {root} has no rows in {format_list(absent, _NAMES_SHOWN)}, so this "
            "run is marked as other data than the benchmark's."
        )
    return [lang for lang in paths if not missing[lang]]


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines that are not empty, each with its number."""
    # DOS tools end a file with Ctrl-Z, and joined files carry a byte-order mark in the middle.
    lines = read_text(path).rstrip("\x1a \n").replace("\ufeff", "").split("\n")
    return [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]


def read_pairs(path: Path, names: tuple[str, str], separator: str | None = None) -> list[Row]:
    """Read a list with two fields in each line. The second may hold the separator too.

    Args:
        path: The list, which has no header.
        names: The names of the two fields.
        separator: None for spaces or a tab.
    """
    form, rows = (separator or " ").join(names).upper(), []
    for number, line in numbered_lines(path):
        fields = [field.strip() for field in line.split(separator, 1)]
        rows.append(Row(path, number, dict(zip(names, fields, strict=False))))
        if len(fields) < 2 or not all(fields):
            raise rows[-1].error(f"'{line[:40]}' is not of the form {form}. Complete the line.")
    if not rows:
        raise InputError(f"{path} has no rows. Give a line for each, as {form}.")
    return rows


def text_to_speak(row: Row, field: str = "text") -> str:
    """Return the row's text, or raise if a correct clip of it would have word errors."""
    text = row.require(field)
    if control := _CONTROL_CHARACTER.search(text):
        raise row.error(f"the text has the control character {control[0]!a}. Remove it.")
    if not has_words(text):
        raise row.error(f"the text '{text}' has no words. Fix or remove the row.")
    return text
