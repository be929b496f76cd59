"""The real `lm_eval` command, on real rows, against the stand-in."""

import hashlib
import json
import shutil
from pathlib import Path

import lm_eval
import pytest

from stepeval_ext.io.records import read_record
from tests.standins.gemini import BAD_KEY, KEY, SPENT_DAY, Error
from tests.standins.judge import repeat_the_clip
from tests.support.benchmark import (
    ITERATIONS,
    benchmark_rows,
    read_jsonl,
    write_clips,
    write_jsonl,
)
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    STYLE,
    on_files,
    results_in,
    run,
    scores,
    the_error,
)


@pytest.fixture
def clips(small):
    for subset, iterations in ITERATIONS.items():
        write_clips(Path("clips"), benchmark_rows(subset, small), iterations)


def improving(row, iteration):
    """Right for the first 10, 20, 30 and 40 of each 50 texts; Chinese gets 5 more."""
    right = row["position"] < 10 * (iteration + 1) + 5 * (row["lang"] == "zh")
    return row["task_sub"] if right else "natural"


def test_a_whole_task_gives_the_papers_scores_and_a_second_run_makes_no_call(benchmark, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion", benchmark), [0, 3], improving)
    first = run("lm_eval", *on_files(EMOTION), "--output_path", "out")
    assert len(gemini.calls) == 4007  # the last texts all get one verdict, so the judge is checked
    assert gemini.most_in_flight > 1
    got = scores(results_in("out/clips"), EMOTION)
    papers = (name for name in got if "stderr" not in name and "upstream" not in name)
    assert {name: got[name] for name in papers} == {
        "accuracy": 85,
        "accuracy_iter0": 25,
        "accuracy_iter3": 85,
        "accuracy_en": 80,
        "accuracy_zh": 90,
        "coverage": 100,
        "failure_rate": 0,
    }
    # All four speakers agree on each text, so there are 500 observations here, not 2,000.
    assert got["accuracy_stderr"] == pytest.approx(100 * ((0.16 + 0.09) / 2 / 490) ** 0.5, rel=0.02)
    assert "| zh       | 30.0 ± 2.9 | 90.0 ± 1.9 |" in first.stdout
    assert results_in("out")["stepeval"]["signatures"][EMOTION] in first.stdout

    run("lm_eval", *on_files(EMOTION), "--output_path", "again")
    assert len(gemini.calls) == 4007
    assert scores(results_in("again"), EMOTION) == got


def test_requests_are_the_papers_and_the_key_is_in_no_url_log_or_file(
    real_benchmark, gemini, test_data, tmp_path
):
    for subset, iterations in ITERATIONS.items():
        write_clips(Path("clips"), benchmark_rows(subset), iterations)
    options = "-o", "out", "-s", "--verbosity", "DEBUG", "--limit", 8
    done = run("lm_eval", *on_files("step_audio_edit"), *options)
    known = json.loads((test_data / "cases/upstream/prompt-sha256.json").read_bytes())
    assert len(gemini.calls) == 80
    for call in gemini.calls:
        prompt = hashlib.sha256(call.prompt.encode()).hexdigest()
        assert call.kinds == ["text", "audio/wav"]
        config = call.body.pop("generation_config", {})
        assert call.body == {}
        if prompt in known["paralinguistic"].values():
            assert config == {}
        else:
            assert prompt in (known["emotion"], known["style"])
            assert config == {"response_mime_type": "application/json"}
    assert all(url.endswith("/models/gemini-3.8-flash:generateContent") for url in gemini.urls)
    assert KEY not in done.stdout + done.stderr
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]

    results = results_in("out")
    assert scores(results, STYLE)["accuracy"] == 100
    assert scores(results, PARALINGUISTIC)["paralinguistic_score_iter1"] == 3
    assert "paralinguistic_score_iter2" not in scores(results, PARALINGUISTIC)
    sample = read_jsonl(next(Path("out/clips").glob(f"samples_{STYLE}_*.jsonl")))[0]
    assert sample["accuracy_iter2"] == 100
    last = json.loads(sample["filtered_resps"][0])[-1]
    assert last["verdicts"]["verdict"]["reply"] == json.dumps({"style": sample["target"]})


