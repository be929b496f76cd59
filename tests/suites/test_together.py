"""A task of each suite in one run, and the commands that read its record."""

import re
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.measures.aesthetics import Aesthetics
from stepeval_ext.measures.transcripts import Transcriber
from stepeval_ext.measures.voices import VoiceSimilarity
from tests.standins.judge import repeat_the_clip
from tests.support.benchmark import benchmark_rows, write_clips, write_jsonl
from tests.support.boards import apart, board
from tests.support.commands import EMOTION, evaluate, record_of
from tests.support.instructed import MUSIC, SPEECH, hears_what_the_clip_says, write_sound
from tests.support.records import stepeval

SEED, ROLE = "seed_tts_en", "audiorole"
TEXTS = [f"Take the {colour} one." for colour in "red green blue black white grey pink tan".split()]
FIELDS = {
    SEED: {"voice_audio": "voice.wav"},
    ROLE: {"character": "Ann", "voice_audio": "voice.wav", "question_audio": "voice.wav"}
    | {"context": "A shop."},
    SPEECH: {"description": "Sad.", "emotion": "sad"},
    MUSIC: {"description": "Jazz.", "genre": "jazz"},
}


@pytest.fixture
def run_all(small, gemini, quick_retries, monkeypatch):
    """The real models have their own tests. These go by a clip's file name and folder."""

    def is_good(clip):
        return "good" in clip.path.parts[-3:]

    def transcribe(self, batch):
        return [TEXTS[int(clip.path.stem)] if is_good(clip) else "No." for clip, _ in batch]

    def compare(self, batch):
        return [0.75 if is_good(clip) or SEED in clip.path.parts else 0.25 for clip, _ in batch]

    def judge(call):
        if "role-play" in call.prompt:
            return '{"reason": "It fits.", "score": 2}'
        return (hears_what_the_clip_says if "Its keys" in call.prompt else repeat_the_clip)(call)

    gemini.script = judge
    for measure in (Transcriber, VoiceSimilarity, Aesthetics):
        monkeypatch.setattr(measure, "fetch", lambda self: None)
    monkeypatch.setattr(Transcriber, "compute", transcribe)
    monkeypatch.setattr(VoiceSimilarity, "compute", compare)
    monkeypatch.setattr(Aesthetics, "compute", lambda self, batch: [{"PQ": 7}] * len(batch))
    write_sound("voice.wav", "the prompt")
    for task, fields in FIELDS.items():
        rows = [{"id": str(n), "text": text, **fields} for n, text in enumerate(TEXTS)]
        write_jsonl(Path(f"{task}.jsonl"), rows)

    def run(system):
        """Every task has the same ids, in a folder of its own."""
        write_clips(Path(system), benchmark_rows("emotion", small), [0])
        for task in FIELDS:
            for n in range(len(TEXTS)):
                write_sound(f"{system}/{task}/{n}.wav", f"emotion=sad,genre=jazz,{task}{system}{n}")
        settings = {f"{task}.manifest": f"{task}.jsonl" for task in FIELDS}
        tasks = ",".join([EMOTION, *FIELDS])
        results = evaluate(tasks, system, settings=settings | {"speaker_model": "resemblyzer"})
        Path("runs", system).mkdir(parents=True)
        Path("runs", system, "record_1.json").write_bytes(
            Path(results["stepeval"]["record"]).read_bytes()
        )
        return {
            (task.name, name): task.scores[name].value
            for task in record_of(results).tasks
            for name in task.headline
        }

    return run


def test_one_run_of_every_suite_is_reported_ranked_and_gated(run_all):
    good = {
        (EMOTION, "accuracy"): 100,
        (SEED, "wer"): 0,
        (SEED, "voice_similarity"): 0.75,
        (ROLE, "ap"): 0.25,
        (SPEECH, "wer"): 0,
        (MUSIC, "control_accuracy"): 100,
    }
    worse = {(SEED, "wer"): 100, (ROLE, "ap"): 0.75, (SPEECH, "wer"): 100}
    assert run_all("good") == pytest.approx(good)
    assert run_all("bad") == pytest.approx(good | worse)

    report = stepeval("report", "runs/good", "-o", "report.html", "--link-audio", "--json").json
    assert (report["warnings"], report["clips"]["playable"]) == ([], 5 * 8)
    scores = Path("report.html").read_text(encoding="utf-8").partition('aria-label="Scores"')[2]
    shown = set(re.sub("<[^>]*>", " ", scores.partition("</section>")[0]).split())
    assert shown >= {name for pair in good for name in pair}
    assert shown >= {"aq", "cq", "cp", "ap_by_character", "emotion_accuracy", "genre_accuracy"}

    ranked = board()
    assert apart(ranked) == []
    assert {
        (each["task"], each["metric"]): [s["system"] for s in each["systems"] if s["rank"] == 1]
        for each in ranked["rankings"]
    } == {key: ["good"] if key in worse else ["bad", "good"] for key in good}

    def failed(run, baseline, status):
        gate = stepeval("gate", run, "--baseline", baseline, "--json", status=status).json
        return {(c["task"], c["metric"]) for c in gate["checks"] if c["status"] == "failed"}

    assert failed("runs/bad", "runs/good", status=1) == worse.keys()
    assert failed("runs/good", "runs/bad", status=0) == set()


@pytest.mark.parametrize("task", [ROLE, SPEECH])
def test_one_manifest_for_several_tasks_names_the_task_that_cannot_read_it(task):
    Path("meta.lst").write_text("a|Hello.")
    with pytest.raises(InputError, match=rf"meta\.lst has no column.* {task}\.manifest=FILE"):
        evaluate(f"{SEED},{task}", ".", settings={"manifest": "meta.lst"})
