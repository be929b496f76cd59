"""`stepeval pairs`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import format_list, pluralize, printable, warn
from stepeval_ext.io.files import user_path

_PAIRS_A_CLIP = 3
_WINDOW_SECONDS = 30


def pairs(
    clips: Annotated[
        Path, typer.Argument(help="JSONL or CSV of backgrounds, with audio_path and caption.")
    ],
    events: Annotated[Path, typer.Argument(help="The same, of single sounds to mix in.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    count: Annotated[
        int | None, option("count", f"How many pairs. Default: {_PAIRS_A_CLIP} for each clip.")
    ] = None,
    seed: Annotated[int, option("seed", "The same seed gives the same files. Default: 0.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Mix addition, deletion and replacement pairs, to train or test a judge of audio edits."""
    from stepeval_ext.tools.judge_training.pairs.plan import plan_pairs
    from stepeval_ext.tools.judge_training.pairs.sounds import read_sounds
    from stepeval_ext.tools.judge_training.pairs.splits import SPLITS
    from stepeval_ext.tools.judge_training.pairs.writing import manifest_in, write_pairs

    if count is not None and count < len(SPLITS):
        raise InputError(f"--count is {count}. Give {len(SPLITS)} or more: a pair for each split.")
    folder = user_path(output)
    backgrounds = read_sounds(user_path(clips), "Reading clips")
    sounds = read_sounds(user_path(events), "Reading events")
    splits = plan_pairs(backgrounds, sounds, count or _PAIRS_A_CLIP * len(backgrounds), seed)
    if long := [each.name for each in backgrounds if each.clip.seconds > _WINDOW_SECONDS]:
        warn(
            f"Qwen2-Audio hears {_WINDOW_SECONDS} s at most. These clips are longer: {format_list(long)}"
        )
    write_pairs(splits, folder)

    written, lines = {}, []
    for split, made in splits.items():
        path, types = manifest_in(folder, split), Counter(pair.edit_type for pair in made)
        used = len({pair.background.content for pair in made})
        mixed_in = len({each.content for p in made for each in (p.removed, p.added) if each})
        written[split] = {
            "manifest": str(path),
            "pairs": len(made),
            "edit_types": types,
            "clips": used,
            "events": mixed_in,
        }
        sources = f"{pluralize(used, 'clip')} and {pluralize(mixed_in, 'event')}"
        lines.append(f"wrote {path}: {pluralize(len(made), 'pair')}, from {sources}")
    finish({"splits": written}, printable("\n".join(lines)), as_json, incomplete=None)
