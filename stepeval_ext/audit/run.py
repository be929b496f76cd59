"""An audit from end to end: read the rows, plan every question, ask, and analyse the verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from stepeval_ext.audit import comparisons, plan, signal_probe, words_probe
from stepeval_ext.audit.findings import CHECKS, AuditFindings, LeftOut, WordsFinding
from stepeval_ext.audit.other_judge import judges_in, match_verdicts
from stepeval_ext.audit.prompt import AuditPrompt, choose_prompt
from stepeval_ext.audit.rows import read_audit_rows
from stepeval_ext.audit.samples import (
    AuditSample,
    Verdicts,
    choose_subset,
    merge_listeners,
    read_samples,
    select_samples,
)
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.clip_reading import MISSING, read_manifest_clips
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.io.console import pluralize

Results = Mapping[AuditSample, str | Failure]


def run_audit(
    manifest: Path,
    judge: Judge,
    settings: Settings,
    *,
    subset: str | None,
    answers: Sequence[Path],
    against: Judge | Path | None,
    requested_checks: Sequence[str] | None,
    limit: int | None,
    subsample_size: int,
    prompt_file: Path | None,
) -> tuple[AuditFindings, StopReason | None]:
    """Run the requested checks, or else all that the rows allow."""
    rows = read_audit_rows(manifest, subset, settings.cache_dir, answers)
    subset = choose_subset(rows, subset)
    each_row = read_samples(rows, subset)
    samples = merge_listeners(each_row)
    other = None if isinstance(against, Path) else against
    judges = [judge, other] if other else [judge]
    prompt = choose_prompt(subset, each_row, judges, settings, prompt_file)
    samples = select_samples([*map(prompt.with_normalized_labels, samples)], settings.iters, limit)

    # The rows may hold verdicts themselves, such as those of a judge that is no longer offered.
    has_other = bool(against or judges_in(rows, subset) - {str(judge.identity)})
    not_checked = dict(_unavailable_checks(samples, prompt, has_other))
    for check in not_checked.keys() & set(requested_checks or ()):
        raise InputError(f"The check '{check}' cannot run: {not_checked[check]}")
    checks = [check for check in requested_checks or CHECKS if check not in not_checked]
    chosen_rows = [sample.row for sample in samples]
    read = read_manifest_clips(chosen_rows, settings.allow_missing, "audit without those rows")
    clips = dict(zip(samples, read, strict=True))
    if not plan.readable(clips):
        raise InputError(f"{samples[0].row.file} names no readable audio. Check its paths.")
    earlier = None
    if "other" in checks and not other:
        judged = (
            read_audit_rows(against, subset, settings.cache_dir)
            if isinstance(against, Path)
            else rows
        )
        earlier = match_verdicts(judged, plan.readable(clips), prompt)

    states = plan.build_states(clips, checks, prompt, judges, subsample_size, settings.cache_dir)
    with Evaluation(settings) as evaluation:
        evaluation._open_scorer().submit([s for part in states.values() for s in part.values()])
        evaluation.wait()
    evaluation.raise_for_bad_input()

    results: dict[str, Results] = {
        name: {sample: prompt.verdict(state) for sample, state in part.items()}
        for name, part in states.items()
    }
    if earlier:
        results[plan.OTHER] = earlier.verdicts
    verdicts = {
        name: {sample: each for sample, each in part.items() if isinstance(each, str)}
        for name, part in results.items()
    }
    first, again = verdicts[plan.FIRST], verdicts[plan.AGAIN]
    other_name = earlier.judge if earlier else str(other and other.identity)
    notes = [*_notes(samples, judges, states), *(earlier.notes if earlier else ())]
    if earlier and other_name == str(judge.identity):
        notes.append(
            "The other judge has this one's name, so its verdicts may be the same answers."
        )
    findings = AuditFindings(
        judge=str(judge.identity),
        answered_by=_answering_models(states, judge),
        subset=subset,
        metric=prompt.metric.name,
        prompt=prompt.origin,
        clips=len(samples),
        people=comparisons.against_people(first, prompt) if "people" in checks else None,
        among_people=comparisons.among_people(first, prompt) if "people" in checks else None,
        itself=comparisons.against_itself(again, first, prompt) if "itself" in checks else None,
        other=comparisons.compare(other_name, verdicts.get(plan.OTHER, {}), first, prompt),
        words=_word_findings(states, verdicts, prompt) if "words" in checks else [],
        signal=[
            signal_probe.effect_of(alteration, verdicts[alteration], first, again, prompt)
            for alteration in signal_probe.ALTERATIONS
            if "signal" in checks
        ],
        not_checked={} if requested_checks else not_checked,
        notes=notes,
        coverage=_lowest_coverage(results),
        left_out=[
            LeftOut(name, sample.item.id, each.cause, each.detail)
            for name, part in results.items()
            for sample, each in part.items()
            if isinstance(each, Failure)
        ],
        calls=evaluation.spending.answers,
        usd=evaluation.spending.usd,
    )
    return findings, evaluation.stop_reason


def _word_findings(
    states: plan.States, verdicts: Mapping[str, Verdicts], prompt: AuditPrompt
) -> list[WordsFinding]:
    has_text_labels = any(sample.text_label for sample in states[plan.FIRST])
    tests, found = has_text_labels + bool(states[plan.SHIPPED]), []
    if states[plan.SHIPPED]:
        found.append(words_probe.in_shipped_clips(verdicts[plan.SHIPPED], prompt, tests))
    if has_text_labels:
        found.append(words_probe.in_manifest(verdicts[plan.FIRST], tests))
    return found


def _lowest_coverage(results: Mapping[str, Results]) -> float:
    """Return the lowest coverage of any part, since a total could hide a small part's loss."""
    # A clip can only be missing where the user has allowed that.
    parts = [[each for each in part.values() if each != MISSING] for part in results.values()]
    shares = [sum(isinstance(each, str) for each in part) / len(part) for part in parts if part]
    return 100 * min(shares, default=0)


