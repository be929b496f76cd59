"""EmergentTTS-Eval through the commands. The prompts are our own, in the form of upstream's."""

import io
import shutil
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from stepeval_ext import score_clips
from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.suites.emergent_tts import prompts
from tests.standins.downloads import FileServer
from tests.standins.openai import KEY, OpenAI
from tests.support.boards import board
from tests.support.clips import wav_saying
from tests.support.commands import (
    evaluate,
    evaluate_system,
    on_files,
    results_in,
    run,
    scores,
    task_record,
)
from tests.support.emergent import (
    TASK,
    prefers_the_better,
    prefers_the_first,
    reply,
    rows_of,
    write_copy,
    write_system,
)
from tests.support.listening_runs import answer, best, make
from tests.support.making import SPEAKER, logged
from tests.support.records import stepeval

JUDGE_ONLY = {"skip_metrics": "wer"}


def judged(path="clips", arguments=None, limit=None, **settings):
    return evaluate(TASK, path, arguments, settings=JUDGE_ONLY | settings, limit=limit)


def saved_run(name, qualities):
    write_system(name, qualities)
    Path("runs", name).mkdir(parents=True)
    record = judged(name, {"allow_missing": True})["stepeval"]["record"]
    shutil.copy(record, Path("runs", name, "record_1.json"))
    return f"runs/{name}"


def test_the_request_has_the_fetched_prompts_and_upstreams_options(judge, monkeypatch):
    text = ' "No," {0} \\1 {{{text_category}}} '
    write_copy([rows_of(1)[0] | {"text_to_synthesize": text}])
    write_system("clips", [7], rate=24000)
    hashes = {"prompts.py": digest_bytes(Path("copy/prompts.py").read_bytes())}
    Path("github").mkdir()
    Path("copy/prompts.py").rename("github/prompts.py")
    with FileServer(Path("github")) as server:
        monkeypatch.setenv("STEPEVAL_DATA_URL", server.url)
        monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
        with pytest.raises(IncompleteError, match="does not match the pinned checksum"):
            judged()
        monkeypatch.setattr(prompts, "UPSTREAM", replace(prompts.UPSTREAM, sha256=hashes))
        judged(skip_metrics="wer:order_flips")
    (call,) = judge.calls
    expected = (
        f'Text: {text} \n    Kind: Emotions\n    Listen for Emotions. → {{"winner": int}}\n    '
        "\n    The other:\n    "
    )
    assert (call.prompt, call.kinds) == (expected, ["text", "audio/wav"] * 2)
    assert call.clips[0] == ("5 baseline_audios 0", 16000)  # the system is second in row 0
    assert call.clips[1][1] == 16000
    assert call.body["system_instruction"]["parts"] == [{"text": "You compare two voices."}]
    assert call.body["generation_config"] == {"temperature": 0, "top_p": 0.9}
    assert [each["threshold"] for each in call.body["safety_settings"]] == ["BLOCK_NONE"] * 4

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with OpenAI(prefers_the_better) as server:
        judged(judge="openai", judge_base_url=f"{server.url}/v1")
    call = server.calls[0]
    assert (call.prompt, call.body["system"]) == (expected, "You compare two voices.")
    assert (call.body["top_p"], [rate for _, rate in call.clips]) == (0.9, [16000] * 2)


def test_a_users_judge_gets_the_system_prompt_and_may_answer_with_a_choice(judge):
    Path("mine.py").write_text(
        "class Mine:\n"
        "    def answer(self, parts, choices):\n"
        "        assert parts[0].startswith('You compare')\n"
        "        return choices['baseline' in str(parts[2])]\n"
    )
    write_copy(rows_of(4))
    write_system("clips", [7] * 4)
    found = scores(judged(judge="mine.py:Mine"), TASK)
    assert (found["win_rate"], found["order_flips"]) == (100, 0)


def test_another_system_prompt_is_another_question(judge):
    write_copy(rows_of(1))
    write_system("clips", [7])
    before, file = task_record(judged()), Path("copy/prompts.py")
    file.write_bytes(file.read_bytes().replace(b"two voices", b"two readers"))
    assert task_record(judged()).signature.prompt != before.signature.prompt
    assert len(judge.calls) == 2 + 2
    file.write_bytes(file.read_bytes().replace(b"SYSTEM_PROMPT", b"OTHER"))
    with pytest.raises(InputError, match="Cannot read SYSTEM_PROMPT_JUDGER"):
        judged()


def test_scores_by_category_and_depth_and_a_failed_clip_that_loses_and_is_no_flip(judge):
    write_copy(rows_of(8))
    write_system("clips", [7, 5, 3, None, 7, 7, 3, 7])
    results = judged(arguments={"allow_missing": True})
    found = scores(results, TASK)
    assert [found[f"win_rate_depth{n}"] for n in range(4)] == [100, 75, 0, 50]
    by_category = [found[f"win_rate_{name}"] for name in ("emotions", "questions", "pronunciation")]
    assert by_category == pytest.approx([100 / 3, 250 / 3, 50])
    assert (found["win_rate"], found["tie_rate"], found["coverage"]) == (450 / 8, 100 / 8, 100)
    flips = task_record(results).scores["order_flips"]
    assert (flips.value, flips.clips, len(judge.calls)) == (0, 7, 14)


