"""The rows and requests. Upstream has a list for each kind, language and set, under `meta/`."""

import csv
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path, PurePosixPath

from stepeval_ext import sdk
from stepeval_ext.suites.common import copies
from stepeval_ext.suites.common.criteria import input_clip
from stepeval_ext.suites.common.downloads import users_copy
from stepeval_ext.suites.common.ordering import balanced
from stepeval_ext.suites.ming_edit import kinds, word_edits
from stepeval_ext.suites.ming_edit.results import result_clips

DATASET = "inclusionAI/Ming-Freeform-Audio-Edit-Benchmark"
ORIGINAL_TEXT = "original text"
SCORED_WORDS = "scored words"
"""The count by which `no_edit_wer` is pooled."""
_COLUMNS = ("file_name", "path", "instruction", "original_text", "edited_text")
_SAMPLE = Path(__file__).with_name("sample.csv")


def load_items(context: sdk.TaskContext) -> sdk.ItemSet:
    kind = kinds.task_kind(context)
    if copies.uses_sample(context):
        rows = [row for row in sdk.read_rows(_SAMPLE, ("id",)) if row.text("kind") == kind]
        recordings = copies.VOICES
    else:
        rows, recordings = _read_copy(context, kind)
    read = cache(input_clip)
    items = []
    for item_id, row in sdk.with_ids(rows):
        if not (path := recordings / _recording_name(row)).is_file():
            raise row.error(f"{path} is missing. Complete the copy from the hub's {DATASET}.")
        items.append(_item(item_id, row, kind, read(path)))
    return sdk.ItemSet(
        balanced(items, lambda item: item.lang, lambda item: item.label),
        subset_names=(kinds.FOLDERS[kind], kind),
        interleaved=True,
        result_clips=partial(result_clips, context, items),
    )


def edit_original(context: sdk.TaskContext) -> sdk.GenerationProtocol:
    kind = kinds.task_kind(context)

    def request(item: sdk.Item) -> sdk.EditRequest:
        instruction, before = item.details[sdk.INSTRUCTION], item.details[ORIGINAL_TEXT]
        # The wanted text is the answer: with it, a TTS model would pass without editing.
        target = instruction if kind in kinds.WORD_EDITS else kinds.asked_target(instruction, kind)
        assert target
        return sdk.edit_request(item, text=before, audio_text=before, kind=kind, target=target)

    return sdk.OneClip(request)


def missing_original(item: sdk.Item) -> str | None:
    return None if sdk.ORIGINAL in item.inputs else "an original recording"


def _item(item_id: str, row: sdk.Row, kind: str, original: sdk.Clip) -> sdk.Item:
    instruction, text = row.require("instruction"), copies.text_to_speak(row, "edited_text")
    details = {sdk.INSTRUCTION: instruction, ORIGINAL_TEXT: row.require("original_text")}
    if kind in kinds.WORD_EDITS:
        label = row.require("set")
        details[SCORED_WORDS] = str(len(word_edits.tokens(text)))
    elif target := kinds.asked_target(instruction, kind):
        label = target if kind in kinds.TARGETS else ""
    else:
        raise row.error(
            f"it is unclear which {kind} '{instruction}' asks for. Word it as in "
            f"'{kinds.EXAMPLES[kind]}'."
        )
    return sdk.Item(
        id=item_id,
        text=text,
        lang=row.require("lang"),
        speaker="",
        label=label,
        voice_audio=original.path,
        details=details,
        inputs={sdk.ORIGINAL: original},
    )


def _read_copy(context: sdk.TaskContext, kind: str) -> tuple[list[sdk.Row], Path]:
    """Return the rows of all the lists that there are, and the folder of their recordings."""
    lists = {lang: _list_names(kind, lang) for lang in kinds.languages(kind)}
    name = DATASET.rpartition("/")[2]
    # Upstream says to put the hub's two folders in a clone of its code, which has a shorter name.
    copy = users_copy(context.settings, name, name.removesuffix("-Benchmark"))
    root = copy or _download([path for its in lists.values() for path in its])
    # A copy may have one set only.
    paths = {
        lang: [path for path in its if (root / path).is_file()] or list(its)
        for lang, its in lists.items()
    }
    rows = [
        row
        for lang in copies.languages_in_copy(context, root, paths, f"the hub's {DATASET}")
        for path in paths[lang]
        for row in _read_list(root / path, lang, lists[lang][path])
    ]
    root = copy or _download(sorted({f"wavs/{_recording_name(row)}" for row in rows}))
    return rows, root / "wavs"


def _list_names(kind: str, lang: str) -> dict[str, str]:
    """Return the set of each list, by its path. It is "" for a kind that has no sets."""
    folder = kinds.FOLDERS[kind]
    if kind not in kinds.WORD_EDITS:
        return {f"meta/{folder}/meta_{lang}_{folder}.csv": ""}
    stem = f"meta/{folder}/meta_{lang}_{kind}"
    return {f"{stem}_basic.csv": kinds.BASIC, f"{stem}.csv": kinds.FULL}


def _download(names: Sequence[str]) -> Path:
    return sdk.hub_dataset(DATASET, names, "data_dir", needs_all=True)


def _read_list(path: Path, lang: str, set_name: str) -> Iterator[sdk.Row]:
    """Read a list, whose header is optional: that of the dialects has none."""
    columns: Sequence[str] = _COLUMNS
    has_rows = False
    for number, line in copies.numbered_lines(path):
        if not (cells := _cells(line)):
            continue
        if sorted(names := [*map(sdk.normalize_name, cells)]) == sorted(_COLUMNS):
            columns = names
            continue
        row = sdk.Row(path, number, dict(zip(columns, cells, strict=False)))
        if len(cells) != len(columns):
            raise row.error(f"'{line[:40]}' is not of the form {'|'.join(columns)}. Correct it.")
        item_id = "-".join(filter(None, [set_name, row.require("file_name")]))
        has_rows = True
        yield sdk.Row(path, number, {**row.fields, "id": item_id, "lang": lang, "set": set_name})
    if not has_rows:
        raise sdk.InputError(f"{path} has no rows. Get it again from the hub's {DATASET}.")


def _cells(line: str) -> list[str]:
    """Quotation marks are text, as in upstream's scripts, unless a spreadsheet has added them."""
    if not (line := line.strip().rstrip("|")):
        return []
    is_quoted = line.startswith('"') or '""' in line
    cells = next(csv.reader([line], delimiter="|")) if is_quoted else line.split("|")
    return [cell.strip() for cell in cells]


def _recording_name(row: sdk.Row) -> str:
    """Upstream's loader looks for every recording in `wavs/`, whatever folder the row gives."""
    return PurePosixPath(sdk.written_path(row, "path")).name
