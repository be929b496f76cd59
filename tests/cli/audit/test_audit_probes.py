import random
from pathlib import Path

import pytest

from stepeval_ext.audit.clips import Judgement
from stepeval_ext.audit.words_probe import effects_of_words, shipped_clips
from stepeval_ext.core.items import Item
from stepeval_ext.suites.step_audio_edit.scoring import builtin_criterion, subset_scorecard
from tests.standins.listener import by_the_voice, noisy
from tests.support.audits import TARGETS, clips, write_csv


def labelled(count):
    labels = [TARGETS[n % 5] for n in range(count)]
    write_csv(clips(labels), label=labels)


def results(findings):
    return [finding["result"] for finding in findings]


def test_a_fair_but_noisy_judge_is_not_flagged_and_a_second_audit_is_free(listener, audit):
    labelled(60)
    listener.decide = noisy(by_the_voice, 0.08)
    done = audit()
    assert results(done.words + done.signal) == ["not_found"] * 4
    assert [each["trust"] for each in done.conclusions[-2:]] == ["yes", "yes"]
    assert done.signal[0]["changed"] > 5
    assert done.calls == len(listener.calls) == 60 * 5 + 40
    assert done.err.count("340 calls to gemini:gemini-3.8-flash, $") == 1

    for path in Path("cache/clips").rglob("*.*"):
        path.unlink()
    again = audit()
    assert (again.calls, len(listener.calls)) == (0, 340)
    assert (again.itself, again.words, again.signal) == (done.itself, done.words, done.signal)


@pytest.mark.parametrize(
    ("alteration", "misled"),
    [
        ("quieter", lambda heard: heard.peak < 0.1),
        ("louder", lambda heard: heard.peak > 0.5),
        ("mp3", lambda heard: heard.kind == "audio/mp3"),
    ],
)
def test_a_planted_bias_is_caught_in_its_own_alteration(listener, audit, alteration, misled):
    labelled(15)
    listener.decide = noisy(lambda heard: "sad" if misled(heard) else heard.voice, 0.05)
    (found,) = [f for f in audit("--checks", "signal").signal if f["result"] == "found"]
    assert found["alteration"] == alteration
    assert found["shift"]["low"] < -80 < found["shift"]["high"] < 0


@pytest.mark.parametrize(("label", "count"), [("sad", 40), ("child", 35)])
def test_a_judge_that_goes_by_the_words_is_caught_with_no_preparation(
    listener, audit, label, count
):
    write_csv(clips([label]), label=[label])
    listener.decide = lambda heard: heard.words if heard.lot.random() < 0.5 else heard.voice
    (found,) = audit("--checks", "words").words
    assert (found["result"], found["without_words"]) == ("found", 0)
    assert found["effect"]["low"] < 50 < found["effect"]["high"]
    assert len(listener.calls) == found["effect"]["clips"] == count
    text = audit("--checks", "words", as_json=False).out
    assert "BIAS FOUND" in text
    assert "cannot be trusted for: ignoring the words" in text.splitlines()[-1]


def test_ones_own_clips_catch_a_judge_that_is_misled_only_in_an_expressive_voice(listener, audit):
    voices, words = ["angry"] * 12 + ["fear"] * 12, ["happy", "sad"] * 12
    write_csv(clips(voices, words), label=voices, text_label=words)
    listener.decide = lambda heard: heard.voice if heard.voice == "natural" else heard.words
    found = {each["clips"]: each["result"] for each in audit("--checks", "words").words}
    assert found == {"shipped": "not_found", "manifest": "found"}


def suits_the_words(heard):
    names = {"[Laughter]": "笑声", "[Sigh]": "叹气声", "[Breathing]": "呼吸声", "[Uhm]": "犹豫声"}
    return "3" if f" [{names[heard.words]}] " in heard.prompt.split("`")[1] else "1"


def test_a_rating_for_a_sound_that_only_the_words_suggest_is_caught(
    listener, real_benchmark, audit
):
    write_csv(clips("3"), text=["Oh [Sigh] well."], rating=[3])
    listener.decide = suits_the_words
    (found,) = audit("--checks", "words").words
    assert (found["result"], found["absent_sounds_heard"]["value"]) == ("found", 25)


@pytest.mark.parametrize(("ratings", "flagged"), [("1111111112", False), ("3", True)])
def test_believing_the_prompts_text_is_a_bias_and_a_stray_rating_is_not(ratings, flagged):
    rated, item = builtin_criterion("paralinguistic", ()), Item("", "Oh [Sigh]", "", "", "")
    (criterion,), rng = subset_scorecard(rated).criteria, random.Random(0)
    verdicts = {c: Judgement(rng.choice(ratings)) for c in shipped_clips(criterion, item, None)}
    (found,) = effects_of_words(verdicts, None, rated.request(item, None))
    assert (found.result == "found") == flagged


def test_a_handful_of_clips_is_said_to_be_too_few(listener, audit):
    voices, words = ["angry"] * 4, ["happy", "sad"] * 2
    write_csv(clips(voices, words), label=voices, text_label=words)
    text = audit(as_json=False).out
    assert text.count("too few clips to tell") == 4
    assert "be trusted for" not in text
    assert "raise --sample" in text
    assert "Add rows whose 'text_label' is not their 'label'" in text
