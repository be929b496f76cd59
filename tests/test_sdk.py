"""A suite in a package of its own. Its files are those that docs/add-a-benchmark.md prints."""

import re
import sys
from pathlib import Path

import pytest

from stepeval_ext import evaluate, score_clips, sdk
from stepeval_ext.core import settings
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.task_folders import task_folders
from stepeval_ext.listening.key import read_key
from stepeval_ext.measures import make_measure
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import on_files, results_in, run, scores
from tests.support.records import stepeval

GUIDE = (REPOSITORY / "docs" / "add-a-benchmark.md").read_text(encoding="utf-8")
QUESTION = "Is this whispered?"
FILES = dict(re.findall(r"^`([\w./]+)`:\n\n```\w+\n(.*?)```", GUIDE, re.MULTILINE | re.DOTALL))


@pytest.fixture(autouse=True)
def forget_installed_settings():
    yield
    settings._suite_models.cache_clear()


def test_the_guides_example_imports_only_the_sdk():
    code = FILES["whispers/__init__.py"]
    assert re.findall(r".*stepeval_ext.*", code) == ["from stepeval_ext import sdk"]


def test_an_installed_suite_works_in_every_command(gemini):
    for name, text in FILES.items():
        Path("project", name).parent.mkdir(parents=True, exist_ok=True)
        Path("project", name).write_text(text, encoding="utf-8")
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    run("python", "-m", "pip", "install", *offline, "--target", "site", "./project")
    sys.path.append(str(Path("site").absolute()))  # the commands are forked with this path
    write_jsonl(Path("rows.jsonl"), [{"id": f"r{n}", "text": f"Line {n}."} for n in range(4)])
    gemini.script = lambda call: f'{{"whispered": "{call.says.split()[0]}"}}'
    for system, whispered in {"quiet": 4, "loud": 1}.items():
        for n in range(4):
            verdict = "yes" if n < whispered else "no"
            write_clip(Path(f"{system}/r{n}.wav"), f"{verdict} {system} {n}", seconds=n + 0.5)
        metadata = '{"manifest": "rows.jsonl", "whisper_max_seconds": 2}'
        run("lm_eval", *on_files("whispers", system), "--metadata", metadata, "-o", f"r/{system}")
        found = scores(results_in(f"r/{system}"), "whispers")
        assert (found["whispered"], found["short_enough"]) == (25 * whispered, 50)
    live = evaluate("system=files,path=loud", "whispers", manifest="rows.jsonl")
    assert live.scores["whispers"]["whispered"].value == 25
    assert "75.0" in stepeval("compare", "r/loud", "r/quiet").stdout
    stepeval("leaderboard", "r", "-o", "board")
    ranking = Path("board/leaderboard.json").read_text(encoding="utf-8")
    assert re.findall(r'"rank": (\d)', ranking)[:1] == ["1"]
    assert '"title": "Whispering"' in ranking
    assert ranking.index('"quiet"') < ranking.index('"loud"')
    assert "100.0" in stepeval("table", "r/loud", "r/quiet", "--format", "latex").stdout
    stepeval("report", "r/loud", "-o", "report.html")
    assert "whispered" in Path("report.html").read_text(encoding="utf-8")
    stepeval("gate", "r/quiet", "--baseline", "r/loud", "--floor", "whispered=50")
    stepeval("gate", "r/loud", "--baseline", "r/quiet", "--floor", "whispered=50", status=1)

    scored = score_clips(["loud/r0.wav", "loud/r3.wav"], task="whispers")
    assert [(each.value, each.verdict) for each in scored] == [(100, "true"), (0, "false")]
    stepeval("listen", "make", "r/loud", "-o", "test", "--clips", 4, "--no_checks")
    trials = read_key(Path("test")).trials
    assert {(t.prompt.question["en"], t.values["true"]) for t in trials} == {(QUESTION, 100)}
    audit = stepeval("audit", "r/loud", "--checks", "itself", "--json").json
    assert (audit["metric"], audit["clips"]) == ("whispered", 4)
    gemini.script = lambda call: '{"whispered": "yes"}'
    other = "--judge_model", "gemini-2.5-pro"
    (moved,) = stepeval("rejudge", "r/loud", "-o", "new", *other, "--json").json["scores"]
    assert (moved["before"]["value"], moved["after"]["value"]) == (25, 100)


@pytest.fixture
def register():
    def register(group, line, package="broken"):
        info = Path(f"site/{package}-1.dist-info")
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[{group}]\n{line}\n")
        sys.path.append(str(Path("site").absolute()))
        settings._suite_models.cache_clear()

    return register


@pytest.mark.parametrize("module", ["absent", "absent.tasks", "json.decoder"])
def test_a_broken_folder_of_tasks_is_left_out_with_a_warning(register, capsys, module):
    register("stepeval.tasks", f"mine = {module}")
    assert task_folders() == [REPOSITORY / "tasks"]
    assert "uninstall the package broken" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["absent:Settings", "json:loads"])
def test_broken_settings_name_their_package(register, target):
    register("stepeval.settings", f"mine = {target}")
    with pytest.raises(InputError, match="uninstall the package broken"):
        settings.is_setting("manifest")


def test_a_measure_must_be_installed_once(register):
    with pytest.raises(InputError, match="Unknown measure 'length'"):
        make_measure(sdk.MeasureSpec("length"))
    register("stepeval.measures", "length = a:Length", "one")
    register("stepeval.measures", "length = b:Length", "two")
    with pytest.raises(InputError, match="has the same name"):
        make_measure(sdk.MeasureSpec("length"))
