"""An audit's findings, for the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from stepeval_ext.core.outcomes import Failure, Outcome
from stepeval_ext.io.console import floor_percent, format_dollars, pluralize, printable
from stepeval_ext.report.formats import terminal_grid
from stepeval_ext.report.tables import failure_lines
from stepeval_ext.tools.audit.findings import Comparison, Findings, LeftOut, Noise
from stepeval_ext.tools.audit.probe_text import interval, signal_blocks, words_blocks

_PROMPTS = {
    "benchmark": "the benchmark's prompt",
    "stepeval": "stepeval's prompt, not the benchmark's",
    "file": "the prompt of --prompt_file",
    "unread": "the benchmark's labels",
}


def audit_text(found: Findings) -> str:
    decimals = 2 if found.subset == "paralinguistic" else 1
    blocks = [
        f"Audit of {found.judge}: {found.subset}, {pluralize(found.clips, 'clip')}, "
        f"{_PROMPTS[found.prompt]}.\nBrackets hold 95% intervals."
    ]
    if found.people:
        blocks += ["## Against people", *_comparison(found.people, "people", decimals)]
    if found.itself:
        blocks += ["## Against itself", _noise(found.itself, found.metric, decimals)]
    if found.other:
        blocks.append(f"## Against another judge: {found.other.reference}")
        blocks += _comparison(found.other, "other judge", decimals)
    blocks += [*words_blocks(found.words), *signal_blocks(found.signal, found.metric, decimals)]
    closing = [
        *(f"not checked, {check}: {reason}" for check, reason in found.not_checked.items()),
        *(f"note: {note}" for note in found.notes),
        f"coverage: {floor_percent(found.coverage)}%",
        f"answered by: {', '.join(found.answered_by) or 'none'}",
        f"spent: {format_dollars(found.usd)}, {pluralize(found.calls, 'new answer')}",
    ]
    return printable("\n\n".join([*blocks, "\n".join(closing)]))


def left_out_lines(left_out: Sequence[LeftOut]) -> list[str]:
    parts: defaultdict[str, list[Outcome]] = defaultdict(list)
    for each in left_out:
        failure = Failure("service", each.cause, each.detail)
        parts[each.part].append(Outcome(each.clip, None, failure=failure))
    return [line for part, outcomes in parts.items() for line in failure_lines(part, outcomes)]


def _comparison(compared: Comparison, who: str, decimals: int) -> Iterator[str]:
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
    yield terminal_grid([[f"{who} (down), this judge (across)", *columns, "% agreed"], *rows])
    if compared.shifts:
        rows = [
            [
                name,
                f"{each.shift.clips:,}",
                f"{each.reference.value:.{decimals}f}",
                f"{each.judge.value:.{decimals}f}",
                interval(each.shift, decimals, signed=True),
            ]
            for name, each in compared.shifts.items()
        ]
        yield terminal_grid([["score", "clips", who, "this judge", "shift"], *rows])
        yield f"On clips like these, this judge's score is that of the {who} plus the shift."


def _noise(noise: Noise, metric: str, decimals: int) -> str:
    lines = [
        f"verdicts that changed when asked again: {interval(noise.changed, unit='%')} of "
        f"{pluralize(noise.changed.clips, 'clip')}",
        f"kappa: {interval(noise.kappa, 2)}",
    ]
    if noise.score and noise.score.stderr is not None:
        lines.append(
            f"{metric}: {noise.score.value:.{decimals}f} on {pluralize(noise.score.clips, 'clip')}, "
            f"with a standard error of {noise.score.stderr:.{decimals + 1}f}"
        )
    if noise.noise_stderr:
        lines.append(
            f"standard error from noise alone: {interval(noise.noise_stderr, decimals + 1)}"
        )
    if noise.share_of_variance:
        part = interval(noise.share_of_variance, 0, unit="%")
        lines.append(f"noise as a share of the score's variance: {part}")
    return "\n".join(lines)
