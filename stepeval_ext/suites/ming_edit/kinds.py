"""The eight kinds of edit, and what an instruction of each kind asks for."""

import re

from stepeval_ext.sdk import TaskContext, asked_amount
from stepeval_ext.suites.common.copies import only_option

FOLDERS = {
    "deletion": "del",
    "insertion": "ins",
    "substitution": "sub",
    "speed": "time_stretch",
    "volume": "vol",
    "pitch": "pitch_shift",
    "emotion": "emotion",
    "dialect": "dialect",
}
"""Each kind's name in upstream's paths."""
WORD_EDITS = ("deletion", "insertion", "substitution")
BASIC, FULL = SETS = "basic", "full"
"""The labels of the word edits. Most basic rows have the name and recording of a full one."""
TARGETS = {
    "emotion": {
        "happy": "开心",
        "neutral": "中性",
        "sad": "悲伤",
        "disgusted": "厌恶",
        "angry": "愤怒",
        "fearful": "害怕",
        "surprised": "惊讶",
    },
    "dialect": {"dongbei": "东北话", "chengdu": "四川话", "guangxi": "广西话"},
}
"""The labels of the judged kinds, each with its name in Chinese."""
EXAMPLES = {
    "speed": "adjusts the speed to 1.5",
    "volume": "adjusts the volume to 0.5",
    "pitch": "shifts the pitch by -2 steps",
    "emotion": "change the emotion to happy mood",
    "dialect": "Change the accent of the speech to Dongbei",
}


def task_kind(context: TaskContext) -> str:
    return only_option(context, "kind", FOLDERS)


def languages(kind: str) -> tuple[str, ...]:
    return ("zh",) if kind == "dialect" else ("zh", "en")


def asked_target(instruction: str, kind: str) -> str | None:
    """Return the number or label that an instruction asks for, or None if that is unclear."""
    if kind not in TARGETS:
        amount = asked_amount(instruction, kind)
        return None if amount is None else f"{amount:g}"
    named = [
        label
        for label, chinese in TARGETS[kind].items()
        if re.search(rf"\b{label}\b|{chinese}", instruction.lower())
    ]
    return named[0] if len(named) == 1 else None
