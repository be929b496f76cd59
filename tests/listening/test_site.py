"""What `site` holds, and what it must not give away."""

import csv
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import ListenerQuestion
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.listening.key import Prompt
from stepeval_ext.listening.prompts import judge_prompt
from stepeval_ext.listening.site.manifest import read_manifest
from tests.support.clips import write_clip
from tests.support.listening_sites import SYSTEMS, key_of, written

SITE = Path("test/site")


def noise(path, rate=16000, channels=1, seconds=2, **options):
    samples = np.random.default_rng(list(str(path).encode())).normal(0, 0.05, (rate * seconds, 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", rate, channels, **options) as file:
        file.artist = file.title = path.parent.name
        file.write(np.tile(samples, channels))
    return path


def long_clip(path, message):
    return noise(path.with_suffix(".wav"))


def unlike_clips(path, message):
    if SYSTEMS[0] in message:
        return noise(path.with_suffix(".flac"), 24000, subtype="PCM_24")
    return noise(path.with_suffix(".wav"), 16000, channels=2)


def listed():
    with (SITE / "trials.csv").open(encoding="utf-8") as file:
        return {row["trial"]: row for row in csv.DictReader(file)}


def source(key, trial, side=0):
    outcomes = key.tasks[0].runs[trial.runs[side]].outcomes
    return next(o.clip.path for o in outcomes if o.item_id == trial.item_id)


def beeps_in(name):
    samples, rate = soundfile.read(SITE / name)
    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    power = np.abs(np.fft.rfft(frames)) ** 2
    is_beep = power[:, 1000 * 160 // rate] > 0.9 * power.sum(axis=1) + 1e-9
    return int((np.diff(is_beep.astype(int), prepend=0) == 1).sum())


@pytest.mark.parametrize("kind", ["label", "ab"])
def test_no_byte_name_time_or_format_tells_the_systems_or_the_checks_apart(kind):
    key = written(key_of("runs", kind, clip=unlike_clips))
    files = [path for path in SITE.rglob("*") if path.is_file()]
    hashes = [o.clip.sha256[:12] for run in key.tasks[0].runs for o in run.outcomes]
    secret = [*SYSTEMS, "annika", "accuracy", "accepted", "row0x", "Line 0", *hashes]
    for path in files:
        content = str(path).encode() + path.read_bytes()
        assert [word for word in secret if word.encode() in content] == []
    assert len({path.stat().st_mtime_ns for path in files}) == 1

    rows = listed()
    attention = {check.id for check in key.checks if check.kind == "attention"}
    assert attention
    assert list(rows) == sorted({trial.id for trial in key.trials} | attention)
    assert len({re.sub("[0-9a-f]", "0", ",".join(row.values())) for row in rows.values()}) == 1
    screens = [read_manifest(SITE).screens[trial] for trial in rows]
    assert all(replace(screen, audio=()) == replace(screens[0], audio=()) for screen in screens)
    sounds = [(SITE / name).read_bytes() for screen in screens for name in screen.audio]
    assert len(set(sounds)) == len(sounds)
    assert {(sound[:44], len(sound)) for sound in sounds} == {(sounds[0][:44], 44 + 48000 * 2 * 3)}


def test_nothing_follows_from_the_key_or_its_seed():
    key = key_of("runs")
    first, second = written(key, "test"), written(key, "again")
    assert not {check.id for check in first.checks} & {check.id for check in second.checks}
    names = [{path.name for path in Path(f, "site/audio").iterdir()} for f in ("test", "again")]
    assert not names[0] & names[1]


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_each_side_has_exactly_the_samples_of_its_clip(subtype):
    key = key_of("runs", "ab", clip=lambda p, _: noise(p.with_suffix(".flac"), subtype=subtype))
    written(key, checks=False)
    rows = listed()
    assert rows.keys() == {trial.id for trial in key.trials}
    for trial in key.trials:
        for side, column in enumerate(["audio", "audio_b"]):
            path = SITE / rows[trial.id][column]
            assert soundfile.info(path).subtype == subtype
            assert (soundfile.read(path)[0] == soundfile.read(source(key, trial, side))[0]).all()


@pytest.mark.parametrize("kind", ["label", "mos", "ab"])
def test_every_group_has_two_attention_checks_whose_beeps_give_different_answers(kind):
    langs = ["en"] * 7 + ["zh"] * 2
    key = written(key_of("runs", kind, langs, long_clip, trials_per_listener=3))
    manifest = read_manifest(SITE)
    answers = {check.id: check.accepted for check in key.checks if check.kind == "attention"}
    grouped = Counter(trial for group in manifest.groups for trial in group)
    assert grouped == Counter([*answers, *(trial.id for trial in key.trials)])
    for group in manifest.groups:
        first, second = answers.keys() & group
        assert answers[first] != answers[second]
        assert len(group) <= 5
        assert len({manifest.screens[trial].lang for trial in group}) == 1
    for check in answers:
        screen = manifest.screens[check]
        beeps = [beeps_in(name) for name in screen.audio]
        if kind == "ab":
            assert answers[check] == tuple(s for s, n in zip("ab", beeps, strict=True) if n)
        else:
            assert answers[check] == tuple(c.answer for c in screen.choices if [c.number] == beeps)
        if kind == "mos":
            assert answers[check] == (str(beeps[0]),)


def test_the_headphone_checks_tone_is_only_in_the_phase_between_the_ears():
    key = written(key_of("runs"))
    manifest = read_manifest(SITE)
    answers = {manifest.screens[c.id].audio[0]: c.accepted for c in key.checks if c.kind[0] == "h"}
    assert len(answers) == 3
    assert len(set(answers.values())) > 1
    for name, (answer,) in (answers | {manifest.headphones_example: ("2",)}).items():
        samples, rate = soundfile.read(SITE / name)
        noises = samples.reshape(3, -1, 2)[:, -rate:]
        left, right = np.fft.rfft(noises, axis=1)[:, 570:631].transpose(2, 0, 1)
        likeness = (left * right.conj()).real.sum(axis=1) / (np.abs(left) ** 2).sum(axis=1)
        assert likeness == pytest.approx(
            [-1 if str(n) == answer else 1 for n in (1, 2, 3)], abs=0.1
        )
        assert noises.std(axis=1) == pytest.approx(np.full((3, 2), 0.05), rel=0.03)


def test_a_reference_is_copied_and_a_text_is_no_formula():
    reference = inspect_clip(write_clip(Path("original.wav"), "before"))
    written(key_of("runs", prompt={"text": "=1+1", "reference": reference}), checks=False)
    for row in listed().values():
        assert row["text"] == "'=1+1"
        assert (SITE / row["reference"]).read_bytes() == reference.path.read_bytes()


def test_the_sheets_have_every_language_of_any_question():
    key = key_of("runs", langs=["ar"])
    asked = ListenerQuestion({"ar": "هل هو همس؟", "en": "Whispered?"}, {"yes": "Yes"})
    first, second = key.trials
    trials = first, replace(second, prompt=judge_prompt(asked, None))
    written(replace(key, trials=trials), checks=False)
    with (SITE / "questions.csv").open(encoding="utf-8") as file:
        found = {(row["question_en"], row["question_ar"]) for row in csv.DictReader(file)}
    assert found == {("Whispered?", "هل هو همس؟"), ("Which emotion do you hear?", "")}


def test_the_sheets_give_each_trials_question_and_choices():
    key = key_of("runs", langs=["en"])
    rating = Prompt(
        question={"en": "Alike?", "zh": "像吗"}, choices={"0": {"en": "No", "zh": "不像"}}
    )
    first, second = key.trials
    written(replace(key, trials=(first, replace(second, prompt=rating))), checks=False)
    _, *rows = csv.reader((SITE / "questions.csv").read_text(encoding="utf-8").splitlines())
    emotion, alike = (
        [r[1:] for r in rows if r[0] == listed()[t.id]["question"]] for t in key.trials
    )
    assert [row[2:4] for row in emotion] == [["1", "happy"], ["2", "sad"], ["3", "angry"]]
    assert alike == [["Alike?", "像吗", "1", "0", "No", "不像"]]


def test_a_site_is_replaced_whole_or_not_at_all():
    key = key_of("runs")
    written(key)
    written(key, checks=False)
    before = sorted(Path("test").rglob("*"))
    assert len(list(SITE.glob("audio/*"))) == len(key.trials)
    write_clip(source(key, key.trials[0]), "another")
    with pytest.raises(InputError, match=r"row0x\.wav was rewritten"):
        written(key)
    assert sorted(Path("test").rglob("*")) == before


def test_someone_elses_site_folder_is_kept():
    write_clip(SITE / "mine.wav", "mine")
    with pytest.raises(InputError, match="not a listening test's site"):
        written(key_of("runs"))
    assert (SITE / "mine.wav").exists()
