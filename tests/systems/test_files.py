"""Every form that `system=files` takes."""

import os
import time
from pathlib import Path

import pandas as pd
import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.io import hashes
from stepeval_ext.io.manifests import iteration_of
from stepeval_ext.io.rows import Row
from stepeval_ext.systems import make_system
from tests.support.benchmark import benchmark_rows, write_clips, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import EMOTION, evaluate, scores, task_record
from tests.support.records import stepeval
from tests.support.tasks import build_task


def find(path="clips", subset="emotion", **settings):
    task = build_task(subset, **settings)
    found = make_system({"system": "files", "path": path}).source.find(task, task.item_set.items)
    return {n: {i: p.relative_to(Path.cwd()) for i, p in ps.items()} for n, ps in found.items()}


def at(folder, rows):
    return {row["id"]: Path(folder, f"{row['id']}.wav") for row in rows}


@pytest.fixture
def rows(small):
    return benchmark_rows("emotion", small)


class TestFolder:
    @pytest.mark.parametrize(
        ("subset", "folder"),
        [
            ("emotion", ""),
            ("emotion", "Emotion"),
            ("style", "step_audio_edit_style"),
            ("paralinguistic", "paralinguistic"),
            ("paralinguistic", "paralingustic"),
        ],
    )
    def test_iterations_at_the_top_or_under_the_subset_or_task(self, small, subset, folder):
        rows = benchmark_rows(subset, small)
        root = write_clips(Path("clips", folder), rows, [0, 1, 10])
        assert find(subset=subset) == {n: at(root / f"iter_{n}", rows) for n in (0, 1, 10)}
        assert find(subset=subset, iters="1") == {1: at(root / "iter_1", rows)}

    @pytest.mark.parametrize("name", ["{id}_edited_iter{n}", "{id}.ITER_{n}", "iter{n}-{id}"])
    def test_iterations_in_the_files_names(self, rows, name):
        def paths(n):
            return {
                row["id"]: Path("clips", name.format(id=row["id"], n=n) + ".wav") for row in rows
            }

        for path in (*paths(1).values(), *paths(3).values()):
            write_clip(path, path.name)
        assert find() == {1: paths(1), 3: paths(3)}

    def test_a_flat_folder_is_unnumbered_even_beside_other_tasks_iterations(self, small, rows):
        tagged = benchmark_rows("paralinguistic", small)
        write_clips(Path("clips"), tagged, [None])
        write_clips(Path("clips"), rows, [0, 1])
        assert find(subset="paralinguistic") == {None: at("clips", tagged)}
        with pytest.raises(InputError, match="unnumbered"):
            find(subset="paralinguistic", iters=1)

    def test_any_audio_extension_in_any_case_and_no_sidecar(self, rows):
        first = at(write_clips(Path("clips"), rows, [None]), rows)[rows[0]["id"]]
        renamed = first.rename(first.with_suffix(".FLAC"))
        first.with_suffix(".json").write_text("{}")
        first.with_name(f"._{first.name}").write_text("")
        assert find()[None][rows[0]["id"]] == renamed

    def test_an_empty_last_iteration_is_missing_clips_not_a_shorter_run(self, rows):
        write_clips(Path("clips"), rows, [0, 1])
        Path("clips/iter_2").mkdir()
        with pytest.raises(InputError, match="8 of 24 clips are missing"):
            find()

    def test_an_iteration_that_is_not_there_is_named(self, rows):
        write_clips(Path("clips"), rows, [0, 1])
        with pytest.raises(InputError, match=r"iteration 3.*step_audio_edit_emotion\.iters=0:1"):
            find(iters="0:3")

    @pytest.mark.parametrize(
        ("second", "message"),
        [
            ("iter_0/{}.mp3", "two clips for"),
            ("emotion/iter_0/{}.wav", "two clips for"),
            ("{}.wav", "and also without it"),
            ("{}_iter0.wav", "two clips for"),
            ("{}_edited_iter1_edited_iter1.wav", "names several iterations"),
        ],
    )
    def test_two_candidates_are_refused(self, rows, second, message):
        write_clips(Path("clips"), rows, [0])
        write_clip(Path("clips", second.format(rows[0]["id"])), "other")
        with pytest.raises(InputError, match=message):
            find()

    def test_a_wrong_folder_is_an_error_even_if_missing_clips_are_allowed(self, rows):
        Path("clips/iter_0").mkdir(parents=True)
        with pytest.raises(InputError, match=r"all 8 rows are missing.*iter_0/angry-"):
            find(allow_missing=True)


