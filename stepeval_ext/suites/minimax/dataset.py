"""The rows of MiniMax's set: a list of texts for each language, and two speakers' prompts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from stepeval_ext.sdk import (
    Clip,
    InputError,
    Item,
    ItemSet,
    Row,
    TaskContext,
    hub_dataset,
    is_audio_name,
    language_name,
)
from stepeval_ext.suites.common import copies
from stepeval_ext.suites.common.criteria import input_clip
from stepeval_ext.suites.common.downloads import users_copy
from stepeval_ext.suites.common.ordering import balanced
from stepeval_ext.suites.minimax import text as text_rules

DATASET = "MiniMaxAI/TTS-Multilingual-Test-Set"
COMMIT = "cb416f0ac3658da0577e97873065e19fe6488917"
_CODES = "ar cs de el en es fi fr hi id it ja ko nl pl pt ro ru th tr uk vi yue zh"
LANGUAGES = {code: language_name(code).lower() for code in _CODES.split()}
"""Each language's name in upstream's paths, by its code."""
_PATHS = {code: (f"text/{name}.txt", f"speaker/{name}") for code, name in LANGUAGES.items()}
_TRANSCRIPTS = "speaker/prompt_text.txt"
_SAMPLE = Path(__file__).with_name("sample.jsonl")


def load_items(context: TaskContext) -> ItemSet:
    found = copies.sample_items(_SAMPLE) if copies.uses_sample(context) else _read_copy(context)
    read = cache(input_clip)
    items = [_completed(item, read(item.voice_audio)) for item in found]
    return ItemSet(
        balanced(items, lambda item: item.lang, lambda item: item.speaker),
        subset_names=(*LANGUAGES, *LANGUAGES.values(), context.name),
        interleaved=True,
    )


def _completed(item: Item, prompt: Clip) -> Item:
    """Add the prompt's hash, and the counts by which the row's errors are pooled."""
    splits = text_rules.splits(item.lang)
    counts = {name: str(len(split(item.text, item.lang))) for name, split in splits.items()}
    return replace(item, details=counts, inputs={"prompt": prompt})


def _read_copy(context: TaskContext) -> Iterator[Item]:
    root = users_copy(context.settings, DATASET.rpartition("/")[2]) or _download()
    languages = copies.languages_in_copy(context, root, _PATHS, f"the hub's {DATASET}")
    transcripts: dict[str, str] = {}
    for row in copies.read_pairs(root / _TRANSCRIPTS, ("file", "text"), "|"):
        name, words = row.require("file"), row.require("text")
        if transcripts.setdefault(name, words) != words:
            raise row.error(f"an earlier line gives another text for {name}. Remove one.")
    for lang in languages:
        yield from _read_language(root, lang, transcripts)


def _download() -> Path:
    # All of it is 48 short clips and 25 lists, and the signature covers every prompt.
    files = [_TRANSCRIPTS]
    for name in LANGUAGES.values():
        files += [f"text/{name}.txt", *(f"speaker/{name}/{name}_{x}/*" for x in ("female", "male"))]
    return hub_dataset(f"{DATASET}@{COMMIT}", files, "data_dir", needs_all=True)


def _read_language(root: Path, lang: str, transcripts: Mapping[str, str]) -> Iterator[Item]:
    texts, speakers = (root / path for path in _PATHS[lang])
    prompts: dict[str, Path] = {}
    counts: Counter[str] = Counter()
    for row in copies.read_pairs(texts, ("speaker", "text"), "|"):
        speaker, text = row.require("speaker"), copies.text_to_speak(row)
        if "|" in text:
            raise row.error("the line has more than two fields. Remove the second | and its field.")
        if not text_rules.units(text, lang):
            raise row.error(f"nothing of the text '{text}' would be scored. Fix or remove the row.")
        if speaker not in prompts:
            prompts[speaker] = _prompt(row, speakers)
        if (prompt := prompts[speaker]).name not in transcripts:
            raise InputError(f"{root / _TRANSCRIPTS} has no line for {prompt.name}. Add its text.")
        # Upstream has no ids. These are the Open TTS Leaderboard's.
        counts[speaker] += 1
        item_id = f"{speaker}_{counts[speaker]:03d}"
        yield Item(item_id, text, lang, speaker, "", prompt, transcripts[prompt.name])


def _prompt(row: Row, speakers: Path) -> Path:
    """Return the one recording in the folder of the row's speaker."""
    speaker = row.require("speaker")
    if not speaker.startswith(f"{speakers.name}_"):
        raise row.error(
            f"'{speaker[:40]}' is not a speaker of this language. Start each line with one, as "
            f"in {speakers.name}_female|TEXT."
        )
    folder = speakers / speaker
    # macOS adds a hidden file of the same name when it packs an archive.
    found = [path for path in folder.glob("[!.]*") if is_audio_name(path.name)]
    if len(found) != 1:
        raise row.error(f"{folder} has {len(found)} recordings. It must hold one, the prompt.")
    return found[0]
