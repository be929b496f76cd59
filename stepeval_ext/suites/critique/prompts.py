"""The prompts of a critique, and the replies that they expect. The wording is stepeval's own.

It is in the key of every stored answer, and adapters are trained on it, so avoid changing it.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from stepeval_ext.core.digests import digest
from stepeval_ext.suites.common.text import has_chinese
from stepeval_ext.suites.critique.expectations import Expectation

Audio = TypeVar("Audio")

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


@dataclass(frozen=True)
class Prompt:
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


def single_request(expected: Expectation, language: str = "") -> Prompt:
    """Build the prompt for all seven steps. The default `language` is that of the captions."""
    intro = (
        f"Critique this audio edit.\n{_expected_lines(expected)}\nThe edit may have failed. In the "
        "first two steps, describe only what you hear, whatever was expected."
    )
    return _prompt(intro, STEPS, language or language_of(expected))


def describe_request(language: str = "English") -> Prompt:
    """Build the blind form's first prompt: steps 1 and 2, without what is expected."""
    intro = "Compare the two clips. They may be the same. Describe only what you hear."
    return _prompt(intro, DESCRIPTIONS, language)


def assess_request(
    expected: Expectation, difference: str, commonality: str, language: str = ""
) -> Prompt:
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


def _prompt(intro: str, fields: tuple[str, ...], language: str) -> Prompt:
    steps = "\n".join(f'{STEPS.index(name) + 1}. "{name}": {_STEPS[name]}' for name in fields)
    return Prompt(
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
