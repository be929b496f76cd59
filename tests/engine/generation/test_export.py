"""Making clips on one machine and judging them on another."""

import json
import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.support.benchmark import read_jsonl
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    evaluate,
    evaluate_system,
    failures,
    run,
    scores,
    task_record,
)
from tests.support.making import MARKER, NO_JUDGE, SPEAKER, logged


@pytest.mark.parametrize("path", ["moved", f"moved/{EMOTION}.jsonl"])
def test_an_export_scores_on_another_machine_as_it_would_have_here(rows, gemini, path):
    system = {"trouble": "raise", "trouble_at": f"edit {rows[0]['id']}"}
    protocol = {"protocol": "prompt_fixed"}
    both = f"{EMOTION},{PARALINGUISTIC}"
    evaluate_system(both, MARKER, protocol, predict_only=True, export_dir="out", **system)
    assert gemini.urls == []
    Path("out").rename("moved")
    there = evaluate(EMOTION, path, settings={"cache_dir": "another"})
    here = evaluate_system(EMOTION, MARKER, protocol, **system)
    assert scores(there, EMOTION) == scores(here, EMOTION)
    assert scores(there, EMOTION)["accuracy"] == 87.5
    assert failures(there) == {"empty audio": 3}
    assert task_record(there).signature == task_record(here).signature


def test_a_copied_cache_dir_is_judged_without_loading_the_system(rows, gemini):
    evaluate_system(EMOTION, MARKER, predict_only=True)
    logged()
    shutil.move("cache", "copied")
    results = evaluate_system(EMOTION, MARKER, {"cache_dir": "copied", "reuse_clips": True})
    assert scores(results, EMOTION)["accuracy"] == 100
    assert logged() == []


def test_the_manifests_have_the_benchmarks_fields_and_serve_its_scripts(rows, gemini):
    evaluate_system(f"{EMOTION},{PARALINGUISTIC}", MARKER, NO_JUDGE, export_dir="out")
    exported = read_jsonl(Path(f"out/{EMOTION}.jsonl"))
    assert len(exported) == 32
    last = {row["id"]: row for row in exported if row["iter"] == 3}
    for row in rows:
        for name in ("speaker", "task", "task_sub", "gen_text", "prompt_text", "lang"):
            assert last[row["id"]][name] == row[name]
        assert last[row["id"]]["audio_path"] == f"iter_3/{row['id']}.wav"
    edited = read_jsonl(Path(f"out/{PARALINGUISTIC}_iter_1.jsonl"))
    assert {(row["task"], row["iter"]) for row in edited} == {("paralingustic", 1)}

    run("stepeval", "judge", f"{EMOTION}.jsonl", "emotion", cwd="out")
    done = run("stepeval", "score", f"out/{EMOTION}_gemini.jsonl", "--json")
    assert [json.loads(done.stdout)[f"accuracy_iter{n}"] for n in (0, 3)] == [0, 100]


def test_an_export_adds_to_its_own_system_and_replaces_another(rows):
    evaluate_system(EMOTION, MARKER, NO_JUDGE, limit=3, export_dir="out")
    evaluate_system(EMOTION, MARKER, NO_JUDGE, limit=1, export_dir="out")
    assert len(list(Path("out").rglob("*.wav"))) == 12
    evaluate_system(EMOTION, SPEAKER, NO_JUDGE, limit=1, export_dir="out")
    assert sorted(file.suffix for file in Path("out").rglob("*.*")) == [".jsonl", ".jsonl", ".wav"]
    assert scores(evaluate(EMOTION, "out", limit=1, settings={"judge": "acoustic"}), EMOTION)


def test_a_users_own_file_is_never_overwritten(rows):
    mine = Path(f"out/iter_2/{rows[0]['id']}.wav")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match="will not be overwritten"):
        evaluate_system(EMOTION, MARKER, NO_JUDGE, export_dir="out")
    assert (mine.read_text(), logged()) == ("mine", [])
