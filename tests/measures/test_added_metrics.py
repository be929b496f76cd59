"""The setting `add_metrics`, and real DNSMOS."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.harness.definition import TaskDefinition
from stepeval_ext.io.records import read_record
from stepeval_ext.measures import make_measure
from stepeval_ext.measures.dnsmos import Dnsmos
from stepeval_ext.measures.utmos import Utmos
from stepeval_ext.suites.common.added_metrics import with_added_metrics
from stepeval_ext.suites.common.criteria import input_clip, quality_metric, value_criterion
from tests.support.benchmark import REPOSITORY
from tests.support.commands import EMOTION, evaluate, scores, task_record
from tests.support.records import stepeval
from tests.support.speech import POLITICS

RATINGS = {"ovrl": 3.0, "sig": 3.5, "bak": 4.0, "p808": 4.5}
DNSMOS = {"dnsmos": 3.0, "dnsmos_sig": 3.5, "dnsmos_bak": 4.0, "dnsmos_p808": 4.5}


def added_to(scorecard, names):
    return with_added_metrics(scorecard, TaskContext("t", None, {}, Settings(add_metrics=names)))


def test_dnsmos_gives_microsofts_values_and_takes_a_loud_or_silent_clip(test_data):
    sound, rate = soundfile.read(POLITICS.path)
    soundfile.write("loud.wav", np.clip(50 * sound[: 5 * rate], -1, 1), rate)
    soundfile.write("silent.wav", np.zeros(rate), rate)
    clips = [(input_clip(Path(path)),) for path in (POLITICS.path, "loud.wav", "silent.wav")]
    clean, loud, silent = make_measure(MeasureSpec("dnsmos")).compute(clips)
    # From speechmos 0.0.1.1, given the file's path.
    known = {"ovrl": 3.527905, "sig": 3.726919, "bak": 4.214459, "p808": 4.230768}
    assert (clean, silent) == (pytest.approx(known, abs=1e-3), None)
    assert loud["ovrl"] < clean["ovrl"]


def test_added_metrics_change_no_other_score_and_stay_through_rejudge(
    emotion_rows, gemini, quick_retries, monkeypatch
):
    monkeypatch.setattr(Dnsmos, "compute", lambda self, batch: [RATINGS] * len(batch))
    monkeypatch.setattr(Utmos, "fetch", lambda self: None)
    monkeypatch.setattr(Utmos, "compute", lambda self, batch: [None] * len(batch))
    plain = evaluate(EMOTION, limit=2)
    more = evaluate(EMOTION, limit=2, settings={"add_metrics": "utmos:dnsmos"})
    assert (scores(plain, EMOTION) | DNSMOS | {"utmos": 1}).items() <= scores(more, EMOTION).items()
    before, after = task_record(plain), task_record(more)
    assert after.headline == before.headline
    models = "dnsmos_model:speechmos-0.0.1.1|utmos_model:utmos22_strong|"
    assert str(after.signature) == str(before.signature).replace("rows:", f"{models}rows:")
    overview, _, own = stepeval("table", more["stepeval"]["record"]).stdout.partition("Brackets")
    assert ("DNSMOS" in overview, "DNSMOS ↑" in own, "UTMOS ↑" in own) == (False, True, True)
    assert "With few rows an interval is wide" in own

    monkeypatch.delattr(Dnsmos, "compute")
    monkeypatch.setenv("STEPEVAL_CACHE_DIR", "empty")
    stepeval("rejudge", more["stepeval"]["record"], "-o", "new", "--judge_model", "gemini-2.5-pro")
    (again,) = read_record(next(Path("new").rglob("record_*.json"))).tasks
    assert {name: again.scores[name].value for name in DNSMOS} == DNSMOS
    assert again.signature.metric_options == after.signature.metric_options


@pytest.mark.parametrize("written", ["ears.py:Ears", "ears.py:Ears ", "ears.py"])
def test_a_record_never_imports_its_recogniser(emotion_rows, gemini, quick_retries, written):
    path = Path(evaluate(EMOTION, limit=2)["stepeval"]["record"])
    record = json.loads(path.read_text())
    record["tasks"][0]["setup"]["settings"] |= {"measures": True, "asr_model": written}
    record["tasks"][0]["signature"]["metric_options"] = {"asr_model": "ears.py:Ears@0123456789ab"}
    path.write_text(json.dumps(record))
    Path("ears.py").write_text("open('imported', 'w').close()")
    stepeval("rejudge", path, "-o", "new", "--judge_model", "gemini-2.5-pro")
    assert not Path("imported").exists()


def test_a_tasks_own_metric_is_not_added_twice():
    own = value_criterion((quality_metric("dnsmos_p808", 1, 5),), lambda *_: 2)
    scorecard = added_to(Scorecard((own,), (), ""), "dnsmos:dnsmos")
    assert sorted(metric.name for metric in scorecard.metrics) == sorted(DNSMOS)
    assert scorecard.criteria[0] == own


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="does not take 'mos'"):
        added_to(Scorecard((), (), ""), "dnsmos:mos")


@pytest.mark.parametrize(
    ("task", "is_speech"),
    [
        ("instruct_audio_speech", True),
        ("instruct_audio_music", False),
        ("audio_edit_critique", False),
    ],
)
def test_only_speech_gets_them(task, is_speech, capsys):
    definition = TaskDefinition.from_file(next(REPOSITORY.glob(f"tasks/*/{task}.yaml")))
    built = definition.build(Settings(add_metrics="utmos", manifest="sample"), trial=False)
    assert ("utmos" in {metric.name for metric in built.scorecard.metrics}) == is_speech
    assert ("not speech" in capsys.readouterr().err) != is_speech