def test_limit_40_takes_one_row_of_each_speaker_and_label(benchmark, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion", benchmark), [None])
    run("lm_eval", *on_files(EMOTION), "--limit", 40, "--output_path", "out")
    (task,) = read_record(next(Path("out/clips").glob("record_*"))).tasks
    assert len(gemini.calls) == len({(item.speaker, item.label) for item in task.items}) == 40
    assert len({item.text for item in task.items}) == 40
    assert not [name for name in scores(results_in("out"), EMOTION) if "iter" in name]


def test_samples_keep_their_numbers_in_any_order(clips, gemini):
    run("lm_eval", *on_files(EMOTION), "-o", "all", "-s")
    chosen = json.dumps({EMOTION: [5, 0, 5]})
    run("lm_eval", *on_files(EMOTION), "-o", "some", "-s", "--samples", chosen)
    ids = {
        name: {s["doc_id"]: s["doc"]["id"] for s in read_jsonl(next(Path(name).rglob("samples*")))}
        for name in ("all", "some")
    }
    assert ids["some"] == {0: ids["all"][0], 5: ids["all"][5]}


def test_predict_only_lists_clips_and_needs_no_key(clips):
    run("lm_eval", *on_files(EMOTION), "--predict_only", "--output_path", "out")
    samples = read_jsonl(next(Path("out").rglob("samples*")))
    assert len(samples) == 8
    assert Path(json.loads(samples[0]["resps"][0][0])[3]["clip"]["path"]).parent.name == "iter_3"
    assert "accuracy" not in scores(results_in("out"), EMOTION)


def test_flags_beside_a_config_keep_its_other_keys(clips, gemini, monkeypatch):
    monkeypatch.setenv("STEPEVAL_JUDGE_MODEL", "gemini-3.8-flash")
    Path("run.yaml").write_text(
        f"tasks: [{EMOTION}]\nmodel_args: {{system: files, path: elsewhere, name: v2}}\n"
        f"metadata: {{judge_model: gemini-4-neon, {EMOTION}.iters: [1]}}\noutput_path: out\n"
    )
    flags = "--model_args", "path=clips", "--metadata", '{"iters": "0:2"}'
    run("lm_eval", "--config", "run.yaml", *flags)
    assert {call.model for call in gemini.calls} == {"gemini-4-neon"}
    assert {call.says[-1] for call in gemini.calls} == {"0", "2"}
    assert scores(results_in("out/v2"), EMOTION)["accuracy"] == 100


@pytest.mark.parametrize(
    ("name", "model"), [("paper", "gemini-2.5-pro"), ("quick", "gemini-3.8-flash")]
)
def test_the_shipped_configs_run_from_any_folder(clips, gemini, name, model):
    shutil.move("clips", "gen_audio")
    run("lm_eval", "--config", f"configs/{name}.yaml")
    assert {call.model for call in gemini.calls} == {model}
    assert set(results_in(f"runs/{name}")["stepeval"]["signatures"]) == {
        EMOTION,
        STYLE,
        PARALINGUISTIC,
    }


def test_lm_evals_own_caches_never_hand_one_systems_clips_to_another(small, gemini, monkeypatch):
    monkeypatch.setenv("LM_HARNESS_CACHE_PATH", "requests")
    rows = benchmark_rows("emotion", small)
    write_clips(Path("good"), rows, [0])
    write_clips(Path("bad"), rows, [0], lambda row, iteration: "natural")
    caches = "--use_cache", "responses", "--cache_requests", "true"
    for name, accuracy in (("good", 100), ("bad", 0)):
        run("lm_eval", *on_files(EMOTION, name), *caches, "--output_path", "out")
        assert scores(results_in(f"out/{name}"), EMOTION)["accuracy"] == accuracy


def test_simple_evaluate_needs_no_set_up_and_keeps_settings_from_model_arguments(clips, gemini):
    results = lm_eval.simple_evaluate(
        model="stepeval",
        model_args="system=files,path=clips,name=mine",
        tasks=[EMOTION],
        metadata={"iters": [3]},
    )
    assert scores(results, EMOTION)["accuracy_iter3"] == 100
    assert len(gemini.calls) == 8
    assert read_record(Path(results["stepeval"]["record"])).system == "mine"


def test_low_coverage_fails_with_a_record_and_the_next_run_asks_only_for_the_rest(clips, gemini):
    gemini.script = lambda call: repeat_the_clip(call) if len(gemini.calls) <= 20 else SPENT_DAY
    done = run("lm_eval", *on_files(EMOTION), "--output_path", "out", status=1)
    assert "day's quota is spent" in the_error(done)
    assert "coverage of 62.5%" in the_error(done)
    assert "Run the same command again" in the_error(done)
    assert "accuracy" not in done.stdout
    (task,) = read_record(next(Path("out").rglob("record_*"))).tasks
    assert sum(bool(outcome.verdicts) for outcome in task.outcomes) == 20

    gemini.calls.clear()
    gemini.script = repeat_the_clip
    run("lm_eval", *on_files(EMOTION), "--output_path", "out")
    assert len(gemini.calls) == 12


class TestMistakes:
    """Each gives one message with its cause and its remedy, exit status 2, and no verdict."""

    @pytest.fixture(autouse=True)
    def _no_verdict(self, clips, gemini):
        yield
        assert gemini.calls == []

    def test_no_key(self, monkeypatch):
        monkeypatch.delenv("GEMINI_API_KEY")
        done = run("lm_eval", *on_files(EMOTION), status=2)
        assert "export GEMINI_API_KEY" in the_error(done)
        assert "TRIAL" not in done.stdout

    def test_a_wrong_key(self, monkeypatch):
        monkeypatch.setenv("GOOGLE_API_KEY", "an-old-key-that-outranks-the-right-one")
        done = run("lm_eval", *on_files(EMOTION), status=2)
        assert "Check the key from GOOGLE_API_KEY" in the_error(done)
        assert done.stderr.count(BAD_KEY.message.rstrip(".")) == 1
        assert "an-old-key" not in done.stderr

    def test_clips_missing_from_the_last_task(self):
        missing = sorted(Path("clips/iter_1").glob("[[]*"))[:2]
        for path in missing:
            path.unlink()
        message = the_error(run("lm_eval", *on_files("step_audio_edit"), status=2))
        assert "2 of 16 clips are missing" in message
        assert f"iter_1/{missing[0].stem}" in message
        assert "allow_missing=true" in message

    def test_a_misspelt_setting(self):
        done = run("lm_eval", *on_files(EMOTION), "--metadata", '{"jugde_model": "x"}', status=2)
        assert "'jugde_model' in --metadata. Did you mean 'judge_model'?" in the_error(done)

    def test_a_setting_at_the_top_of_a_config(self):
        Path("run.yaml").write_text("budget_usd: 5")
        done = run("lm_eval", *on_files(EMOTION), "--config", "run.yaml", status=2)
        assert "'budget_usd'" in the_error(done)
        assert "settings go under metadata" in the_error(done)

    def test_a_setting_among_the_model_arguments(self):
        done = run("lm_eval", *on_files(EMOTION, "clips,judge=acoustic"), status=2)
        assert "move it to --metadata" in the_error(done)

    def test_a_broken_manifest_line(self, small):
        rows = benchmark_rows("emotion", small)
        listed = [row | {"audio_path": f"clips/iter_0/{row['id']}.wav"} for row in rows]
        lines = write_jsonl(Path("m.jsonl"), listed).read_bytes().split(b"\n")
        lines[2] = lines[2][:-1]
        Path("m.jsonl").write_bytes(b"\n".join(lines))
        message = the_error(run("lm_eval", *on_files(EMOTION, "m.jsonl"), status=2))
        assert "m.jsonl, line 3: not valid JSON" in message
        assert "Fix that line" in message

    @pytest.mark.parametrize("flag", ["--model_args", "--metadata"])
    def test_a_key_on_the_command_line(self, flag):
        Path("run.yaml").write_text(f"tasks: [{EMOTION}]\n")
        given = json.dumps({"system": "files", "path": "clips", "gemini": KEY})
        done = run("lm_eval", "--config", "run.yaml", flag, given, status=2)
        assert "in the environment: GEMINI_API_KEY" in the_error(done)
        assert KEY not in done.stdout + done.stderr


def test_a_key_that_the_service_echoes_is_written_nowhere(clips, gemini):
    gemini.script = lambda call: Error(403, "PERMISSION_DENIED", f"Consumer '{KEY}' is suspended.")
    done = run("lm_eval", *on_files(EMOTION), "--output_path", "out", status=2)
    assert "Consumer '[key]' is suspended" in the_error(done)
    assert KEY not in next(Path("out").rglob("record_*")).read_text(encoding="utf-8")
