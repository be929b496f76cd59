import os
import sys
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.standins.songeval import rate_by_hand, write_checkout
from tests.support.clips import write_clip
from tests.support.commands import evaluate, evaluate_system, failures, scores, task_record
from tests.support.instructed import MUSIC, hears_what_the_clip_says, manifest
from tests.support.records import stepeval

BAND = """
from tests.support.clips import wav_saying

class Band:
    def generate(self, request):
        return wav_saying(request.instruction, seconds=len(request.id) / 2)
"""


def clips(**seconds):
    for name, length in seconds.items():
        write_clip(Path(f"clips/{name}.wav"), name, seconds=length)
    return {"manifest": manifest(*({"id": name} for name in seconds)), "judge": "skip"}


def coherence(results):
    return [o.values.get("songeval_coherence") for o in task_record(results).outcomes]


def test_a_class_is_judged_rated_compared_and_gated(gemini):
    gemini.script = hears_what_the_clip_says
    Path("band.py").write_text(BAND)
    rows = [
        {"id": f"s.{n}", "text": "", "description": f"genre=rock,n={n}", "genre": "Rock music"}
        for n in range(8)
    ]
    checkout = write_checkout()
    settings = {"manifest": manifest(*rows), "songeval": str(checkout)}
    good = evaluate_system(MUSIC, "band.py:Band", settings | {"songeval_python": sys.prefix})
    found = scores(good, MUSIC)
    assert (found["control_accuracy"], found["genre_accuracy"]) == (100, 100)
    assert (found["songeval_coherence"], found["songeval_naturalness"]) == pytest.approx((2.5, 2.9))

    for row in rows:
        write_clip(Path(f"clips/{row['id']}.wav"), f"genre=jazz,{row['id']}", seconds=1)
    bad = evaluate(MUSIC, settings=settings)
    records = [results["stepeval"]["record"] for results in (good, bad)]
    compared = stepeval("compare", *records, "--json").json
    differences = {each["metric"]: each["difference"] for each in compared["differences"]}
    assert differences["control_accuracy"] == -100
    assert differences["songeval_clarity"] == pytest.approx(-0.5)
    gate = stepeval("gate", records[1], "--baseline", records[0], status=1)
    assert "control_accuracy" in gate.stdout


def test_a_checkouts_ratings_are_stored_until_its_weights_change():
    checkout = write_checkout()
    settings = clips(**{"a.1": 1, "a.2": 2}) | {"songeval": str(checkout)}
    first = evaluate(MUSIC, settings=settings)
    assert coherence(first) == [2, 3]
    (checkout / "runs.log").unlink()
    assert coherence(evaluate(MUSIC, settings=settings)) == [2, 3]
    assert not (checkout / "runs.log").exists()
    (checkout / "ckpt/model.safetensors").write_text("new")
    again = evaluate(MUSIC, settings=settings)
    assert (checkout / "runs.log").exists()
    assert task_record(again).signature != task_record(first).signature


def test_a_clip_that_crashes_songeval_is_listed_and_the_others_are_rated():
    settings = clips(a=1, b=0.15) | {"songeval": str(write_checkout()), "min_coverage": 0}
    results = evaluate(MUSIC, settings=settings)
    assert coherence(results) == [2, None]
    assert failures(results) == {"could not be measured": 1}


def test_a_broken_checkout_costs_no_call(gemini):
    checkout = write_checkout()
    (checkout / "model.py").write_text("import muq")
    write_clip(Path("clips/r0.wav"), "")
    settings = {"manifest": manifest({"genre": "pop"}), "songeval": str(checkout)}
    with pytest.raises(InputError, match=r"No module named 'muq'.*songeval_python"):
        evaluate(MUSIC, settings=settings)
    assert not gemini.calls


def test_a_result_file_goes_by_names_up_to_the_first_dot():
    settings = clips(**{"Song.v1": 1, "歌": 2})
    result = rate_by_hand(write_checkout(), "clips")
    assert coherence(evaluate(MUSIC, settings=settings | {"songeval": str(result)})) == [2, 3]
    os.utime(result, (0, 0))
    with pytest.raises(InputError, match=r"is newer than .* Run SongEval again"):
        evaluate(MUSIC, settings=settings | {"songeval": str(result.parent)})


@pytest.mark.parametrize("limit", [None, 1])
def test_names_that_collide_are_refused(limit):
    settings = clips(**{"a.1": 1, "a.2": 2})
    settings["songeval"] = str(rate_by_hand(write_checkout(), "clips"))
    with pytest.raises(InputError, match=r"'a' could be the rating of .*a\.1\.wav or of .*a\.2"):
        evaluate(MUSIC, settings=settings, limit=limit)


def test_a_result_file_is_never_taken_for_a_classs_clips():
    Path("band.py").write_text(BAND)
    settings = clips(a=1)
    evaluate_system(MUSIC, "band.py:Band", settings, export_dir="./out", predict_only=True)
    settings["songeval"] = str(rate_by_hand(write_checkout(), "out/iter_0"))
    for revision in ({}, {"revision": "not made yet"}):
        with pytest.raises(InputError, match="score that with system=files"):
            evaluate_system(MUSIC, "band.py:Band", settings, **revision)
    assert coherence(evaluate(MUSIC, "out", settings=settings)) == [1.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "rates no clip"),
        ('{"a": {"Coherence": NaN}}', "no Coherence from 1 to 5"),
        ('{"a": {"Coherence": 3}}', "no Musicality"),
        ('{"a": 3}', "no Coherence"),
        (
            '{"b": {"Coherence": 3, "Musicality": 3, "Memorability": 3, "Clarity": 3, '
            '"Naturalness": 3}}',
            "no rating 'a'",
        ),
    ],
)
def test_a_bad_result_file(text, message):
    Path("result.json").write_text(text)
    with pytest.raises(InputError, match=message):
        evaluate(MUSIC, settings=clips(a=1) | {"songeval": "result.json"})
