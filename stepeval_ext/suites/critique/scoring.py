"""The critique task's scorecard: the judge's two descriptions, and the edited signal."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from stepeval_ext.sdk import (
    ORIGINAL,
    SKIP,
    UNCHANGED,
    Clip,
    Criterion,
    InputError,
    Item,
    ItemSet,
    JudgeRequest,
    MeasureRequest,
    MeasureSpec,
    MeasureValue,
    Metric,
    MetricValues,
    Question,
    Scorecard,
    ScoringContext,
    TaskContext,
    failure_values,
    format_list,
    pluralize,
    warn,
)
from stepeval_ext.suites.common.criteria import quality_metric
from stepeval_ext.suites.critique import prompts
from stepeval_ext.suites.critique.caption_metrics import CaptionMetrics
from stepeval_ext.suites.critique.dataset import item_expectation, reply_language
from stepeval_ext.suites.critique.settings import CritiqueSettings
from stepeval_ext.suites.critique.weights import DEFAULT_NAME, DEFAULTS, Formula, read_calibration

SIGNAL_FAITH = quality_metric("signal_faith", 0, 1, margin=0.02)
WEIGHTS = "critique_weights"
_SIGNAL = MeasureSpec("signal_faith")
_MIN_ROWS_FOR_CIDER = 10
_PLACEHOLDER_STEP = "A sentence of about the usual length."


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    settings = CritiqueSettings.of(context.settings)
    signal = Criterion(
        (SIGNAL_FAITH, UNCHANGED),
        _score_signal,
        measures=(_SIGNAL,),
        missing_input=_missing_original,
    )
    # An editor that does nothing gets the best signal_faith, and the best judged scores too if the
    # judge repeats what was expected. Only `unchanged` shows it, so that is always a headline.
    headline = SIGNAL_FAITH.name, UNCHANGED.name
    if settings.judge == SKIP:
        return Scorecard((signal,), headline, prompts.prompt_digest(), scores_speech=False)
    captions = CaptionMetrics(item_set.items, settings)
    options = {"critique_form": settings.critique_form, **captions.options}
    formulas, weights_name = _formulas(settings, captions.metrics, options)
    _warn_about_manifest(context.name, item_set.items)
    judged = list(_judged_criteria(captions, formulas, blind=settings.critique_form == "blind"))
    return Scorecard(
        (*judged[: len(formulas)], signal, *judged[len(formulas) :]),
        headline=(*formulas, *headline),
        prompt_digest=prompts.prompt_digest(),
        options=options | {WEIGHTS: weights_name},
        scores_speech=False,
    )


def _missing_original(item: Item) -> str | None:
    return None if ORIGINAL in item.inputs else "an original recording"


def _measure_signal(item: Item, clip: Clip, scoring: ScoringContext) -> MeasureValue:
    inputs = clip, item.inputs[ORIGINAL], item.label
    placeholder = {"faith": 1, "unchanged": False, "silent": False}
    return scoring.measure(MeasureRequest(SIGNAL_FAITH.name, _SIGNAL, inputs, placeholder))


def _score_signal(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
    signal = _measure_signal(item, clip, scoring)
    return {SIGNAL_FAITH.name: signal["faith"], UNCHANGED.name: 100.0 * signal["unchanged"]}


def _critique(item: Item, clip: Clip, scoring: ScoringContext, blind: bool) -> dict[str, str]:
    """Return the judge's text for each of the seven steps. The blind form makes two requests."""

    def answer(name: str, prompt: prompts.CritiquePrompt) -> dict[str, str]:
        parts = prompt.parts(item.inputs[ORIGINAL], clip)
        question = Question(parts, wants_json=True, schema=prompt.schema)
        placeholder = prompts.as_verdict(dict.fromkeys(prompt.fields, _PLACEHOLDER_STEP))
        request = JudgeRequest(name, question, partial(prompts.parse_critique, prompt), placeholder)
        # Each clip takes its heading with it.
        swapped = replace(question, parts=(*parts[2:4], *parts[:2], *parts[4:]))
        request = replace(request, in_other_order=partial(replace, request, question=swapped))
        return prompts.steps_of(scoring.verdict(request).value)

    expected, language = item_expectation(item), reply_language(item)
    if not blind:
        return answer("critique", prompts.single_request(expected, language))
    steps = answer("description", prompts.describe_request(language))
    second = prompts.assess_request(expected, steps["difference"], steps["commonality"], language)
    return steps | answer("assessment", second)


def _judged_criteria(
    captions: CaptionMetrics, formulas: Mapping[str, Formula], blind: bool
) -> Iterator[Criterion]:
    """Yield a criterion for each formula, then for each step. They share a clip's critique."""

    def criterion(
        metrics: Sequence[Metric], inputs: Collection[str], formula: Formula | None = None
    ) -> Criterion:
        """Build a criterion for the caption metrics in `inputs`, or for a formula of them."""
        needs_commonality = any(name.startswith("commonality") for name in inputs)

        def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
            # A judge would say that a silent clip has "removed the siren", which is not an edit.
            if _measure_signal(item, clip, scoring)["silent"]:
                return failure_values(metrics)
            steps = _critique(item, clip, scoring, blind)
            values = {name: captions.value(name, item, steps, scoring) for name in inputs}
            return {metrics[0].name: formula(values)} if formula else values

        def missing_input(item: Item) -> str | None:
            if missing_original := _missing_original(item):
                return missing_original
            missing = needs_commonality and not item_expectation(item).commonality
            return "an expected_commonality" if missing else None

        measures = _SIGNAL, *captions.measures
        return Criterion(
            tuple(metrics), score, uses_judge=True, measures=measures, missing_input=missing_input
        )

    for name, formula in formulas.items():
        options = {key for each in formula.weights for key in captions.metrics[each].options}
        metric = quality_metric(name, 0, 1, *sorted(options), WEIGHTS, margin=0.02)
        yield criterion([metric], formula.weights, formula)
    for step in prompts.DESCRIPTIONS:
        names = [name for name in captions.metrics if name.startswith(step)]
        yield criterion([captions.metrics[name] for name in names], names)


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
            raise InputError(
                f"{path} was fitted with {key}={fitted}, and this run has {options[key]}. Use the "
                "same, or calibrate again on runs with this one."
            )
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
