"""The example notebook, in a real Jupyter kernel with real piper speech."""

import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from stepeval_ext import load_run
from tests.support.benchmark import REPOSITORY
from tests.support.commands import BIN, EMOTION


def test_the_notebook_scores_a_voice_changes_it_and_prints_the_table(small, extras, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # not a kernel or profile of the developer's
        monkeypatch.setenv(name, str(Path("jupyter").absolute()))
    notebook = nbformat.read(REPOSITORY / "examples/score_a_voice.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, startup_timeout=300).execute()

    plain, styled = (load_run(f"runs/{name}") for name in ("plain", "styled"))
    before, after = plain.to_pandas(), styled.to_pandas()
    assert list(before.lang) == list(after.lang) == ["en"] * 4
    assert list(before.verdict) != list(after.verdict)
    assert styled.scores[EMOTION]["failure_rate"].value == 0

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "<caption>styled</caption>" in shown
    logged = "".join(output.text for output in outputs if output.get("name") == "stderr")
    assert "4 clips to make" in logged
    assert "\x1b" not in logged
    table = "".join(output.text for output in notebook.cells[-1].outputs)
    for run in (plain, styled):
        (row,) = [line for line in table.splitlines() if line.startswith(f"| {run.name}")]
        assert f"{run.scores[EMOTION]['accuracy'].value:.1f}" in row