class TestOnlyPresent:
    def test_the_rows_with_all_their_clips_are_a_partial_run(self, emotion_rows, gemini):
        whole = evaluate(EMOTION)["stepeval"]["record"]
        for n, row in enumerate(emotion_rows[:2]):
            Path(f"clips/iter_{n}/{row['id']}.wav").unlink()
        with pytest.raises(InputError, match="only_present=true"):
            evaluate(EMOTION)
        results = evaluate(EMOTION, settings={"only_present": True})
        task, record = task_record(results), results["stepeval"]["record"]
        assert {item.id for item in task.items} == {row["id"] for row in emotion_rows[2:]}
        assert (task.total_items, task.failure_rate) == (8, 0)
        assert results["n-samples"][EMOTION] == {"original": 8, "effective": 6}
        assert results["results"][EMOTION]["alias"].endswith("(PARTIAL)")
        assert (
            "partial" in stepeval("table", record, "--format", "latex").stdout.split("toprule")[1]
        )
        caption = stepeval("table", record, "--json").json["caption"]
        assert caption.endswith("Only the rows that had clips were scored: clips.")
        stepeval("rejudge", record, "-o", "again", "--again", "second")
        for run in (record, "again"):
            gated = stepeval("gate", run, "--baseline", whole, "--floor", 0, status=1)
            assert "lacks 2 rows of the baseline" in gated.stdout

    @pytest.mark.parametrize(
        ("settings", "message"),
        [({}, "none of the 8"), ({"allow_missing": True}, "one of"), ({"baseline": "a"}, "fair")],
    )
    def test_what_is_refused(self, rows, settings, message):
        write_clips(Path("clips"), rows[:4], [0])
        write_clips(Path("clips"), rows[4:], [1])
        task = build_task("emotion", only_present=True, **settings)
        with pytest.raises(InputError, match=message):
            make_system({"system": "files", "path": "clips"}).source.rows_to_run(task, task.rows)


class TestManifest:
    @pytest.fixture
    def listed(self, rows):
        write_clips(Path("set/wavs"), rows, [2])
        return [row | {"audio_path": f"set/wavs/iter_2/{row['id']}.wav"} for row in rows]

    def find(self, listed, **options):
        return find(str(write_jsonl(Path("set/m.jsonl"), listed)), **options)

    @pytest.mark.parametrize(
        "change",
        [
            lambda row: row,
            lambda row: row | {"audio_path": row["audio_path"].removeprefix("set/")},
            lambda row: row | {"audio_path": str(Path(row["audio_path"]).absolute())},
            lambda row: row | {"audio_path": row["audio_path"].replace("/", "\\")},
            lambda row: row | {"audio_path": row["audio_path"].upper()},
            lambda row: row | {"id": "mine-" + row["id"]},
            lambda row: {"id": row["id"] + ".wav", "audio_path": row["audio_path"]},
            lambda row: row | {"gen_text": "as it was spoken"},
            lambda row: {"id": row["id"], "audio_path": row["audio_path"]},
            lambda row: {name.upper(): value for name, value in row.items() if name != "id"},
            lambda row: row | {"task": "Ｅmotion.", "task_sub": row["task_sub"].title()},
            lambda row: row | {"speaker": int(s) if (s := row["speaker"]).isdigit() else s},
        ],
    )
    def test_rows_match_by_id_else_by_content(self, rows, listed, change):
        assert self.find([change(row) for row in reversed(listed)]) == {
            2: at("set/wavs/iter_2", rows)
        }

    @pytest.mark.parametrize(("name", "save"), [("m.csv", "to_csv"), ("m.xlsx", "to_excel")])
    def test_a_table_reads_like_jsonl(self, rows, listed, name, save):
        getattr(pd.DataFrame(listed), save)(name)
        assert find(name) == {2: at("set/wavs/iter_2", rows)}
        source = make_system({"system": "files", "path": name}).source
        assert source.provenance(build_task("emotion")).voices == "unknown"

    def test_the_field_iter_overrides_the_path(self, listed):
        assert list(self.find([row | {"iter": 0} for row in listed])) == [0]

    @pytest.mark.parametrize(
        ("path", "iteration"),
        [
            ("out/a_edited_iter3.wav", 3),
            ("out/a-Iteration-2.wav", 2),
            ("edit_iter1/a.wav", 1),
            ("iter_2/a_edited_iter1.wav", 2),
            ("model_iter_5000/a_iter3.wav", 3),
            ("run_iter_1/wavs/a.wav", 1),
            ("model_iter5000/a.wav", None),
            ("run_iter2/wavs/a.wav", None),
            ("out/writer3.wav", None),
        ],
    )
    def test_the_iteration_that_a_path_names(self, path, iteration):
        assert iteration_of(Row(Path("m.jsonl"), 1, {"audio_path": path})) == iteration

    def test_with_neither_the_clips_are_unnumbered(self, rows):
        paths = at(write_clips(Path("flat"), rows, [None]), rows)
        assert self.find([r | {"audio_path": str(paths[r["id"]])} for r in rows]) == {None: paths}

    def test_rows_of_other_tasks_are_skipped_and_unmatched_rows_are_warned_of(
        self, rows, listed, capsys
    ):
        unmatched = listed[0] | {"id": "x", "gen_text": "Something else."}
        found = self.find([*listed, listed[0] | {"task": "style"}, unmatched])
        assert found == {2: at("set/wavs/iter_2", rows)}
        assert "1 row, from line 10, match no row" in capsys.readouterr().err

    def test_style_rows_with_the_literal_idx_match_repeated_texts_in_order(self, benchmark):
        rows = benchmark_rows("style", benchmark)
        paths = at(write_clips(Path("flat"), rows, [None]), rows)
        listed = [
            row | {"audio_path": str(paths[row["id"]]), "id": row["id"].rpartition("-")[0] + "-idx"}
            for row in rows
        ]
        assert self.find(listed, subset="style") == {None: paths}

    def test_one_file_for_many_rows_is_warned_of(self, listed, capsys):
        self.find([row | {"audio_path": listed[0]["audio_path"]} for row in listed])
        assert "overwrote each other" in capsys.readouterr().err

    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda r: [*r, r[0]], "line 9: line 1 already gives the clip"),
            (lambda r: [r[0] | {"id": r[1]["id"]}, *r[2:]], "line 1: the id .* belongs to another"),
            (
                lambda r: [r[0] | {"audio_path": "a_edited_iter1_edited_iter1.wav"}],
                "line 1: .* names several iterations",
            ),
            (lambda r: [r[0] | {"iter": "last"}], "line 1: 'iter' is 'last'"),
            (lambda r: [r[0], r[1] | {"audio_path": "a.wav"}], "line 2: this row has no iteration"),
            (
                lambda r: [{"id": r[0]["id"], "audiopath": "a"}],
                "Rename 'audiopath' to 'audio_path'",
            ),
            (lambda r: [r[0] | {"audio_path": "gone/iter_2/a.wav"}, *r[1:]], "1 of 8 clips are"),
            (lambda r: [r[0] | {"audio_path": "gone.wav"}], r"line 1: gone\.wav is missing"),
        ],
    )
    def test_a_fault_is_named_with_its_line(self, listed, spoil, message):
        with pytest.raises(InputError, match=message):
            self.find(spoil(listed))

    def test_a_path_that_means_two_files_is_refused(self, listed):
        write_clip(Path("set", listed[0]["audio_path"]), "another")
        with pytest.raises(InputError, match=r"line 1: .* could be .* or "):
            self.find(listed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"system": "file", "path": "."}, "Did you mean 'files'"),
        ({"system": None}, "Unknown system"),
        ({"system": "files"}, "needs path="),
        ({"system": "files", "pth": "."}, "Did you mean 'path'"),
        ({"system": "files", "path": "nowhere"}, "does not exist"),
        ({"system": "files", "path": ".", "name": 1.1}, r"was read as 1\.1"),
        ({"system": "files", "path": ".", "api_key": "x"}, "looks like a key"),
    ],
)
def test_wrong_model_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        make_system(arguments)