def test_the_sample_in_both_orders_is_priced_and_nothing_is_paid_twice(judge):
    write_copy(rows_of(36))
    write_system("clips", [7, 3] * 18, seconds=1)
    on_clips = *on_files(TASK), "--metadata", "skip_metrics=wer", "--json"
    estimate = stepeval("estimate", *on_clips).json
    first = task_record(judged(limit=4))
    assert first.scores["order_flips"].clips == 4
    assert len({each.details["depth"] for each in first.items}) == 4
    assert len({each.label for each in first.items}) == 3
    whole = task_record(judged())
    assert whole.scores["order_flips"].clips == 3 * 6
    assert len(judge.calls) == estimate["calls"] == 36 + 18
    assert estimate["audio_tokens"] == (36 + 18) * round(32 * 1.05)
    judged(label="Questions")
    assert len(judge.calls) == 36 + 18


def test_a_judge_that_prefers_the_first_clip_cannot_be_trusted(judge):
    write_copy(rows_of(120))  # so many that 50 are heard first
    write_system("clips", [7] * 120)
    judge.script = prefers_the_first
    done = run("lm_eval", *on_files(TASK), "--metadata", "skip_metrics=wer", "-o", "runs/a")
    found = scores(results_in("runs/a"), TASK)
    assert found["win_rate"] == pytest.approx(50, abs=15)
    assert found["order_flips"] == 100
    assert "The judge cannot be trusted: its order_flips is 100.0" in done.stdout.splitlines()[-1]
    gate = stepeval("gate", judged()["stepeval"]["record"], "--baseline", "runs/a", status=2)
    assert "cannot be gated. The judge cannot be trusted" in gate.stderr
    table = stepeval("table", "runs/a", "runs/a", "--name", "x", "--name", "y").stdout
    assert ("cannot be trusted" in table, "**" in table) == (True, False)
    stepeval("leaderboard", "runs", "-o", "site")
    assert "untrusted judge" in Path("site/leaderboard.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("script", "changed", "trust"),
    [(prefers_the_first, 100, "cannot be"), (prefers_the_better, 0, "can be")],
)
def test_the_audit_asks_in_the_other_order(judge, script, changed, trust):
    write_copy(rows_of(40))
    judge.script = script
    made = saved_run("mine", [7, 3] * 20)
    audit = "audit", made, "--checks", "order"
    assert stepeval(*audit, "--json").json["order"]["changed"] == changed
    assert f"\n{trust} trusted for: ignoring the order of two clips" in stepeval(*audit).stdout
    assert len(judge.calls) == 3 * 40  # each order once, and the usual one again
    assert "no judged 'order_flips'" in stepeval(*audit, "--metric", "order_flips", status=2).stderr


def test_a_system_that_always_loses_is_scored_but_a_judge_that_hears_nothing_is_not(judge):
    def hears(call):
        if len(call.clips) == 1:
            return "keys, tonight, week"
        return reply(1 if "baseline" in call.clips[0][0] else 2)

    write_copy(rows_of(50))
    write_system("clips", [3] * 50)
    settings = {"skip_metrics": "wer:order_flips"}
    judge.script = lambda call: reply(0)
    with pytest.raises(InputError, match="does not hear the clips"):
        judged(**settings)
    controls = [
        call for call in judge.calls if len(call.clips) == 2 and "clips" not in str(call.clips)
    ]
    assert len(controls) == 7
    assert all("baseline" in str(call.clips) for call in controls)
    judge.script = hears
    assert scores(judged(**settings), TASK)["win_rate"] == 0


