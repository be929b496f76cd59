"""EmergentTTS-Eval's items and requests. A row's id is its number, and its label its category."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from stepeval_ext import sdk
from stepeval_ext.suites.common import manifests, pairs
from stepeval_ext.suites.common.downloads import users_copy
from stepeval_ext.suites.common.ordering import balanced, interleave
from stepeval_ext.suites.emergent_tts.baseline import unpacked
from stepeval_ext.suites.emergent_tts.prompts import PROMPT_FILE, UPSTREAM, read_prompts

DATASET = "bosonai/EmergentTTS-Eval"
DEPTHS = ("0", "1", "2", "3")
DEPTH, POSITION, ORDERS = "depth", "position", "orders"
"""Keys of `details`. The system's clip is heard at position 1 or 2, in 1 or 2 orders."""
_INSTRUCTED = "instructed"
_SAMPLE = Path(__file__).with_name("sample.jsonl")
_HUB_FILES, _SCRIPTS_FILE = "data/train-*.parquet", "data/emergent_tts_eval_data.jsonl"
_RESULTS = "emergent-tts-eval*_output-audios"
# Both orders are heard for a category's first rows, so that a small run has some, and then for
# every ninth. An even step would miss two of the four depths, which take turns.
_FIRST_IN_BOTH_ORDERS, _STEP = 5, 9


def load_items(context: sdk.TaskContext) -> sdk.ItemSet:
    settings = context.settings
    rows = [row for file in _files(context) for row in sdk.read_rows(file, ("category",))]
    categories = read_prompts(settings).category_to_criterion_map
    items = [_item(number, row, categories) for number, row in enumerate(rows)]
    clips = manifests.input_clips(_baseline_paths(rows, settings), settings.cache_dir)
    items = [replace(x, inputs={pairs.BASELINE: c}) for x, c in zip(items, clips, strict=True)]
    return sdk.ItemSet(
        list(_with_orders(_in_turns(items))),
        subset_names=(context.name,),
        interleaved=True,
        result_clips=partial(_result_clips, settings.protocol == _INSTRUCTED),
    )


def read_aloud(context: sdk.TaskContext) -> sdk.GenerationProtocol:
    """`protocol=instructed` is upstream's strong prompting: it adds the category's description."""
    if context.settings.protocol != _INSTRUCTED:
        return sdk.OneClip(sdk.plain_request)
    descriptions = read_prompts(context.settings).all_descriptions
    return sdk.OneClip(
        lambda item: replace(sdk.plain_request(item), instruction=descriptions[item.label]),
        protocol=_INSTRUCTED,
    )


def position_of_system(number: int) -> int:
    """Return upstream's order for a row."""
    return 2 if np.random.default_rng(number).random() > 0.5 else 1


def _files(context: sdk.TaskContext) -> list[Path]:
    """Return the files of rows: the setting `manifest`, those in `data_dir`, or the hub's."""
    settings = context.settings
    if manifest := manifests.given_manifest(context):
        return [_SAMPLE if manifests.is_sample(manifest) else sdk.user_path(manifest).absolute()]
    if copy := users_copy(settings, DATASET.rpartition("/")[2]):
        clone = UPSTREAM.root(settings)
        for folder, pattern in ((f, p) for f in (copy, clone) for p in (_SCRIPTS_FILE, _HUB_FILES)):
            if files := sorted(folder.glob(pattern)):
                return files
        if not (clone / PROMPT_FILE).is_file():
            raise sdk.InputError(
                f"data_dir {settings.data_dir} has no {_SCRIPTS_FILE} and no {_HUB_FILES}. Point "
                f"it at a clone of github.com/{UPSTREAM.repository}, or at a copy of the hub's "
                f"{DATASET}. To download them, write {context.name}.data_dir=none."
            )
    return sorted(sdk.hub_dataset(DATASET, [_HUB_FILES], "data_dir").glob(_HUB_FILES))


def _item(number: int, row: sdk.Row, categories: Collection[str]) -> sdk.Item:
    allowed = {"category": categories, "evolution_depth": DEPTHS, "language": ("en",)}
    for field, values in allowed.items():
        if (value := row.require(field)) not in values:
            raise row.error(f"'{field}' is '{value}'. Give one of: {', '.join(values)}.")
    # Not trimmed, since it goes into the prompt.
    text = row.verbatim("text_to_synthesize") or row.require("text_to_synthesize")
    details = {DEPTH: row.require("evolution_depth"), POSITION: str(position_of_system(number))}
    return sdk.Item(str(number), text, "en", "", row.require("category"), details=details)


def _baseline_paths(rows: Sequence[sdk.Row], settings: sdk.Settings) -> list[Path]:
    if rows[0].file.suffix.lower() == ".parquet":
        return unpacked(rows, settings.cache_dir)
    paths = []
    for number, row in enumerate(rows):
        paths.append(row.file.parent / "baseline_audios" / f"{number}.wav")
        if row.text("baseline_audio_path"):
            paths[-1] = sdk.audio_path(row, "baseline_audio_path").resolve()
        if not paths[-1].is_file():
            raise row.error(
                f"the baseline's clip {paths[-1]} is missing. Run the benchmark's "
                "download_data.py, or name the clip in 'baseline_audio_path'."
            )
    return paths


def _in_turns(items: Sequence[sdk.Item]) -> list[sdk.Item]:
    """Order the rows so that the first N are balanced in both category and depth."""
    by_depth = [replace(item, speaker=item.details[DEPTH]) for item in balanced(items)]
    return [replace(item, speaker="") for item in interleave(by_depth)]


def _with_orders(items: Sequence[sdk.Item]) -> Iterator[sdk.Item]:
    seen = Counter[str]()
    for item in items:
        seen[item.label] += 1
        is_sampled = seen[item.label] <= _FIRST_IN_BOTH_ORDERS or seen[item.label] % _STEP == 0
        yield replace(item, details={**item.details, ORDERS: "2" if is_sampled else "1"})


def _result_clips(instructed: bool, folder: Path) -> list[tuple[str, Path]]:
    """Take upstream's `output_dir`, or one of its folders, whose names tell the protocol."""
    found = [folder.resolve()] if folder.resolve().match(_RESULTS) else [*folder.glob(_RESULTS)]
    fitting = sorted(each for each in found if ("_strong-prompting_" in each.name) == instructed)
    if found and not fitting:
        raise sdk.InputError(
            f"The clips in {found[0]} were made {'without' if instructed else 'with'} strong "
            f"prompting. {'Remove' if instructed else 'Add'} the setting protocol={_INSTRUCTED}."
        )
    if len(fitting) > 1:
        names = sdk.format_list([each.name for each in fitting])
        raise sdk.InputError(f"{folder} has the clips of several runs: {names}. Set path= to one.")
    return [(path.stem, path) for each in fitting for path in each.glob("[0-9]*.wav")]
