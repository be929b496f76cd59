"""Templates for the replies that stepeval builds. `training.json` hashes their wording."""

import re
from dataclasses import dataclass

from stepeval_ext.suites.critique.expectations import (
    Expectation,
    edit_type_named,
    shared_phrase,
    words,
)
from stepeval_ext.suites.critique.prompts import language_of

_CHINESE_VERBS = re.compile("添加|删除|替换为|^把|伴有|还有")


@dataclass(frozen=True)
class Phrases:
    no_difference: str
    nothing_shared: str
    edit_made: str
    edit_missed: str
    clip_unchanged: str
    rest_kept: str
    rest_lost: str
    succeeds: str
    fails_unchanged: str
    fails_missed: str
    fails_lost: str
    fails_both: str


ENGLISH = Phrases(
    no_difference="No difference",
    nothing_shared="Nothing is shared",
    edit_made="The edit was made: the difference heard is the expected one ({}).",
    edit_missed="The edit was not made: one difference was expected ({}) and another heard ({}).",
    clip_unchanged="The edit was not made: the two clips sound the same.",
    rest_kept="The rest was kept: both clips hold the expected sound ({}).",
    rest_lost="The rest was not kept: what was expected ({}) is not what the clips share ({}).",
    succeeds="The edit succeeds. It makes the expected change and keeps the rest.",
    fails_unchanged="The edit fails. The clip is unchanged.",
    fails_missed="The edit fails. It does not make the expected change.",
    fails_lost="The edit fails. It does not keep the expected sound.",
    fails_both="The edit fails. It neither makes the expected change nor keeps the expected sound.",
)
CHINESE = Phrases(
    no_difference="没有差异",
    nothing_shared="没有共同的声音",
    edit_made="编辑已完成：听到的差异与预期一致（{}）。",
    edit_missed="编辑未完成：预期的差异（{}）与听到的（{}）不符。",
    clip_unchanged="编辑未完成：两段音频听起来相同。",
    rest_kept="其余内容已保留：两段音频都有预期的声音（{}）。",
    rest_lost="其余内容未保留：预期的共同声音（{}）与听到的（{}）不符。",
    succeeds="编辑成功，做出了预期的改动，并保留了其余内容。",
    fails_unchanged="编辑失败，音频没有变化。",
    fails_missed="编辑失败，没有做出预期的改动。",
    fails_lost="编辑失败，没有保留预期的声音。",
    fails_both="编辑失败，既没有做出预期的改动，也没有保留预期的声音。",
)


def phrases_for(expected: Expectation) -> Phrases:
    return CHINESE if language_of(expected) == "Chinese" else ENGLISH


def clearly_differs(caption: str, *others: str) -> bool:
    """Return whether the caption shares no sound with each other one, or is its opposite."""
    return bool(caption) and all(
        {_verb(caption), _verb(other)} == {"add", "delete"}
        or not shared_phrase(_sounds(caption), _sounds(other))
        for other in others
    )


def _verb(caption: str) -> str | None:
    first = next(iter(words(caption)), "")
    return edit_type_named(first) or edit_type_named(caption[:2])


def _sounds(caption: str) -> str:
    tokens = words(_CHINESE_VERBS.sub(" ", caption))
    return " ".join(tokens[1:] if tokens and edit_type_named(tokens[0]) else tokens)
