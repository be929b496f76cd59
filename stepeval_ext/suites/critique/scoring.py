"""What an edit is scored by: the judge's two descriptions, and the signal."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, ItemSet
from stepeval_ext.core.measures import MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, Scorecard, ScoringContext, failure_values
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.suites.critique.captions import Captions
from stepeval_ext.suites.critique.dataset import ORIGINAL, expected_of
from stepeval_ext.suites.critique.prompts import DESCRIPTIONS
from stepeval_ext.suites.critique.questions import critique, prompt_digest
from stepeval_ext.suites.critique.settings import CritiqueSettings
from stepeval_ext.suites.critique.weights import DEFAULT_NAME, DEFAULTS, Formula, read_calibration

SIGNAL_FAITH = Metric("signal_faith", True, low=0, high=1, failure_value=0)
UNCHANGED = Metric("unchanged", False, low=0, high=100, failure_value=100)
WEIGHTS = "critique_weights"
_SIGNAL = MeasureSpec("signal_faith")
_FEW_CAPTIONS = 10

Values = Mapping[str, float]


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    settings = CritiqueSettings.of(context.settings)
    signal = Criterion((SIGNAL_FAITH, UNCHANGED), _signal_values, measures=(_SIGNAL,))
    if settings.judge == SKIP:
        # By signal_faith alone, an editor that does nothing would pass every gate.
        return Scorecard((signal,), (SIGNAL_FAITH.name, UNCHANGED.name), prompt_digest())
    captions = Captions(item_set.items, settings)
    options = {"critique_form": settings.critique_form, **captions.options}
    formulas, weights_name = _formulas(settings, captions.metrics, options)
    _warn_of_weak_rows(context.name, item_set.items)
    judged = _Judged(captions, settings.critique_form == "blind")
    return Scorecard(
        (
            *(judged.weighed(name, formula) for name, formula in formulas.items()),
            signal,
            *map(judged.side, DESCRIPTIONS),
        ),
        # A judge that repeats what was expected gives an untouched clip the best of all the rest.
        (*formulas, SIGNAL_FAITH.name, UNCHANGED.name),
        prompt_digest(),
        options | {WEIGHTS: weights_name},
    )


def _signal(item: Item, clip: Clip, scoring: ScoringContext) -> Values:
    guess = {"faith": 1, "unchanged": False, "silent": False}
    parts = clip, item.inputs[ORIGINAL], item.label
    return dict(scoring.measure(MeasureRequest(SIGNAL_FAITH.name, _SIGNAL, parts, guess)))


def _signal_values(item: Item, clip: Clip, scoring: ScoringContext) -> Values:
    found = _signal(item, clip, scoring)
    return {SIGNAL_FAITH.name: found["faith"], UNCHANGED.name: 100.0 * found["unchanged"]}


@dataclass(frozen=True)
class _Judged:
    captions: Captions
    blind: bool

    def side(self, side: str) -> Criterion:
        metrics = {n: each for n, each in self.captions.metrics.items() if n.startswith(side)}
        return self._criterion(tuple(metrics.values()), metrics, lambda values: values)

    def weighed(self, name: str, formula: Formula) -> Criterion:
        options = {key for each in formula.weights for key in self.captions.metrics[each].options}
        metric = Metric(name, True, 0, 1, failure_value=0, options=(*sorted(options), WEIGHTS))
        return self._criterion((metric,), formula.weights, lambda values: {name: formula(values)})

    def _criterion(
        self, metrics: tuple[Metric, ...], inputs: Collection[str], give: Callable[[Values], Values]
    ) -> Criterion:
        def score(item: Item, clip: Clip, scoring: ScoringContext) -> Values:
            # Silence has "removed the siren" too, and a judge would say so.
            if _signal(item, clip, scoring)["silent"]:
                return failure_values(metrics)
            steps = critique(item, clip, scoring, self.blind)
            return give({name: self.captions.value(name, item, steps, scoring) for name in inputs})

        def missing_input(item: Item) -> str | None:
            needed = any(name.startswith("commonality") for name in inputs)
            return (
                "an expected_commonality" if needed and not expected_of(item).commonality else None
            )

        return Criterion(metrics, score, True, (_SIGNAL, *self.captions.measures), missing_input)


def _formulas(
    settings: CritiqueSettings, at_hand: Collection[str], options: Mapping[str, str]
) -> tuple[Mapping[str, Formula], str]:
    if (path := settings.critique_weights) is None:
        return DEFAULTS, DEFAULT_NAME
    given = read_calibration(path)
    if any(name not in at_hand for formula in given.scores.values() for name in formula.weights):
        raise InputError(
            f"{path} weighs FENSE, which this run does not measure. Set fluency_model, or "
            "calibrate on runs without it."
        )
    for key, fitted in given.fitted_with.items():
        if options.get(key, fitted) != fitted:
            warn(f"{path} was fitted with {key}={fitted}, and this run has {options[key]}.")
    return DEFAULTS | given.scores, given.name


def _warn_of_weak_rows(task: str, items: Sequence[Item]) -> None:
    if bare := [item.id for item in items if not expected_of(item).commonality]:
        warn(
            f"{task}: the two captions share no phrase in {pluralize(len(bare), 'row')} "
            f"({format_list(bare)}), so what needs a commonality, such as faith_score, leaves those out. "
            "Give each an expected_commonality."
        )
    if len(items) < _FEW_CAPTIONS:
        warn(
            f"{task}: CIDEr-D weighs words by how rare they are in the manifest, so with "
            f"{pluralize(len(items), 'row')} it says little."
        )
