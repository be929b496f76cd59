"""The manual: its commands run as they are written, and its links and reference are current."""

import re
import runpy
import shlex
from itertools import takewhile
from pathlib import Path

import pytest
from typer.main import get_command

from stepeval_ext.cli.main import add_suite_commands, app
from stepeval_ext.core.settings import is_setting
from tests.standins.judge import repeat_the_clip
from tests.standins.openai import OpenAI
from tests.support.benchmark import REPOSITORY, benchmark_rows, write_clips
from tests.support.commands import run

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
RESULTS = {
    "score-a-tts-model": "report.html",
    "score-an-editor": "clips/iter_3",
    "write-the-report": "ours.zip",
    "gate-in-ci": "gate.xml",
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
    page = page.partition("## Other benchmarks")[0]  # those need downloads and large models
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
    text = re.sub(r"```.*?```", "", file.read_text(encoding="utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for page in PAGES:
        text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_every_page_that_the_code_names_exists():
    folders = ("stepeval_ext", "tests", "configs", "tasks", "examples", "scripts", "benchmarks")
    named = {
        name
        for folder in folders
        for file in (REPOSITORY / folder).rglob("*")
        if file.suffix in (".py", ".yaml", ".yml", ".json", ".ipynb", ".html", ".js", ".sh")
        for name in re.findall(r"docs/([\w-]+\.md)", file.read_text(encoding="utf-8"))
    }
    assert named
    assert [name for name in named if not (DOCS / name).exists()] == []


def test_every_command_in_the_manual_has_real_flags_and_settings():
    add_suite_commands()
    for words in (w for page in PAGES for w in commands_in(page.read_text(encoding="utf-8"))):
        if words[0] == "stepeval":
            command, arguments = get_command(app), words[1:]
            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            command.make_context(shlex.join(words), arguments)  # parses, and runs nothing
        after = words[words.index("--metadata") + 1 :] if "--metadata" in words else []
        for setting in takewhile(lambda word: "=" in word, after):
            assert is_setting(setting.partition("=")[0].rpartition(".")[2]), words


def test_the_page_of_settings_and_commands_is_current():
    script = runpy.run_path(str(REPOSITORY / "scripts" / "write_reference.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["reference"](), "Run python scripts/write_reference.py"
