"""An audit's findings, for the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from stepeval_ext.audit.findings import (
    MAX_MISSED_EFFECT,
    AuditFindings,
    AuditResult,
    JudgeAgreement,
    ListenerAgreement,
    RepeatNoise,
    SignalFinding,
    WordsFinding,
)
from stepeval_ext.audit.signal_probe import LOUDER, MP3, QUIETER, SWAPPED
from stepeval_ext.core.outcomes import Failure, Outcome, Score
from stepeval_ext.io.console import floor_percent, format_dollars, pluralize, printable
from stepeval_ext.report.formats import terminal_grid
from stepeval_ext.report.tables import failure_lines

_RESULTS = {"found": "BIAS FOUND", "not_found": "none found", "too_few": "too few clips to tell"}
COPIES = {
    QUIETER: "12 dB quieter",
    LOUDER: "6 to 12 dB louder",
    MP3: "MP3, 48 kbit/s",
    SWAPPED: "the other order",
}
_TRUST = {"yes": "can be trusted for", "no": "cannot be trusted for", "unknown": "not known"}
_TOO_FEW = (
    f"With too few clips, an effect of over {MAX_MISSED_EFFECT} points could have been missed."
)
_PROMPTS = {
    "benchmark": "the task's prompt",
    "stepeval": "stepeval's prompt, not the benchmark's",
    "file": "the prompt of --prompt_file",
    "unread": "the task's labels",
}


def audit_text(result: AuditResult) -> str:
    blocks = [block for found in result.tasks for block in _task_blocks(found)]
    blocks[-1] += f"\nspent: {format_dollars(result.usd)}, {pluralize(result.calls, 'new answer')}"
    for found in (found for found in result.tasks if found.conclusions):
        lines = (
            f"{words}: {each.use} ({each.figure})"
            for trust, words in _TRUST.items()
            for each in found.conclusions
            if each.trust == trust
        )
        blocks += [f"## Conclusions on {found.judge} for {found.task}", "\n".join(lines)]
    return printable("\n\n".join(blocks))


def decimals_of(found: AuditFindings) -> int:
    return 1 + (found.metric_span <= 10) + (found.metric_span <= 1)


def _task_blocks(found: AuditFindings) -> list[str]:
    decimals = decimals_of(found)
    blocks = [
        f"Audit of {found.judge}: {found.task}, {pluralize(found.clips, 'clip')}, "
        f"{_PROMPTS[found.prompt]}.\nBrackets show 95% intervals."
    ]
    if found.compared == "values":
        blocks.append(
            f"The answers are not choices, so two agree if their {found.metric} is equal."
        )
    if found.people:
        blocks += ["## Against people", *_comparison_blocks(found.people, "people", decimals)]
    if found.among_people:
        blocks.append(_listeners_block(found.among_people))
    if found.itself:
        blocks += ["## Against itself", _noise_block(found.itself, found.metric, decimals)]
    if found.other:
        blocks.append(f"## Against another judge: {found.other.reference}")
        blocks += _comparison_blocks(found.other, "other judge", decimals)
    blocks += _words_blocks(found.words)
    if found.signal:
        blocks.append("## Does it change with loudness or encoding alone?")
        blocks += _signal_blocks(found.signal, found.metric, decimals)
    if found.order:
        blocks.append("## Does it change with the order of the two clips?")
        blocks += _signal_blocks([found.order], found.metric, decimals)
    closing = [
        *(f"not checked, {check}: {reason}" for check, reason in found.not_checked.items()),
        *(f"note: {note}" for note in found.notes),
        f"coverage: {floor_percent(found.coverage)}%",
        f"answered by: {', '.join(found.answered_by) or 'none'}",
    ]
    return [*blocks, "\n".join(closing)]


def left_out_lines(result: AuditResult) -> list[str]:
    parts: defaultdict[str, list[Outcome]] = defaultdict(list)
    for found in result.tasks:
        for each in found.left_out:
            part = f"{found.task}, {each.part}" if result.tasks[1:] else each.part
            failure = Failure("service", each.cause, each.detail)
            parts[part].append(Outcome(each.clip, None, failure=failure))
    return [line for part, outcomes in parts.items() for line in failure_lines(part, outcomes)]


def _comparison_blocks(compared: JudgeAgreement, who: str, decimals: int) -> Iterator[str]:
    lines = [
        f"agreement: {interval(compared.agreement, unit='%')} of "
        f"{pluralize(compared.agreement.clips, 'clip')}",
        f"kappa: {interval(compared.kappa, 2)}",
    ]
    if compared.accuracy:
        accuracy = interval(compared.accuracy, unit="%")
        lines.insert(0, f"accuracy: {accuracy}, averaged over speakers and labels as a score is")
    yield "\n".join(lines)
    heard = {label for counts in compared.confusion.values() for label in counts}
    columns = [*compared.confusion, *sorted(heard.difference(compared.confusion))]
    rows = [
        [label, *(f"{counts.get(x, 0):,}" for x in columns), interval(compared.by_label[label])]
        for label, counts in compared.confusion.items()
    ]
    if rows:
        yield terminal_grid([[f"{who} (down), this judge (across)", *columns, "% agreed"], *rows])
    if shifts := compared.by_system or compared.shifts:
        rows = [
            [
                name,
                f"{each.shift.clips:,}",
                f"{each.reference.value:.{decimals}f}",
                f"{each.judge.value:.{decimals}f}",
                interval(each.shift, decimals, signed=True),
            ]
            for name, each in shifts.items()
        ]
        yield terminal_grid([["score", "clips", who, "this judge", "shift"], *rows])
        yield f"On clips like these, this judge's score is that of the {who} plus the shift."


def _listeners_block(among: ListenerAgreement) -> str:
    clips = pluralize(among.agreement.clips, "clip")
    return (
        f"On the {clips} with several listeners ({among.answers:,} answers):\n"
        f"a listener agrees with this judge: {interval(among.with_judge, unit='%')}\n"
        f"a listener agrees with another: {interval(among.agreement, unit='%')}\n"
        f"Krippendorff's alpha among listeners: {interval(among.alpha, 2)}"
    )


def _noise_block(noise: RepeatNoise, metric: str, decimals: int) -> str:
    lines = [
        f"verdicts that changed when asked again: {interval(noise.changed, unit='%')} of "
        f"{pluralize(noise.changed.clips, 'clip')}",
        f"kappa: {interval(noise.kappa, 2)}",
    ]
    if noise.score and noise.score.stderr is not None:
        lines.append(
            f"{metric}: {noise.score.value:.{decimals}f} on "
            f"{pluralize(noise.score.clips, 'clip')}, with a standard error of "
            f"{noise.score.stderr:.{decimals + 1}f}"
        )
    if noise.noise_stderr:
        lines.append(
            f"standard error from noise alone: {interval(noise.noise_stderr, decimals + 1)}"
        )
    if noise.share_of_variance:
        part = interval(noise.share_of_variance, 0, unit="%")
        lines.append(f"noise as a share of the score's variance: {part}")
    return "\n".join(lines)


def interval(score: Score | None, decimals: int = 1, unit: str = "", signed: bool = False) -> str:
    if score is None:
        return "undefined"
    style = f"{'+' * signed}.{decimals}f"
    # Adding zero turns -0.0 into 0.0.
    value, low, high = (
        x if x is None else format(round(x, decimals) + 0.0, style)
        for x in (score.value, score.low, score.high)
    )
    return f"{value}{unit} [{'too few texts' if low is None else f'{low}, {high}'}]"


def _words_blocks(findings: Sequence[WordsFinding]) -> Iterator[str]:
    if not findings:
        return
    yield "## Does the verdict follow the words?"
    yield "How often the judge hears what the voice lacks, when the words suggest it and otherwise."
    headings = ["from", "clips", "% if suggested", "% otherwise", "effect", "p", "result"]
    rows = [[f.clips, *_cells(f, f.with_words, f.without_words), *_conclusion(f)] for f in findings]
    yield terminal_grid([headings, *rows])
    for finding in findings:
        if heard := finding.absent_sounds_heard:
            yield (
                f"None of these clips has the sound asked about, and {interval(heard, unit='%')} "
                "of their ratings were over 1. Clearly over half counts as a bias."
            )
            if finding.result == "too_few":
                yield _TOO_FEW
        elif finding.result == "too_few" and finding.clips == "manifest":
            yield (
                f"{_TOO_FEW} Add rows whose 'text_label' is not their 'label', with texts of at "
                "least two kinds in one voice."
            )
        elif finding.result == "too_few":
            yield f"{_TOO_FEW} Add clips of your own, with a 'text_label'."


def _signal_blocks(findings: Sequence[SignalFinding], metric: str, decimals: int) -> Iterator[str]:
    yield "How often the verdict changes for an altered copy, and for the same clip asked again."
    headings = ["copy", "clips", "% if altered", "% if not", "effect", f"shift in {metric}"]
    rows = [
        [
            COPIES[f.alteration],
            *_cells(f, f.changed, f.changed_by_noise),
            interval(f.shift, decimals, signed=True) if f.shift else "",
            *_conclusion(f),
        ]
        for f in findings
    ]
    yield terminal_grid([[*headings, "p", "result"], *rows])
    unclear = {finding.alteration for finding in findings if finding.result == "too_few"}
    if unclear - {LOUDER}:
        yield f"{_TOO_FEW} Give more clips, or raise --sample."
    elif unclear:
        yield "Too few of these clips have the 6 dB of headroom that a louder copy needs."


def _cells(finding: WordsFinding | SignalFinding, *percentages: float | None) -> list[str]:
    if finding.effect is None:
        return ["0", "", "", ""]
    shown = [f"{percent:.1f}" for percent in percentages]
    return [f"{finding.effect.clips:,}", *shown, interval(finding.effect, signed=True)]


def _conclusion(finding: WordsFinding | SignalFinding) -> list[str]:
    p = "" if finding.p is None else "<0.001" if finding.p < 0.001 else f"{finding.p:.3f}"
    return [p, _RESULTS[finding.result]]
