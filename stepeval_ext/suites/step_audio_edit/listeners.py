"""The judge's two questions, worded for listeners."""

from collections.abc import Sequence

from stepeval_ext.sdk import ListenerQuestion
from stepeval_ext.suites.common.labels import label_words
from stepeval_ext.suites.step_audio_edit.parsing import LABEL_FORMS

_LABEL_QUESTION = {
    "en": "How does the voice sound? Go by the voice, not by what the words mean.",
    "zh": "这个声音听起来是怎样的？请根据声音判断，不要考虑文字的含义。",
}
_TAG_QUESTION = {
    "en": "The text marks sounds in brackets. Can you hear each one, at its place?",
    "zh": "文本用方括号标出了一些声音。您能在相应的位置听到每一个声音吗？",
}
_TAG_RATINGS = {
    "1": {"en": "None is there, or all are in the wrong place", "zh": "全都没有，或位置全都不对"},
    "2": {
        "en": "At least one is missing, misplaced, faint or badly joined",
        "zh": "至少有一个缺失、错位、太弱或衔接不好",
    },
    "3": {
        "en": "All are clear, in place and smoothly joined",
        "zh": "全都清晰、位置正确、衔接自然",
    },
}


def label_question(labels: Sequence[str], usual: Sequence[str]) -> ListenerQuestion:
    """Offer `labels`. If they are the `usual` ones, offer them in that order."""
    shown = usual if set(labels) == set(usual) else labels
    choices = {label: label_words(label, LABEL_FORMS.get(label, "")) for label in shown}
    return ListenerQuestion(_LABEL_QUESTION, choices)


def tag_question(text: str) -> ListenerQuestion:
    return ListenerQuestion(_TAG_QUESTION, _TAG_RATINGS, text)
