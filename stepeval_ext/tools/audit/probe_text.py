"""What an audit's two probes found, for the terminal."""

from collections.abc import Iterator, Sequence

from stepeval_ext.core.outcomes import Score
from stepeval_ext.report.formats import terminal_grid
from stepeval_ext.tools.audit.findings import LARGEST_MISS, SignalFinding, WordsFinding

_RESULTS = {"found": "BIAS FOUND", "not_found": "none found", "too_few": "too few clips to tell"}
_COPIES = {"quieter": "12 dB quieter", "louder": "6 to 12 dB louder", "mp3": "MP3, 48 kbit/s"}
_TOO_FEW = f"With too few clips, an effect of over {LARGEST_MISS} points could have been missed."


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


def words_blocks(findings: Sequence[WordsFinding]) -> Iterator[str]:
    if not findings:
        return
    yield "## Does the verdict follow the words?"
    yield "How often the judge hears what the voice lacks, when the words suggest it and otherwise."
    headings = ["from", "clips", "% if suggested", "% otherwise", "effect", "p", "result"]
    rows = [[f.clips, *_cells(f, f.with_words, f.without_words), *_verdict(f)] for f in findings]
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


def signal_blocks(findings: Sequence[SignalFinding], metric: str, decimals: int) -> Iterator[str]:
    if not findings:
        return
    yield "## Does it change with loudness or encoding alone?"
    yield "How often the verdict changes for an altered copy, and for the same clip asked again."
    headings = ["copy", "clips", "% if altered", "% if not", "effect", f"shift in {metric}"]
    rows = [
        [
            _COPIES[f.alteration],
            *_cells(f, f.changed, f.changed_by_noise),
            interval(f.shift, decimals, signed=True) if f.shift else "",
            *_verdict(f),
        ]
        for f in findings
    ]
    yield terminal_grid([[*headings, "p", "result"], *rows])
    unclear = {finding.alteration for finding in findings if finding.result == "too_few"}
    if unclear - {"louder"}:
        yield f"{_TOO_FEW} Give more clips, or raise --sample."
    elif unclear:
        yield "Too few of these clips have the 6 dB of headroom that a louder copy needs."


def _cells(finding: WordsFinding | SignalFinding, *percentages: float | None) -> list[str]:
    if finding.effect is None:
        return ["0", "", "", ""]
    shown = [f"{percent:.1f}" for percent in percentages]
    return [f"{finding.effect.clips:,}", *shown, interval(finding.effect, signed=True)]


def _verdict(finding: WordsFinding | SignalFinding) -> list[str]:
    p = "" if finding.p is None else "<0.001" if finding.p < 0.001 else f"{finding.p:.3f}"
    return [p, _RESULTS[finding.result]]
