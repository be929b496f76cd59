"""The papers' own models: Audiobox for real, and the others through fakes of their packages."""

import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.measures import make_measure
from stepeval_ext.measures.aesthetics import Aesthetics
from stepeval_ext.services.local_models import explain_load_errors, find_model
from stepeval_ext.suites.common.criteria import input_clip, note_differences_from_paper
from tests.standins import model_packages
from tests.support.speech import SPEECH

AUDIOBOX = "facebook/audiobox-aesthetics"


def model(name):
    return find_model("the_model", str(name), Path("cache"))


def measure(kind, name):
    return make_measure(MeasureSpec(kind, model(name)))


def tone(hertz, seconds=1.0, level=0.3, rate=24000):
    path = Path(f"{hertz}-{seconds}-{level}.wav")
    wave = np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)
    soundfile.write(path, level * wave, rate)
    return input_clip(path)


def test_audiobox_gives_the_known_values_and_nothing_for_silence(test_data, models):
    clip = input_clip(SPEECH / "distortion" / "generated.wav")
    known = {"PQ": 5.961776, "CE": 2.986577, "CU": 5.906767, "PC": 1.940538}
    values = measure("aesthetics", AUDIOBOX).compute([(clip,), (tone(200, level=1e-4),)])
    assert values == [pytest.approx(known, abs=1e-4), None]


def test_audiobox_weighs_each_window_by_its_length(monkeypatch):
    monkeypatch.setattr(Aesthetics, "_predict_window", lambda _, window: [len(window) / 16000] * 4)
    (axes,) = measure("aesthetics", AUDIOBOX).compute([(tone(200, seconds=12),)])
    assert axes["PQ"] == pytest.approx((10 * 10 + 2 * 2) / 12)


def test_paraformer_is_fetched_once_and_then_needs_no_network(monkeypatch):
    seen = model_packages.funasr(monkeypatch, lambda sound: "你好" if len(sound) == 16000 else "")
    seen.online = False
    with pytest.raises(IncompleteError, match=r"no route to the hub.*stepeval fetch"):
        measure("transcript", "paraformer-zh").fetch()
    seen.online = True
    measure("transcript", "paraformer-zh").fetch()
    seen.online = False
    clips = [tone(200, level=0), tone(200), tone(200, seconds=2)]
    transcripts = measure("transcript", "paraformer-zh").compute([(clip, "zh") for clip in clips])
    assert transcripts == ["", "你 好", ""]
    assert (seen.options["disable_update"], seen.options["check_latest"]) == (True, False)


def test_pyannote_runs_with_its_telemetry_off(monkeypatch):
    monkeypatch.setenv("PYANNOTE_METRICS_ENABLED", "true")
    seen = model_packages.pyannote(monkeypatch)
    Path("wespeaker").mkdir()
    Path("wespeaker/pytorch_model.bin").touch()
    pairs = [(clip, tone(200)) for clip in (tone(200, 2), tone(3000), tone(200, level=1e-4))]
    same, other, silent = measure("voice_similarity", "wespeaker").compute(pairs)
    assert (same, other, silent) == (pytest.approx(1, abs=0.01), pytest.approx(0, abs=0.01), None)
    assert seen.telemetry is False


@pytest.mark.parametrize(
    ("kind", "name", "module", "extra"),
    [
        ("transcript", "paraformer-zh", "funasr", "funasr"),
        ("voice_similarity", "pyannote/wespeaker-voxceleb-resnet34-LM", "pyannote", "pyannote"),
        ("voice_similarity", "iic/speech_eres2net_sv_en_voxceleb_16k", "modelscope", "funasr"),
        ("aesthetics", AUDIOBOX, "audiobox_aesthetics", "aesthetics"),
    ],
)
def test_a_missing_package_names_its_extra(monkeypatch, kind, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        measure(kind, name)


def test_a_torchaudio_of_another_build_is_not_blamed_on_the_model():
    with (
        pytest.raises(InputError, match="Install torch and torchaudio from the same index"),
        explain_load_errors(model("x/y"), "another model"),
    ):
        raise OSError("Could not load this library: torchaudio/lib/_torchaudio.so")


def test_one_line_names_each_model_that_is_not_the_papers(capsys):
    task = TaskContext("t", None, {}, Settings(skip_metrics="c"))
    Path("large").mkdir()
    note_differences_from_paper(task, ("c", model("x/tiny"), "x/large"))
    note_differences_from_paper(
        task, ("a", model("x/large@main"), "x/large"), ("b", model("large"), "x/large")
    )
    assert capsys.readouterr().err == ""
    note_differences_from_paper(task, ("a", model("x/tiny"), "x/large"), ("b", model("y"), "z"))
    assert capsys.readouterr().err == (
        "stepeval: t: these figures do not compare with the paper's: a uses x/tiny, not x/large; "
        "b uses y, not z.\n"
    )


@pytest.mark.parametrize(
    ("folder", "other"), [(model_packages.SEACO, False), ("paraformer-zh", True)]
)
def test_a_copy_of_paraformer_is_the_papers_only_if_from_modelscope(folder, other, capsys):
    Path(folder).mkdir(parents=True)
    task = TaskContext("t", None, {}, Settings())
    note_differences_from_paper(task, ("wer", model(folder), "paraformer-zh"))
    assert ("do not compare" in capsys.readouterr().err) == other
