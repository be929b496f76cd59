"""What `stepeval audit` needs of this suite: its question, for a table or another prompt file.

An entry point names this module.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.audit.clips import AuditClip, AuditedTask, Judgement, SavedVerdict, most_chosen
from stepeval_ext.audit.findings import PromptOrigin
from stepeval_ext.core.errors import InputError, nearest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import Judge, Question
from stepeval_ext.core.scorecards import Criterion, MetricValues, Scorecard, ScoringContext
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.core.tasks import Task
from stepeval_ext.io.console import format_list, warn
from stepeval_ext.io.manifests import audio_path, iteration_of
from stepeval_ext.io.rows import Row
from stepeval_ext.suites.step_audio_edit import crossed, prompts, scoring, source, trial
from stepeval_ext.suites.step_audio_edit.commands import audit_rows
from stepeval_ext.suites.step_audio_edit.commands.audit_rows import LabelledRow
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    clip_name,
    subset_of,
    verdict_field,
)
from stepeval_ext.suites.step_audio_edit.options import (
    EMOTION,
    PARALINGUISTIC,
    SPELLINGS,
    subset_named,
)
from stepeval_ext.suites.step_audio_edit.parsing import LABEL_FORMS, NONE, RATINGS
from stepeval_ext.suites.step_audio_edit.scoring import LabelCriterion, SubsetCriterion

_TYPO_CUTOFF = 0.8


def read_table(
    path: Path,
    task_name: str | None,
    prompt_file: Path | None,
    judges: Sequence[Judge],
    settings: Settings,
) -> AuditedTask:
    """Read a manifest or a judged JSONL file. Either may have people's labels, and verdicts."""
    rows = audit_rows.read_table_rows(path)
    subset = audit_rows.choose_subset(rows, task_name and subset_named(task_name))
    labelled = audit_rows.labelled_rows(rows, subset)
    by_clip, is_rated = audit_rows.rows_by_clip(labelled), subset == PARALINGUISTIC
    # The acoustic judge is never shown the prompt, and so needs no download.
    question = Question(("prompt",), choices=RATINGS if is_rated else trial.LABELS[subset])
    reads_prompt = any(judge.view(question).parts for judge in judges)
    origin: PromptOrigin = "file" if prompt_file else "benchmark" if reads_prompt else "unread"
    criterion: SubsetCriterion
    if not is_rated:
        origin, criterion = _label_criterion(subset, labelled, origin, prompt_file, settings)
    elif origin == "unread":
        criterion = scoring.builtin_criterion(subset, ())
    else:
        criterion = scoring.benchmark_criterion(subset, settings, prompt_file)
    column = "rating" if is_rated else "label"
    return AuditedTask(
        source=path,
        task=Task.of_scorecard(f"step_audio_edit_{subset}", settings, _scorecard(criterion)),
        metric=criterion.metric,
        subset=subset,
        prompt=origin,
        clips=[_clip(heard, criterion) for heard in by_clip],
        saved=[_saved(row, subset, criterion) for row in rows],
        how_to_add_votes=f"no row has a '{column}'. Add that column, with what listeners heard.",
        targets_from_people=not is_rated and not rows[0].text("task_sub"),
    )


def read_saved(path: Path, audited: AuditedTask) -> list[SavedVerdict]:
    """Read the verdicts of a judged JSONL file."""
    subset = _subset_of_task(audited, f"A file such as {path}", "Give --against a run.")
    rows, field = audit_rows.read_table_rows(path), verdict_field(subset)
    if (named := subset_of(rows)) in SPELLINGS and named != subset:
        raise InputError(f"{path} is for {named}, not {subset}. Give another --against.")
    if not any(row.text(field) for row in rows):
        raise InputError(f"{path}: no row has a '{field}'. Give --against a judged file.")
    criterion = scoring.builtin_criterion(
        subset, sorted({c.item.label for c in audited.clips} - {""})
    )
    return [_saved(row, subset, criterion) for row in rows]


def with_prompt(audited: AuditedTask, prompt_file: Path) -> AuditedTask:
    """Return a run's task with the prompt of the file."""
    subset = _subset_of_task(audited, "--prompt_file", "Remove it.")
    criterion = scoring.benchmark_criterion(subset, audited.task.settings, prompt_file)
    if isinstance(criterion, LabelCriterion):
        _require_offered(criterion.not_offered(c.item.label for c in audited.clips), prompt_file)
    criterion.metric = audited.metric
    task = replace(audited.task, scorecard=_scorecard(criterion))
    return replace(audited, task=task, prompt="file")


