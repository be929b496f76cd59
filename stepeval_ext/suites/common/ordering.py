"""Ordering rows so that the first N are a balanced sample, for any N."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import zip_longest

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item


def balanced(items: Sequence[Item], *groups: Callable[[Item], Hashable]) -> list[Item]:
    """Order the items so that groups take turns, and so on within each. The first is outermost.

    Within the innermost they are shuffled, in the same way each time: a list may be sorted.
    """
    if not groups:
        return sorted(items, key=lambda item: digest(item.id))
    members: defaultdict[Hashable, list[Item]] = defaultdict(list)
    for item in items:
        members[groups[0](item)].append(item)
    turns = zip_longest(*(balanced(each, *groups[1:]) for each in members.values()))
    return [item for turn in turns for item in turn if item]


def interleave(items: Sequence[Item]) -> list[Item]:
    """Order the items by cycling through speakers and labels, with the least used text first.

    `--limit` and `--samples` count in this order, so it must not change.
    """
    # Each cell is a heap of (uses of the text when it was pushed, position in the file).
    cells: defaultdict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for position, item in enumerate(items):
        cells[item.speaker, item.label].append((0, position))
    cycle = [cells[pair] for pair in _speaker_label_pairs(items) if pair in cells]
    uses: Counter[tuple[str, str]] = Counter()
    ordered: list[Item] = []
    while cycle:
        for cell in cycle:
            while True:
                uses_when_pushed, position = heapq.heappop(cell)
                item = items[position]
                if uses_when_pushed == uses[item.label, item.text]:
                    break
                heapq.heappush(cell, (uses[item.label, item.text], position))
            uses[item.label, item.text] += 1
            ordered.append(item)
        cycle = [cell for cell in cycle if cell]
    return ordered


def _speaker_label_pairs(items: Sequence[Item]) -> Iterable[tuple[str, str]]:
    """Yield every speaker with every label. Languages alternate; the least used label is next."""
    by_lang: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for speaker, lang in sorted({item.speaker: item.lang for item in items}.items()):
        by_lang[lang].append((speaker, lang))
    speakers = [speaker for group in zip_longest(*by_lang.values()) for speaker in group if speaker]
    labels = {item.label for item in items}
    unused = {speaker: set(labels) for speaker, _ in speakers}
    uses: Counter[str] = Counter()
    uses_in_lang: Counter[tuple[str, str]] = Counter()
    for _round in labels:
        for speaker, lang in speakers:
            *_, label = min(
                (uses[each], uses_in_lang[lang, each], each) for each in unused[speaker]
            )
            unused[speaker].remove(label)
            uses[label] += 1
            uses_in_lang[lang, label] += 1
            yield speaker, label
