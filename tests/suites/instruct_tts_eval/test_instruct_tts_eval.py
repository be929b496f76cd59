"""InstructTTSEval. Only the first test has upstream's prompt; the others have one of our own."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.suites.instruct_tts_eval.scoring import parse_reply
from tests.standins.downloads import FileServer
from tests.standins.hub import Hub
from tests.standins.openai import KEY, OpenAI
from tests.support.benchmark import read_jsonl, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import evaluate, evaluate_system, failures, scores, task_record
from tests.support.making import SPEAKER, logged
from tests.support.records import stepeval

EN, ZH = "instruct_tts_eval_en", "instruct_tts_eval_zh"
KINDS = ("APS", "DSD", "RP")
PLACEHOLDER = "<此处插入待评测的语音风格描述>"
VERDICTS = {
    "APS": ["true", "true", "true", "true", "false"],
    "DSD": ["true", "false", "true", "null", '"不符合"'],
    "RP": ["false", "null", "null", "true", "false"],
}


def say_what_the_clip_says(call):
    return f'```json\n{{\n  "性别": "男",\n  "一致性": {call.says.split()[0]}\n}}\n```'


def plain_rows(count=2, lang="en"):
    text = {"en": "Line {}.", "zh": "第{}句。"}[lang]
    return [
        {"id": f"{lang}_{n}", "text": text.format(n), **{k: f"{k} style {n}" for k in KINDS}}
        for n in range(count)
    ]


def scorers_rows(count=2):
    """As upstream's scorer takes them, with clips that are not named after their rows."""
    rows = plain_rows(count)
    for n, row in enumerate(rows):
        for kind in KINDS:
            clip = write_clip(Path(f"wav/{kind}/{n}.wav"), f"{VERDICTS[kind][n]} {kind} {n}")
            row[kind] = {"instruction": row[kind], "gen_path": str(clip)}
    return rows


def score_file(rows, arguments=None, **settings):
    file = write_jsonl(Path("rows.jsonl"), rows)
    return evaluate(EN, file, arguments, settings={"manifest": file, **settings})


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    audio = {"reference_audio": {"bytes": b"RIFF", "path": "a.wav"}}
    pd.DataFrame([row | audio for row in rows]).to_parquet(path)


@pytest.fixture
def judge(gemini, monkeypatch):
    Path("copy/eval").mkdir(parents=True)
    Path("copy/eval/eval_prompt.txt").write_text(f"Does it fit?\n{PLACEHOLDER}", encoding="utf-8")
    monkeypatch.setenv("STEPEVAL_DATA_DIR", "copy")
    gemini.script = say_what_the_clip_says
    return gemini


def test_the_request_is_upstreams_byte_for_byte(test_data, gemini, monkeypatch):
    upstream = test_data / "data" / "instruct-tts-eval"
    (row,) = read_jsonl(upstream / "eval" / "example_en.jsonl")
    row["RP"]["instruction"] = f" {row['RP']['instruction']} {{0}} \\1\n"
    for kind in KINDS:
        write_clip(Path(row[kind]["gen_path"]), f"true {kind}")
    gemini.script = say_what_the_clip_says
    with FileServer(upstream) as server:
        monkeypatch.setenv("STEPEVAL_DATA_URL", server.url)
        score_file([row])
    start, end = (upstream / "eval" / "eval_prompt.txt").read_bytes().split(PLACEHOLDER.encode())
    assert {call.says: call.prompt.encode() for call in gemini.calls} == {
        f"true {kind}": start + row[kind]["instruction"].encode() + end for kind in KINDS
    }
    for call in gemini.calls:
        assert call.kinds == ["text", "audio/wav"]
        assert call.body["generation_config"] == {"temperature": 0}
        assert [each["threshold"] for each in call.body["safety_settings"]] == ["BLOCK_NONE"] * 4


def test_verdicts_give_upstreams_three_scores_and_their_mean(judge, quick_retries):
    results = score_file(scorers_rows(5), min_coverage=80)
    found = scores(results, EN)
    # Upstream's calculate_statistics gives 4/5, 2/4 and 1/3. The mean of the clips would be 7/12.
    expected = {"aps": 80, "dsd": 50, "rp": 100 / 3, "consistency": 490 / 9, "coverage": 80}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert failures(results) == {"unreadable reply": 3}
    assert len([call for call in judge.calls if "null" not in call.says]) == 12


def test_a_judge_that_finds_every_clip_consistent_gives_no_score(judge, quick_retries):
    rows = plain_rows(17)
    for row, kind in ((row, kind) for row in rows for kind in KINDS):
        write_clip(Path(f"clips/{row['id']}_{kind}.wav"), f"false {row['id']} {kind}")
    judge.script = lambda call: '{"一致性": true}'
    with pytest.raises(InputError, match="does not hear the clips"):
        evaluate(EN, settings={"manifest": write_jsonl(Path("rows.jsonl"), rows)})


def test_a_missing_clip_is_an_error_or_wrong_but_never_left_out(judge):
    rows = [*scorers_rows(1), scorers_rows(4)[3] | {"DSD": {"instruction": "Slowly."}}]
    Path("wav/APS/0.wav").unlink()
    with pytest.raises(InputError, match=r"2 of 6 clips are missing.*en_0_APS, en_3_DSD"):
        score_file(rows)
    assert judge.calls == []
    results = score_file(rows, {"allow_missing": True})
    found = scores(results, EN)
    assert [found[name] for name in ("aps", "dsd", "rp", "coverage")] == [50, 50, 50, 100]
    board = stepeval("leaderboard", "cache/records", "-o", "site")
    assert "warning" not in board.stderr


