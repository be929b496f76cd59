"""Reading a judge's reply, for every suite: finding its answer, and the fields in that.

Stored replies are parsed again on every run, so a change here can change released scores.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from stepeval_ext.core.reasoning import without_reasoning

Read = Callable[[str], str | None]

ANSWER_KEYS = ("label", "answer", "result", "verdict", "prediction", "答案", "结果")
# Words that negate an answer or make it uncertain.
DOUBT = re.compile(
    r"\b(not|no|never|neither|nor|cannot|unable|sorry|or|either|maybe|perhaps|might|could|between|"
    r"if|without|unclear|unsure|uncertain|less|least|but|hardly|error|example)\b|n't|\?|"
    r"不|没|非(?!常)|未|或|可能|也许|无法|抱歉|介于|还是|如果"
)
# What a judge writes in place of a verdict, as `as_word` gives it.
CANNOT_TELL = re.compile(
    r"un(known|clear|sure|certain|decided|defined|specified|intelligible)|inaudible|ambiguous|"
    r"(un|in)(determin|identifi|recogni|discern|distinguish|conclusive)[a-z]*|"
    r"(i_)?(am_|m_)?(not_sure|do(n_t|_not)_know|(have_)?no_idea)|insufficient_\w+|"
    r"(i_|it_is_|it_s_)?(can_?no?t|can_t|(unable|hard|difficult|impossible)_to)_"
    r"(tell|say|judge|decide|determine|be_sure|be_determined)|"
    r"未知|不明|不确定|不知道|不清楚|难说|我?(无法|无从|不能|难以|很难)(判断|判定|确定|辨别|分辨|识别|评估)"
)

_QUOTES = dict(zip("“”„‘’「」", '"""\'\'""', strict=True))
# NFKC replaces these too, but is many times slower on Chinese text that it has to change.
_WIDE_MARKS = {mark: unicodedata.normalize("NFKC", mark) for mark in "，！？：；（）…～"}
_FENCE = re.compile(r"```(?:json|text)?")
_QUOTED = r""""[^"\n]*"|'[^'\n]*'|\[[^\]]*\]"""
# An unquoted value runs to the next key, or to the end of its line or object.
_UNQUOTED = r"""[^\s{"'\[][^\n}]*?(?=\s*(?:,\s*["']?\w+["']?\s*:|[}\n]|\Z))"""
_VALUE = rf"((?:{_QUOTED})(?:\s*(?:or|[/|,或])\s*(?:{_QUOTED})(?!\s*:))*|{_UNQUOTED})"
_STRING = r'"(?:\\.|[^"\\\n])*"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING}|'[^'\n]*')|/\*[^/]*\*/|(?://|(?<=\s)#).*")
_REASON_FIELD = re.compile(
    rf'"(think(?:ing)?|thoughts?|reason(?:ing)?|analysis|rationale|思考|推理)"\s*:\s*{_STRING}'
)
_SENTENCE_END = re.compile(r"[!。\n]|\.(?!\d)|<[^<>]*>")
_NOT_AN_ANSWER = re.compile(
    r"\b(example|cannot|can't|unable|sorry)\b|示例|抱歉|(^|\W|我)无法|无法(听|播放|访问|处理|获取)"
)
_GUESS = re.compile(
    r"\b(if|maybe|perhaps|might|could|unclear|unsure|uncertain|error|guess|draft|tentative)\b|"
    r"\?|例如|如果|可能|也许|不确定|草稿"
)
_CORRECTION = (
    r"\W*(((but |no, )?wait|actually|correction|on (a )?second|on reflection|sorry|i meant|hmm+|"
    r"oops)\b|等等|不对|更正)"
)
_TAKEN_BACK = re.compile(rf"\A\W*(or\b|maybe|perhaps|或|也许)|(^|[.!。\n]){_CORRECTION}")
_LAST_LINE_CORRECTS = re.compile(rf"\w\W*[.!。\n]{_CORRECTION}[^\n]*\Z")
_NOT_HEARD = re.compile(
    r"(can ?not|can't|unable to|(could|did|do) ?n[o']t) (hear|access|receive|listen to|play|open) "
    r"((the|any|this|an|your) )?(audio|recording|file|clip)\b(?!'s)|"
    r"no audio (file )?(was|is|has been) (provided|attached|received)|"
    r"(无法|没有|未)(听到|听取|访问|播放|收到)(该|这段|任何)?(音频|录音)(?![中里的])"
)

_BOOLEANS = {
    **dict.fromkeys("true yes 是 符合 相符 一致".split(), "true"),
    **dict.fromkeys("false no 否 不符合 不符 不一致".split(), "false"),
}
_BOOLEAN_AND_REMARK = re.compile(
    r"""["'\s]*(true(?![a-z])|false(?![a-z])|不?(?:符合|一致)(?=\s*[,.。;(]))(.*)""", re.DOTALL
)
_HEDGE = re.compile(
    r"""["'\s]*(/(?!/)|[|?])|"""
    r"\W*((or|if|maybe|perhaps|partly|in part|to some)\b|或|还是|可能|如果|部分)"
)


@lru_cache(maxsize=64)
def answer_text(reply: str, key: str = "") -> str:
    """Return what a reply gives as its answer, or "" if it says that this is not one.

    The text is in lower case, with plain quotes and digits, and no reasoning, comments or markup.
    A field called `key` is kept even if its name says that it holds reasoning.
    """
    text = unicodedata.normalize("NFKC", _replace_each(without_reasoning(reply), _WIDE_MARKS))
    comments = re.findall(r"//(.*)", text := text.lower())
    if _NOT_HEARD.search(text) or any(CANNOT_TELL.fullmatch(as_word(each)) for each in comments):
        return ""
    text = _REASON_FIELD.sub(lambda found: found[0] if found[1] == key else "", text)
    text = _FENCE.sub("", _replace_each(without_comments(text), _QUOTES))
    if "\\" in text:
        text = re.sub(r"\$*\\boxed\{(?:\\text\{)?([^{}]*)\}+\$*", r"\1", text)
        # A JSON reply may hold its Chinese as escapes, or be quoted once more as a whole.
        text = re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), text)
    text = re.sub(r"[*`\ufeff\u200b]", "", text.replace('\\"', '"')).strip()
    return "" if is_disclaimed(text) else text


