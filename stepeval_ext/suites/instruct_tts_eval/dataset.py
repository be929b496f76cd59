"""InstructTTSEval's items and requests. A row has three instructions, and each is one item."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from stepeval_ext import sdk

DATASET = "CaasiHUANG/InstructTTSEval"
KINDS = ("APS", "DSD", "RP")
_LANGUAGES = {"en": "English", "zh": "Chinese"}


def load_items(context: sdk.TaskContext) -> sdk.ItemSet:
    lang = context.options.get("lang")
    if context.options.keys() != {"lang"} or lang not in tuple(_LANGUAGES):
        raise sdk.InputError(f"{context.name}: dataset_kwargs must hold just lang, as en or zh.")
    if context.trial:
        raise sdk.InputError(f"{context.name} has no trial. Name a system in --model_args.")
    rows = _read_rows(sdk.ManifestSettings.of(context.settings).manifest, str(lang))
    _check_language(rows, str(lang))
    items = [item for item, _ in _items(rows, str(lang))]
    names = (str(lang), context.name)
    return sdk.ItemSet(items, subset_names=names, listed_clips=partial(_listed_clips, items))


def from_instruction(context: sdk.TaskContext) -> sdk.GenerationProtocol:
    return sdk.OneClip(lambda item: replace(sdk.plain_request(item), instruction=instruction(item)))


def instruction(item: sdk.Item) -> str:
    return item.details[item.label]


def _read_rows(manifest: Path | None, lang: str) -> list[sdk.Row]:
    """Read the hub's data set, a copy of its folder, or one file of rows."""
    patterns = (f"{lang}.parquet", f"data/{lang}-*.parquet")
    path = sdk.user_path(manifest) if manifest else sdk.hub_dataset(DATASET, patterns)
    files = [f for each in patterns for f in sorted(path.glob(each))] if path.is_dir() else [path]
    if not files:
        raise sdk.InputError(
            f"The folder {path} has no {patterns[0]}. Set manifest to a copy of the data set "
            f"{DATASET}, or to a file of rows."
        )
    return [row for file in files for row in sdk.read_rows(file.absolute(), ("id",))]


def _check_language(rows: Sequence[sdk.Row], lang: str) -> None:
    """A plain `manifest=FILE` goes to both tasks, and one of them would score the wrong rows."""
    chinese = sum(bool(re.search("[\u4e00-\u9fff]", row.require("text"))) for row in rows)
    found = "zh" if 2 * chinese > len(rows) else "en"
    if found != lang:
        raise sdk.InputError(
            f"{rows[0].file}: most texts are {_LANGUAGES[found]}, and this task is "
            f"{_LANGUAGES[lang]}. Give each task its own file, as in "
            f"instruct_tts_eval_{found}.manifest=FILE."
        )


def _items(rows: Sequence[sdk.Row], lang: str) -> Iterator[tuple[sdk.Item, sdk.Row | None]]:
    """Yield each item with its object in the scorer's JSONL, or None if it is plain text."""
    kinds = [k for k in KINDS if any(row.nested(k.lower()) or row.text(k.lower()) for row in rows)]
    if not kinds:
        raise rows[0].error("no row has APS, DSD or RP. Give the instructions under those names.")
    for row_id, row in sdk.with_ids(rows):
        for kind in kinds:
            nested = row.nested(kind.lower())
            # Not trimmed, since it goes into the prompt.
            words = nested.verbatim("instruction") if nested else row.verbatim(kind.lower())
            if not words:
                raise row.error(f"the row has no {kind} instruction. Add it, or remove the row.")
            text, details = row.require("text"), {kind: words}
            yield sdk.Item(f"{row_id}_{kind}", text, lang, "", kind, details=details), nested


def _listed_clips(items: Sequence[sdk.Item], manifest: Path) -> dict[str, Path] | None:
    """Return each `gen_path` in the scorer's JSONL, or None for any other manifest."""
    rows = sdk.read_rows(manifest, ("id", "audio_path"))
    if not any(row.nested(kind.lower()) for row in rows for kind in KINDS):
        return None
    by_id, paths = {item.id: item for item in items}, dict[str, Path]()
    owners: dict[Path, str] = {}
    for listed, nested in _items(rows, items[0].lang):
        if not (nested and nested.text("gen_path") and (item := by_id.get(listed.id))):
            continue
        if (listed.text, instruction(listed).split()) != (item.text, instruction(item).split()):
            raise nested.error(
                f"{listed.id} has another text or instruction than the task's row. To take the "
                f"rows from this file, add --metadata manifest={manifest}"
            )
        paths[item.id] = sdk.audio_path(nested, "gen_path")
        if (other := owners.setdefault(paths[item.id], item.id)) != item.id:
            raise nested.error(f"{item.id} has the gen_path of {other}. Give each its own clip.")
    return paths
