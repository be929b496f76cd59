import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Answer, JudgeIdentity, Question, Usage
from stepeval_ext.engine.cache.store import Store, answer_key
from tests.support.benchmark import benchmark_rows, write_clips
from tests.support.commands import EMOTION, evaluate, on_files, scores, start, with_no_score

JUDGE = JudgeIdentity("gemini", "model", "https://example.test")
CLIP = Clip(Path("a.wav"), "0" * 64, 1.0, 32044)
QUESTION = Question(("prompt", CLIP))


def mounted(monkeypatch, kind):
    mounts = [("/", "ext4"), (str(Path.cwd()), kind)]
    partitions = [SimpleNamespace(mountpoint=at, fstype=fs, opts="rw") for at, fs in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: partitions)


def test_the_key_follows_the_audio_prompt_judge_and_repeat_but_not_the_path():
    keys = [
        answer_key(JUDGE, QUESTION),
        answer_key(JUDGE, Question(("prompt", replace(CLIP, sha256="1" * 64)))),
        answer_key(JUDGE, Question(("other", CLIP))),
        answer_key(JUDGE, replace(QUESTION, repeat=1)),
        answer_key(replace(JUDGE, model="other"), QUESTION),
        answer_key(replace(JUDGE, endpoint="https://other.test"), QUESTION),
        answer_key(replace(JUDGE, options=(("thinking_level", "low"),)), QUESTION),
    ]
    assert len(set(keys)) == len(keys)
    assert answer_key(JUDGE, Question(("prompt", replace(CLIP, path=Path("b.wav"))))) == keys[0]


def test_an_answer_is_committed_as_it_is_added():
    answer = Answer("悲伤\0", "model-001", Usage(1, 2, 3), "MAX_TOKENS")
    with closing(Store(Path("cache"))) as writer, closing(Store(Path("cache"))) as reader:
        writer.add_answer("key", JUDGE, answer)
        assert reader.answers("key") == [answer]


@pytest.mark.parametrize(
    ("kind", "mode"), [("xfs", "wal"), ("nfs4", "delete"), ("lustre", "delete")]
)
def test_wal_is_for_local_disks_only(monkeypatch, kind, mode):
    mounted(monkeypatch, kind)
    Store(Path.cwd() / "cache").close()
    with closing(sqlite3.connect("cache/store.sqlite")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == (mode,)


def test_a_newer_or_damaged_store_is_refused_and_left_as_it_is():
    path = Path("store.sqlite")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    for message in ("Upgrade stepeval", "is damaged"):
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            Store(Path())
        assert path.read_bytes() == before
        path.write_bytes(b"not a database" * 100)


def test_a_better_parser_costs_no_call(small, gemini, monkeypatch):
    write_clips(Path("clips"), benchmark_rows("emotion", small), [0])
    with monkeypatch.context() as worse:
        reader = "stepeval_ext.suites.step_audio_edit.parsing.LabelParser.__call__"
        worse.setattr(reader, lambda self, reply: None)
        with_no_score(evaluate, EMOTION, settings={"min_coverage": 0})
    gemini.calls.clear()
    assert scores(evaluate(EMOTION), EMOTION)["accuracy"] == 100
    assert gemini.calls == []


def test_a_second_copy_of_a_run_waits_and_pays_for_nothing(small, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion", small), [0])
    gemini.latency = 4
    runs = [start("lm_eval", *on_files(EMOTION)) for _ in range(2)]
    errors = [process.communicate(timeout=120)[1] for process in runs]
    assert [process.returncode for process in runs] == [0, 0], errors
    assert len(gemini.calls) == 8
