"""What listeners are shown: the judge's question in their words, a rating, or a preference."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest
from stepeval_ext.listening.key import Kind, Prompt, Wording
from stepeval_ext.suites.audiorole.dataset import CONTEXT
from stepeval_ext.suites.audiorole.prompts import parse_score
from stepeval_ext.suites.common.text import has_chinese
from stepeval_ext.suites.critique.dataset import ORIGINAL
from stepeval_ext.suites.instruct_audio.attributes import Attribute
from stepeval_ext.suites.instruct_tts_eval.dataset import instruction
from stepeval_ext.suites.instruct_tts_eval.scoring import parse_reply
from stepeval_ext.suites.step_audio_edit.parsing import LABEL_FORMS, LabelParser, parse_rating

_WORDS = yaml.safe_load(Path(__file__).with_name("wording.yaml").read_bytes())
EDIT_ASPECTS = ("effectiveness", "preservation")


def aspects(kind: Kind) -> list[str]:
    """Return what `mos` or `ab` can ask about. The first is the default."""
    return list(_WORDS[kind])


def aspect_prompt(kind: Kind, aspect: str, item: Item) -> Prompt:
    prompt = _rating_prompt(_WORDS[kind][aspect], kind)
    if aspect not in EDIT_ASPECTS:
        return prompt
    return replace(prompt, text=item.details["instruction"], reference=item.inputs[ORIGINAL])


def judge_prompt(request: JudgeRequest, item: Item, clip: Clip) -> Prompt:
    """Word a question that has `choices`. Another package's is shown as the judge gets it."""
    question, name = request.question, request.name
    # Names are not unique among suites, but each question has its own parser.
    if isinstance(request.parse, LabelParser):
        labels = {c: _label(c, LABEL_FORMS.get(c, "")) for c in question.choices}
        return Prompt(question=_wording(_WORDS["questions"]["label"]), choices=labels)
    if request.parse is parse_rating:
        return replace(_rating_prompt(_WORDS["questions"]["tags"], "tags"), text=item.text)
    if request.parse is parse_reply:
        return replace(_rating_prompt(_WORDS["questions"][name], name), text=instruction(item))
    reference = next((each for each in question.clips if each is not clip), None)
    if request.parse is parse_score:
        scene = "\n".join(filter(None, [item.label, item.details.get(CONTEXT)]))
        prompt = _rating_prompt(_WORDS["questions"][name], name)
        return replace(prompt, text=scene if name == "cq" else "", reference=reference)
    text = "\n".join(part.strip() for part in question.parts if isinstance(part, str))
    choices = {choice: _wording([choice, choice]) for choice in question.choices}
    return Prompt(question=_wording([text, text]), choices=choices, reference=reference)


def attribute_prompt(subset: str, attribute: Attribute, choices: Iterable[str]) -> Prompt:
    return Prompt(
        question=_wording([attribute.question, _WORDS["attributes"][subset][attribute.name]]),
        choices={
            choice: _label(choice, attribute.categories.get(choice, "")) for choice in choices
        },
    )


def _rating_prompt(question: Sequence[str], scale: str) -> Prompt:
    choices = {choice: _wording(words) for choice, words in _WORDS["ratings"][scale].items()}
    return Prompt(question=_wording(question), choices=choices)


def _label(label: str, spellings: str) -> Wording:
    english = label.replace("_", " ").capitalize()
    chinese = next(filter(has_chinese, spellings.split()), english)
    return _wording(_WORDS["labels"].get(label, [english, chinese]))


def _wording(words: Sequence[str]) -> Wording:
    return dict(zip(("en", "zh"), words, strict=True))
