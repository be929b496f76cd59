"""The attributes that a description can ask for, with their categories and spellings.

Only the ages are the paper's list. The questions and the categories go into the judge's prompt.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from stepeval_ext.suites.common.parsing import as_word

SPEECH, MUSIC = "speech", "music"
CONTROL_ACCURACY = "control_accuracy"
"""The name of the mean over a row's attributes."""
# Words around a category, as in "a female voice".
_FILLER = re.compile(r"^(an?|the)_|_(voice|vocals?|singer|accent|music|tempo|style)$|(口音|的)$")
SEVERAL_VALUES = re.compile(r"[,;/|+，；、]|\bor\b|或")

_GENDERS = {
    "female": "f woman women girl feminine 女 女性 女声 女生",
    "male": "m man men boy masculine 男 男性 男声 男生",
}
_AGES = {
    "child": "children kid kids 儿童 小孩 孩子 童声",
    "young or middle-aged": "young youth adult young_adult middle middle_age middle_aged "
    "young_middle_aged young_and_middle_aged 青年 中年 中青年 青中年 年轻 年轻人 成年 成人",
    "elderly": "old older elder senior aged 老年 老人 老年人",
}
_EMOTIONS = {
    "angry": "ang anger mad furious 生气 愤怒",
    "disgusted": "dis disgust 厌恶",
    "fearful": "fea fear afraid scared frightened 害怕 恐惧",
    "happy": "hap happiness joy joyful cheerful 开心 高兴 快乐",
    "neutral": "neu natural 中性 中立",
    "sad": "sadness sorrow sorrowful 悲伤 难过 伤心",
    "surprised": "sur surprise 惊讶 吃惊",
}
_STYLES = {
    "advertising": "advertisement advert ad commercial 广告",
    "casual": "conversational chat chatting 闲聊 聊天 日常",
    "news": "newscast newsreader news_broadcast broadcast 新闻 播报 新闻播报",
    "recitation": "recite reciting poetry 朗诵",
    "shouting": "shout shouted yelling 喊叫",
    "storytelling": "story story_telling narration narrative 讲故事 故事",
    "whispering": "whisper whispered 耳语 悄悄话",
}
_ACCENTS = {
    "american": "us usa american_english en_us general_american 美式 美音 美国",
    "australian": "australia australian_english en_au 澳式 澳大利亚",
    "british": "uk british_english en_gb 英式 英音 英国",
    "cantonese": "粤语 广东 广东话",
    "indian": "india indian_english en_in 印度",
    "northeastern mandarin": "dongbei northeastern 东北 东北话",
    "sichuanese": "sichuan 四川 四川话",
    "standard mandarin": "mandarin putonghua 普通话 标准普通话",
}
_DIALOGUE = {
    "no": "n false 0 0.0 monologue single single_speaker one_speaker 否 独白 单人",
    "yes": "y true 1 1.0 dialogue dialog two_speakers multi_speaker 是 对话 双人",
}
_GENRES = {
    "classical": "古典",
    "country": "乡村",
    "electronic": "edm electronica electro 电子",
    "folk": "民谣",
    "hip-hop": "hiphop rap 嘻哈 说唱",
    "jazz": "爵士",
    "pop": "popular 流行",
    "r&b": "rnb r_n_b r_and_b rhythm_and_blues 节奏布鲁斯",
    "rock": "rock_and_roll rock_n_roll 摇滚",
}
_INSTRUMENTS = {
    "drums": "drum drum_kit percussion 鼓 架子鼓",
    "flute": "长笛 笛子",
    "guitar": "guitars acoustic_guitar electric_guitar 吉他 木吉他 电吉他",
    "piano": "钢琴",
    "saxophone": "sax 萨克斯",
    "synthesizer": "synth synths synthesiser 合成器",
    "violin": "violins fiddle 小提琴",
}
_RHYTHMS = {
    "fast": "quick uptempo up_tempo 快 快速 快节奏",
    "moderate": "medium mid midtempo 中 中速 中等 适中",
    "slow": "慢 慢速 缓慢 慢节奏",
}
_ATMOSPHERES = {
    "calm": "peaceful relaxed relaxing serene 平静 宁静 舒缓",
    "cheerful": "happy joyful 欢快 快乐 开心",
    "energetic": "exciting passionate 激昂 热血",
    "romantic": "浪漫",
    "sad": "melancholic melancholy sorrowful 悲伤 伤感 忧伤",
    "tense": "suspenseful ominous 紧张",
}


@dataclass(frozen=True)
class Attribute:
    name: str
    question: str
    categories: Mapping[str, str]
    """Each category, with its other spellings separated by spaces."""
    fixed: bool = False
    """Whether any other value in a manifest is an error."""

    @property
    def metric(self) -> str:
        return f"{self.name}_accuracy"

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        others = {
            as_word(spelling): category
            for category, spellings in self.categories.items()
            for spelling in spellings.split()
        }
        return others | {as_word(category): category for category in self.categories}

    def category(self, value: str) -> str | None:
        """Return the category that `value` is a spelling of, if there is one."""
        word = as_word(value)
        return self._by_spelling.get(word) or self._by_spelling.get(_FILLER.sub("", word))

    def extended(self, values: Iterable[str]) -> "Attribute":
        """Return a copy that also has `values` as categories, all in alphabetical order."""
        categories = {**dict.fromkeys(values, ""), **self.categories}
        return replace(self, categories=dict(sorted(categories.items())))

    def restricted(self, values: Iterable[str]) -> "Attribute":
        """Return a copy whose only categories are `values`.

        A value keeps the spellings of the category that it matches, unless another value matches
        that category too.
        """
        distinct = {as_word(value): value.strip().lower() for value in values}
        matches = {value: self.category(value) for value in distinct.values()}
        categories = dict.fromkeys(matches, "")
        for value, match in matches.items():
            if match and list(matches.values()).count(match) == 1:
                categories[value] = f"{as_word(match)} {self.categories[match]}"
        return replace(self, categories=categories, fixed=True)


ATTRIBUTES = {
    SPEECH: (
        Attribute("gender", "Which gender does the first speaker sound?", _GENDERS, fixed=True),
        Attribute("age", "How old does the first speaker sound?", _AGES, fixed=True),
        Attribute("emotion", "Which emotion is in the first speaker's voice?", _EMOTIONS),
        Attribute("style", "In which manner does the first speaker talk?", _STYLES),
        Attribute("accent", "Which accent or dialect has the first speaker?", _ACCENTS),
        Attribute("dialogue", "Do two or more voices take turns?", _DIALOGUE, fixed=True),
    ),
    MUSIC: (
        Attribute("genre", "Which genre is the music?", _GENRES),
        Attribute("instrument", "Which instrument stands out most?", _INSTRUMENTS),
        Attribute("gender", "Which gender does the lead singer sound?", _GENDERS, fixed=True),
        Attribute("age", "How old does the lead singer sound?", _AGES, fixed=True),
        Attribute("rhythm", "How quick is the beat?", _RHYTHMS),
        Attribute("atmosphere", "Which mood does the music create?", _ATMOSPHERES),
    ),
}
