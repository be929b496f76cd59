"""What training teaches. No model is needed to see it."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.suites.critique.judge_training.training.config import (
    TrainingConfig,
    read_training_config,
)
from stepeval_ext.suites.critique.judge_training.training.phrases import clearly_differs
from stepeval_ext.suites.critique.judge_training.training.stages import build_stages
from tests.support.benchmark import REPOSITORY, read_jsonl, write_jsonl
from tests.support.sounds import stepeval, write_sounds

SHIPPED = REPOSITORY / "configs" / "train_judge.yaml"


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    write_sounds(folder := tmp_path_factory.mktemp("sounds"))
    listed = (folder / "clips.jsonl", folder / "events.jsonl")
    stepeval("pairs", *listed, "-o", folder / "pairs", "--count", 50)
    return folder / "pairs"


def stages(pairs, **changes):
    return build_stages(TrainingConfig(pairs=pairs, output="out", **changes))


def all_batches(stage):
    return [example for step in range(stage.steps) for example in stage.batch(step)]


def test_captioning_shows_no_expected_caption_and_has_unchanged_clips(pairs):
    captioning, _ = stages(pairs)
    rows = {pairs / row["original_audio"]: row for row in read_jsonl(pairs / "train.jsonl")}
    examples = all_batches(captioning)
    assert Counter(examples) == Counter(captioning.examples)
    assert Counter(each.parts[1] == each.parts[3] for each in examples) == {False: 40, True: 5}
    for example in examples:
        _, original, _, edited, request = example.parts
        row = rows[original.path]
        truth = [row["instruction"], row["expected_commonality"]]
        unchanged = ["No difference", row["original_caption"]]
        assert [*json.loads(example.reply).values()] == (unchanged if original == edited else truth)
        assert "xpected" not in request


def test_after_the_shuffle_each_reply_fits_its_request_and_its_clips(pairs):
    _, stepwise = stages(pairs)
    rows = {pairs / row["audio_path"]: row for row in read_jsonl(pairs / "train.jsonl")}
    verdicts = Counter()
    for example in (each for each in all_batches(stepwise) if each.form != "describe"):
        _, original, _, edited, request = example.parts
        reply = json.loads(example.reply)
        shown = re.findall(r'Expected \w+: "(.*)"', request)
        assert shown == [reply["expected_difference"], reply["expected_commonality"]]
        made, kept = (" not " not in reply[step][:20] for step in ("effectiveness", "preservation"))
        if original == edited:
            assert not made
        elif original.path.name == edited.path.name:
            row = rows[edited.path]
            assert reply.get("difference", row["instruction"]) == row["instruction"]
            assert made == (shown[0] == row["instruction"])
            assert kept == (shown[1] == row["expected_commonality"])
        else:
            assert not made
            assert not kept
        assert ("succeeds" in reply["overall"]) == (made and kept)
        verdicts[made, kept] += 1
    assert len(verdicts) == 4
    assert 0.25 < verdicts[True, True] / verdicts.total() < 0.55


def test_captions_move_within_a_training_batch_only(pairs):
    (_, plain), (_, mixed) = stages(pairs, shuffle=0), stages(pairs, shuffle=1)
    assert plain.validation == mixed.validation
    assert Counter(all_batches(plain)) == Counter(plain.examples * 3)
    before, after = ([each.edit.expected for each in stage.batch(2)] for stage in (plain, mixed))
    assert sum(old != new for old, new in zip(before, after, strict=True)) > 8
    assert {each.difference for each in after} <= {each.difference for each in before}
    assert {each.commonality for each in after} <= {each.commonality for each in before}


def test_curated_words_are_taught_until_the_shuffle_makes_them_false(pairs):
    rows = [
        {
            **{key: str(pairs / row[key]) for key in ("original_audio", "audio_path")},
            **{key: row[key] for key in ("instruction", "edit_type")},
            **{key: row[key] for key in ("original_caption", "target_caption")},
            "difference": row["instruction"].replace(" ", "\xa0"),
            "commonality": row["expected_commonality"],
            **dict.fromkeys(("effectiveness", "preservation", "overall"), "Well done."),
        }
        for row in read_jsonl(pairs / "train.jsonl")[:20]
    ]
    _, stepwise = stages(pairs, examples=write_jsonl(Path("mine.jsonl"), rows), shuffle=0.5)
    assert (stepwise.curated, stepwise.built, len(stepwise.validation)) == (18, 2, 6)
    assert not set(stepwise.validation) & set(stepwise.examples)
    replies = [json.loads(each.reply) for each in all_batches(stepwise) if each.form == "single"]
    for reply in replies:
        made, kept = (
            reply[key] == reply[f"expected_{key}"] for key in ("difference", "commonality")
        )
        assert (reply["effectiveness"] == "Well done.") == made
        assert (reply["overall"] == "Well done.") == (made and kept)
    assert len({reply["overall"] for reply in replies}) > 3

    write_jsonl(Path("mine.jsonl"), [{**rows[0], "expected_comonality": "Hail"}])
    with pytest.raises(InputError, match=r"line 1.*'expected_comonality' is not a field"):
        stages(pairs, examples="mine.jsonl")


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ("Add a dog barking", "Add a bell", True),
        ("Add a dog barking", "Remove a dog barking", True),
        ("Add a dog barking", "Insert the bark of a dog", False),
        ("添加狗叫", "添加铃声", True),
        ("添加狗叫", "删除狗叫", True),
        ("添加狗叫", "添加狗吠", False),
    ],
)
def test_a_paraphrase_is_not_taught_as_a_wrong_edit(first, second, differ):
    assert clearly_differs(first, second) == differ


def test_the_shipped_recipe_holds_the_defaults_which_are_the_papers():
    recipe = read_training_config(SHIPPED)
    assert recipe == TrainingConfig(pairs="pairs", output="runs/own-judge")
    assert (recipe.lora_rank, recipe.lora_alpha, recipe.lora_dropout) == (8, 32, 0.05)
    assert (recipe.learning_rate, recipe.batch_size, recipe.max_tokens) == (1e-4, 16, 2048)


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("pairs: a\noutput: b\nlora_rnak: 4", [], "line 3.*Did you mean 'lora_rank'"),
        ("pairs: a\noutput: b\npairs: c", [], "line 3: 'pairs' is given twice"),
        ("pairs: a\noutput: b", ["batch_size=0"], "command line: batch_size is '0'"),
        ("pairs: a\noutput: b", ["seed"], "not KEY=VALUE"),
        ("pairs: a\noutput:", [], "line 2: 'output' is empty"),
        ("pairs: a", [], "has no 'output'"),
        ("pairs: [a", [], "not valid YAML"),
        ("tasks: [step_audio_edit]", [], "config for lm_eval"),
    ],
)
def test_a_faulty_recipe_is_named(text, words, message):
    Path("recipe.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_training_config(Path("recipe.yaml"), words)
