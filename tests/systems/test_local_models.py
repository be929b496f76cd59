"""Real piper speech, a real text model, and Step-Audio-EditX against a fake checkout."""

import json
import textwrap
from functools import partial
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.support.benchmark import write_jsonl
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    evaluate_system,
    failures,
    results_in,
    run,
    scores,
    task_record,
)
from tests.support.making import BARE_PYTHON, MARKER, MARKER_FILE, NO_JUDGE, logged

# The signatures are those of the checkout at aacb90a. Its modules have very common names.
CHECKOUT = {
    "utils.py": MARKER_FILE.read_text(),
    "tokenizer.py": """
        class StepAudioTokenizer:
            def __init__(self, encoder_path, model_source="auto", funasr_model_id="paraformer"):
                self.path = encoder_path
        """,
    "tts.py": """
        from utils import log, saying

        class Tensor:
            def __init__(self, values): self.values = values
            def detach(self): return self
            def cpu(self): return self
            def is_floating_point(self): return True
            def float(self): return self
            def numpy(self): raise RuntimeError("Numpy is not available")
            def tolist(self): return [[value / 32768 for value in self.values]]

        class StepAudioTTS:
            def __init__(self, model_path, audio_tokenizer, model_source="auto", tts_model_id=None):
                log(call="load", folders=[audio_tokenizer.path, model_path])

            def clone(self, prompt_wav_path, prompt_text, target_text):
                log(call="clone", given=[prompt_wav_path, prompt_text, target_text])
                return Tensor(saying(target_text)[0]), 24000

            def edit(self, input_audio_path, audio_text, edit_type, edit_info=None, text=None):
                log(call="edit", given=[audio_text, edit_type, edit_info, text])
                return Tensor(saying(edit_type)[0]), 24000
        """,
}


# As at a652e87, where the model runs in a child process of vLLM.
ON_VLLM = """
    import os
    from old_tts import StepAudioTTS as Before, log

    BACKEND = os.environ.get("VLLM_ATTENTION_BACKEND")

    class EngineDeadError(Exception): pass

    class StepAudioTTS(Before):
        def __init__(self, model_path, audio_tokenizer, model_source="auto", tts_model_id=None,
                     quantization=None, tensor_parallel_size=1, gpu_memory_utilization=0.5):
            log(call="load", model=model_path, backend=BACKEND, memory=gpu_memory_utilization)
            self.calls_left = int(os.getenv("STEPEVAL_TEST_ENGINE_CALLS", 99))

        def clone(self, prompt_wav_path, prompt_text, target_text):
            self.calls_left -= 1
            if self.calls_left < 0:
                raise EngineDeadError("EngineCore encountered an issue.")
            return super().clone(prompt_wav_path, prompt_text, target_text)
    """


@pytest.fixture
def checkout(rows):
    for name in ("Step-Audio-Tokenizer", "Step-Audio-EditX"):
        Path("models", name).mkdir(parents=True)
    Path("Step-Audio-EditX").mkdir()
    for name, source in CHECKOUT.items():
        Path("Step-Audio-EditX", name).write_text(textwrap.dedent(source))


@pytest.fixture
def on_vllm(checkout):
    """Runs the newer checkout, for iteration 0."""
    Path("Step-Audio-EditX/tts.py").rename("Step-Audio-EditX/old_tts.py")
    Path("Step-Audio-EditX/tts.py").write_text(textwrap.dedent(ON_VLLM))
    settings = NO_JUDGE | {"iters": "0"}
    return partial(
        evaluate_system, EMOTION, "step_audio_editx", settings, checkout="Step-Audio-EditX"
    )


def test_step_audio_editx_on_vllm_gets_its_backend_and_its_options(on_vllm, capfd):
    on_vllm(models="models", gpu_memory_utilization=0.8, limit=1)
    (load,) = logged("load")
    assert (load["backend"], load["memory"]) == ("TRITON_ATTN", 0.8)
    assert "The seed reaches only its vocoder" in capfd.readouterr().err
    with pytest.raises(InputError, match=r"'gpu_memory'.*takes .*gpu_memory_utilization"):
        on_vllm(models="models", gpu_memory=0.8)


def test_a_dead_vllm_engine_is_restarted_and_counts_against_no_row(on_vllm, monkeypatch):
    monkeypatch.setenv("STEPEVAL_TEST_ENGINE_CALLS", "6")
    assert failures(on_vllm(models="models")) == {}
    assert len(logged("load")) > 1