def without_comments(text: str) -> str:
    """Remove the comments inside JSON, which models write as in JavaScript or Python."""
    start, end = text.find("{"), text.rfind("}")
    if not 0 <= start < end:
        return text
    inside = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", text[start:end])
    return text[:start] + inside + text[end:]


def _replace_each(text: str, replacements: dict[str, str]) -> str:
    """Do what `str.translate` does, which is slow on text that is not ASCII."""
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def is_disclaimed(text: str) -> bool:
    """Return whether the reply's own words say that what it gives is not its answer."""
    if CANNOT_TELL.fullmatch(as_word(_last_sentence(text))) and len(_sentences(text)) > 1:
        return True
    if "{" not in text or "}" not in text:
        return bool(_LAST_LINE_CORRECTS.search(text[-500:]))
    before, after = text.partition("{")[0], text.rpartition("}")[2]
    # "Not" on an earlier line is about the clip. On the object's own line it is about the object.
    return bool(
        _NOT_AN_ANSWER.search(before)
        or _GUESS.search(_SENTENCE_END.split(before.rstrip())[-1])
        or DOUBT.search(_SENTENCE_END.split(before)[-1])
        or _TAKEN_BACK.search(after)
    )


def _sentences(text: str) -> list[str]:
    return [each for each in _SENTENCE_END.split(text) if re.search(r"\w", each)]


def _last_sentence(text: str) -> str:
    """Return the last sentence after any JSON, or "" if there is none."""
    return "".join(_sentences(text.rpartition("}")[2])[-1:])


def _fields(text: str, keys: Iterable[str]) -> list[re.Match[str]]:
    """Find each `key: value`, in JSON, in malformed JSON or in plain text."""
    # The search is slow, and most replies have none of the keys.
    if not (names := "|".join(re.escape(key) for key in keys if key in text)):
        return []
    quoted = [*re.finditer(rf"""["'](?:{names})["']\s*:\s*{_VALUE}""", text)]
    return quoted or [*re.finditer(rf"(?<![a-z_不])(?:{names})\s*[:=]\s*{_VALUE}", text)]


def has_field(text: str, keys: Iterable[str]) -> bool:
    return bool(_fields(text, keys))


def field_verdict(
    text: str, keys: Sequence[str], read: Read, read_later: Read | None = None
) -> str | None:
    """Return the verdict in a field, or None unless the reply gives that one and no other.

    Args:
        text: What `answer_text` gave.
        keys: The field's names.
        read: Turns a value into a verdict, or into None.
        read_later: The same for what follows the field, if `read` takes any word for a verdict.
    """
    if not (fields := _fields(text, keys)):
        return None
    verdict = unique_or_none(read(field[1]) for field in fields)
    # Reasoning that has no marks shows itself by a later, different verdict.
    rest = text[fields[-1].end() :]
    finals = (f"final_{key}" for key in (*keys, "answer"))
    later = [each[1] for each in _fields(rest, (*keys, *finals, *ANSWER_KEYS, "结论"))]
    later += [last] if (last := _last_sentence(rest)) and ":" not in last else []
    return verdict if set(map(read_later or read, later)) <= {verdict, None} else None


def read_field(reply: str, key: str) -> str | None:
    """Return the value of a field in a judge's reply, as a lower-case word such as `very_slow`.

    Args:
        reply: JSON, malformed JSON or plain text, perhaps with markup and reasoning around it.
        key: The field's name. The result is None if the reply lacks it, gives it two values, or
            says there that the judge cannot tell.
    """
    key = key.lower()
    word = field_verdict(answer_text(reply, key), [key], as_word, read_later=lambda _: None)
    return None if CANNOT_TELL.fullmatch(word or "") else word


def read_boolean(reply: str, key: str) -> str | None:
    """Return `true` or `false` from a field, or from a reply of that one word. Otherwise None."""
    text, keys = answer_text(reply), [key.lower()]
    if has_field(text, keys):
        return field_verdict(text, keys, _boolean, _boolean_alone)
    return _boolean_alone(text)


def _boolean_alone(text: str) -> str | None:
    """Outside a field, the word may only start a sentence, as in "True anger is rare"."""
    return None if re.match(r"\W*[a-z]+ [a-z]", text) else _boolean(text)


def _boolean(value: str) -> str | None:
    """Accept `true (the pace fits)`, but not `true/false`, `true?` or `false (cannot tell)`."""
    if not (found := _BOOLEAN_AND_REMARK.fullmatch(value)):
        return None if "?" in value else _BOOLEANS.get(as_word(value))
    verdict, remark = _BOOLEANS[found[1]], as_word(found[2])
    others = {_BOOLEANS.get(remark, verdict), *re.findall(r"true|false", remark)} - {verdict}
    unclear = others or _HEDGE.match(found[2]) or CANNOT_TELL.fullmatch(remark)
    return None if unclear else verdict


def unique_or_none(values: Iterable[str | None]) -> str | None:
    """Return the value if all of them are equal, and otherwise None."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


@lru_cache(maxsize=1024)
def as_word(text: str) -> str:
    """Return the text in lower case, with an underscore for each run of spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
