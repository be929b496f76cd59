"""The methods paragraph of a listening test. It says only what the key and the answers show."""

from collections.abc import Iterator

from stepeval_ext.core.outcomes import Score
from stepeval_ext.io.console import pluralize
from stepeval_ext.listening.results import Results, TaskResults
from stepeval_ext.report.paper_table.wording import listed

_CHECKS = {"headphones": "a headphone check", "attention": "attention checks"}
_LEFT_OUT = "who failed or missed a check, or answered no trial"
_ASKED = {
    "label": "Listeners answered a multiple-choice question about each clip, and their answers "
    "were scored as the task scores a judge's.",
    "ab": "Listeners heard both systems on one row and chose the better, or neither. A system's "
    "score is the percentage that preferred it, with a tie counted as half.",
    "mos": "Listeners rated each clip on a scale from 1 to 5.",
}


def methods_paragraph(results: Results) -> str:
    key = results.key
    sentences = [
        "INCOMPLETE: too much of the sample is unanswered." if results.incomplete() else "",
        f"We ran a listening test of {listed(key.systems)}, whose trials named no system.",
        _ASKED[key.kind],
        f"Rows were drawn at random, stratified by language and label (seed {key.seed}).",
        _loudness(results),
        *_listeners(results),
        *(sentence for task in results.tasks for sentence in _task(task)),
        *_estimates(results),
    ]
    return " ".join(filter(None, sentences))


def _loudness(results: Results) -> str:
    trials = results.key.trials
    matched = sum(trial.prompt.same_loudness for trial in trials)
    if not matched:
        return "Clips were played at their own loudness."
    sentence = "Clips were matched for loudness (ITU-R BS.1770)"
    if others := len(trials) - matched:
        sentence += f", except in {pluralize(others, 'trial')} that may be about loudness"
    return f"{sentence}."


def _listeners(results: Results) -> Iterator[str]:
    kept, answers = results.listeners, results.answers
    kinds = [kind for kind in _CHECKS if any(check.kind == kind for check in results.key.checks)]
    passed = [_CHECKS[kind] for kind in kinds if not answers.unchecked[kind]]
    took_part = f"{pluralize(kept + len(answers.left_out), 'listener')} took part"
    if answers.left_out:
        took_part += f", and we left out {len(answers.left_out)} {_LEFT_OUT}"
    yield f"{took_part}."
    if kept and passed:
        yield f"All whose answers count passed {listed(passed)}."
    for kind in kinds:
        if names := answers.unchecked[kind]:
            yield f"Of those kept, {len(names)} did not take {_CHECKS[kind]}."
    if not kinds:
        yield "They were not screened."


def _task(task: TaskResults) -> Iterator[str]:
    sample, agreement = task.sample, task.agreement
    iteration = sample.runs[0].outcomes[0].iteration
    at = "" if iteration is None else f" at iteration {iteration}"
    yield (
        f"For {sample.metric.name} on {sample.name}{at} we drew {len(sample.drawn):,} of "
        f"{pluralize(len(sample.items), 'row')}; {task.answered:,} of their "
        f"{pluralize(len(task.trials), 'trial')} got {pluralize(task.answers, 'answer')} in all, "
        f"from {pluralize(task.listeners, 'listener')}."
    )
    if task.key.kind != "label":
        yield from {f'The question was "{t.prompt.question["en"]}"' for t, _ in task.trials}
    if agreement.listeners:
        alpha = _beyond_chance("Krippendorff's alpha", agreement.listeners_alpha)
        yield f"Two listeners agreed {agreement.listeners.value:.1f}% of the time{alpha}."
    if agreement.judge:
        kappa = _beyond_chance("Cohen's kappa", agreement.judge_kappa)
        yield f"The judge agreed with a listener {agreement.judge.value:.1f}% of the time{kappa}."
    if any(outcome.system_failed for run in sample.runs for outcome in run.outcomes):
        worth = f"as {sample.metric.failure_value:g}"
        worth = "as a loss, or a tie if both failed" if task.key.kind == "ab" else worth
        yield f"A row on which a system failed was not heard, and counts {worth}."


def _beyond_chance(name: str, score: Score | None) -> str:
    return f" ({name} {score.value:.2f})" if score else ""


def _estimates(results: Results) -> Iterator[str]:
    tasks = [task for task in results.tasks if any(each.listeners for each in task.scores())]
    if not tasks:
        return
    yield "The listeners' score weights the answered rows so that they stand for all the rows."
    if corrected := [task for task in tasks if any(each.corrected for each in task.scores())]:
        judges = (run.signature.judge for task in corrected for run in task.sample.runs)
        yield (
            "The corrected score combines their answers with the verdicts of "
            f"{listed(judges)} on all judged rows, by prediction-powered inference with a tuned "
            "weight (PPI++; Angelopoulos, Duchi and Zrnic, 2023)."
        )
    only_texts = [
        task.sample.name
        for task in tasks
        if not all(each.over_listeners for each in task.scores() if each.listeners)
    ]
    if len(only_texts) == len(tasks):
        yield "The 95% intervals allow for the variation between texts, but not between listeners."
    else:
        exception = f" (texts only for {listed(only_texts)})" if only_texts else ""
        yield f"The 95% intervals allow for the variation between texts and listeners{exception}."