def _subset_of_task(audited: AuditedTask, what: str, remedy: str) -> str:
    subset, labels = subset_named(audited.subset), {i.label for i in audited.task.item_set.items}
    metrics = *scoring.BENCHMARK_METRICS.values(), crossed.accuracy_metrics(len(labels) or 1)[0]
    if subset not in SPELLINGS or audited.metric not in metrics:
        raise InputError(
            f"{what} is for the question of Step-Audio-Edit, and not for {audited.metric.name} of "
            f"{audited.task.name}. {remedy}"
        )
    return subset


def _scorecard(criterion: SubsetCriterion) -> Scorecard:
    """A clip with no target is asked about too, and has no value."""
    name = criterion.metric.name

    def score(item: Item, clip: Clip, context: ScoringContext) -> MetricValues:
        verdict = context.verdict(criterion.request(item, clip)).value
        return {name: criterion.value(item, verdict) if item.label else None}

    judged = Criterion((criterion.metric,), score, uses_judge=True)
    return Scorecard((judged,), (name,), criterion.prompt_digest)


def _spelled(criterion: SubsetCriterion, label: str) -> str:
    return criterion.canonical(label) if label and isinstance(criterion, LabelCriterion) else label


def _clip(heard: Sequence[LabelledRow], criterion: SubsetCriterion) -> AuditClip:
    """With no other target, a clip's is what most people heard."""
    first, labels = heard[0], [_spelled(criterion, each.vote) for each in heard if each.vote]
    target = _spelled(criterion, first.item.label) or most_chosen(labels, first.path) or ""
    item = replace(first.item, label=target)
    votes = tuple(Judgement(label, criterion.value(item, label)) for label in labels)
    text_label = first.text_label and _spelled(criterion, first.text_label)
    return AuditClip(item.id, item, first.iteration, first.path, votes, text_label)


def _saved(row: Row, subset: str, criterion: SubsetCriterion) -> SavedVerdict:
    written = row.text(verdict_field(subset))
    verdict = written and criterion.parse_saved(written)
    # A rating is of a clip and its text together.
    text = row.text("gen_text") if subset == PARALINGUISTIC else None
    return SavedVerdict(
        name=clip_name(row),
        path=audio_path(row),
        sha256=row.text("audio_sha256"),
        iteration=iteration_of(row),
        item=Item("", text, "", "", "") if text else None,
        judge=(row.text("judge") or UNKNOWN) if written else None,
        prompt=row.text("prompt_sha256"),
        verdicts={scoring.VERDICT: _spelled(criterion, verdict)} if verdict else {},
        unreadable=written or "",
    )


def _label_criterion(
    subset: str,
    labelled: Sequence[LabelledRow],
    origin: PromptOrigin,
    prompt_file: Path | None,
    settings: Settings,
) -> tuple[PromptOrigin, LabelCriterion]:
    """Ask with the benchmark's prompt if it offers all the labels, and else with stepeval's."""
    if origin == "unread":
        neutral = "natural" if subset == EMOTION else "normal"
        prompt = prompts.builtin_label_prompt(subset, (neutral, *trial.LABELS[subset]))
    else:
        path = prompt_file or source.benchmark_file(source.PROMPT_FILE, settings)
        prompt = prompts.read_label_prompt(path, subset)
    criterion = LabelCriterion(subset, prompt)
    named = {
        criterion.canonical(label): each.row
        for each in reversed(labelled)
        for label in (each.item.label, each.vote, each.text_label)
        if label and criterion.canonical(label) != NONE
    }
    unknown = criterion.not_offered(named)
    if prompt_file:
        _require_offered(unknown, prompt_file)
    if not unknown:
        return origin, criterion
    _refuse_typos({label: named[label] for label in unknown}, prompt.labels)
    if len(named) < 2:
        raise InputError(
            f"The only label is {unknown[0]}, which the benchmark does not offer, so the "
            "judge would have no choice. Add clips of other labels, or give --prompt_file."
        )
    warn(
        f"the benchmark does not offer {format_list(unknown)}, so the judge is asked in "
        f"stepeval's words to choose from: {', '.join(sorted(named))}."
    )
    return "stepeval", LabelCriterion(subset, prompts.builtin_label_prompt(subset, sorted(named)))


def _require_offered(unknown: Sequence[str], prompt_file: Path) -> None:
    if unknown:
        raise InputError(f"{prompt_file} does not offer {format_list(unknown)}. Name them in it.")


def _refuse_typos(unknown: Mapping[str, Row], offered: Sequence[str]) -> None:
    """Raise for a mistyped label, which would change the question for every clip."""
    for label, row in unknown.items():
        if label not in LABEL_FORMS and (
            meant := nearest(label, [*offered, *LABEL_FORMS], _TYPO_CUTOFF)
        ):
            raise row.error(
                f"'{label}' is not a known label. Did you mean '{meant}'? If not, give a "
                "--prompt_file that offers it."
            )
