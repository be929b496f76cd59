"""The benchmark's real rows, and the traps in them."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.tags import without_tags
from tests.support.benchmark import benchmark_rows
from tests.support.tasks import build_task

ROWS = {"emotion": 2000, "style": 2800, "paralinguistic": 4000}


@pytest.mark.parametrize("subset", ROWS)
def test_every_row_is_kept_under_an_id_of_its_own_repeated_texts_too(real_benchmark, subset):
    items = build_task(subset).item_set.items
    assert len({item.id for item in items}) == ROWS[subset]
    assert {(i.id, i.speaker, i.label, i.text) for i in items} == {
        (r["id"], r["speaker"], r["task_sub"], r["gen_text"]) for r in benchmark_rows(subset)
    }
    assert max(Counter((i.speaker, i.label, i.text) for i in items).values()) > 1
    assert all(path.is_file() for path in {item.voice_audio for item in items})


def test_idx_becomes_the_position_within_speaker_and_label(real_benchmark):
    texts = {item.id: item.text for item in build_task("style").item_set.items}
    assert texts["generous-167-1"].startswith("Dude crashed")
    assert "generous-167-49" in texts
    assert "generous-167-50" not in texts


@pytest.mark.parametrize(
    ("subset", "labels"), [("emotion", 5), ("style", 7), ("paralinguistic", 10)]
)
def test_any_first_rows_are_balanced_and_repeat_no_text_before_they_must(
    real_benchmark, subset, labels
):
    items = build_task(subset).item_set.items
    pairs = 8 * labels
    for start in range(0, len(items), pairs):
        assert len({(item.speaker, item.label) for item in items[start : start + pairs]}) == pairs
    assert len({item.speaker for item in items[:8]}) == 8
    assert len({item.label for item in items[:labels]}) == labels
    assert [item.lang for item in items[:4]] == ["en", "zh", "en", "zh"]
    assert len({item.text for item in items[: 9 * pairs]}) == 9 * pairs


def test_the_order_that_samples_count_in_is_fixed(real_benchmark):
    items = build_task("emotion").item_set.items
    assert [items[n].id for n in (0, 2, 40)] == ["angry-167-0", "happy-20870-0", "angry-167-4"]


def test_a_windows_checkout_is_the_same_data_and_an_edited_one_is_not(real_benchmark, capsys):
    shutil.copytree(real_benchmark, "copy", copy_function=shutil.copyfile)
    file = Path("copy/data/emotion.jsonl")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    pinned = build_task("emotion").item_set.content_digest
    assert build_task("emotion", data_dir="copy").item_set.content_digest == pinned
    assert capsys.readouterr().err == ""

    file.write_bytes(file.read_bytes().replace(b"Really?", b"Truly?"))
    assert build_task("emotion", data_dir="copy").item_set.content_digest != pinned
    assert "differs from the benchmark's data/emotion.jsonl" in capsys.readouterr().err


def test_a_wrong_data_dir_is_named():
    with pytest.raises(InputError, match=r"nowhere has no data/style\.jsonl\. Point it at"):
        build_task("style", data_dir="nowhere")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I need a moment [Breathing] to rest.", "I need a moment to rest."),
        ("[Sigh] Fine.", "Fine."),
        ("Well, [Uhm], no.", "Well, no."),
        ("That is all [Sigh].", "That is all."),
        ("Really? [Question-ei] Why?", "Really? Why?"),
        ("太累了，[Breathing]，歇一下。", "太累了，歇一下。"),
        ("终于好了 [Sigh]。", "终于好了。"),
        ("没有标签。", "没有标签。"),
    ],
)
def test_tags_are_removed_without_leaving_a_trace(text, words):
    assert without_tags(text) == words
