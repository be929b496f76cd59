"""The prompts of a critique, and the parser of the replies. The wording is stepeval's own.

It is in the key of every stored answer, and adapters are trained on it, so avoid changing it.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from stepeval_ext.sdk import digest, without_reasoning
from stepeval_ext.suites.common.parsing import is_disclaimed, unique_or_none, without_comments
from stepeval_ext.suites.common.text import has_chinese
from stepeval_ext.suites.critique.expectations import Expectation, words

Audio = TypeVar("Audio")
Pairs = list[tuple[Any, Any]]

_STEPS = {
    "difference": "How the edited clip differs from the original, worded as the short "
    "instruction that would turn the original into it. If you hear no difference, say so.",
    "commonality": "The sounds that both clips hold, as one short caption of those sounds alone. "
    "If they share none, say so.",
    "expected_difference": "Repeat the expected difference.",
    "expected_commonality": "Repeat the expected commonality.",
    "effectiveness": "Whether the edit was made: compare the difference that was heard with the "
    "expected one.",
    "preservation": "Whether the rest was kept: compare the commonality that was heard with the "
    "expected one.",
    "overall": "Your assessment of the edit as a whole, in one or two sentences.",
}
STEPS = tuple(_STEPS)
"""The keys of the seven steps, in order."""
DESCRIPTIONS, ASSESSMENTS = STEPS[:2], STEPS[2:]
NOT_GIVEN = "(not given)"
"""What a prompt shows in place of an empty expected commonality."""

# A pattern for each step's key, in lower case and without spaces or punctuation.
_STEP_KEYS = {
    "difference": "(heard|observed|actual)?(differences?|diff)"
    "(heard|description|caption)?|差异|不同点?",
    "commonality": "(heard|observed|actual)?(commonalit(y|ies)|common|similarit(y|ies))"
    "(heard|description|caption)?|共同点|共性",
    "expected_difference": "(repeat(ed)?)?expected(differences?|diff)|预期差异",
    "expected_commonality": "(repeat(ed)?)?expected(commonalit(y|ies)|common)|预期(共同点|共性)",
    "effectiveness": "(edit|editing)?effectiveness(assessment|judge?ment)?|(编辑)?有效性",
    "preservation": "(content)?preservation(assessment|judge?ment)?|保留(程度|性)?",
    "overall": "overall(assessment|judge?ment|evaluation)?|总体(评价|评估)?",
}
_LINE = re.compile(r"^([^:：\n]{1,60}?(?:\d\s*[:：][^:：\n]{1,40})?)[:：](.*)$")
_PLACEHOLDER = re.compile(r"\.{3}|…|<.*>|string|text")
_SHORTEST_COPY = 26  # the prompt's shorter phrases could also be real answers


@dataclass(frozen=True)
class CritiquePrompt:
    request: str
    """The text that follows the two clips."""
    fields: tuple[str, ...]
    """The keys of the JSON object that answers it. Each holds a text."""

    def parts(self, original: Audio, edited: Audio) -> tuple[str | Audio, ...]:
        """Return the text and the audio, in the order that the judge gets them."""
        return "The original clip:", original, "The edited clip:", edited, self.request

    @property
    def schema(self) -> dict[str, Any]:
        texts = {name: {"type": "string"} for name in self.fields}
        return {"type": "object", "properties": texts, "required": list(self.fields)}

    def reply(self, values: Mapping[str, str]) -> str:
        """Return the reply that gives `values`, without the steps that are not asked for."""
        return json.dumps({name: values[name] for name in self.fields}, ensure_ascii=False)


def language_of(expected: Expectation) -> str:
    """Return the captions' language. Descriptions are compared with them, so must be in it."""
    return "Chinese" if has_chinese(expected.difference + expected.commonality) else "English"


def single_request(expected: Expectation, language: str = "") -> CritiquePrompt:
    """Build the prompt for all seven steps. The default `language` is that of the captions."""
    intro = (
        f"Critique this audio edit.\n{_expected_lines(expected)}\nThe edit may have failed. In the "
        "first two steps, describe only what you hear, whatever was expected."
    )
    return _prompt(intro, STEPS, language or language_of(expected))


def describe_request(language: str = "English") -> CritiquePrompt:
    """Build the blind form's first prompt: steps 1 and 2, without what is expected."""
    intro = "Compare the two clips. They may be the same. Describe only what you hear."
    return _prompt(intro, DESCRIPTIONS, language)


def assess_request(
    expected: Expectation, difference: str, commonality: str, language: str = ""
) -> CritiquePrompt:
    """Build the blind form's second prompt: steps 3 to 7, given the answers to the first."""
    intro = (
        f"Critique this audio edit. The first two steps are done.\nDifference heard: "
        f"{_quoted(difference)}\nCommonality heard: {_quoted(commonality)}\n"
        f"{_expected_lines(expected)}"
    )
    return _prompt(intro, ASSESSMENTS, language or language_of(expected))


def prompt_digest() -> str:
    """Return a hash of the wording of all three prompts, for the signature."""
    expected = Expectation("DIFFERENCE", "")
    prompts = (
        single_request(expected),
        describe_request(),
        assess_request(expected, "HEARD", "SHARED"),
    )
    return digest([[prompt.parts("ORIGINAL", "EDITED"), prompt.schema] for prompt in prompts])


