"""An audit from end to end: read the rows, plan every question, ask, and weigh the verdicts."""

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
from stepeval_ext.tools.audit.cases import Case, fair_sample, read_cases, subset_for
from stepeval_ext.tools.audit.earlier_verdicts import judges_in, match_verdicts
from stepeval_ext.tools.audit.evidence import Evidence
from stepeval_ext.tools.audit.findings import CHECKS, Findings
from stepeval_ext.tools.audit.inquiry import Inquiry, choose_inquiry
from stepeval_ext.tools.audit.plan import OTHER, Plan, Planner, read_clips
from stepeval_ext.tools.audit.sources import read_source
from stepeval_ext.tools.audit.words_probe import shipped_cases


@dataclass(frozen=True)
class AuditJob:
    manifest: Path
    subset: str | None
    against: Judge | Path | None
    checks: Sequence[str] | None
    """None stands for all that the rows allow."""
    limit: int | None
    sample: int
    prompt_file: Path | None


def run_audit(
    job: AuditJob, judge: Judge, settings: Settings
) -> tuple[Findings, StopReason | None]:
    rows = read_source(job.manifest, job.subset)
    subset = subset_for(rows, job.subset)
    cases = read_cases(rows, subset)
    other = None if isinstance(job.against, Path) else job.against
    judges = [judge, other] if other else [judge]
    inquiry = choose_inquiry(subset, cases, judges, settings, job.prompt_file)
    cases = fair_sample([*map(inquiry.respelt, cases)], settings.iters, job.limit)

    # The rows may hold verdicts themselves, as a retired judge's file does.
    by_another = bool(judges_in(rows, subset) - {str(judge.identity)})
    not_checked = dict(_impossible(cases, inquiry, bool(job.against) or by_another))
    for check in not_checked.keys() & set(job.checks or ()):
        raise InputError(f"The check '{check}' cannot run: {not_checked[check]}")
    checks = [check for check in job.checks or CHECKS if check not in not_checked]
    clips = read_clips(cases, settings.allow_missing)
    readable = [(case, clip) for case, clip in clips if isinstance(clip, Clip)]
    earlier = None
    if "other" in checks and not other:
        judged = read_source(job.against, subset) if isinstance(job.against, Path) else rows
        earlier = match_verdicts(judged, readable, inquiry)

    plan = Planner(checks, inquiry, judge, other, settings.cache_dir).plan(clips, job.sample)
    with Evaluation(settings) as evaluation:
        evaluation.submit_states([state for part in plan.values() for _, state in part])
        evaluation.wait()
    evaluation.raise_for_bad_input()

    parts = {name: [(case, inquiry.said(h)) for case, h in part] for name, part in plan.items()}
    if earlier:
        parts[OTHER] = [(case, earlier.verdicts[case.item.id]) for case, _ in readable]
    evidence = Evidence(inquiry, parts)
    rival = earlier.judge if earlier else str(other and other.identity)
    notes = [*_notes(cases, judges, plan), *(earlier.notes if earlier else ())]
    if earlier and rival == str(judge.identity):
        notes.append(
            "The other judge has this one's name, so its verdicts may be the same answers."
        )
    findings = Findings(
        judge=str(judge.identity),
        answered_by=_models(plan, judge),
        subset=subset,
        metric=inquiry.metric.name,
        prompt=inquiry.origin,
        clips=len(cases),
        people=evidence.people() if "people" in checks else None,
        itself=evidence.itself() if "itself" in checks else None,
        other=evidence.other(rival) if "other" in checks else None,
        words=evidence.words() if "words" in checks else [],
        signal=[*evidence.signal()] if "signal" in checks else [],
        not_checked={} if job.checks else not_checked,
        notes=notes,
        coverage=evidence.coverage(),
        left_out=evidence.left_out(),
        calls=evaluation.spending.answers,
        usd=evaluation.spending.usd,
    )
    return findings, evaluation.stop_reason


def _impossible(cases: Sequence[Case], inquiry: Inquiry, rival: bool) -> Iterator[tuple[str, str]]:
    if not any(case.people for case in cases):
        field = "label" if inquiry.reader else "rating"
        yield "people", f"no row has a '{field}'. Add that column, with what listeners heard."
    if not rival:
        yield "other", "no other judge is named. Give --against a judged file, or JUDGE:MODEL."
    if not shipped_cases(inquiry) and not any(case.words for case in cases):
        yield "words", "no shipped clips suit these labels. Add your own, with a 'text_label'."


def _notes(cases: Sequence[Case], judges: Sequence[Judge], plan: Plan) -> Iterator[str]:
    if aimless := sum(not case.item.label for case in cases):
        yield f"No score counts the {pluralize(aimless, 'clip')} with no 'label' or 'task_sub'."
    if not any(case.item.text for case in cases):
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
                "Figures that include its other speakers flatter the judge."
            )


def _models(plan: Plan, judge: Judge) -> list[str]:
    hearings = [hearing for part in plan.values() for _, hearing in part if hearing.judge is judge]
    return sorted({verdict.model for each in hearings for verdict in each.verdicts.values()})
