"""The question about each attribute, worded for listeners. In English it is the judge's own."""

from collections.abc import Iterable

from stepeval_ext.sdk import ListenerQuestion
from stepeval_ext.suites.common.labels import label_words
from stepeval_ext.suites.instruct_audio.attributes import CONTROL_ACCURACY, MUSIC, SPEECH, Attribute

_CHINESE = {
    SPEECH: {
        "gender": "第一位说话人听起来是什么性别？",
        "age": "第一位说话人听起来多大年纪？",
        "emotion": "第一位说话人的声音带有哪种情绪？",
        "style": "第一位说话人以哪种方式说话？",
        "accent": "第一位说话人带有哪种口音或方言？",
        "dialogue": "是否有两个或更多的声音轮流说话？",
    },
    MUSIC: {
        "genre": "这段音乐属于哪种流派？",
        "instrument": "哪种乐器最突出？",
        "gender": "主唱听起来是什么性别？",
        "age": "主唱听起来多大年纪？",
        "rhythm": "节拍有多快？",
        "atmosphere": "这段音乐营造了哪种氛围？",
    },
}


def attribute_question(
    subset: str, attribute: Attribute, options: Iterable[str]
) -> ListenerQuestion:
    return ListenerQuestion(
        {"en": attribute.question, "zh": _CHINESE[subset][attribute.name]},
        {option: label_words(option, attribute.categories.get(option, "")) for option in options},
        json_key=attribute.name,
        metric=attribute.metric,
        averaged_in=CONTROL_ACCURACY,
    )
