"""What a recorded verdict is worth, from the record alone: no prompt file and no store."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Verdict
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.step_audio_edit.options import EMOTION, PARALINGUISTIC, STYLE
from stepeval_ext.suites.step_audio_edit.parsing import RATINGS, LabelParser, parse_rating
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE, VERDICT

_SHIPPED = {
    f"step_audio_edit_{EMOTION}": ACCURACY,
    f"step_audio_edit_{STYLE}": ACCURACY,
    f"step_audio_edit_{PARALINGUISTIC}": PARALINGUISTIC_SCORE,
}


class LabelMarking:
    metric = ACCURACY

    def __init__(self, labels: Iterable[str]) -> None:
        spelt = {as_word(label): label for label in sorted(labels) if as_word(label)}
        # A record does not say which subset a user's own task is of.
        self._readers = [cache(LabelParser(key, spelt.values())) for key in (EMOTION, STYLE)]
        self._canonical = cache(LabelParser(EMOTION, ()).canonical)
        self._word = cache(as_word)

    def worth(self, item: Item, verdicts: Mapping[str, Verdict]) -> Collection[float]:
        if VERDICT not in verdicts:
            return ()
        heard = verdicts[VERDICT].value
        if self._word(heard) == self._word(item.label):
            return (100,)
        # Two forms of one word are one label unless the prompt offered both, which is not recorded.
        return (0, 100) if self._canonical(heard) == self._canonical(item.label) else (0,)

    def belied(self, verdicts: Mapping[str, Verdict]) -> bool:
        if (verdict := verdicts.get(VERDICT)) is None:
            return False
        read = {self._canonical(x) for reader in self._readers if (x := reader(verdict.reply))}
        return bool(read) and self._canonical(verdict.value) not in read


class RatingMarking:
    metric = PARALINGUISTIC_SCORE

    def __init__(self) -> None:
        self._read = cache(parse_rating)

    def worth(self, item: Item, verdicts: Mapping[str, Verdict]) -> Collection[float]:
        verdict = verdicts.get(VERDICT)
        return (float(verdict.value),) if verdict and verdict.value in RATINGS else ()

    def belied(self, verdicts: Mapping[str, Verdict]) -> bool:
        verdict = verdicts.get(VERDICT)
        return verdict is not None and self._read(verdict.reply) not in (None, verdict.value)


def marking(task: TaskRecord) -> LabelMarking | RatingMarking | None:
    """For the shipped tasks, and for users' copies, which have their metric and their question."""
    heard = {o.verdicts[VERDICT].value for o in task.outcomes if VERDICT in o.verdicts}
    declared = [replace(metric, options=()) for metric in task.metrics] if heard else []
    metrics = [_SHIPPED[task.name]] if task.name in _SHIPPED else declared
    if ACCURACY in metrics:
        return LabelMarking(heard | {item.label for item in task.items})
    return RatingMarking() if PARALINGUISTIC_SCORE in metrics else None
