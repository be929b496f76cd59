import json
import shutil
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.suites.critique.expectations import expectation
from tests.support.benchmark import read_jsonl, write_jsonl
from tests.support.commands import run
from tests.support.sounds import RATE, files_in, stepeval, write_sounds

SPLITS = ("train", "validation", "test")


def make(output="pairs", *options, clips="clips.jsonl"):
    stepeval("pairs", clips, "events.jsonl", "-o", output, *options)
    return {split: read_jsonl(Path(output, f"{split}.jsonl")) for split in SPLITS}


def sources(rows):
    return {value for row in rows for key, value in row.items() if key.endswith("_source")}


def read_pair(row):
    return [soundfile.read(Path("pairs", row[key]))[0] for key in ("original_audio", "audio_path")]


def test_pairs_are_split_8_1_1_with_both_captions_on_a_base_install():
    write_sounds()
    done = run("stepeval", "pairs", "clips.jsonl", "events.jsonl", "-o", "pairs", "--json")
    splits = json.loads(done.stdout)["splits"]
    assert [(each["pairs"], each["clips"]) for each in splits.values()] == [(24, 8), (3, 1), (3, 1)]
    rows = [row for each in splits.values() for row in read_jsonl(Path(each["manifest"]))]
    assert Counter(row["edit_type"] for row in rows) == {"add": 10, "delete": 10, "replace": 10}
    for row in rows:
        old, new = (Path(row.get(f"{role}_source", "")).stem for role in ("removed", "added"))
        instructions = {"add": f"Add a {new}", "delete": f"Remove a {old}"}
        assert row["instruction"] == instructions.get(
            row["edit_type"], f"Replace a {old} with a {new}"
        )
        keys = ("instruction", "edit_type", "original_caption", "target_caption")
        derived = expectation(*(row[key] for key in keys))
        assert row["expected_difference"] == derived.difference
        assert row["expected_commonality"] == derived.commonality
        assert derived.commonality.lower() == Path(row["background_source"]).stem


def test_loud_mixes_do_not_clip_and_differ_in_the_named_events_alone():
    _, events = write_sounds(peak=0.999)
    pitches = {event["audio_path"]: 300 * (number + 1) for number, event in enumerate(events)}
    for row in make()["train"]:
        background = soundfile.read(row["background_source"])[0]
        original, edited = read_pair(row)
        changed = np.flatnonzero(original != edited)
        assert 0.19 * RATE < changed[-1] - changed[0] < 0.2 * RATE
        outside = np.r_[: changed[0] - 2, changed[-1] + 3 : len(original)]
        gain = original[outside] @ background[outside] / (background[outside] @ background[outside])
        for clip, role in ((original, "removed_source"), (edited, "added_source")):
            assert np.abs(clip).max() < 0.99
            event = clip - gain * background
            if role in row:
                pitch = np.abs(np.fft.rfft(event)).argmax() * RATE / len(event)
                assert pitch == pytest.approx(pitches[row[role]], abs=2)
                level = event[changed[0] : changed[-1]].std() / (gain * background.std())
                assert -3.1 < 20 * np.log10(level) < 6.1
            else:
                assert np.abs(event).max() < 1e-4


