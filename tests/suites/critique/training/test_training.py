"""`stepeval train` on the CPU, with a tiny random model of Qwen2-Audio's architecture."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.critique.judge_training.training.config import TrainingConfig
from stepeval_ext.suites.critique.judge_training.training.stages import build_stages
from tests.support.benchmark import read_jsonl, write_jsonl
from tests.support.commands import evaluate, scores, task_record
from tests.support.sounds import files_in, stepeval, write_sounds

CRITIQUE = "audio_edit_critique"
TRAINER = "stepeval_ext.suites.critique.judge_training.training.trainer.Trainer"
BRIEF = {"batch_size": 4, "stepwise_pairs": 4, "stepwise_epochs": 1, "checkpoint_steps": 2}
BRIEF |= {"learning_rate": 0.01}


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    from tests.support.audio_lm import save_tiny_model

    write_sounds(folder := tmp_path_factory.mktemp("training"), clips=4, events=6)
    pairs = folder / "pairs"
    stepeval("pairs", folder / "clips.jsonl", folder / "events.jsonl", "-o", pairs, "--count", 8)
    stages = build_stages(TrainingConfig(pairs=pairs, output="unused"))
    examples = [example for stage in stages for example in (*stage.examples, *stage.validation)]
    texts = [text for each in examples for text in (each.parts[-1], each.reply)]
    model = save_tiny_model(folder / "model", texts)
    return SimpleNamespace(pairs=pairs, model=model, stages=stages)


def train(given, output, **changes):
    keys = {"pairs": given.pairs, "model": given.model, "output": output, **changes}
    return stepeval("train", "configs/train_judge.yaml", *(f"{k}={v}" for k, v in keys.items()))


def kill_at(update, monkeypatch, given, output):
    from stepeval_ext.suites.critique.judge_training.training.trainer import Trainer

    step, updates = Trainer.step, []

    def interrupted(self, *arguments):
        updates.append(step(self, *arguments))
        if len(updates) == update:
            raise KeyboardInterrupt
        return updates[-1]

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(f"{TRAINER}.step", interrupted)
        train(given, output, **BRIEF)


def test_the_saved_adapter_gives_the_task_the_critique_that_it_was_taught(given, models):
    overfit = {"lora_rank": 32, "lora_modules": "q_proj:k_proj:v_proj:o_proj:up_proj:down_proj"}
    overfit |= {"learning_rate": 0.012, "batch_size": 3, "lora_dropout": 0, "shuffle": 0}
    done = train(given, "run", stepwise_pairs=1, stepwise_epochs=40, **overfit)
    assert not any(str(given.model).encode() in data for data in files_in("run").values())

    single, describe, assess = given.stages[1].examples[:3]
    rows = read_jsonl(manifest := given.pairs / "train.jsonl")
    place = [row["id"] for row in rows].index(single.edit.edited.path.stem)
    settings = {"manifest": str(manifest), "judge": "transformers"}
    settings |= {"judge_model": str(given.model), "judge_adapter": done["adapter"]}
    for form, examples, clips in (
        ("single", [single], given.pairs / "edited"),
        ("blind", [describe, assess], manifest),
    ):
        chosen = settings | {"critique_form": form}
        results = evaluate(CRITIQUE, clips, settings=chosen, samples={CRITIQUE: [place]})
        (outcome,) = task_record(results).outcomes
        replies = [verdict.reply for verdict in outcome.verdicts.values()]
        assert replies == [example.reply for example in examples]
        assert scores(results, CRITIQUE)["edit_score"] > 0.7
        assert ":adapter=local@" in task_record(results).signature.judge


def test_both_stages_lower_the_loss_and_a_killed_run_resumes_to_the_same_bytes(given, monkeypatch):
    whole = train(given, "whole", **BRIEF)
    assert [(s["name"], s["steps"]) for s in whole["stages"]] == [
        ("captioning", 2),
        ("stepwise", 3),
    ]
    for stage in whole["stages"]:
        assert stage["points"][-1]["validation_loss"] < stage["points"][0]["validation_loss"] - 0.2

    kill_at(3, monkeypatch, given, "killed")  # it goes on from the end of the first stage
    kill_at(3, monkeypatch, given, "killed")  # and then from inside the second
    assert not Path("killed/adapter").exists()
    kill_at(2, monkeypatch, given, "killed")  # too late: one update is left
    assert files_in("killed") == files_in("whole")

    monkeypatch.setattr(f"{TRAINER}.__init__", lambda *_: pytest.fail("loaded"))
    assert train(given, "whole", **BRIEF) == whole


def test_a_changed_recipe_or_caption_does_not_resume(given, monkeypatch):
    kill_at(3, monkeypatch, given, "run")
    before = files_in("run")
    with pytest.raises(InputError, match=r"lora_alpha was 32 and is 16.*new folder"):
        train(given, "run", **BRIEF, lora_alpha=16)
    first, *rest = read_jsonl(Path(shutil.copytree(given.pairs, "moved"), "train.jsonl"))
    write_jsonl(Path("moved/train.jsonl"), [{**first, "expected_commonality": "Hail"}, *rest])
    with pytest.raises(InputError, match="the pairs, the examples or the prompts have changed"):
        train(given, "run", **BRIEF, pairs="moved")
    assert files_in("run") == before


def test_the_loss_is_of_the_reply_alone_as_transformers_counts_it(given):
    import torch

    from stepeval_ext.judges.audio_lm import ChatProcessor, load_network
    from stepeval_ext.suites.critique.judge_training.training.trainer import Trainer

    model = find_model("model", str(given.model), Path("cache"))
    chat, example = ChatProcessor(model), given.stages[1].examples[0]
    inputs, reply = chat.prompt(example.parts), chat.reply_tokens(example.reply)
    assert chat.tokenizer.decode(reply) == f"{example.reply}<|im_end|>"
    prompt = inputs["input_ids"][0].tolist()
    inputs["input_ids"] = torch.tensor([prompt + reply])
    inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    labels = torch.tensor([[-100] * len(prompt) + reply])
    expected = load_network(model, chat)(**inputs, labels=labels).loss.item()

    longer = replace(example, edit=replace(example.edit, overall="Wordy. " * 20))
    recipe = TrainingConfig(pairs=given.pairs, output="unused", max_tokens=len(prompt + reply))
    loss = Trainer(recipe, model, chat).validate([example, longer])
    assert (loss.mean, loss.too_long) == (pytest.approx(expected), 1)


def test_what_cannot_be_trained_is_refused_at_the_start(given):
    Path("mine/adapter").mkdir(parents=True)
    write_sounds(clips=3, events=6, seconds=1.5)
    stepeval("pairs", "clips.jsonl", "events.jsonl", "-o", "long", "--count", 3)
    shutil.copy(
        Path(shutil.copytree(given.pairs, "leaky"), "train.jsonl"), "leaky/validation.jsonl"
    )
    for output, changes, message in (
        ("mine", {}, "would overwrite"),
        ("run", {"pairs": "long"}, "lasts 1.50 s"),
        ("run", {"pairs": "leaky"}, "in both"),
        ("run", {"max_tokens": 20}, "none fits in max_tokens=20"),
        ("run", {"lora_modules": "fc1"}, "not a layer of the language model"),
    ):
        with pytest.raises(InputError, match=message):
            train(given, output, **changes)
    assert not files_in("run")
