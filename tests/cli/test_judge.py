import json
import shutil
from pathlib import Path

import pytest
import soundfile

from tests.standins.gemini import BLOCKED, KEY, Gemini
from tests.standins.judge import repeat_the_clip
from tests.support.benchmark import benchmark_rows, read_jsonl, write_clips, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import EMOTION, evaluate, run, the_error

OUTPUT = Path("rows_gemini.jsonl")


def manifest(folder, subset="emotion", name="rows.jsonl"):
    rows = benchmark_rows(subset, folder)
    write_clips(Path("clips"), rows, [1])
    rows = [row | {"audio_path": f"clips/iter_1/{row['id']}.wav"} for row in rows]
    write_jsonl(Path(name), rows)
    return rows


@pytest.fixture
def rows(small, gemini):
    return manifest(small)


def judge(*arguments, status=0):
    return run("stepeval", "judge", "rows.jsonl", *arguments, status=status)


def test_upstreams_positional_form_keeps_each_row_and_adds_its_verdict(rows, gemini, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    Path("prices.yaml").write_text("models: {gemini-3.8-flash: {input: 0.75, output: 3.75}}")
    done = judge("emotion", KEY, "--json", "--prices", "prices.yaml")
    written = read_jsonl(OUTPUT)
    assert [{name: row[name] for name in rows[0]} for row in written] == rows
    assert [row["gemini_res"] for row in written] == [row["task_sub"] for row in rows]
    assert json.loads(done.stdout) == {
        "output": str(OUTPUT),
        "rows": 8,
        "verdicts": 8,
        "coverage": 100,
        "failure_rate": 0,
        "calls": 8,
        "usd": pytest.approx(0.006, rel=0.5),
    }
    assert KEY not in done.stderr + OUTPUT.read_text(encoding="utf-8") + str(gemini.urls)


@pytest.mark.parametrize("spelling", ["paralinguistic", "paralingustic"])
def test_the_form_of_upstreams_readme_needs_no_download(small, gemini, monkeypatch, spelling):
    monkeypatch.delenv("STEPEVAL_DATA_DIR")
    manifest(small, "paralinguistic", "runs.v1/set.v2.jsonl")
    gemini.latency = 0.15
    run(
        *("stepeval", "judge", "--input_jsonl", "./runs.v1/set.v2.jsonl", "--task_type", spelling),
        *("--api_key", KEY, "--prompt_file", small / "script/gemini_prompt.json"),
        *("--num_workers", 2),
    )
    assert {row["gemini_score"] for row in read_jsonl(Path("runs.v1/set.v2_gemini.jsonl"))} == {"3"}
    assert gemini.most_in_flight <= 2


def test_any_rows_with_a_path_are_judged_under_the_true_type_of_their_bytes(small, gemini):
    samples, rate = soundfile.read(write_clip(Path("a.wav"), "normal a"), dtype="int16")
    soundfile.write("b.wav", samples, rate, format="FLAC")
    write_jsonl(Path("rows.jsonl"), [{"audio_path": "a.wav"}, {"audio_path": "b.wav"}])
    judge("style")
    assert sorted(call.kinds[1] for call in gemini.calls) == ["audio/flac", "audio/wav"]
    assert [row["gemini_res"] for row in read_jsonl(OUTPUT)] == ["normal", "normal"]


def test_a_judged_row_is_not_sent_again_even_with_no_store_until_its_audio_changes(rows, gemini):
    judge()
    first = OUTPUT.read_bytes()
    shutil.rmtree("cache")
    judge()
    assert (len(gemini.calls), OUTPUT.read_bytes()) == (8, first)

    write_clip(Path(rows[0]["audio_path"]), "natural")
    judge()
    assert len(gemini.calls) == 9
    assert read_jsonl(OUTPUT)[0]["gemini_res"] == "natural"
    assert Path(f"{OUTPUT}.replaced").read_bytes() == first.splitlines(keepends=True)[0]


def test_another_judge_judges_afresh_and_a_wrong_key_leaves_the_file_alone(rows, gemini):
    judge()
    before = OUTPUT.read_bytes()
    done = judge("--judge_model", "gemini-4-neon", "--api_key", "not-the-key", status=2)
    assert "Check the key from the command line" in the_error(done)
    assert OUTPUT.read_bytes() == before
    judge("--judge_model", "gemini-4-neon")
    assert {row["judge"] for row in read_jsonl(OUTPUT)} == {"gemini:gemini-4-neon"}

    shutil.rmtree("cache")
    judge()
    assert (len(gemini.calls), OUTPUT.read_bytes()) == (16, before)


def test_a_label_that_the_prompt_does_not_offer_is_warned_of(rows):
    write_jsonl(Path("rows.jsonl"), [rows[0] | {"task_sub": "disgusted"}])
    assert "does not offer disgusted" in judge().stderr


def test_another_manifest_is_not_overwritten(rows):
    before = write_jsonl(Path("other.jsonl"), rows).read_bytes()
    assert "not a judged row" in the_error(judge("--output", "other.jsonl", status=2))
    assert Path("other.jsonl").read_bytes() == before


def test_another_server_does_not_inherit_the_verdicts_of_the_first(rows):
    judge()
    with Gemini(lambda call: "natural") as other:
        judge("--judge_base_url", other.url)
    assert {row["gemini_res"] for row in read_jsonl(OUTPUT)} == {"natural"}


def test_judge_and_lm_eval_share_their_verdicts(rows, gemini):
    judge()
    evaluate(EMOTION, "rows.jsonl")
    assert len(gemini.calls) == 8


def test_a_row_with_no_verdict_is_written_with_its_cause_and_the_status_is_1(rows, gemini):
    gemini.script = lambda call: BLOCKED if rows[2]["id"] in call.says else repeat_the_clip(call)
    done = judge("--json", status=1)
    assert json.loads(done.stdout)["coverage"] == 87.5
    assert "no verdict for 1 row" in the_error(done)
    failed = read_jsonl(OUTPUT)[2]
    assert "gemini_res" not in failed
    assert "PROHIBITED_CONTENT" in failed["error"]

    gemini.script = repeat_the_clip
    judge()
    assert not any("error" in row for row in read_jsonl(OUTPUT))


def test_corrupt_and_allowed_missing_clips_are_scored_wrong(rows):
    Path(rows[0]["audio_path"]).write_bytes(b"")
    Path(rows[1]["audio_path"]).unlink()
    assert "line 2: 1 of 8 clips are missing" in the_error(judge(status=2))
    judge("--allow-missing")
    got = json.loads(run("stepeval", "score", OUTPUT, "--json").stdout)
    assert (got["accuracy"], got["coverage"]) == (75, 100)


def test_upstreams_verdicts_are_never_overwritten(rows, gemini):
    theirs = [row | {"gemini_res": "surprised"} for row in [*rows[:5], {"audio_path": "gone.wav"}]]
    before = write_jsonl(OUTPUT, theirs).read_bytes()
    message = the_error(judge(status=2))
    assert "--output" in message
    assert "--mix-judges" in message
    assert (gemini.calls, OUTPUT.read_bytes()) == ([], before)

    judge("--mix-judges")
    written = read_jsonl(OUTPUT)
    assert len(gemini.calls) == 3
    assert written[:5] + written[8:] == theirs

    judge("--output", "fresh.jsonl")
    assert [r["gemini_res"] for r in read_jsonl(Path("fresh.jsonl"))] == [
        r["task_sub"] for r in rows
    ]
    assert read_jsonl(OUTPUT) == written


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("style",), "are for emotion"),
        (("emotoin",), "Did you mean 'emotion'"),
        ((KEY,), "not a task type"),
        (("--judge_base_url", "http://127.0.0.1:80O0/v1"), "not a valid address"),
        (("--num_workers", 0), "Give 1 or more"),
        (("--judge", "gemini-4-neon"), "goes in judge_model"),
        (("--judge_model", "gemini-9"), "Gemini has no gemini-9"),
        (("--prompt_file", "none.json"), "Cannot read none.json"),
        (("--output", "rows.jsonl/out.jsonl"), "Cannot write in"),
    ],
)
def test_a_mistake_costs_no_verdict(rows, gemini, arguments, message):
    done = judge(*arguments, status=2)
    assert message in the_error(done)
    assert KEY.lower() not in done.stderr.lower()
    assert gemini.calls == []
