"""The crossed tasks, which are stepeval's own: each text is asked for in every label.

In the benchmark a text has one label, so its words give the answer away. Here they earn chance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from stepeval_ext.sdk import (
    TEXT_LABEL,
    Criterion,
    InputError,
    Item,
    ItemSet,
    Metric,
    Scorecard,
    TaskContext,
    judged_criterion,
)
from stepeval_ext.suites.step_audio_edit import dataset, scoring, trial
from stepeval_ext.suites.step_audio_edit.options import CROSSED_NAMES, read_options
from stepeval_ext.suites.step_audio_edit.scoring import LabelCriterion

_NOTE = (
    "Each text is asked for in every label, so the words alone earn only chance. "
    "A row is against the words if it asks for another label than they suggest. "
    "If the judge then names the label of the words, it is heard as words. "
    "A low score against the words may be the system's fault or the judge's. "
    "To tell which, run a listening test, or audit the judge on acted speech."
)
# The target labels have equal weights, so a judge that always names one scores chance too.
_ACCURACY = replace(scoring.ACCURACY, averaged_over=("label",))
WITH_WORDS = replace(_ACCURACY, name="accuracy_with_words")
HEARD_AS_WORDS = replace(
    _ACCURACY, name="heard_as_words", higher_is_better=False, informational=True
)


def accuracy_metrics(labels: int) -> tuple[Metric, Metric]:
    """Return `accuracy` and `accuracy_against_words`, for a task with so many labels."""
    metric = replace(_ACCURACY, chance=100 / labels)
    against = replace(metric, name="accuracy_against_words", note=_NOTE)
    return replace(metric, shown_with=(WITH_WORDS.name, against.name, HEARD_AS_WORDS.name)), against


def load_items(context: TaskContext) -> ItemSet:
    subset = read_options(context).subset
    if subset not in CROSSED_NAMES:
        raise InputError(f"{context.name}: tags cannot be crossed. Set subset to emotion or style.")
    # A name of its own, so that an export is never scored as the benchmark.
    names = (CROSSED_NAMES[subset],)
    if context.trial:
        texts = list(trial.suggestive_items(subset))
        return ItemSet(list(_in_every_label(texts, len(texts))), names, interleaved=True)
    original = dataset.load_items(context)
    rows = list(_in_every_label(original.items, _text_count(context.name, original.items)))
    return replace(original, items=rows, subset_names=names)


def _text_count(task: str, items: Sequence[Item]) -> int:
    """Return how many texts make the task as large as `items`, or raise if none can."""
    label_of: dict[str, str] = {}
    for item in items:
        if (first := label_of.setdefault(item.text, item.label)) != item.label:
            raise InputError(
                f"{task}: the text of {item.id} has the labels {first} and {item.label}. Give each "
                "text only the label that its words suggest."
            )
    if (labels := len(set(label_of.values()))) < 2:
        raise InputError(f"{task}: all the rows have one label. Add texts of other labels.")
    return max(len(items) // labels, labels)


def _in_every_label(items: Sequence[Item], texts: int) -> Iterator[Item]:
    """Yield the first row of each of the first `texts` texts, once for each label.

    A text's rows come together, so that a limit takes whole texts.
    """
    labels = sorted({item.label for item in items})
    first_rows: dict[str, Item] = {}
    for item in items:
        first_rows.setdefault(item.text, item)
    # The numbers go on from the benchmark's, so that none of its clips is taken for a new row.
    for number, own in enumerate(list(first_rows.values())[:texts], start=len(items)):
        for label in labels:
            if label == own.label:
                yield own  # with its id, which is in the key of its clips
            else:
                new_id, details = f"{label}-{own.speaker}-{number}", {TEXT_LABEL: own.label}
                yield replace(own, id=new_id, label=label, details=details)


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    judge = scoring.task_criterion(context, item_set)
    assert isinstance(judge, LabelCriterion), "load_items refuses tags"
    judge.metric, against_words = accuracy_metrics(len({item.label for item in item_set.items}))

    def named_the_words(item: Item, verdict: str) -> float:
        return judge.value(replace(item, label=item.text_label), verdict)

    def part(metric: Metric, value: Callable[[Item, str], float], with_words: bool) -> Criterion:
        """Score the verdict of `accuracy` again, on the rows with or against the words."""

        def missing_input(item: Item) -> str | None:
            if (item.text_label == item.label) != with_words:
                return f"words that suggest {'its' if with_words else 'another'} label"
            return judge.missing_input(item)

        return replace(judged_criterion(metric, judge.request, value), missing_input=missing_input)

    scorecard = scoring.task_scorecard(judge, context.settings)
    parts = (
        part(WITH_WORDS, judge.value, with_words=True),
        part(against_words, judge.value, with_words=False),
        part(HEARD_AS_WORDS, named_the_words, with_words=False),
    )
    return replace(scorecard, criteria=(*scorecard.criteria, *parts))