def test_the_weights_are_signed_and_a_later_run_keeps_to_them(on_vllm, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(hub := Path("hub").absolute()))
    old, new = "a" * 40, "b" * 40
    for name in ("Step-Audio-Tokenizer", "Step-Audio-EditX"):
        model = hub / f"models--stepfun-ai--{name}"
        for folder in ("refs", f"snapshots/{old}", f"snapshots/{new}"):
            (model / folder).mkdir(parents=True)
        (model / "refs/main").write_text(old)
    assert f"|weights:{old}|" in str(task_record(on_vllm(limit=1)).signature)
    # Unnoticed, as when the hub has new weights that this machine has not fetched yet.
    (model / "refs/main").write_text(new)
    resumed = evaluate_system(
        EMOTION, "step_audio_editx", NO_JUDGE | {"iters": "0", "ignore_changes": "refs"},
        checkout="Step-Audio-EditX", limit=2,
    )  # fmt: skip
    assert task_record(resumed).signature.weights == old
    assert task_record(on_vllm(limit=1, model_revision=new)).signature.weights == new
    assert [Path(load["model"]).name for load in logged("load")] == [old, old, new]


def test_step_audio_editx_is_called_as_its_checkout_documents(checkout):
    arguments = f"python={BARE_PYTHON},models=models"
    run(
        "lm_eval", "--config", "configs/step_audio_editx.yaml", "--model_args", arguments,
        "--limit", 1, "--predict_only",
    )  # fmt: skip
    results = results_in("runs")
    assert failures(results) == {}
    item = task_record(results).items[0]
    assert logged("load")[0]["folders"] == [
        str(Path("models", name).absolute())
        for name in ("Step-Audio-Tokenizer", "Step-Audio-EditX")
    ]
    assert logged("clone")[0]["given"] == [str(item.voice_audio), item.voice_text, item.text]
    edits = {entry["given"][1]: entry["given"] for entry in logged("edit")}
    assert edits["emotion"] == [item.text, "emotion", item.label, None]
    words, _, tag, tagged = edits["paralinguistic"]
    assert (tag in tagged, tag in words, "style" in edits) == (True, False, True)
    assert len(logged()) == 1 + 4 + 4 + 2


def test_step_audio_editx_names_a_missing_model(checkout):
    with pytest.raises(InputError, match="Step-Audio-Tokenizer is missing"):
        evaluate_system(
            PARALINGUISTIC, "step_audio_editx", NO_JUDGE, checkout="Step-Audio-EditX", models="."
        )


def test_piper_edited_by_dsp_and_a_text_task_share_one_table(benchmark, extras):
    questions = [
        {"start": "The capital of France is", "ends": ["purple", "Paris"], "right": 1},
        {"start": "Thank you very", "ends": ["much", "table"], "right": 0},
        {"start": "The United States of", "ends": ["banana", "America"], "right": 1},
        {"start": "Once upon a", "ends": ["time", "spoon"], "right": 1},
    ]
    write_jsonl(Path("mine/rows.jsonl"), questions)
    Path("mine/endings.yaml").write_text(
        "task: endings\ndataset_path: json\ndataset_kwargs: {data_files: {test: mine/rows.jsonl}}\n"
        "test_split: test\noutput_type: multiple_choice\ndoc_to_text: start\ndoc_to_choice: ends\n"
        "doc_to_target: right\nmetric_list: [{metric: acc}]\n"
    )
    done = run(
        "lm_eval", "--config", "configs/piper.yaml", "--tasks", f"{EMOTION},endings",
        "--include_path", "mine", "--limit", 4, "--device", "cpu", "--model_args",
        "text_model=hf,text_model_args=pretrained=distilbert/distilgpt2;dtype=float32",
        "--metadata", '{"for_endings": 1}',
    )  # fmt: skip
    table = done.stdout.partition("\n\n")[0]
    assert "|endings" in table
    assert "|accuracy_iter3" in table
    results = results_in("runs")
    assert scores(results, "endings")["acc"] == 0.75
    assert scores(results, EMOTION)["coverage"] == 100
    record = task_record(results)
    assert record.signature.voices == "preset"
    assert len({outcome.clip.sha256 for outcome in record.outcomes}) == 16
    assert all(outcome.clip.seconds > 1 for outcome in record.outcomes)


def test_generative_text_tasks_get_their_own_answers(rows, gemini):
    write_jsonl(Path("mine/rows.jsonl"), [{"q": "1+1", "a": "2"}, {"q": "Laugh", "a": "lol"}])
    Path("mine/sums.yaml").write_text(
        "task: sums\ndataset_path: json\ndataset_kwargs: {data_files: {test: mine/rows.jsonl}}\n"
        "test_split: test\ndoc_to_text: q\ndoc_to_target: a\nmetric_list: [{metric: exact_match}]\n"
    )
    both = {"task": f"sums,{EMOTION}", "system": MARKER, "include": "mine", "text_model": "dummy"}
    assert "sums" not in evaluate_system(**both, shard="1/2")["results"]
    results = evaluate_system(**both)
    assert scores(results, "sums")["exact_match"] == 0.5
    assert scores(results, EMOTION)["accuracy"] == 100
    with pytest.raises(InputError, match="looks like a key"):
        evaluate_system(**both, text_model_args=json.dumps({"api_key": "x"}))
