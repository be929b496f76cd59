"""The wordings of the paralinguistic checklist, which upstream keeps only inside its script."""

import ast
from dataclasses import dataclass, fields
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.rows import read_object, read_text

# The script's variables, and the fields that they become here.
_FIELDS = {
    "tag_display": "tag",
    "preceding_context": "context",
    "i + 1": "number",
    "check_instruction": "check",
}
# Each f-string of the script is told from the others by the fields that it fills.
_WORDINGS = {
    frozenset({"tag"}): "at_start",
    frozenset({"tag", "context"}): "after_context",
    frozenset({"number", "check"}): "line",
}


@dataclass(frozen=True)
class Checklist:
    at_start: str
    after_context: str
    line: str
    no_tags: str


def checklist_in(folder: Path) -> Checklist | None:
    """From `checklist.json`, else from `gemini_infer.py`, which is parsed and never run."""
    if (path := folder / "checklist.json").is_file():
        wordings = dict(read_object(path))
    elif (path := folder / "gemini_infer.py").is_file():
        wordings = _from_script(path)
    else:
        return None
    names = [field.name for field in fields(Checklist)]
    if lacking := [name for name in names if not isinstance(wordings.get(name), str)]:
        raise InputError(
            f"{path} lacks the checklist wording '{lacking[0]}'. Restore the benchmark's "
            "gemini_infer.py, or leave data_dir unset to download it."
        )
    return Checklist(**{name: wordings[name] for name in names})


def _from_script(path: Path) -> dict[str, str]:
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
                template, filled = _template(parts)
                if filled in _WORDINGS:
                    wordings[_WORDINGS[filled]] = template
    return wordings


def _template(parts: list[ast.expr]) -> tuple[str, frozenset[str]]:
    """An f-string as a template for `str.format`, and the fields in it."""
    template, filled = "", set()
    for part in parts:
        match part:
            case ast.Constant(str(text)):
                template += text.replace("{", "{{").replace("}", "}}")
            case ast.FormattedValue(value):
                field = _FIELDS.get(ast.unparse(value), "other")
                template += f"{{{field}}}"
                filled.add(field)
    return template, frozenset(filled)
