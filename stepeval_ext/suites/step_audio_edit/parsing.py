"""Parsing a label or a rating from a reply. A reply without one clear meaning gives None."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

from stepeval_ext.sdk import InputError
from stepeval_ext.suites.common.parsing import (
    ANSWER_KEYS,
    CANNOT_TELL,
    DOUBT,
    answer_text,
    as_word,
    field_verdict,
    has_field,
    unique_or_none,
)

NONE = "None"

# A label, then its other forms and its Chinese names. Synonyms are separate labels.
LABEL_FORMS = {
    NONE: "none null 无",
    "natural": "neutral 自然 中性",
    "happy": "happiness 开心 高兴 快乐 開心 高興 快樂",
    "sad": "sadness 悲伤 伤心 难过 悲傷 傷心 難過",
    "angry": "anger 愤怒 生气 憤怒 生氣",
    "fear": "fearful afraid 恐惧 害怕 恐懼",
    "surprised": "surprise 惊讶 吃惊 驚訝 吃驚",
    "normal": "正常 普通",
    "serious": "严肃",
    "arrogant": "傲慢",
    "child": "childlike child_like 儿童 兒童 童声",
    "exaggerated": "exaggeration 夸张 誇張",
    "recite": "reciting recitation 朗诵 朗誦",
    "sweet": "甜美",
    "ethereal": "空灵",
    "generous": "豪爽",
    "act_coy": "act_cute acting_cute acting_coy 撒娇 撒嬌",
    "roar": "roaring 吼叫",
    "older": "中老年 老年",
    "whisper": "whispering whispered whisper_asmr asmr 耳语 耳語",
    "murmur": "murmuring 悄悄话",
    # No prompt offers these. They are listed so that a reply with one counts as a verdict.
    "anxious": "焦虑",
    "bored": "boredom 无聊",
    "calm": "平静",
    "confused": "困惑",
    "contempt": "轻蔑",
    "disgusted": "disgust 厌恶",
    "excited": "excitement 兴奋",
    "frustrated": "frustration 沮丧",
    "joyful": "joy",
    "sarcastic": "sarcasm 讽刺",
    "scared": "",
}

# What corpora such as IEMOCAP, CREMA-D, TESS and EmoDB call a label. These count only alone.
_CORPUS_NAMES = {
    "natural": "neu neut 中立",
    "happy": "hap freude",
    "sad": "trauer",
    "angry": "ang wut ärger",
    "fear": "fea angst",
    "surprised": "sur ps pleasant_surprise pleasant_surprised",
    "bored": "langeweile",
    "disgusted": "dis ekel",
    "excited": "exc",
    "frustrated": "fru",
}
_NOT_LABELS = frozenset("n_a na nan error label true false".split())

# The words that may surround a label in a clause that clearly states it.
LABEL_CONTEXT = frozenset(
    "a an the this that it its s is are was be to as of in on from by with my i would d say think "
    "he she they his her their speaker voice vocal speech speaking audio clip recording tone "
    "delivery emotion emotional style label answer result final overall main primary dominant "
    "sounds sound seems appears feels expresses expressed conveys conveyed detected identified "
    "classify classified best described very clearly clear definitely quite really "
    "extremely slightly somewhat mildly deeply intensely soft man woman adult person "
    "analysis classification".split()
)
LABEL_CONTEXT_ZH = frozenset(
    "说话人 说话者 这段 这个 该 音频 语音 声音 语气 情绪 情感 风格 标签 答案 结果 听起来 "
    "表达 表现 属于 判断 我认为 非常 十分 很 有点 特别 比较 极其 是 为 的 了 中 出 他 她".split()
)

# The same for a clause that states a rating.
RATING_CONTEXT = frozenset(
    "a an the this it its s is be of as to i would d ll my clip audio sample final overall "
    "score scores scored rating rate rated grade give gets deserves answer point points".split()
)
RATING_CONTEXT_ZH = frozenset(
    "我 给 给出 给予 这段 这个 该 音频 打 评 判 评分 得分 得 分数 分 最终 综合 结果 答案 "
    "为 是 应 应该 只能 的".split()
)

_LABEL_KEYS_ZH = {"emotion": ("情绪", "情感"), "style": ("风格",)}
_MAX_LABEL_WORDS = 3
_SINGLE_VALUE = re.compile(r"""[\[{\s]+["'][^"']*["']\s*:\s*["']([^"']*)["'][\]}\s]+""")
_SEVERAL_LABELS = re.compile(r"[,/|&+、]|\band\b|和")
_ONE_WORD = re.compile(r"[a-z]+|[^\W_a-z]{1,4}")
_ABOUT_THE_FILE = re.compile(r"audio|file|clip|input|missing|empty|silen|音频|文件|请")
_NEGATED_LABEL = re.compile(r"(,\s*|\band )not \w+(?=\W*$)|,而?不是\w+(?=\W*$)")

RATINGS = ("1", "2", "3")
_RATING_KEYS = "score paralinguistic_score final_score rating grade 评分 得分 分数".split()
_NUMBER_WORDS = {"one": "1", "two": "2", "three": "3", "一": "1", "二": "2", "两": "2", "三": "3"}
# Numbers that are not the rating: the scale, a line of the prompt's checklist, and times.
_NOT_THE_RATING = re.compile(
    r"(/|out of)\s*3(?!\.?\d)\s*分?|\(\s*1\s*[-~–]\s*3\s*分?\s*\)|满分\s*3\s*分?|"
    r"(on a )?scale (of|from) 1\s*(-|to)\s*3|考点\s*\d+|\d+:\d\d|[\d.]*\d\s*(秒|s\b|seconds?)"
)
_LIST_MARKER = re.compile(r"\A\W*1[.)、](?!\d)(?=\W*\w)")
_ONLY_A_NUMBER = re.compile(r"[\W_]*\d+[\W_]*(分[\W_]*)?")
_NUMBER = re.compile(r"(?<![\w.])-\d+|\d+(?:\.\d+)?|\b(?:zero|four|five|ten)\b|[零四五]分")
_RATING_DOUBT = re.compile(r"\b(if|maybe|perhaps|might)\b|如果|可能|也许|[<>≤≥≈~+?]")
_CLAUSE_BREAK = re.compile(r"[,.。;:(\n]| [-–—] |\b(?:because|so|therefore)\b|所以|因此|因为")


class LabelParser:
    """Parses the label in a reply. A label that is among `labels` is spelled as it is there.

    Args:
        key: The JSON key that the prompt asks for: `emotion` or `style`.
        labels: The labels that the prompt offers.
    """

    def __init__(self, key: str, labels: Iterable[str]) -> None:
        self._keys = (key, f"{key}s", f"{key}_label", *_LABEL_KEYS_ZH.get(key, ()))
        given: dict[str, str] = {}
        for label in labels:
            if given.setdefault(as_word(label), label) != label:
                raise InputError(
                    f"The labels '{given[as_word(label)]}' and '{label}' differ only in case or "
                    "punctuation, so a reply could not tell them apart. Rename one."
                )
        self._known: dict[str, str] = {}
        in_sentences = set(given)
        for label, others in LABEL_FORMS.items():
            forms = [as_word(label), *others.split()]
            in_sentences.update(forms)
            forms += _CORPUS_NAMES.get(label, "").split()
            spelling = next((given[form] for form in forms if form in given), label)
            self._known |= dict.fromkeys(forms, spelling)
        # Two forms of one word are separate labels if the user offers both.
        self._known |= given
        longest_first = sorted(in_sentences, key=len, reverse=True)
        self._mention = re.compile(rf"(?<![a-z])(?:{'|'.join(longest_first)})(?![a-z])")
        self._parse_once = lru_cache(self._parse)  # a judge gives the same few replies

    def canonical(self, label: str) -> str:
        """Return the same spelling for all forms of a label."""
        word = as_word(label)
        return self._known.get(word, word)

    def __call__(self, reply: str) -> str | None:
        return self._parse_once(reply)

    def _parse(self, reply: str) -> str | None:
        text = answer_text(reply)
        if has_field(text, self._keys):
            return field_verdict(text, self._keys, self._any_label, self._known_label)
        if has_field(text, ANSWER_KEYS):
            return field_verdict(text, ANSWER_KEYS, self._known_label)
        if "{" in text:
            # The benchmark's script takes an object's value whatever its key.
            single = _SINGLE_VALUE.fullmatch(text)
            return self._known.get(as_word(single[1])) if single else None
        return self._known_label(text)

    def _known_label(self, text: str) -> str | None:
        """Return the only label in the text, if some clause states it and says nothing else.

        This accepts "The speaker sounds angry, even loud", but not "I am happy to help".
        """
        if as_word(text) in self._known and "?" not in text:
            return self._known[as_word(text)]
        text = _NEGATED_LABEL.sub("", text)
        labels = self._labels_in(text)
        if len(labels) != 1:
            return None
        sentences = re.split(r"[.!。\n]", text)
        if any(self._labels_in(sentence) and DOUBT.search(sentence) for sentence in sentences):
            return None
        list_items = [as_word(part) for part in re.split(r"[,、]", _without_parentheses(text))]
        if len(list_items) > 1 and all(map(_ONE_WORD.fullmatch, list_items)):
            return None  # a list of labels, of which we know one
        clauses = re.split(r"[.!。\n,;]| - |—| because ", _without_parentheses(text))
        return labels.pop() if any(map(self._states_a_label, clauses)) else None

    def _states_a_label(self, clause: str) -> bool:
        rest, mentions = self._mention.subn("_", as_word(clause))
        return mentions > 0 and _has_only(rest, LABEL_CONTEXT, LABEL_CONTEXT_ZH)

    def _labels_in(self, text: str) -> set[str]:
        # The Chinese for "None" is also part of many other words.
        labels = {self._known[form] for form in self._mention.findall(as_word(text))}
        return labels - {NONE} or labels

    def _any_label(self, value: str) -> str | None:
        """Return a known label, or else the value if it is a word or a short phrase."""
        if known := self._known_label(value):
            return known
        bare = _without_parentheses(value)
        words = as_word(bare).split("_")
        # "Fake happy" is neither clearly happy nor clearly something else.
        if DOUBT.search(value) or _SEVERAL_LABELS.search(bare) or self._labels_in(value):
            return None
        if _ABOUT_THE_FILE.search(bare):
            return None
        short = len(words) <= _MAX_LABEL_WORDS and all(word.isalpha() for word in words)
        return as_word(bare) if short and not is_no_label(bare) else None


def is_no_label(text: str) -> bool:
    """Return whether the text is what a judge writes when it has no verdict."""
    return as_word(text) in _NOT_LABELS or bool(CANNOT_TELL.fullmatch(as_word(text)))


@lru_cache
def parse_rating(reply: str) -> str | None:
    """Return one of `RATINGS`, or None if the reply does not clearly give one."""
    text = _LIST_MARKER.sub("", answer_text(reply))
    for keys in (_RATING_KEYS, ANSWER_KEYS):
        if has_field(text, keys):
            return field_verdict(text, keys, _stated_rating)
    # A rating on a line of its own may come with reasons, which hold other numbers.
    lines = text.splitlines()
    alone = [
        line for line in lines if _ONLY_A_NUMBER.fullmatch(unicodedata.normalize("NFKC", line))
    ]
    return unique_or_none(map(_stated_rating, alone or [text]))


@lru_cache(maxsize=256)
def _stated_rating(text: str) -> str | None:
    """Return the only number in the text, if a clause states it as a rating and says nothing else.

    This accepts "No laugh is heard, so I give it a 1", but not "I heard 2 laughs" or "below 3".
    """
    text = _NOT_THE_RATING.sub(" ", text)
    text = _NUMBER_WORDS.get(as_word(text), text)
    text = re.sub(r"(?<!十)([一二两三])分", lambda found: f"{_NUMBER_WORDS[found[1]]}分", text)
    text = re.sub(r"(?<=\d)\.0+(?!\d)", "", text)
    numbers = set(_NUMBER.findall(text))
    if len(numbers) != 1 or not numbers <= set(RATINGS):
        return None
    (number,) = numbers
    if any(_RATING_DOUBT.search(part) for part in re.split(r"[.。\n]", text) if number in part):
        return None
    stated = any(
        _has_only(clause.replace(number, " "), RATING_CONTEXT, RATING_CONTEXT_ZH)
        for clause in _CLAUSE_BREAK.split(text)
        if number in clause
    )
    return number if stated else None


def _has_only(text: str, english: Collection[str], chinese: Iterable[str]) -> bool:
    """Return whether the text consists of these words alone."""
    rest = re.sub("|".join(sorted(chinese, key=len, reverse=True)), "_", as_word(text))
    return all(word in english for word in rest.split("_") if word)


def _without_parentheses(text: str) -> str:
    return re.sub(r"\(.*?\)", " ", text)
