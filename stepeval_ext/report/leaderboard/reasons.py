"""Says why a run is not in the main ranking, in words for a visitor who has read no docs."""

import re

from stepeval_ext.core.languages import language_name
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.console import floor_percent, pluralize
from stepeval_ext.report.leaderboard.groups import KIND, ROWS, Group, differences
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.leaderboard.ranking import (
    Exclusion,
    Ranking,
    exclusion_reasons,
    passed_over,
)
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


def why_not_ranked(run: Candidate, exclusion: Exclusion | None, main: Ranking | None) -> Reasons:
    """Return a run's own reasons, if no group ranks it, and how it differs from the main group."""
    own = _own_reasons(exclusion) if exclusion else {}
    # The signature of these says nothing that a visitor could use.
    if not main or own.keys() & {"trial", "inconsistent", "no scores"}:
        return own
    group = main.chosen_from
    if member := next((each for each in group.runs if each.file == run.file), None):
        return own or dict(passed_over(member, [rank.candidate for rank in main.ranks]).reasons)
    # A run that is ranked on another subset is still a partial one.
    own = own or _own_reasons(Exclusion(run, exclusion_reasons(run)))
    if found := group_reasons(run, group, same_rows=not own and run.lang == main.lang) | own:
        return found
    if run.lang:
        return {"one language": f"It has only the rows in {language_name(run.lang)}."}
    text = f"It cannot be ranked on the rows in {language_name(main.lang or '')} alone."
    return {"other language": text}


def _own_reasons(exclusion: Exclusion) -> Reasons:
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


def group_reasons(run: Candidate, group: Group, same_rows: bool = True) -> Reasons:
    """Return how a run differs from a group. It may need the same signature but not its rows."""
    reasons, settings = Reasons(), []
    for each in differences(run, group.runs):
        ours, theirs = _short_name(each.a), _short_name(each.b)
        both = f" ({ours}, where the ranking has {theirs})" if ours and theirs != ours else ""
        if each.part in ("data", ROWS):
            if same_rows or each.part != ROWS:
                reasons["other data"] = _data_sentence(run, group)
        elif each.part == "judge" and both:
            own, other = judge_phrase(each.a), judge_phrase(each.b)
            reasons["other judge"] = f"It was scored with {own}, and the ranking with {other}."
        elif each.part in ("judge", "answered"):
            reasons.setdefault("other judge", f"Another version of the judge answered{both}.")
        elif each.part == "prompt":
            reasons["other prompt"] = "Its judge was given other instructions."
        elif each.part == "version":
            reasons["other version"] = f"It ran another version of the task{both}."
        elif each.part == KIND:
            reasons["other file"] = f"It comes from {each.a}, and each ranked run from {each.b}."
        else:
            settings.append(
                each.part if each.part.startswith("the definition") else each.part + both
            )
    if settings:
        reasons["other scoring"] = f"Its scoring differs in {listed(settings)}."
    return reasons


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
