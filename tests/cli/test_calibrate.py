from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Metric, Outcome, Verdict
from stepeval_ext.stats.calibration import cross_val_predict
from stepeval_ext.suites.critique.weights import CAPTION_METRICS, Formula, read_calibration
from tests.support import releases
from tests.support.listening_runs import answer, make
from tests.support.records import saved, stepeval, task_of

NAMES = [name for name in CAPTION_METRICS if "fense" not in name]
PLANTED = {
    "edit_score": Formula(-2, dict(zip(NAMES, [0.5, 1, 3, 0, -1, 0], strict=True))),
    "faith_score": Formula(-1, dict(zip(NAMES, [0, -1, 0, 0, 2, 1.5], strict=True))),
}


def simulate(rows=120):
    """Three systems' runs, in which each original has two edits, and their ratings."""
    random, lines = np.random.default_rng(0), ["id,system,effectiveness,preservation"]
    items = [
        Item(f"e{n}", "", "", "", "add", inputs={"original": Clip(Path(), str(n // 2), 1, 1)})
        for n in range(rows)
    ]
    metrics = tuple(Metric(name, True, 0, 1, 0) for name in NAMES)
    for skill, system in enumerate("abc", start=1):
        outcomes = []
        for item in items:
            values = dict(zip(NAMES, random.beta(skill, 2, 6).tolist(), strict=True))
            verdicts = {"critique": Verdict("", "", "")}
            outcomes.append(Outcome(item.id, None, verdicts=verdicts, values=values))
            rated = [1 + 4 * each(values) + random.normal(0, 0.05) for each in PLANTED.values()]
            lines.append(f"{item.id},{system},{min(5, rated[0]):.2f},{min(5, rated[1]):.2f}")
        task = task_of(items, {None: [0] * rows}, "audio_edit_critique")
        saved(system, replace(task, metrics=metrics, outcomes=tuple(outcomes)))
    Path("ratings.csv").write_text("\n".join(lines) + "\n")


def test_planted_weights_are_recovered():
    simulate()
    printed = stepeval("calibrate", *"abc", "--ratings", "ratings.csv", "-o", "w.json", "--json")
    written = read_calibration(Path("w.json"))
    assert printed.json["signature"] == written.name
    for score, planted in PLANTED.items():
        assert written.scores[score].weights == pytest.approx(planted.weights, abs=0.1)
        assert written.scores[score].bias == pytest.approx(planted.bias, abs=0.1)
        fit = printed.json["scores"][score]
        assert (fit["clips"], fit["sources"]) == (360, 60)
        ours, default = fit["agreement"]["calibrated"], fit["agreement"]["default"]
        assert ours["by_clip"]["linear"] > 0.99 > default["by_clip"]["linear"]
        assert ours["by_system"]["rank"] == pytest.approx(1)


def test_listening_tests_give_the_same_weights_as_a_file_of_their_ratings():
    releases.unpack(releases.STORED / "6c05fdd")
    ratings = {}
    for aspect, step in (("effectiveness", 2), ("preservation", 3)):
        key, _ = make("out/measured", "--kind", "mos", "--aspect", aspect, folder=aspect)
        assert all(trial.prompt.reference and trial.prompt.text for trial in key.trials)
        own = ratings[aspect] = {t.item_id: 1 + n * step % 4 for n, t in enumerate(key.trials)}
        strict, mild = (lambda t, more=more, own=own: own[t.item_id] + more for more in (0, 1))
        answer(key, aspect, strict=strict, mild=mild)
    means = [
        f"{row},{x + 0.5},{ratings['preservation'][row] + 0.5}"
        for row, x in ratings["effectiveness"].items()
    ]
    Path("means.csv").write_text("\n".join(["id,effectiveness,preservation", *means]))

    def calibrated(*sources, status=0, output="w.json"):
        flags = [part for source in sources for part in ("--ratings", source)]
        return stepeval("calibrate", "out/measured", *flags, "-o", output, "--json", status=status)

    from_tests, from_file = calibrated(*ratings).json, calibrated("means.csv").json
    assert from_tests["signature"] == from_file["signature"]
    assert 0 < from_tests["scores"]["faith_score"]["listeners_alpha"]["value"] < 1
    assert from_file["scores"]["faith_score"]["listeners_alpha"] is None
    assert (
        "one of the inputs" in calibrated(*ratings, output="preservation/key.json", status=2).stderr
    )
    make("out/measured", "--kind", "mos", "--tasks", "my_audio_edit_critique", "--clips", 2)
    assert "were asked for qmos" in calibrated("test", status=2).stderr


def test_a_groups_ratings_do_not_reach_its_own_scores():
    random = np.random.default_rng(0)
    features, targets, groups = random.random((40, 3)), random.random(40), np.arange(40) // 4
    before = cross_val_predict(features, targets, groups)
    after = cross_val_predict(features, np.where(groups == 0, 1, targets), groups)
    assert (before == after)[groups == 0].all()
    assert (before != after).any()


@pytest.mark.parametrize(
    ("row", "message"), [("e0,a,7,1", "--scale"), ("e0,z,1,1", "a, b"), ("e0,a,1,1", "at least 21")]
)
def test_bad_ratings_are_refused(row, message):
    simulate(rows=4)
    Path("ratings.csv").write_text(f"id,system,effectiveness,preservation\n{row}\n")
    assert message in stepeval("calibrate", *"ab", "--ratings", "ratings.csv", status=2).stderr
