"""An audit from end to end: read the rows, plan every question, ask, and analyse the verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.io.console import pluralize
from stepeval_ext.tools.audit.findings import CHECKS, AuditFindings
from stepeval_ext.tools.audit.other_judge import judges_in, match_verdicts
from stepeval_ext.tools.audit.plan import OTHER, AuditPlan, AuditPlanner, read_clips
from stepeval_ext.tools.audit.prompt import AuditPrompt, choose_prompt
from stepeval_ext.tools.audit.samples import (
    AuditSample,
    fair_sample,
    read_audit_rows,
    read_samples,
    subset_for,
)
from stepeval_ext.tools.audit.verdicts import AuditVerdicts
from stepeval_ext.tools.audit.words_probe import shipped_samples


@dataclass(frozen=True)
class AuditJob:
    manifest: Path
    subset: str | None
    against: Judge | Path | None
    checks: Sequence[str] | None
    """None for all that the rows allow."""
    limit: int | None
    sample: int
    prompt_file: Path | None


def run_audit(
    job: AuditJob, judge: Judge, settings: Settings
) -> tuple[AuditFindings, StopReason | None]:
    rows = read_audit_rows(job.manifest, job.subset)
    subset = subset_for(rows, job.subset)
    samples = read_samples(rows, subset)
    other = None if isinstance(job.against, Path) else job.against
    judges = [judge, other] if other else [judge]
    prompt = choose_prompt(subset, samples, judges, settings, job.prompt_file)
    samples = fair_sample([*map(prompt.with_normalized_labels, samples)], settings.iters, job.limit)

    # The rows may hold verdicts themselves, as a retired judge's file does.
    by_another = bool(judges_in(rows, subset) - {str(judge.identity)})
    not_checked = dict(_unavailable_checks(samples, prompt, bool(job.against) or by_another))
    for check in not_checked.keys() & set(job.checks or ()):
        raise InputError(f"The check '{check}' cannot run: {not_checked[check]}")
    checks = [check for check in job.checks or CHECKS if check not in not_checked]
    clips = read_clips(samples, settings.allow_missing)
    readable = [(sample, clip) for sample, clip in clips if isinstance(clip, Clip)]
    earlier = None
    if "other" in checks and not other:
        judged = read_audit_rows(job.against, subset) if isinstance(job.against, Path) else rows
        earlier = match_verdicts(judged, readable, prompt)

    plan = AuditPlanner(checks, prompt, judge, other, settings.cache_dir).plan(clips, job.sample)
    with Evaluation(settings) as evaluation:
        evaluation.submit_states([state for part in plan.values() for _, state in part])
        evaluation.wait()
    evaluation.raise_for_bad_input()

    parts = {
        name: [(sample, prompt.verdict(state)) for sample, state in part]
        for name, part in plan.items()
    }
    if earlier:
        parts[OTHER] = [(sample, earlier.verdicts[sample.item.id]) for sample, _ in readable]
    verdicts = AuditVerdicts(prompt, parts)
    other_name = earlier.judge if earlier else str(other and other.identity)
    notes = [*_notes(samples, judges, plan), *(earlier.notes if earlier else ())]
    if earlier and other_name == str(judge.identity):
        notes.append(
            "The other judge has this one's name, so its verdicts may be the same answers."
        )
    findings = AuditFindings(
        judge=str(judge.identity),
        answered_by=_models(plan, judge),
        subset=subset,
        metric=prompt.metric.name,
        prompt=prompt.origin,
        clips=len(samples),
        people=verdicts.people() if "people" in checks else None,
        itself=verdicts.itself() if "itself" in checks else None,
        other=verdicts.other(other_name) if "other" in checks else None,
        words=verdicts.words() if "words" in checks else [],
        signal=[*verdicts.signal()] if "signal" in checks else [],
        not_checked={} if job.checks else not_checked,
        notes=notes,
        coverage=verdicts.coverage(),
        left_out=verdicts.left_out(),
        calls=evaluation.spending.answers,
        usd=evaluation.spending.usd,
    )
    return findings, evaluation.stop_reason


def _unavailable_checks(
    samples: Sequence[AuditSample], prompt: AuditPrompt, has_other: bool
) -> Iterator[tuple[str, str]]:
    if not any(sample.people for sample in samples):
        field = "label" if prompt.parser else "rating"
        yield "people", f"no row has a '{field}'. Add that column, with what listeners heard."
    if not has_other:
        yield "other", "no other judge is named. Give --against a judged file, or JUDGE:MODEL."
    if not shipped_samples(prompt) and not any(sample.words for sample in samples):
        yield "words", "no shipped clips suit these labels. Add your own, with a 'text_label'."


def _notes(
    samples: Sequence[AuditSample], judges: Sequence[Judge], plan: AuditPlan
) -> Iterator[str]:
    if without_target := sum(not sample.item.label for sample in samples):
        clips = pluralize(without_target, "clip")
        yield f"No score counts the {clips} with no 'label' or 'task_sub'."
    if not any(sample.item.text for sample in samples):
        yield "The rows have no 'text', so intervals take them as independent, and may be narrow."
    for judge in judges:
        if len(models := _models(plan, judge)) > 1:
            yield (
                f"{' and '.join(models)} each gave some of the verdicts of {judge.identity}, so "
                "what looks like noise or bias may be their difference. Use a new cache_dir."
            )
        if judge.identity.name == "acoustic":
            yield (
                "The acoustic judge was fitted on EmoDB, without its speakers 12, 14, 15 and 16. "
                "Figures that include its other speakers make the judge look better than it is."
            )


def _models(plan: AuditPlan, judge: Judge) -> list[str]:
    states = [state for part in plan.values() for _, state in part if state.judge is judge]
    return sorted({verdict.model for each in states for verdict in each.verdicts.values()})
