"""The rows of a task: the benchmark's, the user's own, or the trial's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from stepeval_ext.sdk import (
    TAG,
    FirstSpellings,
    Item,
    ItemSet,
    Row,
    Settings,
    TaskContext,
    read_rows,
    require_in_all_or_none,
    written_path,
)
from stepeval_ext.suites.common.ordering import interleave
from stepeval_ext.suites.common.text import LANGUAGE_CODES, checked_language, without_region
from stepeval_ext.suites.common.voice_fields import with_voice_fields
from stepeval_ext.suites.step_audio_edit import source
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, SPELLINGS, read_options
from stepeval_ext.suites.step_audio_edit.trial import trial_items


def load_items(context: TaskContext) -> ItemSet:
    options = read_options(context)
    names = SPELLINGS[options.subset]
    if context.trial:
        return ItemSet(interleave(list(trial_items(options.subset))), names, interleaved=True)
    if options.rows:
        file, voices = options.rows, options.rows.parent
    else:
        file = source.benchmark_file(f"data/{names[-1]}.jsonl", context.settings, source.VOICES)
        voices = source.root(context.settings)
    items = interleave(list(_items(read_rows(file, ("gen_text",)), options.subset, voices)))
    long_voices = partial(_long_voices, items, context.settings, not options.rows)
    return ItemSet(items, names, long_voices, interleaved=True)


def _long_voices(items: Sequence[Item], settings: Settings, pinned: bool) -> dict[Path, Path]:
    """Return each voice's longer recording, which is `long_NAME.wav` in the same folder."""
    if pinned and settings.data_dir is None:
        source.download(source.LONG_VOICES, source.root(settings))
    voices = {item.voice_audio for item in items if item.voice_audio}
    longer = {voice: voice.with_name(f"long_{voice.stem}.wav") for voice in voices}
    return {voice: path for voice, path in longer.items() if path.is_file()}


def language(row: Row) -> str:
    """Return the row's `lang` as a code such as `en`, or "" if it has none."""
    written = row.text("lang") or ""
    code = LANGUAGE_CODES.get(written.lower(), without_region(written))
    return checked_language(row, code, "[a-z]{2,3}")


def label_of(row: Row) -> str:
    """Return the row's target. Tags keep their case, since the prompt looks them up by it."""
    label = row.require("task_sub")
    return label if TAG.fullmatch(label) else label.lower()


def tagged_text(row: Row) -> str:
    """Return the row's text exactly as written, since it goes into the prompt."""
    return row.verbatim("gen_text") or row.require("gen_text")


def _items(rows: Sequence[Row], subset: str, voices: Path) -> Iterator[Item]:
    require_in_all_or_none(rows, "speaker", "lang")
    rows = with_voice_fields(rows, "prompt_audio", "prompt_text")
    counts: Counter[tuple[str, str]] = Counter()
    lines: dict[str, int] = {}
    speakers, labels = FirstSpellings(), FirstSpellings()
    for row in rows:
        text, label = tagged_text(row), label_of(row)
        label = label if subset == PARALINGUISTIC else labels(label)
        speaker = speakers(row.text("speaker") or "speaker")
        if subset == PARALINGUISTIC and not TAG.search(text):
            raise row.error("'gen_text' has no tag. Write one, such as [Sigh], where it belongs.")
        # Every id of the style subset ends in the literal "idx".
        item_id = row.text("id") or f"{label}-{speaker}-idx"
        if item_id.endswith("-idx"):
            item_id = f"{item_id.removesuffix('idx')}{counts[speaker, label]}"
        counts[speaker, label] += 1
        if item_id in lines:
            raise row.error(
                f"the id '{item_id}' is also on line {lines[item_id]}. Give each row its own id."
            )
        lines[item_id] = row.line
        voice = voices / written_path(row, "prompt_audio") if row.text("prompt_audio") else None
        yield Item(item_id, text, language(row), speaker, label, voice, row.text("prompt_text"))