def _unavailable_checks(
    samples: Sequence[AuditSample], prompt: AuditPrompt, has_other: bool
) -> Iterator[tuple[str, str]]:
    if not any(sample.human_verdict for sample in samples):
        field = "rating" if prompt.is_rating else "label"
        yield "people", f"no row has a '{field}'. Add that column, with what listeners heard."
    if not has_other:
        yield "other", "no other judge is named. Give --against a judged file, or JUDGE:MODEL."
    if not words_probe.shipped_samples(prompt) and not any(sample.text_label for sample in samples):
        yield "words", "no shipped clips match these labels. Add your own, with a 'text_label'."


def _notes(
    samples: Sequence[AuditSample], judges: Sequence[Judge], states: plan.States
) -> Iterator[str]:
    if without_target := sum(not sample.item.label for sample in samples):
        clips = pluralize(without_target, "clip")
        yield f"No score counts the {clips} with no 'label' or 'task_sub'."
    if not any(sample.item.text for sample in samples):
        yield "The rows have no 'text', so intervals take them as independent, and may be narrow."
    for judge in judges:
        if len(models := _answering_models(states, judge)) > 1:
            yield (
                f"{' and '.join(models)} each gave some of the verdicts of {judge.identity}, so "
                "what looks like noise or bias may be their difference. Use a new cache_dir."
            )
        if judge.identity.name == "acoustic":
            yield (
                "The acoustic judge was fitted on EmoDB, without its speakers 12, 14, 15 and 16. "
                "Figures that include its other speakers make the judge look better than it is."
            )


def _answering_models(states: plan.States, judge: Judge) -> list[str]:
    asked = [state for part in states.values() for state in part.values() if state.judge is judge]
    return sorted({verdict.model for each in asked for verdict in each.verdicts.values()})