def test_the_hubs_files_and_the_scripts_copy_are_the_same_data(judge):
    rows, sounds = rows_of(3), [wav_saying(f"5 hub {n}") for n in range(3)]
    write_copy(rows)
    for n, sound in enumerate(sounds):
        with wave.open(f"copy/data/baseline_audios/{n}.wav", "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(np.int16(soundfile.read(io.BytesIO(sound))[0] * 32767).tobytes())
    write_system("clips", [7] * 3)
    from_script = task_record(judged())
    shutil.rmtree("copy/data")
    Path("copy/data").mkdir()
    table = pd.DataFrame(rows).assign(audio=[{"bytes": each, "path": None} for each in sounds])
    table[:2].to_parquet("copy/data/train-00000-of-00002.parquet")
    table[2:].to_parquet("copy/data/train-00001-of-00002.parquet")
    assert task_record(judged()).signature == from_script.signature
    assert len(judge.calls) == 6
    table[2:].drop(columns="audio").to_parquet("copy/data/train-00001-of-00002.parquet")
    with pytest.raises(InputError, match="Cannot read the column 'audio'"):
        judged()
    Path("copy/data/train-00000-of-00002.parquet").unlink()
    table[2:].to_parquet("copy/data/train-00001-of-00002.parquet")
    with pytest.raises(InputError, match=r"no train-00000-of-00002\.parquet.*wrong ids"):
        judged()
    shutil.rmtree("copy/data")
    with pytest.raises(IncompleteError, match=r"bosonai/EmergentTTS-Eval.*data_dir"):
        judged()
    with pytest.raises(InputError, match=r"has no data/emergent_tts_eval_data\.jsonl"):
        judged(data_dir="clips")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"category": "Jokes"}, "line 2: 'category' is 'Jokes'. Give one of: Emotions"),
        ({"evolution_depth": 4}, "line 2: 'evolution_depth' is '4'"),
        ({"language": "zh"}, "line 2: 'language' is 'zh'"),
        ({"text_to_synthesize": " "}, "line 2: the row has no 'text_to_synthesize'"),
        ({"baseline_audio_path": "gone.wav"}, "line 2: the baseline's clip .*gone.wav is missing"),
    ],
)
def test_bad_rows_are_refused(judge, change, message):
    first, second = rows_of(2)
    write_copy([first, second | change])
    with pytest.raises(InputError, match=message):
        judged("copy")


def test_strong_prompting_is_the_protocol_instructed(judge, monkeypatch):
    monkeypatch.setenv("MARKER_LOG", str(Path("marker.log").absolute()))
    judge.script = lambda call: reply(0)
    settings = {"manifest": "sample", "label": "Questions", **JUDGE_ONLY}
    records = [
        task_record(evaluate_system(TASK, SPEAKER, settings | protocol))
        for protocol in ({}, {"protocol": "instructed"})
    ]
    assert [each.signature.protocol for each in records] == ["none", "instructed"]
    assert {(each["text"], each["instruction"]) for each in logged("generate")} == {
        ("The train is late again today?", words) for words in (None, "Mind the Questions.")
    }


def test_upstreams_folders_of_results_are_told_apart_by_their_names(judge):
    strong = "out/emergent-tts-eval_strong-prompting_alloy_output-audios"
    write_copy(rows_of(2))
    write_system(strong, [7, 7])
    for path in ("out", strong):
        with pytest.raises(InputError, match="Add the setting protocol=instructed"):
            judged(path)
    write_system("out/emergent-tts-eval_alloy_output-audios", [3, 3])
    assert scores(judged("out"), TASK)["win_rate"] == 0
    assert scores(judged("out", protocol="instructed"), TASK)["win_rate"] == 100
    write_system("out/emergent-tts-eval_ballad_output-audios", [3, 3])
    with pytest.raises(InputError, match="clips of several runs"):
        judged("out")


def test_every_command_takes_its_runs(judge):
    write_copy(rows_of(12))
    good, bad = saved_run("good", [7] * 11 + [None]), saved_run("bad", [3] * 12)
    calls = len(judge.calls)

    found = score_clips([f"good/{n}.wav" for n in (2, 0)], task=TASK, ids=["2", "0"], **JUDGE_ONLY)
    assert [(each.value, each.verdict) for each in found] == [(100, "win")] * 2
    assert len(judge.calls) == calls  # each row was asked in its own order
    with pytest.raises(InputError, match="needs the baseline's clip"):
        score_clips(["good/0.wav"], task=TASK, texts="Line 0.", **JUDGE_ONLY)

    paper = stepeval("compare", bad, good, "--paper", "--json").json
    kokoro = {row["metric"]: row for row in paper["published"] if "Kokoro" in row["system"]}
    assert (kokoro["win_rate"]["value"], kokoro["win_rate"]["judge"]) == (25.89, "gemini-2.5-pro")
    assert "judge was retired" in stepeval("compare", bad, good, "--paper").stdout
    assert "91.7" in stepeval("table", bad, good).stdout
    assert stepeval("report", good, "-o", "report.html", "--json").json["clips"]["playable"] >= 11
    stepeval("gate", bad, "--baseline", good, status=1)
    stepeval("gate", good, "--baseline", bad)
    assert [each["system"] for each in board()["rankings"][0]["systems"]] == ["good", "bad"]

    key, _ = make(good)
    assert {trial.verdict for trial in key.trials} == {"win"}
    assert all("baseline_audios" in str(trial.prompt.reference.path) for trial in key.trials)
    answer(key, ann=best, bo=best)
    (heard,) = stepeval("listen", "score", "test", "--json").json["scores"]
    assert heard["listeners"]["value"] == pytest.approx(heard["judge"]["value"]) == 1100 / 12
    audit = stepeval("audit", "test", "--checks", "people,itself", "--json").json
    assert (audit["metric"], audit["people"]["agreement"]["value"]) == ("win_rate", 100)

    judge.script = prefers_the_first
    done = stepeval("rejudge", good, "-o", "again", "--judge_model", "gemini-4-neon")
    assert "cannot be trusted" in done.stderr
