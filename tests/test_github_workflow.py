import json
import os
import shutil
import subprocess
import time

import pytest

from tests.standins.gemini import KEY
from tests.support.actions import EXAMPLE, WORKFLOW, Runner
from tests.support.benchmark import REPOSITORY, benchmark_rows, write_clips

STEPS = [step for job in WORKFLOW["jobs"].values() for step in job["steps"]]
TOOLS = REPOSITORY / ".venv/tools/bin"


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path / "github", **{"secrets.GEMINI_API_KEY": KEY})


def ranks(job):
    (ranking,) = json.loads((job.temp / "site/leaderboard.json").read_text())["rankings"]
    return {each["system"]: each["rank"] for each in ranking["systems"]}


def test_a_first_run_the_same_commit_again_and_a_worse_run(runner, gemini, small):
    rows, clips = benchmark_rows("emotion", small), runner.checkout / "gen_audio"
    write_clips(clips, rows, [0])
    first = runner.run("1111111")
    assert first.failed == [], first.log
    assert "now the baseline" in first.summary
    assert (len(gemini.calls), ranks(first)) == (8, {"commit-1111111": None})

    # Other clips for the same commit, as from a model that samples.
    write_clips(clips, rows[1:], [0], lambda row, iteration: "None")
    again = runner.run("1111111", event="schedule")
    assert (again.failed, again.outcomes["run"], len(gemini.calls)) == ([], "skipped", 8), again.log
    assert "scored before" in again.summary
    assert "nothing to gate" in again.summary
    assert (again.outcomes["save"], again.outcomes["site"]) == ("success", "success")

    # One clip stays as it was, and its verdict comes from the cache.
    worse = runner.run("3e33333", KEEP_RUNS="1", TITLE="Our $HOME", PUBLISH_REPORTS="true")
    assert worse.failed == ["gate"], worse.log
    assert "It is worse: 100.00 to 12.50" in worse.summary
    assert "own test ended after 8 of 8 rows" in worse.summary
    assert "$HOME" in worse.summary
    assert [len(list(job.temp.glob("site/reports/*"))) for job in (first, worse)] == [0, 2]
    assert (worse.outcomes["save"], worse.outcomes["site"]) == ("success", "success")
    assert (len(gemini.calls), ranks(worse)) == (15, {"commit-1111111": 1, "commit-3e33333": 2})
    assert {path.name for path in worse.temp.glob("cache/runs/*")} == {"baseline", "commit-3e33333"}
    assert [path.name for path in worse.temp.glob("cache/runs/baseline/*")] == ["commit-1111111"]
    assert KEY not in first.log + again.log + worse.log


def test_a_run_over_its_budget_fails_and_still_saves_the_store(runner, gemini, small):
    write_clips(runner.checkout / "gen_audio", benchmark_rows("emotion", small), [0])
    config = runner.checkout / "stepeval.yaml"
    config.write_text(f"{config.read_text()}  lang: en\n  cache_dir: elsewhere\n")
    job = runner.run("1111111", STEPEVAL_BUDGET_USD="0.0001")
    assert (job.failed, gemini.calls) == (["run"], [])
    assert "4 calls, exceeds budget_usd" in job.log
    assert "did not finish" in job.summary
    assert [job.outcomes[name] for name in ("gate", "site")] == ["skipped", "skipped"]
    assert (job.temp / "cache/store/store.sqlite").exists()
    # No baseline was ever made, so none was lost.
    assert runner.run("2222222", skip=("install", "run", "gate")).failed == []


def test_a_lost_cache_stops_the_job_until_a_new_baseline_is_asked_for(runner):
    runner.number = 7
    lost = runner.run("1111111")
    assert (lost.failed, lost.outcomes["run"], runner.caches) == (["kept"], "skipped", {})
    assert "new_baseline" in lost.summary
    assert runner.run("1111111", ("install", "run", "gate"), new_baseline="true").failed == []


def test_a_store_too_large_for_the_cache_loses_old_clips_then_the_newest_and_nothing_else(runner):
    runner.caches["stepeval-0"] = old = runner.folder / "old"
    (clips := old / "store/clips/aa").mkdir(parents=True)
    (old / "store/verdicts").write_bytes(bytes(1_000_000))
    (old / "commit").write_text("commit-1111111\n")
    os.utime(old / "commit", (time.time() - 2.5 * 86400,) * 2)
    for days_ago in range(4):
        (clip := clips / f"{'a' * 63}{days_ago}.wav").write_bytes(bytes(1_000_000))
        os.utime(clip, (time.time() - days_ago * 86400,) * 2)
    job = runner.run("1111111", ("install", "run", "gate"), CACHE_MB="4")
    assert job.failed == [], job.log
    assert sorted(path.stem[-1] for path in job.temp.glob("cache/store/clips/*/*")) == ["1", "2"]
    assert (job.temp / "cache/store/verdicts").exists()


def test_a_new_baseline_replaces_the_old(runner):
    runner.caches["stepeval-0"] = old = runner.folder / "old"
    (old / "runs/baseline/commit-old").mkdir(parents=True)
    (runner.folder / "job1/run/commit-new").mkdir(parents=True)
    job = runner.run("1111111", ("install", "run"), new_baseline="true")
    assert [path.name for path in job.temp.glob("cache/runs/baseline/*")] == ["commit-new"]


@pytest.mark.parametrize("source", ["", "stepeval", "stepeval==0.1.0", str(REPOSITORY)])
def test_stepeval_is_installed_only_from_the_source_that_is_set(runner, source):
    runner.context["vars.STEPEVAL_SOURCE"] = source
    offline = {"PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1"}
    # pip reads this one backwards: 0 turns the isolation off.
    job = runner.run("1111111", ("run", "gate"), PIP_NO_BUILD_ISOLATION="0", **offline)
    good = source == str(REPOSITORY)
    assert job.failed == ([] if good else ["install"]), job.log
    assert ("Would install stepeval-" if good else "STEPEVAL_SOURCE") in job.log


def test_it_asks_for_little_and_puts_no_expression_in_a_shell():
    assert WORKFLOW["permissions"] == {}
    assert {name: job["permissions"] for name, job in WORKFLOW["jobs"].items()} == {
        "evaluate": {"contents": "read"},
        "keep-schedule": {"actions": "write"},
        "publish": {"pages": "write", "id-token": "write"},
    }
    assert not [step["name"] for step in STEPS if "${{" in step.get("run", "")]
    assert [step["id"] for step in STEPS if "secrets." in str(step)] == ["run"]
    assert EXAMPLE.read_text(encoding="utf-8").count("secrets.") == 1


def test_actionlint_finds_nothing():
    path = f"{os.environ['PATH']}{os.pathsep}{TOOLS}"
    if not (actionlint := shutil.which("actionlint", path=path)):
        needed = os.environ.get("CI") == "true" and shutil.which("micromamba")
        reason = "there is no actionlint: run scripts/install_conda_tools.sh .venv/tools"
        (pytest.fail if needed else pytest.skip)(reason)
    done = subprocess.run(
        [actionlint, EXAMPLE], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_without_micromamba_the_installer_says_so_and_does_not_fail(tmp_path):
    command = [REPOSITORY / "scripts/install_conda_tools.sh", "tools"]
    variables = {"PATH": str(tmp_path), "CI": "true"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0
    assert "no micromamba" in done.stderr
