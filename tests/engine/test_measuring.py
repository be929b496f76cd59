"""`measures=true`, from real speech to the table."""

import json
import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.measures.transcripts import Transcriber
from stepeval_ext.measures.voices import VoiceSimilarity
from tests.support.benchmark import REPOSITORY, benchmark_rows, write_clips, write_jsonl
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    evaluate,
    failures,
    on_files,
    results_in,
    run,
    scores,
    task_record,
    the_error,
)
from tests.support.speech import POLITICS, RELIEF, SMALL_MODELS, WHISPER, clips_of

MEASURES = {"measures": True, **SMALL_MODELS}


def test_wrong_words_keep_accuracy_and_lose_faithful_accuracy(real_benchmark, gemini, extras):
    """Iteration 1 has the wrong words, in another voice."""
    gemini.script = lambda call: '{"emotion": "happy"}'
    row = {"id": "a", "gen_text": RELIEF.text, "task_sub": "happy", "lang": "en"}
    write_jsonl(Path("mine/rows.jsonl"), [row | {"prompt_audio": str(RELIEF.path)}])
    shipped = (REPOSITORY / "tasks/step_audio_edit" / f"{EMOTION}.yaml").read_text()
    Path("mine/mine.yaml").write_text(
        shipped.replace(f"task: {EMOTION}", "task: mine").replace("# rows: my_", "rows: ")
    )
    for iteration, recording in enumerate([RELIEF, POLITICS]):
        Path(f"clips/iter_{iteration}").mkdir(parents=True)
        shutil.copyfile(recording.path, f"clips/iter_{iteration}/a.wav")
    command = [*on_files("mine"), "--include_path", "mine", "--metadata", json.dumps(MEASURES)]
    done = run("lm_eval", *command, "--output_path", "out")
    results = results_in("out")
    got = scores(results, "mine")
    assert (got["accuracy_iter0"], got["faithful_accuracy_iter0"]) == (100, 100)
    assert (got["accuracy"], got["faithful_accuracy"]) == (100, 0)
    assert got["wer_iter0"] < 10
    assert got["wer"] > 80
    assert got["voice_similarity"] < 0.8 < 0.99 < got["voice_similarity_iter0"]
    assert f"asr_model:{WHISPER}|speaker_model:resemblyzer|max_wer:20|" in done.stdout
    assert "political" in task_record(results).outcomes[1].measurements["transcript"]
    assert results["higher_is_better"]["mine"]["wer"] is False


def test_the_same_speaker_is_nearer_than_any_other(test_data, models):
    from stepeval_ext.core.measures import LocalModel, MeasureSpec
    from stepeval_ext.suites.common.criteria import input_clip

    measure = VoiceSimilarity(
        MeasureSpec("voice_similarity", LocalModel("speaker_model", "resemblyzer"))
    )
    reference = input_clip(clips_of(0)[0])
    own, *others = measure.compute([(input_clip(clips_of(n)[1]), reference) for n in range(6)])
    assert own > max(others) + 0.1


@pytest.fixture
def heard(monkeypatch):
    """In place of the models: a clip is heard as its row's text. Lists each batch's size."""
    batches, texts = [], {}

    def transcribe(self, batch):
        batches.append(len(batch))
        return [texts[clip.path.stem] for clip, _ in batch]

    monkeypatch.setattr(Transcriber, "compute", transcribe)
    monkeypatch.setattr(VoiceSimilarity, "compute", lambda self, batch: [0.5] * len(batch))
    return batches, texts


def test_measurements_are_batched_and_stored_and_the_papers_metrics_stay(
    emotion_rows, gemini, heard, models, monkeypatch
):
    batches, texts = heard
    texts |= {row["id"]: row["gen_text"] for row in emotion_rows} | {emotion_rows[0]["id"]: ""}
    plain = scores(evaluate(EMOTION), EMOTION)
    got = scores(evaluate(EMOTION, settings=MEASURES), EMOTION)
    assert got.items() >= plain.items()
    assert (got["wer"], got["faithful_accuracy"], got["voice_similarity"]) == (12.5, 87.5, 0.5)
    assert (batches, len(gemini.calls)) == ([16], 16)

    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    lenient = scores(evaluate(EMOTION, settings=MEASURES | {"max_wer": 100}), EMOTION)
    assert (lenient["faithful_accuracy"], batches) == (100, [16])

    alone = evaluate(EMOTION, settings=MEASURES | {"judge": "skip"})
    assert {name.split("_")[0] for name in scores(alone, EMOTION)} == {
        "wer",
        "voice",
        "coverage",
        "failure",
    }
    assert "max_wer" not in str(task_record(alone).signature)


def test_tags_are_no_part_of_the_reference_and_a_failed_clip_has_the_worst(
    small, gemini, heard, models
):
    rows = benchmark_rows("paralinguistic", small)
    heard[1].update({row["id"]: row["gen_text"].replace(row["task_sub"], "") for row in rows})
    write_clips(Path("clips"), rows, [1])
    Path(f"clips/iter_1/{rows[0]['id']}.wav").write_bytes(b"")
    got = scores(evaluate(PARALINGUISTIC, settings=MEASURES), PARALINGUISTIC)
    assert (got["wer"], got["faithful_accuracy"]) == (12.5, 87.5)
    assert got["voice_similarity"] == 0.5 * 7 / 8


def test_a_clip_that_cannot_be_measured_is_left_out_alone(emotion_rows, gemini, heard, models):
    heard[1].update({row["id"]: row["gen_text"] for row in emotion_rows[1:]})
    with pytest.raises(IncompleteError, match=r"coverage of 87\.5%"):
        evaluate(EMOTION, settings=MEASURES)
    results = evaluate(EMOTION, settings=MEASURES | {"min_coverage": 0})
    assert failures(results) == {"could not be measured": 2}
    counts = {name: score.clips for name, score in task_record(results).scores.items()}
    assert (counts["accuracy"], counts["wer"]) == (8, 7)


def test_without_the_extra_no_call_is_paid(emotion_rows, gemini):
    done = run("lm_eval", *on_files(EMOTION), "--metadata", '{"measures": true}', status=2)
    assert "pip install '.[measures]'" in the_error(done)
    assert gemini.urls == []


def test_a_model_that_cannot_be_had_is_found_before_any_call(emotion_rows, gemini, models):
    with pytest.raises(IncompleteError, match="speaker_model=no/model"):
        evaluate(EMOTION, settings=MEASURES | {"speaker_model": "no/model"})
    assert gemini.calls == []