def test_a_long_event_at_another_rate_is_heard_over_half_of_the_clip():
    _, events = write_sounds(clips=3, events=6)
    for number, event in enumerate(events):
        tone = 0.2 * np.sin(np.arange(44100) * 0.1 * (number + 1))
        late = np.r_[np.zeros(44100), tone]
        soundfile.write(event["audio_path"], np.c_[late, late], 44100)
    for row in make()["train"]:
        original, edited = read_pair(row)
        assert len(original) == len(edited) == RATE // 2
        changed = np.flatnonzero(original != edited)
        assert 0.49 < (changed[-1] - changed[0]) / len(original) <= 0.5
        assert (original - edited)[changed].std() > 0.5 * min(original.std(), edited.std())


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_no_recording_is_in_two_splits_under_any_name(seed):
    clips, events = write_sounds()
    same = {}
    for row in [*clips, *events]:
        copy = row["audio_path"].replace(".wav", "-copy.flac")
        soundfile.write(copy, soundfile.read(row["audio_path"], dtype="int16")[0], RATE)
        same[copy] = row["audio_path"]
        (clips if row in clips else events).append({**row, "audio_path": copy})
    clips.append({**events[0], "caption": "Something rings"})
    for row in (*clips[:3], events[1]):
        row["source"] = "one video"
    write_jsonl(Path("clips.jsonl"), clips)
    write_jsonl(Path("events.jsonl"), events)
    cuts = {row["audio_path"] for row in (*clips, *events) if "source" in row}
    used = [
        {"video" if (first := same.get(name, name)) in cuts else first for name in sources(rows)}
        for rows in make("pairs", "--seed", seed, "--count", 40).values()
    ]
    assert all(used)
    assert not any(first & second for first, second in combinations(used, 2))


def test_the_same_seed_gives_the_same_bytes_from_a_spreadsheet_in_any_order():
    clips, _ = write_sounds()
    lines = [f"{row['audio_path']};{row['caption']}" for row in reversed(clips)]
    Path("clips.csv").write_text("\r\n".join(["Audio Path;Caption", *lines]), "utf-8-sig")
    make("first")
    make("second", clips="clips.csv")
    make("other", "--seed", 1)
    assert files_in("first") == files_in("second") != files_in("other")


def test_nothing_is_overwritten_and_a_killed_run_resumes():
    write_sounds()
    make()
    whole = files_in("pairs")
    with pytest.raises(InputError, match=r"train\.jsonl exists.*another folder"):
        make("pairs", "--seed", 1)
    assert files_in("pairs") == whole
    for split in SPLITS:
        Path("pairs", f"{split}.jsonl").unlink()
    shutil.rmtree("pairs/edited")
    make()
    assert files_in("pairs") == whole
    Path("pairs/edited/test-000000.wav").write_bytes(b"mine")
    with pytest.raises(InputError, match=r"test-000000\.wav exists"):
        make()
    assert Path("pairs/edited/test-000000.wav").read_bytes() == b"mine"


def test_an_event_that_the_background_has_is_not_mixed_in():
    clips, _ = write_sounds()
    write_jsonl(Path("clips.jsonl"), [{**row, "caption": "Wind and a bell"} for row in clips])
    used = sources(row for rows in make("pairs", "--count", 40).values() for row in rows)
    assert "sounds/bell.wav" not in used
    assert "sounds/horn.wav" in used


def test_chinese_captions_give_chinese_instructions():
    clips, events = write_sounds(clips=3, events=6)
    write_jsonl(Path("clips.jsonl"), [{**row, "caption": "下雨。"} for row in clips])
    named = zip(events, "狗猫鸟牛羊马", strict=True)
    write_jsonl(Path("events.jsonl"), [{**row, "caption": f"{word}叫"} for row, word in named])
    added = make()["train"][0]
    assert added["instruction"][:2] == "添加"
    assert added["target_caption"] == f"下雨，伴有{added['instruction'][2:]}"


@pytest.mark.parametrize(
    ("break_input", "message"),
    [
        (lambda: write_sounds(clips=2), "at least 3 clips and 6 events"),
        (lambda: write_sounds(events=5), "at least 3 clips and 6 events"),
        (lambda: soundfile.write("sounds/horn.wav", np.zeros(RATE), RATE), "line 3.*silent"),
        (lambda: Path("sounds/wind.wav").unlink(), r"clips\.jsonl, line 2.*wind\.wav"),
        (lambda: Path("clips.jsonl").write_text('{"audio_path": "a.wav"}'), "no 'caption'"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(break_input, message):
    write_sounds()
    break_input()
    with pytest.raises(InputError, match=message):
        make()
    assert not Path("pairs").exists()
