"""Says why a run is not in the main ranking, in words for a visitor who has read no docs."""

import re
from collections.abc import Iterator

from stepeval_ext.core.languages import language_name
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.console import floor_percent, pluralize
from stepeval_ext.report.comparability import Mismatch, mismatches
from stepeval_ext.report.leaderboard.groups import KIND, ROWS, VERDICTS, Group, differences
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.leaderboard.ranking import Exclusion
from stepeval_ext.report.paper_table.wording import listed
from stepeval_ext.stats.aggregate import lowest_coverage
from stepeval_ext.stats.completeness import at_iteration

Reasons = dict[str, str]
"""A sentence for each reason, by the reason's name."""

# With the sign or the option's name before it. A model's date, as in 20260223, is not one.
_HASH = re.compile(r"(:\w+=|[@#+: ]|^)(?=\d*[a-f])[0-9a-f]{8,}\b")
_REPEATED_VENDOR = re.compile(r"^(\w+):(?=\1)")  # as in gemini:gemini-3.8-flash
_TRIAL = (
    "This is a trial: a demonstration that runs offline, with stepeval's own clips, editor and "
    "judge. It shows how a run works, and its score says nothing about any real system."
)


def _short_name(name: str) -> str:
    """Shorten the name of a judge or a model to what a reader can use."""
    return _HASH.sub("", _REPEATED_VENDOR.sub("", name))


def judge_phrase(judge: str) -> str:
    known = {SKIP: "no judge", UNKNOWN: "an unknown judge"}
    return known.get(judge) or f"the judge {_short_name(judge)}"


def own_reasons(exclusion: Exclusion) -> Reasons:
    """Return a run's own reasons. Those that name a setting are reworded, and any other is kept."""
    task, reasons = exclusion.candidate.result.task, dict(exclusion.reasons)
    if "trial" in reasons:
        return {"trial": _TRIAL}
    if "inconsistent" in reasons:
        reasons["inconsistent"] = f"Its record disagrees with itself. {exclusion.message}"
    if "partial" in reasons and (chosen := task.signature.row_filter):
        filters = (
            f"in {listed(map(language_name, values))}"
            if field == "lang"
            else f"with the {field} {listed(values)}"
            for field, values in chosen.items()
        )
        reasons["partial"] += f" It took only rows {listed(filters)}."
    percent, iteration = lowest_coverage(task.outcomes)
    if "low coverage" in reasons and percent < task.min_coverage:
        reasons["low coverage"] = (
            f"Only {floor_percent(percent)}% of its clips{at_iteration(iteration)} could be "
            f"scored, and a ranking needs {task.min_coverage:g}%."
        )
    return reasons


def signature_reasons(run: Candidate, group: Group) -> Reasons:
    """Return how a run's data, judge and settings differ from those of a group."""
    found = (mismatches(run.result, other.result) for other in group.runs)
    return dict(_sentences(run, next(filter(None, found), []), group))


def group_reasons(run: Candidate, group: Group) -> Reasons:
    """Return why a run that could be ranked is not in a group."""
    return dict(_sentences(run, differences(run, group.runs), group))


def _sentences(run: Candidate, found: list[Mismatch], group: Group) -> Iterator[tuple[str, str]]:
    parts, settings = {each.part for each in found}, []
    for each in found:
        ours, theirs = _short_name(each.a), _short_name(each.b)
        if each.part in ("data", ROWS):
            yield "other data", _data_sentence(run, group)
        elif each.part == "judge" and ours != theirs:
            own, other = judge_phrase(each.a), judge_phrase(each.b)
            yield "other judge", f"It was scored with {own}, and the ranking with {other}."
        elif each.part == "judge":
            yield "other judge", f"It was scored with another version of {judge_phrase(each.a)}."
        elif each.part == "answered":
            if "judge" not in parts:
                models = f" ({ours}, where the ranking has {theirs})" * (ours != theirs)
                yield "other judge", f"Another version of the judge's model answered{models}."
        elif each.part == "prompt":
            yield "other prompt", "Its judge was given other instructions."
        elif each.part == "version":
            yield "other version", f"It ran version {each.a} of the task, not version {each.b}."
        elif each.part == KIND:
            kinds = "a file of verdicts alone", "a full record of a run"
            own, other = kinds if run.result.run.judged_file else kinds[::-1]
            text = f"It comes from {own}, and each ranked run from {other}."
            yield "other file", f"{text} It cannot be checked that their data and prompt agree."
        elif each.part == VERDICTS:
            keeps = "keeps" if each.a else "lacks"
            text = f"Unlike the ranked runs, it {keeps} the verdicts behind {each.a or each.b}."
            yield "other file", text
        elif each.part.startswith("the definition") or ours == theirs or not (ours and theirs):
            settings.append(each.part)
        else:
            settings.append(f"{each.part} ({ours}, where the ranking has {theirs})")
    if settings:
        yield "other scoring", f"Its scoring differs in {listed(settings)}."


def _data_sentence(run: Candidate, group: Group) -> str:
    other = group.runs[0]
    ours, theirs = run.task_rows, other.task_rows
    if ours == theirs and run.lang == other.lang and run.lang:
        ours, theirs = run.result.task.total_items, other.result.task.total_items
    owner = "the benchmark" if group.own_data else "the ranking"
    if ours == theirs:
        return f"It ran on other data: as many rows as {owner} has, but not the same ones."
    size = "smaller" if ours < theirs else "larger"
    return (
        f"It ran on a {size} set of data: {pluralize(ours, 'row')}, where {owner} has {theirs:,}."
    )
