import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.services.local_models import model_folder
from stepeval_ext.suites.critique import caption_metrics
from stepeval_ext.suites.critique.prompts import STEPS, CritiquePrompt
from stepeval_ext.suites.critique.weights import Calibration, Formula
from tests.standins import gemini, openai
from tests.support import edits
from tests.support.benchmark import write_jsonl
from tests.support.commands import evaluate, evaluate_system, task_record
from tests.support.edits import DAMAGE, EDIT_TYPES, RATE, edit_of, placed, recording
from tests.support.records import stepeval
from tests.support.speech import POLITICS, RELIEF, clips_of

TASK = "audio_edit_critique"
INSTRUCTION, CAPTION = "Add a dog barking loudly", "A man speaks in a room"
# The stand-in tells the clips apart by their lengths, and hears this in each.
HEARD = {
    "right": "add a Dog barking, loudly!",
    "wrong": "Add church bells",
    "none": "No difference",
}
EDITOR = """
import soundfile
class Editor:
    def edit(self, request):
        assert request.kind in ("add", "delete", "replace") and request.target
        samples, rate = soundfile.read(request.audio)
        return samples * {gain}, rate
"""


def write_case(name, edit_type, original, edited, rate=RATE):
    Path("clips").mkdir(exist_ok=True)
    soundfile.write(f"{name}.wav", original, RATE)
    soundfile.write(f"clips/{name}.wav", edited, rate)
    return {
        "id": name,
        "original_audio": f"{name}.wav",
        "instruction": INSTRUCTION,
        "edit_type": edit_type,
        "original_caption": CAPTION,
        "target_caption": f"{CAPTION} and a dog barks",
    }


def values(results):
    return {outcome.item_id: outcome.values for outcome in task_record(results).outcomes}


@pytest.mark.parametrize("edit_type", EDIT_TYPES)
def test_signal_faith_ranks_clean_edits_above_damage_and_falls_with_it(test_data, edit_type):
    scene = recording(clips_of(0)[0])
    events = (placed(recording(each.path), scene) for each in (POLITICS, RELIEF))
    edit = edit_of(edit_type, scene, *events)
    clean = {
        "clean": [edit.edited],
        "late": [edits.delayed(edit.edited, 5)],
        "resampled": edits.resampled(edit.edited, 44100),
        "stereo": [np.stack([edit.edited] * 2, axis=1)],
        "longer": [np.pad(edit.edited, (0, RATE))],
        "untouched": [edit.original],
    }
    clips = clean | {"silent": [0 * scene]}
    for kind, (damage, strengths) in enumerate(DAMAGE.values()):
        clips |= {f"{kind}-{n}": [damage(edit.edited, each)] for n, each in enumerate(strengths)}
    rows = [write_case(name, edit_type, edit.original, *clip) for name, clip in clips.items()]
    write_jsonl(Path("edits.jsonl"), rows)
    found = values(evaluate(TASK, settings={"manifest": "edits.jsonl", "judge": "skip"}))
    faith = {name: each["signal_faith"] for name, each in found.items()}
    lowest_clean = min(faith[name] for name in clean)
    assert lowest_clean > 0.98
    for kind, name in enumerate(DAMAGE):
        assert lowest_clean > faith[f"{kind}-0"] > faith[f"{kind}-1"] > faith[f"{kind}-2"], name
    assert faith["silent"] == 0
    del found["silent"]  # a failure, so it has each metric's worst value
    assert [name for name in found if found[name]["unchanged"]] == ["untouched"]


def test_a_class_with_only_edit_runs_on_the_sample_and_is_compared_and_gated():
    records = []
    for name, gain in {"same": 1, "quiet": 0.5}.items():
        Path(f"{name}.py").write_text(EDITOR.format(gain=gain))
        settings = {"manifest": "sample", "judge": "skip"}
        results = evaluate_system(TASK, f"{name}.py:Editor", settings, name=name)
        assert task_record(results).headline == ("signal_faith", "unchanged")
        assert task_record(results).scores["unchanged"].value == pytest.approx(100 * (gain == 1))
        records.append(results["stepeval"]["record"])
    assert "signal_faith" in stepeval("compare", *records).stdout
    # Six rows are too few for a test shared between two metrics, so floors decide.
    floors = {"signal_faith=0.9": "unchanged=100", "unchanged=50": "signal_faith=0"}
    for (floor, other), (good, bad) in zip(floors.items(), (records, records[::-1]), strict=True):
        stepeval("gate", bad, "--baseline", good, "--floor", floor, "--floor", other, status=1)
        stepeval("gate", good, "--baseline", bad, "--floor", floor, "--floor", other)


