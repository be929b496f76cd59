"""The wording of the replies that stepeval builds. It is our own, and no person's judgement."""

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
    none_shared: str
    made: str
    missed: str
    untouched: str
    kept: str
    lost: str
    succeeds: str
    fails_untouched: str
    fails_missed: str
    fails_lost: str
    fails_both: str


ENGLISH = Phrases(
    no_difference="No difference",
    none_shared="Nothing is shared",
    made="The edit was made: the difference heard is the expected one ({}).",
    missed="The edit was not made: one difference was expected ({}) and another heard ({}).",
    untouched="The edit was not made: the two clips sound the same.",
    kept="The rest was kept: both clips hold the expected sound ({}).",
    lost="The rest was not kept: what was expected ({}) is not what the clips share ({}).",
    succeeds="The edit succeeds. It makes the expected change and keeps the rest.",
    fails_untouched="The edit fails. The clip is unchanged.",
    fails_missed="The edit fails. It does not make the expected change.",
    fails_lost="The edit fails. It does not keep the expected sound.",
    fails_both="The edit fails. It neither makes the expected change nor keeps the expected sound.",
)
CHINESE = Phrases(
    no_difference="没有差异",
    none_shared="没有共同的声音",
    made="编辑已完成：听到的差异与预期一致（{}）。",
    missed="编辑未完成：预期的差异（{}）与听到的（{}）不符。",
    untouched="编辑未完成：两段音频听起来相同。",
    kept="其余内容已保留：两段音频都有预期的声音（{}）。",
    lost="其余内容未保留：预期的共同声音（{}）与听到的（{}）不符。",
    succeeds="编辑成功，做出了预期的改动，并保留了其余内容。",
    fails_untouched="编辑失败，音频没有变化。",
    fails_missed="编辑失败，没有做出预期的改动。",
    fails_lost="编辑失败，没有保留预期的声音。",
    fails_both="编辑失败，既没有做出预期的改动，也没有保留预期的声音。",
)


def phrases_for(expected: Expectation) -> Phrases:
    return CHINESE if language_of(expected) == "Chinese" else ENGLISH


def plainly_differ(caption: str, *others: str) -> bool:
    """Whether it names none of their sounds, or adds the sound that they remove."""
    return bool(caption) and all(
        {_verb(caption), _verb(other)} == {"add", "delete"}
        or not shared_phrase(_sounds(caption), _sounds(other))
        for other in others
    )


def _verb(caption: str) -> str | None:
    first = next(iter(words(caption)), "")
    return edit_type_named(first) or edit_type_named(caption[:2])


def _sounds(caption: str) -> str:
    said = words(_CHINESE_VERBS.sub(" ", caption))
    return " ".join(said[1:] if said and edit_type_named(said[0]) else said)