def test_the_hub_a_copy_and_the_scorers_file_give_the_same_rows(judge, monkeypatch):
    for lang in ("en", "zh"):
        write_parquet(Path(f"hub/{lang}.parquet"), plain_rows(1, lang))
    write_parquet(Path("shards/data/en-00000-of-00001.parquet"), plain_rows(1))
    pd.DataFrame(plain_rows(1)).to_csv("rows.csv")
    listed = write_jsonl(Path("listed.jsonl"), scorers_rows(1))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hf").absolute()))
    with pytest.raises(IncompleteError, match=r"CaasiHUANG/InstructTTSEval.*manifest"):
        evaluate(EN, listed)
    with Hub("CaasiHUANG/InstructTTSEval", Path("hub")) as hub, monkeypatch.context() as online:
        hub.serve(online)
        from_hub = task_record(evaluate(EN, listed))
    assert hub.downloads == ["en.parquet"]
    assert [item.id for item in from_hub.items] == ["en_0_APS", "en_0_DSD", "en_0_RP"]
    for manifest in (None, "hub", "hub/en.parquet", "shards", "rows.csv", listed):
        again = task_record(evaluate(EN, listed, settings={"manifest": manifest}))
        assert again.signature == from_hub.signature
    assert len(judge.calls) == 3


def test_a_system_gets_each_instruction_and_a_folder_takes_upstreams_names(judge, monkeypatch):
    monkeypatch.setenv("MARKER_LOG", str(Path("marker.log").absolute()))
    write_parquet(Path("rows/zh.parquet"), plain_rows(1, "zh"))
    settings = {"manifest": "rows", "judge": "skip"}
    evaluate_system(ZH, SPEAKER, settings, export_dir="made")
    assert [
        (r["id"], r["text"], r["instruction"], r["voice_audio"]) for r in logged("generate")
    ] == [(f"zh_0_{kind}", "第0句。", f"{kind} style 0", None) for kind in KINDS]
    judge.script = lambda call: json.dumps({"一致性": call.says.endswith("RP")})
    shutil.copytree("made/iter_0", "gen_wav")
    for clips in ("gen_wav", f"made/{ZH}.jsonl"):
        found = scores(evaluate(ZH, clips, settings={"manifest": "rows"}), ZH)
        assert [found[name] for name in ("aps", "dsd", "rp")] == [0, 0, 100]


def test_the_users_judge_options_win_and_only_gemini_gets_its_filters(judge, monkeypatch):
    record = task_record(score_file(scorers_rows(1), judge_options={"temperature": 1}))
    assert judge.calls[0].body["generation_config"] == {"temperature": 1}
    assert "temperature=1" in record.signature.judge
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with OpenAI(say_what_the_clip_says) as server:
        score_file(scorers_rows(1), judge="openai", judge_base_url=f"{server.url}/v1")
    assert server.calls[0].body["temperature"] == 0
    assert "safety_settings" not in server.calls[0].body


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1].pop("RP"), "line 2: the row has no RP instruction"),
        (lambda rows: rows[1].update(id="en_0"), "line 2: the id 'en_0' is also on line 1"),
        (lambda rows: rows[1].update(RP=rows[0]["RP"]), "en_1_RP has the gen_path of en_0_RP"),
        (lambda rows: [row.update(text="你好") for row in rows], "most texts are Chinese"),
        (lambda rows: [row.pop(k) for row in rows for k in KINDS], "no row has APS, DSD or RP"),
    ],
)
def test_bad_rows_are_refused(judge, change, message):
    change(rows := scorers_rows())
    with pytest.raises(InputError, match=message):
        score_file(rows)


def test_clips_for_other_instructions_are_not_scored_as_the_benchmarks(judge):
    write_parquet(Path("rows/en.parquet"), plain_rows())
    rows = scorers_rows()
    rows[1]["DSD"]["instruction"] = "An easier one."
    with pytest.raises(InputError, match="line 2: en_1_DSD has another text or instruction"):
        evaluate(EN, write_jsonl(Path("mine.jsonl"), rows), settings={"manifest": "rows"})
    Path("rows/en.parquet").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="git lfs pull"):
        evaluate(EN, "wav", settings={"manifest": "rows"})


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ('{"性别": "男", "一致性": true}', "true"),
        ('好的。\n```json\n{"音高": {"a": "高"}, "一致性": false,\n}\n```', "false"),
        ('{"\\u4e00\\u81f4\\u6027": "True"}', "true"),
        ('{"一致性": "不符合"}', "false"),
        ('<think>{"一致性": true}</think>{"一致性": false}', "false"),
        ("**一致性**：true", "true"),
        ("false", "false"),
        ('{\n"语速": "慢", // 不快\n"一致性": true  // 语速不快\n}', "true"),
        ('{"一致性": false /* not true */}', "false"),
        ('{\n# "一致性": false\n"一致性": true, # yes\n}', "true"),
        ("一致性：true（语速相符）", "true"),
        ('{"一致性": "一致"}', "true"),
        ('口音无法判断，语速与描述不符：\n```json\n{"一致性": false}\n```', "false"),
        ('{"性别": {"结果": "符合"}, "一致性": false}\nTrue anger is louder.', "false"),
        ('{"一致性": "部分一致"}', None),
        ('{"一致性": "无法判断"}', None),
        ('{"一致性": "false（无法判断）"}', None),
        ('{"一致性": "true" or "false"}', None),
        ('{"一致性": "no audio"}', None),
        ('{"性别": {"结果": "符合"}}', None),
        ('我无法听到音频。示例：{"一致性": true}', None),
        ('{"一致性": true/false}', None),
        ('{"一致性": null}', None),
        ('{"一致性": true} {"一致性": false}', None),
        ('{"性别": "男"}', None),
        ("风格一致性: 无法判断", None),
    ],
)
def test_replies(reply, verdict):
    assert parse_reply(reply) == verdict
