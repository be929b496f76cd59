"""The judge's prompts, byte for byte as the benchmark builds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.rows import read_object
from stepeval_ext.suites.step_audio_edit import source
from stepeval_ext.suites.step_audio_edit.checklist import Checklist, checklist_in
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, subset_named
from stepeval_ext.suites.step_audio_edit.tags import TAG

_CONTEXT_CHARACTERS = 5
T = TypeVar("T")


@dataclass(frozen=True)
class LabelPrompt:
    prompt: str
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class _TagSection:
    prompt_template: str
    tag_map: Mapping[str, str]


@dataclass(frozen=True)
class TagPrompt:
    template: str
    tag_map: Mapping[str, str]
    checklist: Checklist

    def for_text(self, text: str) -> str:
        # A tag in another letter case would reach the judge untranslated.
        spelt = {tag.lower(): tag for tag in self.tag_map}
        translated = text = TAG.sub(lambda found: spelt.get(found[0].lower(), found[0]), text)
        for tag, name in self.tag_map.items():
            translated = translated.replace(tag, name)
        return self.template.format(
            translated_generated_text=translated, checklist_for_prompt=self._checks(text.strip())
        )

    def _checks(self, text: str) -> str:
        lines = []
        for number, found in enumerate(TAG.finditer(text), start=1):
            tag = self.tag_map.get(found[0], found[0])
            context = text[: found.start()][-_CONTEXT_CHARACTERS:].replace("\n", " ").strip()
            wording = self.checklist.after_context if found.start() else self.checklist.at_start
            check = wording.format(tag=tag, context=context)
            lines.append(self.checklist.line.format(number=number, check=check))
        return "\n".join(lines) or self.checklist.no_tags


def read_label_prompt(path: Path, subset: str) -> LabelPrompt:
    return _section(path, subset, LabelPrompt)


def read_tag_prompt(path: Path, settings: Settings) -> TagPrompt:
    section = _section(path, PARALINGUISTIC, _TagSection)
    checklist = checklist_in(path.parent) or _benchmark_checklist(settings)
    prompt = TagPrompt(section.prompt_template, section.tag_map, checklist)
    try:
        prompt.for_text("[Sigh] and [Sigh]")
    except (KeyError, IndexError, ValueError) as error:
        raise InputError(
            f"{path}: the paralinguistic prompt or its checklist has a field that cannot be "
            f"filled ({error}). Write a literal brace twice."
        ) from error
    return prompt


def own_label_prompt(subset: str, labels: Sequence[str]) -> LabelPrompt:
    """stepeval's wording, for labels that the benchmark's prompt does not offer."""
    return LabelPrompt(
        f"Listen to the clip and decide which {subset} the voice conveys. Go by how it sounds, "
        f"not by what the words mean.\nChoose one of: {', '.join(labels)}. If none fits, choose "
        f'None.\nReply with JSON alone, in the form {{"{subset}": "LABEL"}}.',
        tuple(labels),
    )


def own_tag_prompt() -> TagPrompt:
    """stepeval's wording, for the trial, which has none of the benchmark's files."""
    return TagPrompt(
        "The clip should say: {translated_generated_text}\n{checklist_for_prompt}\n"
        "Reply 1 if the sounds are absent, 2 if they are flawed and 3 if they are clear.",
        {},
        Checklist(
            at_start="Listen for {tag} at the start.",
            after_context='Listen for {tag} after "{context}".',
            line="{number}. {check}",
            no_tags="No sound is asked for.",
        ),
    )


def _benchmark_checklist(settings: Settings) -> Checklist:
    folder = (source.root(settings) / source.JUDGE_SCRIPT).parent
    if settings.data_dir and (checklist := checklist_in(folder)):
        return checklist
    source.benchmark_file(source.JUDGE_SCRIPT, settings)
    checklist = checklist_in(folder)
    assert checklist is not None, "the script was just found there"
    return checklist


def _section(path: Path, subset: str, shape: type[T]) -> T:
    sections = {subset_named(name): section for name, section in read_object(path).items()}
    if subset not in sections:
        raise InputError(
            f"{path} has no prompt for this task, only for {', '.join(sections)}. Add one."
        )
    try:
        return TypeAdapter(shape).validate_python(sections[subset])
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join([subset, *map(str, first["loc"])])
        raise InputError(
            f"{path}: {place}: {first['msg']}. Follow the benchmark's gemini_prompt.json."
        ) from None
