"""What a speech model can be asked, and in which words."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from stepeval_ext.core.items import EditRequest, GenerateRequest
from stepeval_ext.core.tags import TAG, without_tags

_LABELLED_KINDS = ("emotion", "style")
_BRACKETS = ("()（）", "[]")
AnyRequest = TypeVar("AnyRequest", bound=GenerateRequest | EditRequest)
_Value = TypeVar("_Value")


def _with_english(words: str | dict[str, str]) -> str | dict[str, str]:
    if isinstance(words, dict) and "en" not in words:
        raise ValueError("it needs en, which also serves the languages that are not listed")
    return words


def _with_slot(words: str | dict[str, str]) -> str | dict[str, str]:
    if not all("{}" in each for each in (words.values() if isinstance(words, dict) else [words])):
        raise ValueError("it needs {} where the words go")
    return words


def _key(name: str) -> str:
    return name.strip("[] ").lower()


def _by_key(entries: dict[str, _Value]) -> dict[str, _Value]:
    return {_key(name): value for name, value in entries.items()}


_Text = Annotated[str, Field(min_length=1)]
Words = Annotated[_Text | dict[str, _Text], AfterValidator(_with_english)]
"""One text for all languages, or one for each."""
_Template = Annotated[Words, AfterValidator(_with_slot)]


@dataclass(frozen=True, kw_only=True)
class ServiceRequest(GenerateRequest):
    """A request for which a profile also sets fields of the service's JSON body."""

    fields: Mapping[str, Any]
    """By dotted name. None removes a field."""


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Instruction(_Section):
    """How a model takes an emotion, a style or a description.

    Any wording may be a mapping by language. Its `en` also serves the languages that it lacks.
    """

    field: _Text | None = None
    """The field that gets it: `instructions`, or a path such as `extra_params.emo_vector`."""
    prefix: Literal["input", "ref_text"] | None = None
    """In place of `field`: it goes before the text, or before the voice prompt's transcript."""
    template: _Template = "{}"
    """Goes around every instruction."""
    labels: Annotated[dict[str, Words | list[float]], AfterValidator(_by_key)] = {}
    """The words for each label, or a list of numbers."""
    free_text: bool = False
    """Whether the model also takes other labels, and a task's descriptions."""
    sentence: _Template = "{}"
    """Goes around the words of a label that `labels` lacks."""
    language: str | None = None
    """The language of the words, if it is not the row's."""
    omit: tuple[str, ...] = ()
    """Fields to leave out when there is an instruction."""

    @model_validator(mode="after")
    def _check(self) -> "Instruction":
        if bool(self.field) == bool(self.prefix):
            raise ValueError("it needs either field or prefix")
        if not (self.labels or self.free_text):
            raise ValueError("it needs labels, or free_text: true")
        vectors = any(isinstance(value, list) for value in self.labels.values())
        if vectors and self.field in (None, "instructions"):
            raise ValueError("a list of numbers needs a field of its own")
        return self

    def takes(self, label: str | None) -> bool:
        """Return whether it can ask for a label or, given None, pass on a description."""
        return self.free_text or (label is not None and _key(label) in self.labels)

    def value_for(self, request: GenerateRequest | EditRequest) -> str | list[float]:
        lang, label = self.language or request.lang, label_of(request)
        if label is None:
            words = str(request.instruction)
        elif isinstance(listed := self.labels.get(_key(label)), list):
            return listed
        elif listed:
            words = _in_language(listed, lang)
        else:
            common = _common_labels().get(_key(label), label.replace("_", " "))
            words = _in_language(self.sentence, lang).replace("{}", _in_language(common, lang))
        template = _in_language(self.template, lang)
        for brackets in _BRACKETS:
            if brackets[0] in template:  # the model would read aloud what follows an inner one
                words = words.translate(dict.fromkeys(map(ord, brackets)))
        return template.replace("{}", words)


