"""`stepeval pairs`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import format_list, pluralize, printable, warn
from stepeval_ext.io.files import user_path

_PAIRS_PER_CLIP = 3
_WINDOW_SECONDS = 30


def pairs(
    clips: Annotated[
        Path, typer.Argument(help="JSONL or CSV of backgrounds, with audio_path and caption.")
    ],
    events: Annotated[Path, typer.Argument(help="A file like CLIPS, of sounds to mix in.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    count: Annotated[
        int | None, option("count", f"How many pairs. Default: {_PAIRS_PER_CLIP} for each clip.")
    ] = None,
    seed: Annotated[int, option("seed", "The same seed gives the same files. Default: 0.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Mix addition, deletion and replacement pairs, to train or test a judge of audio edits.

    An event is put at a random time, from 3 dB under to 6 dB over the clip's level. The folder gets
    train.jsonl, validation.jsonl and test.jsonl, which are manifests for audio_edit_critique.
    A resampled or trimmed copy of a recording is not recognised, so give both the same `source`.
    """
    from stepeval_ext.suites.critique.judge_training.pairs.mixing import manifest_path, write_pairs
    from stepeval_ext.suites.critique.judge_training.pairs.plan import plan_pairs
    from stepeval_ext.suites.critique.judge_training.pairs.recordings import (
        SPLITS,
        read_captioned_clips,
    )

    if count is not None and count < len(SPLITS):
        raise InputError(f"--count is {count}. Give {len(SPLITS)} or more: a pair for each split.")
    folder = user_path(output)
    backgrounds = read_captioned_clips(user_path(clips), "Reading clips")
    sounds = read_captioned_clips(user_path(events), "Reading events")
    splits = plan_pairs(backgrounds, sounds, count or _PAIRS_PER_CLIP * len(backgrounds), seed)
    if too_long := [each.name for each in backgrounds if each.clip.seconds > _WINDOW_SECONDS]:
        names = format_list(too_long)
        warn(f"Qwen2-Audio accepts {_WINDOW_SECONDS} s at most. These clips are longer: {names}")
    write_pairs(splits, folder)

    written, lines = {}, []
    for split, planned in splits.items():
        path, types = manifest_path(folder, split), Counter(pair.edit_type for pair in planned)
        used_clips = {pair.background.samples_hash for pair in planned}
        used_events = {e.samples_hash for pair in planned for e in (pair.removed, pair.added) if e}
        written[split] = {
            "manifest": str(path),
            "pairs": len(planned),
            "edit_types": types,
            "clips": len(used_clips),
            "events": len(used_events),
        }
        sources = f"{pluralize(len(used_clips), 'clip')} and {pluralize(len(used_events), 'event')}"
        lines.append(f"wrote {path}: {pluralize(len(planned), 'pair')}, from {sources}")
    finish({"splits": written}, printable("\n".join(lines)), as_json, incomplete=None)
