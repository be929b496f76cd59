"""Parsing a critique from a judge's reply. The verdict is a line of text for each step."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from stepeval_ext.suites.common.parsing import strip_thinking, unique_or_none
from stepeval_ext.suites.critique.expectations import words
from stepeval_ext.suites.critique.prompts import DESCRIPTIONS, STEPS, Prompt

Pairs = list[tuple[Any, Any]]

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


class _Object(Pairs):
    """A JSON object as a list of pairs, so that a repeated key is kept."""


def parse_critique(prompt: Prompt, reply: str) -> str | None:
    """Return the verdict, or None unless the reply has exactly one text for each step."""
    text = strip_thinking(reply, tags="(?i:think|thinking)")
    candidates = _objects(text) if "{" in text else [_labelled_lines(text)]
    complete = filter(None, (_steps(pairs, prompt) for pairs in candidates))
    return unique_or_none(map(as_verdict, complete))


def as_verdict(steps: Mapping[str, str]) -> str:
    return "\n".join(f"{name.replace('_', ' ')}: {text}" for name, text in steps.items())


def steps_of(verdict: str) -> dict[str, str]:
    """Return each step's text. This is the inverse of `as_verdict`."""
    lines = (line.partition(": ") for line in verdict.split("\n"))
    return {name.replace(" ", "_"): text for name, _, text in lines}


def _steps(pairs: Iterable[tuple[Any, Any]], prompt: Prompt) -> dict[str, str] | None:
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
    plain = dict(value) if isinstance(value, _Object) else value
    return None if is_caption else json.dumps(plain, ensure_ascii=False, default=str)


def _objects(text: str) -> Iterator[Pairs]:
    """Yield every object in the text, including nested ones."""
    decoder = json.JSONDecoder(object_pairs_hook=_Object, strict=False)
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
