import shutil
from collections import Counter
from pathlib import Path

import pytest

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.report.task_info import own_data
from stepeval_ext.suites.minimax import dataset, load_items
from stepeval_ext.suites.minimax.text import units
from tests.support import simulated
from tests.support.boards import apart, board
from tests.support.cloning import append, hear_messages, say, write_minimax
from tests.support.commands import evaluate, results_in, run, scores, task_record
from tests.support.records import stepeval

TASK = "minimax_multilingual"
SHORT, LONG = "Go now", "one two three four five six seven eight"


def items(**settings):
    return load_items(TaskContext(TASK, None, {}, Settings(**settings))).items


@pytest.fixture
def copy():
    write_minimax("copy", {"english": [SHORT, LONG], "chinese": ["我们走吧", "你好"]})


def test_errors_are_pooled_in_each_language_and_a_failed_clip_loses_all_its_words(
    copy, monkeypatch, capsys
):
    heard_by = hear_messages(monkeypatch)
    say("clips/english/english_female_001.wav", "go how")
    say("clips/zh/chinese_female_001.wav", "我 們 走 吧")
    say("clips/zh/chinese_female_002.wav", "你")
    results = evaluate(TASK, settings={"data_dir": "copy", "allow_missing": True})
    found = scores(results, TASK)
    assert (found["wer_en"], found["wer_zh"]) == pytest.approx((90, 100 / 6))
    assert found["wer"] == pytest.approx((90 + 100 / 6) / 2)
    assert (found["word_error"], "word_error_zh" in found) == (90, False)
    assert found["character_error_en"] == pytest.approx(100 * (1 + 32) / (5 + 32))
    assert heard_by == {"en": "openai/whisper-large-v3", "zh": "paraformer-zh"}
    whole = task_record(results)
    assert own_data(whole) is False
    assert "has no rows in ar, cs, de" in capsys.readouterr().err

    results = evaluate(TASK, settings={"data_dir": "copy", "lang": "zh"})
    assert scores(results, TASK)["wer"] == pytest.approx(100 / 6)
    part = task_record(results).signature
    assert (part.data, part.metric_options) == (
        whole.signature.data,
        whole.signature.metric_options,
    )


def test_the_gate_and_the_leaderboard_pool_too(monkeypatch):
    """By the mean over rows, the system that gets the long texts wrong would be the better."""
    hear_messages(monkeypatch)
    texts = [f"w{n}" for n in range(16)] + [f"w{n} " + "and " * 18 + "so" for n in range(16)]
    write_minimax("copy", {"english": texts})
    records = {}
    for system in ("short_wrong", "long_wrong"):
        for n, text in enumerate(texts):
            wrong = (n < 16) == (system == "short_wrong")
            heard = text.replace("w", "x").replace("and", "end", 9) if wrong else text
            say(f"{system}/english_female_{n + 1:03d}.wav", heard)
        record = evaluate(TASK, system, settings={"data_dir": "copy"})["stepeval"]["record"]
        Path("runs", system).mkdir(parents=True)
        records[system] = shutil.copy(record, f"runs/{system}")
    baseline = "--baseline", records["short_wrong"]
    checks = stepeval("gate", records["long_wrong"], *baseline, "--json", status=1).json["checks"]
    assert [check["metric"] for check in checks if check["status"] == "failed"] == ["wer"]
    ranked = board()
    assert apart(ranked) == []
    ranking = next(each for each in ranked["rankings"] if each["metric"] == "wer")
    assert [(each["system"], each["rank"]) for each in ranking["systems"]] == [
        ("short_wrong", 1),
        ("long_wrong", 2),
    ]

    damaged = Path(records["long_wrong"])
    damaged.write_text(damaged.read_text().replace('"units":"20"', '"units":"0"'))
    assert "'units' is not a number above 0" in stepeval("table", damaged, status=2).stderr


def test_with_24_languages_the_terminal_lists_each_once_and_the_file_has_all(monkeypatch):
    monkeypatch.setenv("MARKER_LOG", "calls")
    write_minimax("copy", {name: [SHORT] for name in dataset.LANGUAGES.values()})
    done = run(
        "lm_eval", "--tasks", TASK, "--model_args", f"system={simulated.__file__}:Speaker",
        "--metadata", "data_dir=copy", f"asr_model={simulated.__file__}:Ears",
        "skip_metrics=voice_similarity", "-o", "out",
    )  # fmt: skip
    assert "|character_error|" in done.stdout
    assert (done.stdout.count("_yue"), done.stdout.count("| yue ")) == (0, 1)
    assert scores(results_in("out"), TASK)["character_error_yue"] == 0
    assert "not openai/whisper-large-v3 and paraformer-zh." in done.stderr


def test_the_first_rows_take_turns_by_language_and_the_sample_can_be_run_in_english():
    rows = items(manifest="sample")
    counts = Counter(row.lang for row in rows)
    assert {row.lang for row in rows[: len(counts)]} == counts.keys()
    assert counts["en"] >= 6


def test_without_data_dir_it_reads_the_pinned_commit_of_the_hub(copy, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
    name = dataset.DATASET.replace("/", "--")
    snapshot = shutil.copytree("copy", Path(f"hub/datasets--{name}/snapshots/{dataset.COMMIT}"))
    monkeypatch.setattr(dataset, "LANGUAGES", {"en": "english"})
    with pytest.raises(IncompleteError, match="in the setting data_dir"):  # a download was cut off
        items()
    voices = snapshot / "speaker/english"
    shutil.copytree(voices / "english_female", voices / "english_male")
    assert [row.content() for row in items()] == [row.content() for row in items(data_dir="copy")]


@pytest.mark.parametrize(
    ("damage", "settings", "message"),
    [
        (lambda: Path("copy/text/chinese.txt").unlink(), {}, "has no text/chinese.txt"),
        (lambda: None, {"lang": "th"}, "has no text/thai.txt"),
        (lambda: None, {"data_dir": "."}, rf"{TASK}\.data_dir=none"),
        (lambda: None, {"manifest": "meta.lst"}, r"TASK\.manifest=meta\.lst"),
        (lambda: next(Path("copy").rglob("*english.mp3")).unlink(), {}, "has 0 recordings"),
        (lambda: next(Path("copy").rglob("*.mp3")).write_text("?"), {}, "is corrupt"),
        (lambda: Path("copy/speaker/prompt_text.txt").write_text("a|b"), {}, "no line for common"),
        (lambda: append(Path("copy/text/english.txt"), "No bar."), {}, r"line 3.*SPEAKER\|TEXT"),
        (lambda: append(Path("copy/text/english.txt"), "english_female|(1)"), {}, "nothing of"),
        (lambda: append(Path("copy/text/english.txt"), "english_female|A|B"), {}, "two fields"),
    ],
)
def test_a_copy_that_lacks_something_says_what(copy, damage, settings, message):
    damage()
    with pytest.raises(InputError, match=message):
        items(**{"data_dir": "copy", **settings})


@pytest.mark.parametrize(
    ("text", "lang", "expected"),
    [
        ("コーヒー々", "ja", "コ ヒ"),
        ("¿Qué tal? (ver 2)", "es", "qué tal"),
        ("L’été — ＡＢ", "fr", "l'été — ab"),
        ("Xin chào", "vi", "x i n | c h à o"),
    ],
)
def test_the_units_of_a_text(text, lang, expected):
    assert units(text, lang) == expected.split()
