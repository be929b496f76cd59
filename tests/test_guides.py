"""The commands of the guides, run as they are written."""

import re
import shlex
from pathlib import Path

import pytest

from tests.standins.judge import repeat_the_clip
from tests.standins.openai import OpenAI
from tests.support.benchmark import REPOSITORY, benchmark_rows, write_clips
from tests.support.commands import run

DOCS = REPOSITORY / "docs"
RESULTS = {
    "score-a-tts-model": "report.html",
    "score-an-editor": "clips/iter_3",
    "write-the-paper": "ours.zip",
    "gate-in-ci": "site/index.html",
}


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", re.sub(r"\\?\n +", " ", page), re.S)
    lines = (shlex.split(line, comments=True) for block in blocks for line in block.splitlines())
    return [words for words in lines if words and words[0] in ("lm_eval", "stepeval")]


def any_answer(call):
    if re.fullmatch(r"\w+ \S+ 0", call.says):
        return repeat_the_clip(call)
    key = "style" if "style" in call.prompt else "emotion"
    return f'{{"{key}": "none"}}' if "JSON" in call.prompt else "1"


@pytest.mark.parametrize("guide", RESULTS)
def test_a_guides_commands_run(guide, small, gemini):
    page = (DOCS / f"{guide}.md").read_text(encoding="utf-8")
    for source, name in re.findall(r"```python\n(# (\S+\.py)\n.*?)```", page, re.S):
        Path(name).write_text(source)
    for folder, seconds in (("baseline", 0.5), ("ours", 0.6)):
        write_clips(Path(folder), benchmark_rows("emotion", small), [0], seconds=seconds)
    gemini.script = any_answer
    for words in commands_in(page):
        run(*words)
    assert Path(RESULTS[guide]).exists()
    assert gemini.calls


def test_the_command_for_a_server_of_ones_own_runs_with_no_key(small):
    systems = (DOCS / "systems.md").read_text(encoding="utf-8")
    Path("my_system.py").write_text(re.search(r"```python\n(.*?)```", systems, re.S)[1])
    page = (DOCS / "no-key.md").read_text(encoding="utf-8")
    with OpenAI(any_answer) as server:
        server.key, server.listed = None, [{"id": "omni", "object": "model"}]
        page = page.replace("http://127.0.0.1:8080", server.url)
        (words,) = [words for words in commands_in(page) if server.url in words[-1]]
        assert "judge:openai:omni" in run(*words).stdout


def anchors_of(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for page in [REPOSITORY / "README.md", *DOCS.glob("*.md")]:
        text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
