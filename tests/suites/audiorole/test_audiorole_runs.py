"""Through lm-eval, on real speech with real small models, and a stand-in judge."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.measures.aesthetics import Aesthetics
from tests.support import copier
from tests.support.benchmark import read_jsonl, write_jsonl
from tests.support.commands import evaluate, evaluate_system, scores, task_record
from tests.support.records import stepeval
from tests.support.speech import POLITICS, RELIEF, SMALL_MODELS, clips_of

TASK = "audiorole"
SETTINGS = {"manifest": "turns.jsonl", **SMALL_MODELS}


@pytest.fixture(autouse=True)
def quick_audiobox(monkeypatch):
    """The real network takes seconds a clip, and has its own test."""
    monkeypatch.setattr(Aesthetics, "_predict_window", lambda _, window: [1, 2, 3, 7.5])


def write_turns(characters, voices):
    turn = {"question_audio": str(RELIEF.path), "context": 'A {quiet} "café".', "lang": "en"}
    rows = [
        {"id": f"t{n}", "character": name, "voice_audio": str(voices[name]), **turn}
        for n, name in enumerate(characters)
    ]
    write_jsonl(Path("turns.jsonl"), rows)


def answers(folder, clips):
    Path(folder).mkdir()
    for n, clip in enumerate(clips):
        shutil.copy(clip, f"{folder}/t{n}{Path(clip).suffix}")
    return folder


def test_ap_is_lower_for_the_same_speaker_and_a_rise_fails_the_gate(test_data, models):
    (a, a_again, _), (b, b_again, _) = clips_of(0), clips_of(1)
    write_turns("AB" * 4, {"A": a, "B": b})
    same, other = (
        evaluate(TASK, answers(name, clips * 4), settings=SETTINGS | {"judge": "skip"})
        for name, clips in {"same": [a_again, b_again], "other": [b_again, a_again]}.items()
    )
    assert scores(same, TASK)["ap"] + 0.1 < scores(other, TASK)["ap"]
    assert scores(same, TASK)["aq"] == 7.5
    assert not {"cq", "cp"} & scores(same, TASK).keys()
    before, after = same["stepeval"]["record"], other["stepeval"]["record"]
    gate = stepeval("gate", after, "--baseline", before, "--json", status=1).json
    assert [check["metric"] for check in gate["checks"] if check["status"] == "failed"] == ["ap"]


def test_the_judge_reads_for_cq_and_listens_for_cp_and_silence_gets_the_worst(
    test_data, models, gemini, quick_retries
):
    def script(call):
        if "recogniser" in call.prompt:
            return '{"reason": "It fits.", "score": 2}'
        first = sum("recogniser" not in each.prompt for each in gemini.calls) == 1
        return "Between 1 and 2." if first else '{"reason": "A little.", "score": 1}'

    gemini.script = script
    write_turns("AAAB", {"A": POLITICS.path, "B": POLITICS.path})
    soundfile.write("silence.wav", np.zeros(32000), 16000)
    results = evaluate(
        TASK, answers("clips", [POLITICS.path] * 3 + ["silence.wav"]), settings=SETTINGS
    )
    found = scores(results, TASK)
    for name, (spoken, silent) in {
        "cq": (2, 0),
        "cp": (1, 0),
        "aq": (7.5, 0),
        "ap": (0, 2),
    }.items():
        assert found[name] == pytest.approx((3 * spoken + silent) / 4, abs=1e-5)
        assert found[f"{name}_by_character"] == pytest.approx((spoken + silent) / 2, abs=1e-5)

    (cq,) = [call for call in gemini.calls if "recogniser" in call.prompt]
    assert "political stance" in cq.prompt
    assert r'"A {quiet} \"café\"."' in cq.prompt
    assert len(cq.kinds) == 3
    assert cq.seconds == pytest.approx(soundfile.info(RELIEF.path).duration, abs=0.01)
    cp = [call for call in gemini.calls if call is not cq]
    assert [[kind == "text" for kind in call.kinds] for call in cp] == [[1, 0, 1, 0, 1]] * 2
    assert task_record(results).signature.metric_options["aq_axis"] == "PQ"


def test_a_class_gets_the_question_and_the_context():
    evaluate_system(TASK, f"{copier.__file__}:Copier", {"manifest": "sample"}, predict_only=True)
    requests = {request["id"]: request for request in read_jsonl(Path("requests.jsonl"))}
    request = requests["captain-vase"]
    assert len(requests) == 6
    assert (request["text"], request["lang"], request["target"]) == (None, "en", "captain")
    assert Path(request["voice_audio"]).name == "captain.flac"
    assert Path(request["question_audio"]).name == "vase.flac"
    assert request["context"].endswith("the pieces of a vase.")


@pytest.mark.parametrize(("system", "arguments"), [("openai", {"voice": "alloy"}), ("piper", {})])
def test_a_system_that_only_reads_aloud_is_refused(models, system, arguments):
    with pytest.raises(InputError, match="cannot answer a question"):
        evaluate_system(TASK, system, {"manifest": "sample"}, predict_only=True, **arguments)
