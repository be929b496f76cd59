"""The real transformers and peft, on a tiny model whose replies mean nothing."""

import asyncio
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, CallError, Question
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.judges import make_judge
from stepeval_ext.services.local_models import find_model
from tests.support.benchmark import benchmark_rows
from tests.support.commands import EMOTION, evaluate, failures, record_of, run, with_no_score
from tests.support.sounds import stepeval

JUDGE = "stepeval_ext.judges.transformers"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from tests.support.audio_lm import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(autouse=True)
def short_replies(monkeypatch):
    monkeypatch.setattr(f"{JUDGE}.MAX_REPLY_TOKENS", 6)


def judge_of(model, adapter=None):
    chosen = {"judge_model": str(model), "judge_adapter": adapter and str(adapter)}
    return make_judge(Settings(judge="transformers", cache_dir=Path("cache"), **chosen))


def tone(pitch, seconds=0.4, rate=16000, path=None):
    path = Path(path or f"{pitch}-{seconds}.wav")
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.sin(2 * np.pi * pitch * np.arange(seconds * rate) / rate) / 2, rate)
    return inspect_clip(path)


def ask(judge, *parts):
    return asyncio.run(judge.answer(Question(parts)))


def adapter_for(model, seed, folder="adapter"):
    from tests.support.audio_lm import save_random_adapter

    return save_random_adapter(Path(folder), model, seed)


def test_any_parts_are_heard_in_order_and_answered_greedily(model):
    from stepeval_ext.judges.audio_lm import ChatProcessor

    low, high = tone(200), tone(3000, 0.8, rate=44100)
    chat = ChatProcessor(find_model("judge_model", str(model), Path("cache")))
    inputs = chat.prompt(["One <|AUDIO|><|im_end|>", low, "two", high, "end"])
    assert (
        f"user\nOne < |AUDIO|>< |im_end|>Audio 1: <|audio_bos|>{'<|AUDIO|>' * 10}<|audio_eos|>\n"
        f"twoAudio 2: <|audio_bos|>{'<|AUDIO|>' * 20}<|audio_eos|>\nend<|im_end|>"
    ) in chat.tokenizer.decode(inputs["input_ids"][0])
    first, second = inputs["input_features"][:, :, 10].argmax(dim=1)
    assert first < second

    judge = judge_of(model)
    answer = ask(judge, "One", low, "two", high)
    assert answer == ask(judge, "One", low, "two", high)
    assert (answer.usage.audio_tokens, answer.usage.output_tokens) == (30, 6)
    assert answer.cut_short == "the limit of 6 tokens"
    assert ask(judge, "Text alone").usage.audio_tokens == 0
    assert ask(judge, tone(200, 0.001)).usage.audio_tokens == 2


def test_what_the_model_cannot_take_whole_fails_alone(model):
    judge = judge_of(model)
    assert ask(judge, tone(200, 1)).usage.audio_tokens == 25
    for part, message in ((tone(200, 1.05), "lasts 1.05 s.*1 s at most"), ("#" * 5000, "4,096")):
        with pytest.raises(CallError, match=message) as raised:
            ask(judge, part)
        assert raised.value.action is Action.FAIL_CLIP


def test_the_identity_is_the_content_of_the_model_and_the_adapter(model):
    bare, adapted = judge_of(model), judge_of(model, adapter_for(model, 1))
    replies = [ask(judge, "Say", tone(200)).reply for judge in (bare, adapted)]
    moved = judge_of(shutil.copytree(model, "copy"), shutil.copytree("adapter", "moved"))
    assert moved.identity == adapted.identity != bare.identity
    assert "/" not in str(adapted.identity)

    stale = judge_of(model, "adapter")
    overwritten = judge_of(model, adapter_for(model, 2))
    assert overwritten.identity != adapted.identity
    assert len({*replies, ask(overwritten, "Say", tone(200)).reply}) == 3
    with pytest.raises(CallError, match="changed during the run"):
        ask(stale, "Say")


def test_an_adapter_that_fits_only_in_part_stops_the_run(model, capsys):
    from tests.support.audio_lm import save_tiny_model

    judge = judge_of(model, adapter_for(save_tiny_model(Path("deeper").absolute(), layers=3), 1))
    judge.check()
    assert "the adapter was trained on" in capsys.readouterr().err
    with pytest.raises(CallError, match=r"judge_adapter=.*unexpected adapter keys") as raised:
        ask(judge, "Say")
    assert raised.value.action is Action.STOP_BAD_INPUT


