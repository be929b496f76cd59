import base64
import io
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.report.page.aligned import align_runs
from stepeval_ext.report.page.audio import AudioFileCache
from stepeval_ext.report.page.charts import change, clips_at, confusion_table, grade
from stepeval_ext.report.page.examples import error_groups, files_by_priority
from stepeval_ext.report.runs import read_run
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY
from tests.support.records import saved, task_from
from tests.support.report_pages import (
    HEARD,
    clip_at,
    embedded_in,
    emotion_task,
    outcome_of,
    write_page,
)


def valued(value):
    return Outcome("a", 0, values={"m": value})


def aligned_tasks(*tasks):
    return align_runs(
        [read_run(saved("mine", task, folder=f"run{n}")) for n, task in enumerate(tasks)]
    )


@pytest.mark.parametrize(
    ("higher", "low", "high", "failure", "grades"),
    [
        (True, 1, 3, 1, {1: "wrong", 2: "between", 3: "right"}),
        (False, 1, 3, 3, {1: "right", 2: "between", 3: "wrong"}),
        (False, 0, None, 100, {0: "right", 5: "between", 100: "wrong", 250: "wrong"}),
        (True, 0, None, 0, {0: "wrong", 1000: "between"}),
    ],
)
def test_grades_follow_the_declared_direction_and_range(higher, low, high, failure, grades):
    metric = Metric("m", higher, low, high, failure)
    assert {value: grade(metric, valued(value)) for value in grades} == grades
    assert change(metric, valued(1), valued(2)) == (1 if higher else -1)
    assert change(metric, valued(1), Outcome("a", 0)) is None


def many_mistakes():
    """Thirty right, thirty of one mistake, and one each of three others, which come last."""
    heard = ["happy"] * 30 + ["sad"] * 30 + ["angry", "fear", "neutral"]
    items = [Item(f"{word}{n}", f"text {n}", "en", "ann", "happy") for n, word in enumerate(heard)]
    outcomes = [
        outcome_of(item, n, word, clip_at(f"clips/{n}/{item.id}.wav"))
        for item, word in zip(items, heard, strict=True)
        for n in (0, 1)
    ]
    return task_from(items, outcomes)


def test_the_main_mistakes_come_whole_and_a_rare_one_takes_turns_with_them():
    tasks = aligned_tasks(many_mistakes())
    for n in range(30, 57):
        Path(f"clips/1/sad{n}.wav").unlink()
    order = list(dict.fromkeys(files_by_priority(error_groups(tasks), AudioFileCache())))
    mistakes = "sad57", "sad58", "sad59", "angry60", "fear61", "neutral62"
    first = Counter(file.path.stem for file in order[:13])
    assert [first[name] for name in mistakes] == [2] * 6
    assert len(order) == 126


@pytest.mark.parametrize(("limit", "covered"), [(5000, "[1-3]"), (25000, "4")])
def test_audio_stays_within_its_size_and_says_what_it_covers(limit, covered):
    built = write_page(saved("mine", many_mistakes()), audio_bytes=limit)
    sizes = [len(clip) for clip in embedded_in(built)]
    assert limit - max(sizes) < sum(sizes) <= limit
    assert (built.clips["playable"], built.clips["left_out"]) == (len(sizes), 126 - len(sizes))
    assert re.search(f"cover {covered} of 4 kinds of mistake", built.html.decode())


def one_clip(path):
    data = path.read_bytes()
    item = Item("a", "text", "en", "ann", "sad")
    clip = Clip(path.absolute(), digest_bytes(data), 1, len(data))
    return saved("mine", task_from([item], [outcome_of(item, 0, "sad", clip)]))


def test_an_embedded_clip_keeps_its_pitch_and_level():
    tone = 0.05 * np.sin(2 * np.pi * 440 * np.arange(44100) / 44100)
    soundfile.write("a.flac", np.stack([tone, tone], axis=1), 44100)
    (clip,) = embedded_in(write_page(one_clip(Path("a.flac"))))
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(clip)))
    assert np.abs(np.fft.rfft(samples, rate)).argmax() == 440
    assert samples.std() == pytest.approx(tone.std(), rel=0.1)


def test_a_file_that_is_no_audio_is_not_embedded():
    Path("a.wav").write_text("not audio")
    built = write_page(one_clip(Path("a.wav")))
    assert (embedded_in(built), built.clips["undecodable"]) == ([], 1)


def test_rare_verdicts_share_a_column_and_none_is_lost():
    heard = ["sad"] * 20 + [f"word{n}" for n in range(10)]
    items = [Item(str(n), "text", "en", "ann", "sad") for n in range(30)]
    task = task_from(items, [outcome_of(i, 0, word) for i, word in zip(items, heard, strict=True)])
    (question,) = task.outcomes[0].verdicts
    table = confusion_table(question, ACCURACY, clips_at(aligned_tasks(task)[0].columns[0], 0))
    assert [count.clips for count in table.cells["sad"]] == [20, 1, 1, 1, 1, 1, 1, 4, 0]
    assert table.cells["sad"][-2].verdicts == ["word6", "word7", "word8", "word9"]


def test_one_id_with_another_text_is_another_row():
    task = emotion_task()
    other = replace(task, items=(replace(task.items[0], text="Other words."), *task.items[1:]))
    assert len(aligned_tasks(task, other)[0].rows) == len(HEARD) + 1


def warnings_of(*tasks):
    records = [saved("mine", task, folder=f"run{n}") for n, task in enumerate(tasks)]
    return " ".join(write_page(*records, audio_bytes=0).warnings)


def test_a_metrics_own_options_matter_only_if_both_runs_have_it():
    wer = Metric("wer", False, 0, None, 100, options=("asr",))
    tiny, large = (
        emotion_task(metrics=(ACCURACY, wer), signed={"metric_options": {"asr": model}})
        for model in ("tiny", "large")
    )
    assert "not comparable" not in warnings_of(emotion_task(), tiny)
    assert re.search(
        "signatures of A and B do not agree.*asr.*tiny.*large", warnings_of(tiny, large)
    )


def test_runs_of_other_rows_or_iterations_are_told_apart():
    whole = emotion_task()
    short = task_from(whole.items[:1], whole.outcomes[:1])
    assert aligned_tasks(whole, short)[0].initial_iteration == 0
    warnings = warnings_of(whole, short)
    assert "A and B have 1 row in common" in warnings
    assert "A and B end at different iterations." in warnings
    unnumbered = task_from(whole.items[:1], [replace(whole.outcomes[0], iteration=None)])
    assert "and share none" in warnings_of(whole, unnumbered)
