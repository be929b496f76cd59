"""What listeners are shown: a rating, a preference, or the judge's question in their words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from stepeval_ext.core.edits import INSTRUCTION, ORIGINAL
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import ListenerQuestion, Words
from stepeval_ext.listening.key import Kind, Prompt, Wording

_WORDS = yaml.safe_load(Path(__file__).with_name("wording.yaml").read_bytes())
_LANGUAGES = ("en", "zh")
EDIT_ASPECTS = ("effectiveness", "preservation")


def aspects(kind: Kind) -> list[str]:
    """Return what `mos` or `ab` can ask about. The first is the default."""
    return list(_WORDS[kind])


def aspect_prompt(kind: Kind, aspect: str, item: Item) -> Prompt:
    choices = {choice: _by_language(words) for choice, words in _WORDS["ratings"][kind].items()}
    prompt = Prompt(question=_by_language(_WORDS[kind][aspect]), choices=choices)
    if aspect == "request":  # what the judge is told in `compare --head_to_head`
        return replace(prompt, text=f"{item.text}\n{item.what_is_asked}".strip())
    if aspect not in EDIT_ASPECTS:
        return prompt
    return replace(prompt, text=item.details[INSTRUCTION], reference=item.inputs[ORIGINAL])


def judge_prompt(asked: ListenerQuestion, reference: Clip | None) -> Prompt:
    return Prompt(
        question=_in_each_language(asked.question),
        choices={choice: _in_each_language(words) for choice, words in asked.choices.items()},
        text=asked.text,
        reference=reference,
    )


def _by_language(texts: Sequence[str]) -> Wording:
    return dict(zip(_LANGUAGES, texts, strict=True))


def _in_each_language(words: Words) -> Wording:
    if not isinstance(words, Mapping):
        return dict.fromkeys(_LANGUAGES, words)
    return {lang: words.get(lang) or next(iter(words.values()), "") for lang in _LANGUAGES}
