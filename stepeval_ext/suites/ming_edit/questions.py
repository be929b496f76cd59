"""Upstream's questions about a clip's emotion and dialect, and two ways to read a reply."""

import ast
import re
from functools import partial

from stepeval_ext import sdk
from stepeval_ext.suites.common.labels import label_words
from stepeval_ext.suites.common.parsing import CANNOT_TELL, DOUBT, answer_text, as_word
from stepeval_ext.suites.ming_edit.kinds import TARGETS

SCRIPTS = {
    "emotion": "eval_scripts/pyscripts/gemini_api.py",
    "dialect": "eval_scripts/pyscripts/dialect_api.py",
}
UPSTREAM = sdk.PinnedRepository(
    "ming-edit",
    "inclusionAI/Ming-Freeform-Audio-Edit",
    commit="a5329ea17f1e9a6d8a62ddaa600626d42c2c3acb",
    sha256={
        SCRIPTS["emotion"]: "0f48fec20025acddd4a7095e2ea83160a205da0b0216139947eb504dae099375",
        SCRIPTS["dialect"]: "12c52d72c4e23028024f3aced5f860436e742d319d59a57a505712ffc4f75ea5",
    },
)
_PROMPT = re.compile(r"""["']text["']: (("|')(?:\\.|(?!\2)[^\\\n])*\2)""")
_POSITIVE = ("happy", "surprised", "joyful", "like")
_OTHER_DIALECT = "其他"
_CHOICES = {
    "emotion": {
        label: label_words(label, chinese)
        for label, chinese in {**TARGETS["emotion"], "like": "喜爱", "joyful": "喜悦"}.items()
    },
    "dialect": {
        chinese: label_words(label, chinese)
        for label, chinese in {**TARGETS["dialect"], "other": _OTHER_DIALECT}.items()
    },
}
_FOR_LISTENERS = {
    "emotion": {"en": "Which emotion do you hear in the voice?", "zh": "声音里是哪种情绪？"},
    "dialect": {"en": "Which Chinese dialect is this?", "zh": "这是哪种方言？"},
}
# "Like" is also an ordinary word, so it is a label only at the end of a clause.
_LABEL = re.compile(
    rf"\b(?:{'|'.join(TARGETS['emotion'])}|joyful|like(?=\W*$))\b|{'|'.join(_CHOICES['dialect'])}"
)
_UNLISTED_LABEL = re.compile(r"\W*((strong|normal)\W+)?[a-z]+\W*|.*[话語语].*", re.DOTALL)


def read_prompt(kind: str, settings: sdk.Settings) -> str:
    """Return the prompt in upstream's script. Only that string is parsed: the rest is not valid."""
    path = UPSTREAM.file_or_download(SCRIPTS[kind], settings)
    if len(found := _PROMPT.findall(sdk.read_text(path))) != 1:
        raise sdk.InputError(
            f'{path} must have one "text": with the prompt. Remove the file, so that upstream\'s '
            "is downloaded."
        )
    return str(ast.literal_eval(found[0][0]))


def request(kind: str, prompt: str, item: sdk.Item, clip: sdk.Clip) -> sdk.JudgeRequest:
    target = _right_choice(kind, item.label)
    return sdk.JudgeRequest(
        kind,
        sdk.Question((prompt, clip), choices=tuple(_CHOICES[kind]), target=target),
        partial(parse_reply, kind),
        controls_may_share=(_OTHER_DIALECT,) if kind == "dialect" else (),
        for_listeners=(sdk.ListenerQuestion(_FOR_LISTENERS[kind], _CHOICES[kind]),),
    )


def parse_reply(kind: str, reply: str) -> str | None:
    """Return the reply's label, or its whole text if upstream would score the two differently."""
    reply = sdk.without_reasoning(reply).strip()
    label, passed = _stated_label(reply), _passed_labels(kind, reply)
    if label and passed == _passed_labels(kind, label):
        return label
    text = answer_text(reply)
    is_unclear = DOUBT.search(text) or CANNOT_TELL.fullmatch(as_word(text))
    return (
        reply if label or passed or (_UNLISTED_LABEL.fullmatch(text) and not is_unclear) else None
    )


def upstream_passes(kind: str, label: str, verdict: str) -> bool:
    return label in _passed_labels(kind, verdict)


def names_target(kind: str, label: str, verdict: str) -> bool:
    stated = _stated_label(verdict)
    return ("happy" if stated == "joyful" else stated) == _right_choice(kind, label)


def _right_choice(kind: str, label: str) -> str:
    return TARGETS[kind][label] if kind == "dialect" else label


def _passed_labels(kind: str, reply: str) -> set[str]:
    """Return the labels of the rows for which upstream counts the reply as right."""
    if kind == "dialect":
        return {label for label, name in TARGETS[kind].items() if name in reply}
    return set(TARGETS[kind]) if "".join(reply.split()[-1:]) in _POSITIVE else set()


def _stated_label(reply: str) -> str | None:
    """Return the label in the first clause that has just one, and no doubt about it."""
    for clause in re.split(r"[\n,.;!。]", answer_text(reply)):
        if len(labels := set(_LABEL.findall(clause))) == 1 and not DOUBT.search(clause):
            return str(labels.pop())
    return None
