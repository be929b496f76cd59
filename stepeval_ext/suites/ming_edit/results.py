"""Upstream's folders of results, such as `del/edit_del_basic/tts` and `vol/vol_basic_zh/tts`."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from stepeval_ext.sdk import INSTRUCTION, InputError, Item, TaskContext
from stepeval_ext.suites.ming_edit import kinds


def result_clips(
    context: TaskContext, items: Sequence[Item], root: Path
) -> Iterator[tuple[str, Path]]:
    """Yield the id and path of each clip in a kind's folder, or in one of those inside it."""
    kind = kinds.task_kind(context)
    short, has_sets = kinds.FOLDERS[kind], kind in kinds.WORD_EDITS
    runs = sorted(root.glob(f"{'edit_' * has_sets}{short}_*/tts"))
    # Upstream reads either set from edit_del_basic. A user with both needs a second folder.
    of_full_set = [each for each in runs if each.parent.name.endswith(("_open", "_full"))]
    others = [root, root / "tts", *(each for each in runs if each not in of_full_set)]
    chosen = [label.lower() for label in context.settings.label]
    edits: dict[Path, tuple[str, str]] = {}
    for item in (item for item in items if not chosen or item.label in chosen):
        name = item.id.removeprefix(f"{item.label}-") if has_sets else item.id
        folders = of_full_set if item.label == kinds.FULL and of_full_set else others
        edit = item.details[INSTRUCTION], item.text
        for folder, prefix in product(folders, ("", f"{short}_")):
            if not (path := folder / f"{prefix}{name}.wav").is_file():
                continue
            if edits.setdefault(path, edit) != edit:
                raise InputError(
                    f"{context.name}: {path} may be of the basic set or of the full one, and their "
                    f"instructions differ. Say which, as in --metadata {context.name}.label=basic, "
                    f"or put the full set's clips in {short}/edit_{short}_full/tts."
                )
            yield item.id, path