@pytest.fixture
def judged(models, monkeypatch, request):
    judge = getattr(request, "param", "openai")
    scene = np.random.default_rng(0).normal(0, 0.05, RATE)
    rows = [write_case(name, "Addition", scene, scene[: RATE - n]) for n, name in enumerate(HEARD)]
    rows.append(write_case("silent", "add", scene, 0 * scene) | {"instruction": "Add rain"})
    write_jsonl(Path("edits.jsonl"), rows)

    def script(call):
        if len(server.calls) == 1:
            return "Sorry?"
        heard = {"difference": list(HEARD.values())[RATE - call.frames], "commonality": CAPTION}
        asked = tuple(re.findall(r'^\d\. "(\w+)"', call.prompt, re.MULTILINE))
        reply = CritiquePrompt("", asked).reply(dict.fromkeys(STEPS, "So it is.") | heard)
        return f"```json\n{reply}\n```"

    def run(limit=None, **settings):
        url = server.url + "/v1" * (judge == "openai")
        fixed = {"manifest": "edits.jsonl", "judge": judge, "judge_base_url": url}
        return evaluate(TASK, settings=fixed | settings, limit=limit)

    monkeypatch.setenv("OPENAI_API_KEY", openai.KEY)
    monkeypatch.setenv("GEMINI_API_KEY", gemini.KEY)
    with {"openai": openai.OpenAI, "gemini": gemini.Gemini}[judge](script) as server:
        yield run, server


def test_the_audit_swaps_the_two_clips_with_their_headings(judged, quick_retries):
    run, server = judged
    record = run()["stepeval"]["record"]
    assert "Give --judge_base_url" in stepeval("audit", record, status=2).stderr
    flags = "--checks", "order", "--judge_base_url", f"{server.url}/v1"
    order = stepeval("audit", record, *flags, "--json").json["order"]
    # The stand-in describes the last clip, which is now the original.
    assert (order["changed"], order["changed_by_noise"]) == (pytest.approx(200 / 3), 0)
    assert sum(call.prompt.startswith("The edited clip:") for call in server.calls) == 3


@pytest.mark.parametrize(
    ("judged", "form", "requests"),
    [("openai", "single", 1), ("gemini", "blind", 2)],
    indirect=["judged"],
)
def test_a_right_a_wrong_and_no_edit_get_their_scores(judged, quick_retries, form, requests):
    run, server = judged
    results = run(critique_form=form)
    found = values(results)
    assert found["right"]["edit_score"] > 0.9
    assert max(found[name]["edit_score"] for name in ("wrong", "none")) < 0.15
    assert min(found[name]["faith_score"] for name in HEARD) > 0.9
    assert found["silent"]["edit_score"] == found["silent"]["faith_score"] == 0
    assert "difference_fense" not in found["right"]
    assert "critique_weights:stepeval-uncalibrated-1" in str(task_record(results).signature)
    assert len(server.calls) == 3 * requests + 1  # one reply was unreadable
    blind = [call for call in server.calls if not re.search("dog|man speaks", call.prompt)]
    assert len(blind) == (4 if form == "blind" else 0)
    for call in blind:
        assert call.kinds == ["text", "audio/wav", "text", "audio/wav", "text"]
        schema = call.body["generation_config"]["response_json_schema"]
        assert list(schema["properties"]) == schema["required"] == ["difference", "commonality"]
    assert "unchanged" in task_record(results).headline
    assert values(run(limit=1, critique_form=form))["right"] == found["right"]


def test_a_file_of_weights_is_used_and_signed_and_fense_cuts_disfluent_text(
    judged, quick_retries, monkeypatch
):
    import torch
    from transformers import AutoTokenizer, BertConfig, BertModel

    from stepeval_ext.core.measures import LocalModel

    # Stand-ins replace FENSE's two models. This detector finds an error in every text.
    monkeypatch.setattr(caption_metrics, "FENSE_ENCODER", caption_metrics.ENGLISH_ENCODER)
    folder, config = "encoder", BertConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=4)
    config.save_pretrained(folder)
    words = AutoTokenizer.from_pretrained(
        model_folder(LocalModel("", caption_metrics.ENGLISH_ENCODER))
    )
    words.save_pretrained(folder)
    state = {f"encoder.{k}": v for k, v in BertModel(config).state_dict().items()}
    state |= {"clf.weight": torch.zeros(6, 12), "clf.bias": torch.tensor([-9.0] * 5 + [9])}
    torch.save({"model_type": folder, "num_classes": 6, "state_dict": state}, "detector.ckpt")
    weights = Calibration(scores={"edit_score": Formula(-2, {"difference_rouge_l": 2})})
    weights.write(Path("w.json"))
    results = judged[0](limit=1, critique_weights="w.json", fluency_model="detector.ckpt")
    right = values(results)["right"]
    assert right["edit_score"] == pytest.approx(0.5)
    assert right["difference_fense"] == pytest.approx(right["difference_similarity"] / 10, abs=1e-5)
    assert "critique_weights:calibrated@" in str(task_record(results).signature)
