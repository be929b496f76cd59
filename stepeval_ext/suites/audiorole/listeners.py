"""The judge's two rubrics, worded for listeners."""

from stepeval_ext.sdk import Item, ListenerQuestion
from stepeval_ext.suites.audiorole.dataset import CONTEXT

PERSONALIZATION = ListenerQuestion(
    {
        "en": "The reference is a character speaking. Does the clip have that character's style of "
        "words, attitude and delivery? A similar voice alone does not count.",
        "zh": "参考录音是某个角色在说话。这段音频的用词、态度和表达方式符合该角色的风格吗？"
        "仅仅音色相似不算。",
    },
    {
        "0": {
            "en": "Another style or none, or it only repeats the reference",
            "zh": "风格不同或没有风格，或只是重复参考录音",
        },
        "1": {
            "en": "Some of that style, but it could be someone else",
            "zh": "有一些该风格，但也可能是别人",
        },
        "2": {"en": "Clearly that style", "zh": "明显是该风格"},
    },
)
_QUALITY_QUESTION = {
    "en": "The reference is what was said to a character, and the clip is the reply. Does the "
    "reply's content fit? Ignore how it sounds.",
    "zh": "参考录音是别人对角色说的话，这段音频是角色的回答。回答的内容合适吗？"
    "请不要考虑声音本身。",
}
_QUALITY_SCORES = {
    "0": {
        "en": "Off the subject, without sense, or only a repetition",
        "zh": "答非所问、不知所云，或只是重复",
    },
    "1": {
        "en": "On the subject, but vague, unfinished or against the context",
        "zh": "切题，但含糊、不完整或与情境矛盾",
    },
    "2": {"en": "It responds, makes sense and fits the context", "zh": "有回应、合情理、符合情境"},
}


def quality_question(item: Item) -> ListenerQuestion:
    scene = "\n".join(filter(None, [item.label, item.details.get(CONTEXT)]))
    return ListenerQuestion(_QUALITY_QUESTION, _QUALITY_SCORES, scene)