def _prompt(intro: str, fields: tuple[str, ...], language: str) -> CritiquePrompt:
    steps = "\n".join(f'{STEPS.index(name) + 1}. "{name}": {_STEPS[name]}' for name in fields)
    return CritiquePrompt(
        f"{intro}\n\nReply with one JSON object and nothing else. It has these keys, in this "
        f"order, and each value is a text in {language}:\n{steps}",
        fields,
    )


def _expected_lines(expected: Expectation) -> str:
    return (
        f"Expected difference: {_quoted(expected.difference)}\n"
        f"Expected commonality: {_quoted(expected.commonality or NOT_GIVEN)}"
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class _JsonObject(Pairs):
    """A JSON object as a list of pairs, so that a repeated key is kept."""


def parse_critique(prompt: CritiquePrompt, reply: str) -> str | None:
    """Return a line for each step, or None unless the reply has exactly one text for each."""
    text = without_comments(without_reasoning(reply))
    if "{" in text and is_disclaimed(text.lower()):
        return None
    candidates = _objects(text) if "{" in text else [_labelled_lines(text)]
    complete = filter(None, (_steps(pairs, prompt) for pairs in candidates))
    return unique_or_none(map(as_verdict, complete))


def as_verdict(steps: Mapping[str, str]) -> str:
    return "\n".join(f"{name.replace('_', ' ')}: {text}" for name, text in steps.items())


def steps_of(verdict: str) -> dict[str, str]:
    """Return each step's text. This is the inverse of `as_verdict`."""
    lines = (line.partition(": ") for line in verdict.split("\n"))
    return {name.replace(" ", "_"): text for name, _, text in lines}


def _steps(pairs: Iterable[tuple[Any, Any]], prompt: CritiquePrompt) -> dict[str, str] | None:
    """Return the text of each of the prompt's steps, or None if one is missing or unclear."""
    steps: dict[str, str] = {}
    for key, value in pairs:
        if (name := _step_named(str(key))) in prompt.fields:
            text = _as_text(value, name in DESCRIPTIONS)
            if text is None or steps.setdefault(name, text) != text:
                return None
    if len(steps) < len(prompt.fields) or not any(map(words, steps.values())):
        return None
    # A weak model may copy the prompt's description of a step instead of answering it.
    copied = (
        f'"{name}": {text}' in prompt.request and len(text) >= _SHORTEST_COPY
        for name, text in steps.items()
    )
    if any(copied) or any(_PLACEHOLDER.fullmatch(steps.get(name, "")) for name in DESCRIPTIONS):
        return None
    return {name: steps[name] for name in prompt.fields}


def _step_named(key: str) -> str:
    """Return the step that a key such as "Step 1: Differences" means, or ""."""
    match = re.fullmatch(r"(?:step|步骤)?([1-7])?(.*)", "".join(words(key)))
    assert match
    number, name = match.groups()
    if number and not name:
        return STEPS[int(number) - 1]
    return next((step for step, pattern in _STEP_KEYS.items() if re.fullmatch(pattern, name)), "")


def _as_text(value: Any, is_caption: bool) -> str | None:
    """Return a value as text. A caption is scored, so it must be text; other steps may be JSON."""
    if value is None or isinstance(value, str):
        return " ".join((value or "").split())
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return _as_text(", ".join(value), is_caption)
    plain = dict(value) if isinstance(value, _JsonObject) else value
    return None if is_caption else json.dumps(plain, ensure_ascii=False, default=str)


def _objects(text: str) -> Iterator[Pairs]:
    """Yield every object in the text, including nested ones."""
    decoder = json.JSONDecoder(object_pairs_hook=_JsonObject, strict=False)
    for opening in re.finditer(r"\{", text):
        rest = text[opening.start() :]
        try:
            yield decoder.raw_decode(rest)[0]
        except (ValueError, RecursionError):
            yield from _python_object(rest[: rest.find("}") + 1])


def _python_object(text: str) -> Sequence[Pairs]:
    """Parse an object that has single quotes, curly quotes or a trailing comma."""
    for attempt in (text, re.sub("[“”]", '"', text)):
        with (
            suppress(ValueError, SyntaxError, RecursionError, TypeError),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            node = ast.parse(attempt, mode="eval").body
            if isinstance(node, ast.Dict):
                pairs = zip(node.keys, node.values, strict=True)
                return [[(k and ast.literal_eval(k), ast.literal_eval(v)) for k, v in pairs]]
    return []


def _labelled_lines(text: str) -> Pairs:
    """Parse lines such as `**1. Difference:** a dog barks`. A text may continue on later lines."""
    pairs: Pairs = []
    for line in re.sub(r"[*#]|```\w*", "", text).splitlines():
        if (match := _LINE.match(line)) and _step_named(match[1]):
            pairs.append((match[1], match[2]))
        elif pairs and not line.strip() and pairs[-1][1].strip():
            pairs.append(("", ""))  # so that a closing remark is not part of the last step
        elif pairs:
            pairs[-1] = pairs[-1][0], f"{pairs[-1][1]} {line}"
    return [(key, value.strip(' ,"')) for key, value in pairs]
