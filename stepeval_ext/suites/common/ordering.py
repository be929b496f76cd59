"""An order of rows in which any first N are a fair sample."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from stepeval_ext.core.items import Item


def interleave(items: Sequence[Item]) -> list[Item]:
    """Take a row of each speaker and label in turn, always with the text least used so far.

    `--limit` and `--samples` count in this order, so it must stay as it is.
    """
    # Each cell is a heap of (uses of the text when last looked at, position in the file).
    cells: defaultdict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for position, item in enumerate(items):
        cells[item.speaker, item.label].append((0, position))
    turns = [cells[pair] for pair in _pairs(items) if pair in cells]
    uses: Counter[tuple[str, str]] = Counter()
    ordered: list[Item] = []
    while turns:
        for cell in turns:
            while True:
                seen, position = heapq.heappop(cell)
                item = items[position]
                if seen == uses[item.label, item.text]:
                    break
                heapq.heappush(cell, (uses[item.label, item.text], position))
            uses[item.label, item.text] += 1
            ordered.append(item)
        turns = [cell for cell in turns if cell]
    return ordered


def _pairs(items: Sequence[Item]) -> Iterable[tuple[str, str]]:
    """Every speaker with every label. Languages alternate, and the least used label is next."""
    by_lang: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for speaker, lang in sorted({item.speaker: item.lang for item in items}.items()):
        by_lang[lang].append((speaker, lang))
    speakers = [speaker for group in zip_longest(*by_lang.values()) for speaker in group if speaker]
    labels = {item.label for item in items}
    left = {speaker: set(labels) for speaker, _ in speakers}
    uses: Counter[str] = Counter()
    uses_in_lang: Counter[tuple[str, str]] = Counter()
    for _round in labels:
        for speaker, lang in speakers:
            *_, label = min((uses[each], uses_in_lang[lang, each], each) for each in left[speaker])
            left[speaker].remove(label)
            uses[label] += 1
            uses_in_lang[lang, label] += 1
            yield speaker, label