class Profile(_Section):
    """One model's YAML file. docs/systems.md has an example."""

    version: _Text
    """Shown in the signature. Change it whenever the wording changes."""
    clones: bool
    """If false, the signature says `voices:preset`, and a service needs `voice=`."""
    instruction: Instruction | None = None
    """None if the model takes no instruction."""
    tags: Annotated[dict[str, Words], AfterValidator(_by_key)] = {}
    """The model's spelling of each tag."""
    fields: dict[str, bool | int | float | str] = {}
    """Fixed fields for every request to a service."""
    omit: tuple[str, ...] = ()
    """Fields that the server refuses."""
    service: str | None = None
    """The hosted service whose model it is. None for an open model."""
    models: str | None = None
    """A pattern for the model's name, in lower case and with letters and digits only."""
    _title: str = PrivateAttr()

    def titled(self, title: str) -> "Profile":
        self._title = title
        return self

    def __str__(self) -> str:
        """Return its name and version, as the signature shows them."""
        return self._title

    def unspelled_tags(self, request: GenerateRequest | EditRequest) -> list[str]:
        return [tag for tag in tags_of(request) if _key(tag) not in self.tags]

    def rewords(self, request: GenerateRequest | EditRequest) -> bool:
        """Return whether the profile may change the request, and so the key of its clip."""
        return bool(request.instruction or request.kind or self.fields or self.omit)

    def for_class(self, request: AnyRequest) -> AnyRequest:
        """Word a request for a class. An instruction is before `text`, or else in `instruction`."""
        if self.tags and tags_of(request):
            instruction = request.instruction and self._spell(request.instruction, request)
            text = self._spell(request.text, request)
            return replace(request, text=text, instruction=instruction)
        if not self.instruction or not has_instruction(request):
            return request
        value: Any = self.instruction.value_for(request)
        if self.instruction.prefix == "input":
            return replace(request, text=value + request.text, instruction=None)
        return replace(request, instruction=value)

    def for_service(self, request: GenerateRequest) -> GenerateRequest:
        """Word a request for a service. One with nothing to word stays equal, so keeps its key."""
        fields: dict[str, Any] = {**self.fields, **dict.fromkeys(self.omit)}
        worded = replace(self.for_class(request), kind=None, target=None)
        if (how := self.instruction) and has_instruction(request):
            fields |= dict.fromkeys(how.omit)
            if how.prefix == "ref_text":
                fields["ref_text"] = f"{worded.instruction}{request.voice_text or ''}"
            elif how.field and how.field != "instructions":
                fields[how.field] = worded.instruction
            if how.field != "instructions":
                worded = replace(worded, instruction=None)
        return ServiceRequest(**vars(worded), fields=fields) if fields else worded

    def _spell(self, text: str, request: GenerateRequest | EditRequest) -> str:
        """Replace each tag by its spelling. Remove one that has none, as it would be read aloud."""
        if unspelled := self.unspelled_tags(request):
            text = without_tags(text, re.compile("|".join(map(re.escape, unspelled))))
        return TAG.sub(
            lambda tag: _in_language(self.tags.get(_key(tag[0]), tag[0]), request.lang), text
        )


def tags_of(request: GenerateRequest | EditRequest) -> list[str]:
    return TAG.findall(request.text) if request.kind == "paralinguistic" else []


def has_instruction(request: GenerateRequest | EditRequest) -> bool:
    return bool(request.instruction) and request.kind != "paralinguistic"


def label_of(request: GenerateRequest | EditRequest) -> str | None:
    """Return the emotion or style that the instruction asks for. None for a description."""
    return request.target if request.kind in _LABELLED_KINDS else None


def with_fields(body: dict[str, Any], request: GenerateRequest) -> dict[str, Any]:
    """Set the profile's fields in a service's JSON body, and return the body."""
    for name, value in request.fields.items() if isinstance(request, ServiceRequest) else ():
        *parents, last = name.split(".")
        section = body
        for parent in parents:
            section = section.setdefault(parent, {})
        section[last] = value
        if value is None:
            del section[last]
    return body


def _in_language(words: str | Mapping[str, str], lang: str) -> str:
    return words if isinstance(words, str) else words.get(lang, words["en"])


@cache
def _common_labels() -> dict[str, str | dict[str, str]]:
    return dict(yaml.safe_load(Path(__file__).with_name("labels.yaml").read_bytes()))
