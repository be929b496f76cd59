"""The critique task's scorecard: the judge's two descriptions, and the edited signal."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, ItemSet
from stepeval_ext.core.judging import JudgeRequest, Question
from stepeval_ext.core.measures import MeasureRequest, MeasureSpec, MeasureValue
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import (
    Criterion,
    MetricValues,
    Scorecard,
    ScoringContext,
    failure_values,
)
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.suites.common.metrics import error_metric, quality_metric
from stepeval_ext.suites.critique import prompts
from stepeval_ext.suites.critique.caption_metrics import CaptionMetrics
from stepeval_ext.suites.critique.dataset import ORIGINAL, item_expectation, reply_language
from stepeval_ext.suites.critique.parsing import as_verdict, parse_critique, steps_of
from stepeval_ext.suites.critique.settings import CritiqueSettings
from stepeval_ext.suites.critique.weights import DEFAULT_NAME, DEFAULTS, Formula, read_calibration

SIGNAL_FAITH = quality_metric("signal_faith", 0, 1)
UNCHANGED = error_metric("unchanged", 100)
WEIGHTS = "critique_weights"
_SIGNAL = MeasureSpec("signal_faith")
_MIN_ROWS_FOR_CIDER = 10
_PLACEHOLDER_STEP = "A sentence of about the usual length."


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    settings = CritiqueSettings.of(context.settings)
    signal = Criterion((SIGNAL_FAITH, UNCHANGED), _score_signal, measures=(_SIGNAL,))
    # An editor that does nothing gets the best signal_faith, and the best judged scores too if the
    # judge repeats what was expected. Only `unchanged` shows it, so that is always a headline.
    headline = SIGNAL_FAITH.name, UNCHANGED.name
    if settings.judge == SKIP:
        return Scorecard((signal,), headline, prompts.prompt_digest())
    captions = CaptionMetrics(item_set.items, settings)
    options = {"critique_form": settings.critique_form, **captions.options}
    formulas, weights_name = _formulas(settings, captions.metrics, options)
    _warn_about_manifest(context.name, item_set.items)
    judged = _JudgedCriteria(captions, blind=settings.critique_form == "blind")
    return Scorecard(
        (
            *(judged.for_formula(name, formula) for name, formula in formulas.items()),
            signal,
            *map(judged.for_step, prompts.DESCRIPTIONS),
        ),
        headline=(*formulas, *headline),
        prompt_digest=prompts.prompt_digest(),
        options=options | {WEIGHTS: weights_name},
    )


def _measure_signal(item: Item, clip: Clip, scoring: ScoringContext) -> MeasureValue:
    inputs = clip, item.inputs[ORIGINAL], item.label
    placeholder = {"faith": 1, "unchanged": False, "silent": False}
    return scoring.measure(MeasureRequest(SIGNAL_FAITH.name, _SIGNAL, inputs, placeholder))


def _score_signal(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
    signal = _measure_signal(item, clip, scoring)
    return {SIGNAL_FAITH.name: signal["faith"], UNCHANGED.name: 100.0 * signal["unchanged"]}


def _critique(item: Item, clip: Clip, scoring: ScoringContext, blind: bool) -> dict[str, str]:
    """Return the judge's text for each of the seven steps. The blind form makes two requests."""

    def answer(name: str, prompt: prompts.Prompt) -> dict[str, str]:
        parts = prompt.parts(item.inputs[ORIGINAL], clip)
        question = Question(parts, wants_json=True, schema=prompt.schema)
        placeholder = as_verdict(dict.fromkeys(prompt.fields, _PLACEHOLDER_STEP))
        request = JudgeRequest(name, question, partial(parse_critique, prompt), placeholder)
        return steps_of(scoring.verdict(request).value)

    expected, language = item_expectation(item), reply_language(item)
    if not blind:
        return answer("critique", prompts.single_request(expected, language))
    steps = answer("description", prompts.describe_request(language))
    second = prompts.assess_request(expected, steps["difference"], steps["commonality"], language)
    return steps | answer("assessment", second)


@dataclass(frozen=True)
class _JudgedCriteria:
    """Builds the criteria that need the judge. They share one critique of each clip."""

    captions: CaptionMetrics
    blind: bool

    def for_step(self, step: str) -> Criterion:
        """Build the criterion for the caption metrics of `difference` or `commonality`."""
        metrics = {n: each for n, each in self.captions.metrics.items() if n.startswith(step)}
        return self._criterion(tuple(metrics.values()), metrics, lambda values: values)

    def for_formula(self, name: str, formula: Formula) -> Criterion:
        """Build the criterion for `edit_score` or `faith_score`."""
        options = {key for each in formula.weights for key in self.captions.metrics[each].options}
        metric = quality_metric(name, 0, 1, *sorted(options), WEIGHTS)
        return self._criterion((metric,), formula.weights, lambda values: {name: formula(values)})

    def _criterion(
        self,
        metrics: tuple[Metric, ...],
        inputs: Collection[str],
        combine: Callable[[Mapping[str, float]], MetricValues],
    ) -> Criterion:
        """Build a criterion that computes `metrics` from the caption metrics named in `inputs`."""
        needs_commonality = any(name.startswith("commonality") for name in inputs)

        def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
            # A judge would say that a silent clip has "removed the siren", which is not an edit.
            if _measure_signal(item, clip, scoring)["silent"]:
                return failure_values(metrics)
            steps = _critique(item, clip, scoring, self.blind)
            return combine({n: self.captions.value(n, item, steps, scoring) for n in inputs})

        def missing_input(item: Item) -> str | None:
            missing = needs_commonality and not item_expectation(item).commonality
            return "an expected_commonality" if missing else None

        measures = _SIGNAL, *self.captions.measures
        return Criterion(
            metrics, score, uses_judge=True, measures=measures, missing_input=missing_input
        )


def _formulas(
    settings: CritiqueSettings, available: Collection[str], options: Mapping[str, str]
) -> tuple[Mapping[str, Formula], str]:
    """Return each score's formula, and the name of the weights for the signature."""
    if (path := settings.critique_weights) is None:
        return DEFAULTS, DEFAULT_NAME
    given = read_calibration(path)
    if any(name not in available for formula in given.scores.values() for name in formula.weights):
        raise InputError(
            f"{path} has weights for FENSE, which this run does not measure. Set fluency_model, or "
            "calibrate on runs without it."
        )
    for key, fitted in given.fitted_with.items():
        if options.get(key, fitted) != fitted:
            warn(f"{path} was fitted with {key}={fitted}, and this run has {options[key]}.")
    return DEFAULTS | given.scores, given.name


def _warn_about_manifest(task: str, items: Sequence[Item]) -> None:
    if ids := [item.id for item in items if not item_expectation(item).commonality]:
        warn(
            f"{task}: the two captions share no phrase in {pluralize(len(ids), 'row')} "
            f"({format_list(ids)}). Metrics that need a commonality, such as faith_score, skip "
            "those rows. Give each an expected_commonality."
        )
    if len(items) < _MIN_ROWS_FOR_CIDER:
        warn(
            f"{task}: CIDEr-D weighs words by how rare they are in the manifest, so it is not "
            f"reliable with {pluralize(len(items), 'row')}."
        )
