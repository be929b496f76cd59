"""What a run prints."""

import io
import subprocess
from contextlib import redirect_stderr

import pytest

from stepeval_ext.harness.quiet import _git_commit
from stepeval_ext.io.console import fit_terminal, warn, warn_once
from tests.support.commands import EMOTION, STYLE, on_files, results_in, run
from tests.support.making import MARKER


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_run_says_each_thing_once_and_ends_on_its_headline_scores(rows, gemini):
    arguments = "--tasks", f"{EMOTION},{STYLE}", "--model_args", f"system={MARKER}", "--limit", 6
    done = run("lm_eval", *arguments, "--output_path", "out")
    logged = done.stderr.replace("loss 0.25", "").splitlines()  # the system prints this
    assert all(line.startswith(("stepeval: ", "Making clips", "Judging")) for line in logged)
    assert len(set(logged)) == len(logged)
    assert sum(line.startswith("Judging") for line in logged) <= 1
    assert "git_hash" in results_in("out")

    lines = done.stdout.splitlines()
    assert lines[0].replace(" ", "").startswith("|Tasks|Version|")
    assert done.stdout.count(", 95% interval") == 2
    for task, (facts, score) in {EMOTION: lines[-4:-2], STYLE: lines[-2:]}.items():
        assert facts == f"{task}: 6 of 8 rows, coverage 100%, failure_rate 0%"
        assert score.startswith("  accuracy at iteration 3: 100.0, 95% interval ")
    ours = done.stdout.partition("\n\n")[2].splitlines()
    assert max(len(line) for line in ours if not line.startswith(("signature", "record"))) <= 100


def test_lm_evals_own_lines_come_back_on_request(emotion_rows, monkeypatch):
    monkeypatch.setenv("LMEVAL_LOG_LEVEL", "INFO")
    done = run("lm_eval", *on_files(EMOTION), "--metadata", '{"judge": "skip"}')
    assert "Selected Tasks" in done.stderr


def test_the_results_keep_the_commit_of_a_repository():
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", *identity, "commit", "-qm", "Empty", "--allow-empty"], check=True)
    assert subprocess.check_output(["git", "rev-parse", "HEAD"], text=True)[:7] == _git_commit()[:7]


@pytest.mark.parametrize(("columns", "width"), [(200, 100), (60, 60)])
def test_long_lines_are_wrapped_on_a_terminal_and_whole_in_a_log(monkeypatch, columns, width):
    monkeypatch.setenv("COLUMNS", str(columns))
    table, path = "|" + " cell |" * 30, "/a-long" * 30
    text = f"{'word ' * 50}end\nsignature: {'name:value|' * 20}n:1\n\n{table}\nrecord: {path}"
    assert fit_terminal(text, io.StringIO()) == text
    lines = fit_terminal(text, Terminal()).splitlines()
    assert [line for line in lines if len(line) > width] == [table, f"record: {path}"]
    assert "".join("".join(lines).split()) == "".join(text.split())


def test_a_warning_is_printed_once_in_a_run_and_again_in_the_next():
    with redirect_stderr(io.StringIO()) as log:
        for _ in range(2):
            with warn_once():
                for message in "aba":
                    warn(message)
    assert [line[-1] for line in log.getvalue().splitlines()] == list("abab")