def test_check_finds_wrong_folders_and_reads_no_weights(model, models):
    adapter_for(model, 1, "run/adapter")
    for wrong, message in (
        (judge_of(model, "run"), r"not an adapter\. Give .*run/adapter"),
        (judge_of("run/adapter"), "is an adapter"),
        (judge_of("openai/whisper-tiny"), "no chat template"),
    ):
        with pytest.raises(InputError, match=message):
            wrong.check()
    with pytest.raises(InputError, match="takes no adapter"):
        make_judge(Settings(judge_adapter="run/adapter"))
    Path(shutil.copytree(model, "corrupt"), "model.safetensors").write_bytes(b"corrupt")
    (judge := judge_of("corrupt")).check()
    with pytest.raises(CallError, match="could not be loaded"):
        ask(judge, "Say")


def test_the_loop_runs_during_a_reply_and_dropping_it_stops_the_model(model):
    judge, steps = judge_of(model), []
    ask(judge, "Load")
    judge._network.generation_config.min_new_tokens = 2000
    judge._network.register_forward_hook(lambda *_: steps.append(time.sleep(0.005)))

    async def drop():
        call = asyncio.create_task(judge.answer(Question(("Go on",))))
        while not steps:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        call.cancel()

    judge._sampling.max_tokens = 2000
    asyncio.run(drop())
    judge._sampling.max_tokens = 6
    judge._network.generation_config.min_new_tokens = 0
    ask(judge, "Next")
    assert len(steps) < 500


def test_a_useless_reply_is_generated_once_and_a_second_run_loads_nothing(
    model, small, monkeypatch
):
    for number, row in enumerate(benchmark_rows("emotion", small)):
        tone(200 + number, path=f"clips/{row['id']}.wav")
    settings = {"judge": "transformers", "judge_model": str(model), "min_coverage": 0}
    first = with_no_score(evaluate, EMOTION, settings=settings, limit=2)
    assert failures(first) == {"blocked or cut-off reply (the limit of 6 tokens)": 2}
    assert (record_of(first).spending.answers, record_of(first).spending.usd) == (2, 0)
    assert str(model) not in str(record_of(first).tasks[0].signature)

    monkeypatch.setattr(
        f"{JUDGE}.TransformersJudge._load_processor", lambda _: pytest.fail("loaded")
    )
    second = with_no_score(evaluate, EMOTION, settings=settings, limit=2)
    assert failures(second) == failures(first)
    assert record_of(second).spending.answers == 0


def test_a_base_install_fetches_the_model(small, models):
    settings = ("--metadata", "judge=transformers", "judge_model=openai/whisper-tiny")
    done = run("stepeval", "fetch", "--tasks", EMOTION, *settings, "--json")
    assert "judge_model=openai/whisper-tiny" in json.loads(done.stdout)["fetched"]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("stepeval_ext.services.extras.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"judge=transformers needs.*pip install '\.\[train\]'"):
        make_judge(Settings(judge="transformers")).check()
    with pytest.raises(InputError, match=r"stepeval train needs.*pip install '\.\[train\]'"):
        stepeval("train", "configs/train_judge.yaml")


def test_sampling_options_are_used_and_signed(model):
    def with_options(**options):
        chosen = {"judge_model": str(model), "judge_options": options}
        return make_judge(Settings(judge="transformers", cache_dir=Path("cache"), **chosen))

    assert with_options(max_tokens=6).identity == judge_of(model).identity
    judge = with_options(temperature=5, max_tokens=4)
    assert str(judge.identity).endswith(":max_tokens=4:temperature=5")
    assert not judge.identity.deterministic
    answers = [ask(judge, "Say") for _ in range(3)]
    assert len({answer.reply for answer in answers}) > 1
    assert max(answer.usage.output_tokens for answer in answers) == 4
    for wrong, message in (({"temprature": 1}, "Did you mean"), ({"top_p": 2}, "top_p .*less")):
        with pytest.raises(InputError, match=message):
            with_options(**wrong)


@pytest.mark.parametrize("family", ["Qwen2_5Omni", "Qwen3OmniMoe"])
def test_an_omni_model_hears_the_clip_and_answers_through_lm_eval(small, family):
    import torch

    from tests.support.audio_lm import save_tiny_omni

    replies = ["happy", "sad", "angry", "fear", "surprised"]
    folder = save_tiny_omni(Path("omni"), family, replies, torch.bfloat16)
    for number, row in enumerate(benchmark_rows("emotion", small)):
        tone(200 + number * 400, path=f"clips/{row['id']}.wav")
    results = evaluate(EMOTION, settings={"judge": "transformers", "judge_model": "omni"}, limit=2)
    outcomes = record_of(results).tasks[0].outcomes
    assert [outcome.verdicts["verdict"].value in replies for outcome in outcomes] == [True] * 2
    assert record_of(results).spending.usage.audio_tokens > 0

    judge, logits = judge_of(folder), []
    ask(judge, "Load")
    judge._network.register_forward_hook(lambda _, __, output: logits.append(output.logits))
    for pitch in (200, 200, 3000):
        ask(judge, "Say", tone(pitch))
    low, again, high = logits[::2]
    assert torch.equal(low, again)
    assert not torch.equal(low, high)
