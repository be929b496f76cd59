import hashlib
import json
import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.suites.step_audio_edit.prompts import Checklist, TagPrompt, read_checklist
from tests.support.tasks import build_task, first_request

WORDINGS = Checklist("first {tag}", "after {{{context}}} {tag}", "{number}) {check}", "nothing")
SCRIPT = """
raise SystemExit("this must never run")
def build(text):
    print(f"[Error] {problem}")
    a = f"first {tag_display}"
    b = (f"after {{{preceding_context}}} {tag_display}")
    checklist_for_prompt = "nothing"
    lines.append(f"{i+1}) {check_instruction}")
    checklist_for_prompt = " ".join(lines)
"""


@pytest.mark.parametrize("subset", ["emotion", "style", "paralinguistic"])
def test_the_prompt_of_every_row_is_upstreams_byte_for_byte(real_benchmark, test_data, subset):
    known = json.loads((test_data / "cases/upstream/prompt-sha256.json").read_bytes())[subset]
    task = build_task(subset)
    for item in task.item_set.items:
        request = first_request(task, item)
        prompt, _ = request.question.parts
        expected = known[item.text] if subset == "paralinguistic" else known
        assert hashlib.sha256(prompt.encode()).hexdigest() == expected


@pytest.mark.parametrize(
    ("text", "prompt"),
    [
        (" [A] hi", " [a] hi|1) first [a]"),
        ("one\ntwo [A]x[B]", "one\ntwo [a]x[B]|1) after {two} [a]\n2) after {[A]x} [B]"),
        ("so [sigh]", "so [叹]|1) after {so} [叹]"),
        ("{braces} stay", "{braces} stay|nothing"),
    ],
)
def test_the_checklist_has_a_line_for_each_tag(text, prompt):
    template = "{translated_generated_text}|{checklist_for_prompt}"
    assert TagPrompt(template, {"[A]": "[a]", "[Sigh]": "[叹]"}, WORDINGS).for_text(text) == prompt


def test_the_wordings_are_read_from_the_script_without_running_it():
    Path("gemini_infer.py").write_text(SCRIPT)
    assert read_checklist(Path()) == WORDINGS


def test_a_script_without_a_wording_is_refused():
    Path("gemini_infer.py").write_text(SCRIPT.replace('"nothing"', "other"))
    with pytest.raises(InputError, match="lacks the checklist wording 'no_tags'"):
        read_checklist(Path())


def test_a_copy_of_the_repository_with_only_the_script_is_enough(small):
    shutil.copytree(small, "copy")
    Path("copy/script/checklist.json").unlink()
    Path("copy/script/gemini_infer.py").write_text(SCRIPT)
    task = build_task("paralinguistic", data_dir="copy")
    request = first_request(task, task.item_set.items[0])
    assert "\n1) after {" in request.question.parts[0]
    assert task.scorecard.prompt_digest != build_task("paralinguistic").scorecard.prompt_digest
