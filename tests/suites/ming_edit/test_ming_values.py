"""The published columns against upstream's own values, and the scores that are ours."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext import score_clips
from stepeval_ext.suites.ming_edit import faithful, questions, word_edits
from stepeval_ext.suites.ming_edit.kinds import FOLDERS
from tests.support.cloning import hear_messages, say
from tests.support.ming import add_row

KINDS = {folder: kind for kind, folder in FOLDERS.items()}
OLD, NEW = "we walked to the old harbour today", "we walked to the new harbour today"
SHORT = "we walked to the harbour today"


@pytest.fixture
def values(test_data, monkeypatch):
    hear_messages(monkeypatch)
    return json.loads((test_data / "cases/benchmarks/values.json").read_bytes())


def scored(kind, ids, clips):
    found = score_clips(clips, task=f"ming_edit_{kind}", ids=ids, data_dir="copy")
    return [each.values for each in found]


def test_word_edits_have_upstreams_values_and_only_right_ones_are_faithful(values):
    cases = values["ming_semantic"]["cases"]
    assert {case["task"] for case in cases} == {"del", "ins", "sub"}
    for kind in ("deletion", "insertion", "substitution"):
        own = {f"r{n}": case for n, case in enumerate(cases) if KINDS[case["task"]] == kind}
        for name, case in own.items():
            texts = case["instruction"], case["original"], case["edited"]
            add_row(kind, name, *texts, case["lang"], case["set"])
        ids = [f"{case['set']}-{name}" for name, case in own.items()]
        clips = [say(f"{name}.wav", case["transcript"]) for name, case in own.items()]
        for case, found in zip(own.values(), scored(kind, ids, clips), strict=True):
            # Where upstream crashes, the clip counts as failed.
            expected = case["wer"], case.get("acc", 0), case.get("noedit_wer", 100)
            ours = found["wer"], found["accuracy"], found["no_edit_wer"]
            assert ours == pytest.approx(expected, abs=0.005), case
            assert found["faithful_accuracy"] == 100 * case["note"].startswith("right"), case


def test_errors_of_duration_and_level_have_upstreams_values(values):
    def write(path, seconds, mean_abs):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        wave = np.resize(np.repeat([mean_abs, -mean_abs], 40), round(seconds * 24000))
        soundfile.write(path, wave, 24000)
        return path

    for n, case in enumerate(values["ming_speed_volume"]["cases"]):
        kind = KINDS[case["task"]]
        write(f"copy/wavs/r{n}.wav", **case["source"])
        add_row(kind, f"r{n}", f"adjusts the {kind} to {case['factor']}", "Some words.")
        (found,) = scored(kind, [f"r{n}"], [write(f"{n}.wav", **case["output"])])
        metric, relative, absolute, field = {
            "speed": ("duration_error", "RDE", "ADE", "seconds"),
            "volume": ("level_error", "RAE", "AAE", "mean_abs"),
        }[kind]
        assert found[metric] == pytest.approx(100 * case[relative], abs=0.02)
        assert found[metric] / 100 * case["source"][field] == pytest.approx(case[absolute], 0.005)


@pytest.mark.parametrize(
    ("before", "after", "transcript", "upstream", "ours"),
    [
        ("I like tea", "I like jam", "I like jam.", False, True),
        ("pack ten bags today", "pack twelve bags today", "Pack 12 bags today", False, True),
        (OLD, NEW, "We walked to the new harbor, today.", True, True),
        (OLD, NEW, "we talked to the new harbour today", True, True),
        (OLD, NEW, "he ran from a new harbour", True, False),
        (OLD, NEW, "we walked to the new old harbour today", True, False),
        (OLD, NEW, "we walked to the few harbour today", False, False),
        (OLD, NEW, SHORT, False, False),
        (OLD, NEW, OLD, False, False),
        (OLD, SHORT, "we walked to the cold harbour today", True, False),
        (f"{OLD} at noon", OLD, f"{OLD} at", True, False),
        (f"um {OLD}", OLD, f"Um, {OLD}", True, False),
        (f"um {OLD}", OLD, f"{OLD}.", True, True),
        ("one hundred and five came", "one hundred five came", "105 came", True, False),
    ],
)
def test_faithful_needs_the_whole_edit_and_few_other_errors(
    before, after, transcript, upstream, ours
):
    kind = "deletion" if len(after.split()) < len(before.split()) else "substitution"
    assert word_edits.check_position(kind, "en", before, after, transcript).made == upstream
    assert faithful.says_wanted_text(before, after, transcript, "en", 20) == ours


def test_a_chinese_transcript_is_simplified_and_a_deletion_may_name_positions():
    before, after = "我们跟着他去海边", "我们跟着他去"
    heard = faithful.simplified("我們跟著他去。", after)
    assert faithful.says_wanted_text(before, after, heard, "zh", 0)
    instruction = "delete the characters or words from index 7 to index 8."
    assert word_edits.check_instruction(instruction, before, after, heard).made
    assert word_edits.check_instruction(instruction, before, after, before) == (False, after, after)


@pytest.mark.parametrize(
    ("label", "reply", "upstream", "ours"),
    [
        ("happy", "strong happy", True, True),
        ("happy", "normal joyful", True, True),
        ("happy", "strong surprised", True, False),
        ("happy", "normal like", True, False),
        ("happy", "**Strong, Happy.**", False, True),
        ("happy", "Normal happy\n\nIt sounds like a joyful child.", False, True),
        ("happy", "normal sad, not happy", True, False),
        ("happy", "normal calm", False, False),
        ("sad", "strong happy", True, False),
        ("sad", "normal sad", False, True),
        ("chengdu", "这段音频是**四川话**。", True, True),
        ("chengdu", "不是四川话，是东北话。", True, False),
        ("chengdu", "其他", False, False),
        ("dongbei", "这是普通话。", False, False),
    ],
)
def test_a_reply_is_read_by_upstreams_rule_and_by_ours(label, reply, upstream, ours):
    kind = "emotion" if label in ("happy", "sad") else "dialect"
    verdict = questions.parse_reply(kind, reply)
    assert questions.parse_reply(kind, verdict) == verdict
    assert questions.upstream_passes(kind, label, verdict) == upstream
    assert questions.names_target(kind, label, verdict) == ours


@pytest.mark.parametrize(
    "reply", ["", "unknown", "I cannot hear the audio.", "抱歉，我无法判断这段话。"]
)
def test_a_refusal_is_no_verdict(reply):
    assert questions.parse_reply("emotion", reply) is None
    assert questions.parse_reply("dialect", reply) is None
