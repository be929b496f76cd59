"""The judge's prompts, byte for byte as the benchmark builds them."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from stepeval_ext.sdk import TAG, InputError, Settings, read_object, read_text
from stepeval_ext.suites.step_audio_edit import source
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, subset_named

_CONTEXT_CHARACTERS = 5
# The variables in the benchmark's script, and the template fields that they become here.
_SCRIPT_FIELDS = {
    "tag_display": "tag",
    "preceding_context": "context",
    "i + 1": "number",
    "check_instruction": "check",
}
# Each f-string of the script is recognised by the fields that it fills.
_SCRIPT_WORDINGS = {
    frozenset({"tag"}): "at_start",
    frozenset({"tag", "context"}): "after_context",
    frozenset({"number", "check"}): "line",
}
T = TypeVar("T")


@dataclass(frozen=True)
class LabelPrompt:
    """The prompt that asks for an emotion or a style. The fields are named as in its file."""

    prompt: str
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class _TagSection:
    prompt_template: str
    tag_map: Mapping[str, str]


@dataclass(frozen=True)
class Checklist:
    """The wordings of the list of tags to listen for. The benchmark has them only in its script."""

    at_start: str
    after_context: str
    line: str
    no_tags: str


@dataclass(frozen=True)
class TagPrompt:
    """The prompt that asks for a rating of the tags in a text."""

    template: str
    tag_map: Mapping[str, str]
    checklist: Checklist

    def for_text(self, text: str) -> str:
        # A tag in another letter case would reach the judge untranslated.
        by_lower_case = {tag.lower(): tag for tag in self.tag_map}
        translated = text = TAG.sub(lambda tag: by_lower_case.get(tag[0].lower(), tag[0]), text)
        for tag, name in self.tag_map.items():
            translated = translated.replace(tag, name)
        return self.template.format(
            translated_generated_text=translated,
            checklist_for_prompt=self._checklist_lines(text.strip()),
        )

    def _checklist_lines(self, text: str) -> str:
        lines = []
        for number, found in enumerate(TAG.finditer(text), start=1):
            tag = self.tag_map.get(found[0], found[0])
            context = text[: found.start()][-_CONTEXT_CHARACTERS:].replace("\n", " ").strip()
            wording = self.checklist.after_context if found.start() else self.checklist.at_start
            check = wording.format(tag=tag, context=context)
            lines.append(self.checklist.line.format(number=number, check=check))
        return "\n".join(lines) or self.checklist.no_tags


def read_label_prompt(path: Path, subset: str) -> LabelPrompt:
    """Read a subset's prompt from a file in the form of the benchmark's gemini_prompt.json."""
    return _read_section(path, subset, LabelPrompt)


def read_tag_prompt(path: Path, settings: Settings) -> TagPrompt:
    """Read the paralinguistic prompt. Its checklist comes from the same folder, if it is there."""
    section = _read_section(path, PARALINGUISTIC, _TagSection)
    checklist = read_checklist(path.parent) or _benchmark_checklist(settings)
    prompt = TagPrompt(section.prompt_template, section.tag_map, checklist)
    try:
        prompt.for_text("[Sigh] and [Sigh]")
    except (KeyError, IndexError, ValueError) as error:
        raise InputError(
            f"{path}: the paralinguistic prompt or its checklist has a field that cannot be "
            f"filled ({error}). Write a literal brace twice."
        ) from error
    return prompt


def builtin_label_prompt(subset: str, labels: Sequence[str]) -> LabelPrompt:
    """Build stepeval's own prompt, for labels that the benchmark's prompt does not offer."""
    return LabelPrompt(
        f"Listen to the clip and decide which {subset} the voice conveys. Go by how it sounds, "
        f"not by what the words mean.\nChoose one of: {', '.join(labels)}. If none fits, choose "
        f'None.\nReply with JSON alone, in the form {{"{subset}": "LABEL"}}.',
        tuple(labels),
    )


def builtin_tag_prompt() -> TagPrompt:
    """Build stepeval's own prompt, for the trial, which has none of the benchmark's files."""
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


def read_checklist(folder: Path) -> Checklist | None:
    """Read `checklist.json`, or else `gemini_infer.py`, which is parsed and never run."""
    if (path := folder / "checklist.json").is_file():
        wordings = dict(read_object(path))
    elif (path := folder / "gemini_infer.py").is_file():
        wordings = _script_wordings(path)
    else:
        return None
    names = [field.name for field in fields(Checklist)]
    if missing := [name for name in names if not isinstance(wordings.get(name), str)]:
        raise InputError(
            f"{path} lacks the checklist wording '{missing[0]}'. Restore the benchmark's "
            "gemini_infer.py, or leave data_dir unset to download it."
        )
    return Checklist(**{name: wordings[name] for name in names})


def _script_wordings(path: Path) -> dict[str, str]:
    try:
        tree = ast.parse(read_text(path))
    except SyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid Python. Restore the benchmark's file."
        ) from error
    wordings = {}
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name("checklist_for_prompt")], ast.Constant(str(text))):
                wordings["no_tags"] = text
            case ast.JoinedStr(parts):
                template, filled = _as_template(parts)
                if filled in _SCRIPT_WORDINGS:
                    wordings[_SCRIPT_WORDINGS[filled]] = template
    return wordings


def _as_template(parts: list[ast.expr]) -> tuple[str, frozenset[str]]:
    """Return an f-string as a template for `str.format`, with the names of its fields."""
    template, filled = "", set()
    for part in parts:
        match part:
            case ast.Constant(str(text)):
                template += text.replace("{", "{{").replace("}", "}}")
            case ast.FormattedValue(value):
                field = _SCRIPT_FIELDS.get(ast.unparse(value), "other")
                template += f"{{{field}}}"
                filled.add(field)
    return template, frozenset(filled)


def _benchmark_checklist(settings: Settings) -> Checklist:
    folder = (source.root(settings) / source.JUDGE_SCRIPT).parent
    if settings.data_dir and (checklist := read_checklist(folder)):
        return checklist
    checklist = read_checklist(source.benchmark_file(source.JUDGE_SCRIPT, settings).parent)
    assert checklist is not None, "the script was just found there"
    return checklist


def _read_section(path: Path, subset: str, model: type[T]) -> T:
    sections = {subset_named(name): section for name, section in read_object(path).items()}
    if subset not in sections:
        raise InputError(
            f"{path} has no prompt for this task, only for {', '.join(sections)}. Add one."
        )
    try:
        return TypeAdapter(model).validate_python(sections[subset])
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join([subset, *map(str, first["loc"])])
        raise InputError(
            f"{path}: {place}: {first['msg']}. Follow the benchmark's gemini_prompt.json."
        ) from None
