import csv
import json
from statistics import fmean

import pytest

from stepeval_ext.suites.critique.caption_metrics import CiderD, rouge_l
from stepeval_ext.suites.critique.expectations import expectation, words
from stepeval_ext.suites.critique.prompts import describe_request, parse_critique

PLAIN = json.dumps({"difference": "add a dog", "commonality": "rain"})


def test_cider_d_and_rouge_l_match_the_known_values(test_data):
    with (test_data / "data" / "captions" / "example_1.csv").open(newline="") as file:
        rows = [[cell.split() for cell in row] for row in list(csv.reader(file))[1:]]
    cider = CiderD([row[1:] for row in rows])
    assert round(fmean(cider(row[0], row[1:]) for row in rows), 6) == 0.401724
    assert round(fmean(rouge_l(row[0], row[1:]) for row in rows), 6) == 0.395808


def test_words_drop_case_and_punctuation_and_split_chinese():
    assert words("A Dog’s bark, 狗叫。") == ["a", "dog's", "bark", "狗", "叫"]


@pytest.mark.parametrize(
    ("edit_type", "before", "after", "shared"),
    [
        ("add", "Rain", "Rain and a dog", "Rain"),
        ("delete", "Rain and a dog", "Rain", "Rain"),
        ("replace", "Rain falls, dogs bark", "rain falls; bells ring", "Rain falls"),
        ("replace", "雨声和狗叫", "钟响和雨声", "雨声"),
        ("replace", "A dog", "A cat", ""),
    ],
)
def test_the_expected_commonality(edit_type, before, after, shared):
    assert expectation("Do it", edit_type, before, after).commonality == shared


@pytest.mark.parametrize(
    "reply",
    [
        f"Here it is:\n```json\n{PLAIN}\n```",
        f'<think>{{"difference": "a", "commonality": "b"}}</think>{{"critique": {PLAIN}}}',
        '{"Step 1: Differences": "add a dog", "2. COMMONALITY": ["rain"]}',
        "{'difference': 'add a dog', 'commonality': 'rain',}",
        "**1. Difference:** add a dog\n**Commonality:**\nrain\n\nAnything else?",
    ],
)
def test_a_reply_with_a_plain_meaning_is_read(reply):
    assert parse_critique(describe_request(), reply) == "difference: add a dog\ncommonality: rain"


@pytest.mark.parametrize(
    "reply",
    [
        "I cannot hear the clips.",
        PLAIN[:-5],
        PLAIN + PLAIN.replace("dog", "cat"),
        '{"difference": "a dog", "difference": "a cat", "commonality": "rain"}',
        '{"difference": "...", "commonality": "..."}',
        '{"difference": 3, "commonality": "rain"}',
        describe_request().request,
    ],
)
def test_any_other_reply_is_not_read(reply):
    assert parse_critique(describe_request(), reply) is None