def test_one_file_never_stands_for_different_rows_of_two_tasks():
    write_clip(Path("clips/1.wav"), "one")
    Path("en.lst").write_text("1|Good morning.\n")
    Path("zh.lst").write_text("1|早上好。\n", encoding="utf-8")
    lists = {f"seed_tts_{lang}.manifest": f"{lang}.lst" for lang in ("en", "zh")}
    with pytest.raises(InputError, match="different rows of seed_tts_"):
        evaluate("seed_tts_en,seed_tts_zh", settings=lists, predict_only=True)


@pytest.mark.parametrize("name", ["a.wav", "A.flac", "a.wav.wav"])
def test_an_id_that_ends_in_wav_finds_its_clip(name):
    clip = write_clip(Path("clips", name), "one")
    Path("en.lst").write_text("a.wav|Good morning.\n")
    results = evaluate("seed_tts_en", settings={"manifest": "en.lst"}, predict_only=True)
    assert task_record(results).outcomes[0].clip.path.samefile(clip)


def test_a_rerun_reads_only_a_changed_clip_even_with_the_same_size_and_time(
    emotion_rows, gemini, monkeypatch
):
    time.sleep(0.06)  # a file that has only just changed is not remembered
    assert scores(evaluate(EMOTION), EMOTION)["accuracy"] == 100
    path = Path(f"clips/iter_1/{emotion_rows[0]['id']}.wav")
    before = path.stat()
    write_clip(path, "wrong")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    read, inspect = [], hashes.inspect_clip
    monkeypatch.setattr(hashes, "inspect_clip", lambda file: read.append(file) or inspect(file))
    assert scores(evaluate(EMOTION), EMOTION)["accuracy"] == 87.5
    assert read == [path.absolute()]
