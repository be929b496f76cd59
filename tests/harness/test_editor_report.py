"""configs/editor_report.yaml, on a row of each task."""

import json
from pathlib import Path

from tests.support.commands import record_of, results_in, run
from tests.support.ming import write_scripts

COPIER = """
class Copier:
    def generate(self, request):
        return request.voice_audio

    def edit(self, request):
        return open(request.audio, "rb").read()
"""


def test_an_editor_is_asked_for_every_task(rows):
    write_scripts("copy")
    Path("copier.py").write_text(COPIER)
    settings = {"manifest": "sample", "ming_edit.data_dir": "copy"}
    flags = "--model_args", "system=copier.py:Copier", "--metadata", json.dumps(settings)
    run("lm_eval", "--config", "configs/editor_report.yaml", *flags, "--limit", 1, "--predict_only")
    tasks = record_of(results_in("runs/editor_report")).tasks
    assert sorted(sum(bool(o.clip) for o in task.outcomes) for task in tasks) == [1] * 8 + [2, 4, 4]
