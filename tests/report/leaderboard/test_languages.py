from dataclasses import replace

from tests.support.boards import ITEMS, add_run, apart, board, judged, ranks
from tests.support.report_pages import OUTAGE

BY_LANGUAGE = sorted(ITEMS, key=lambda item: item.lang)
ENGLISH = BY_LANGUAGE[:50]


def english(right, items=ENGLISH, **row_filter):
    signed = {"data": judged(0).signature.data, "row_filter": {"lang": ("en",), **row_filter}}
    return judged(right, items, signed=signed, total_items=100, filtered_items=len(ENGLISH))


def by_language(document):
    return [
        (each["lang"], [(s["rank"], s["system"], s["value"]) for s in each["systems"]])
        for each in document["language_rankings"]
    ]


def test_each_language_is_ranked_and_a_run_of_one_language_joins_it():
    add_run("a", judged(20, BY_LANGUAGE))
    add_run("b", judged(50, BY_LANGUAGE[::-1]))
    add_run("english", english(45))
    document = board()
    assert (ranks(document), apart(document)) == ([[(1, "b"), (2, "a")]], [])
    assert by_language(document) == [
        ("en", [(1, "english", 90), (2, "a", 40), (3, "b", 0)]),
        ("zh", [(1, "b", 100), (2, "a", 0)]),
    ]


def test_a_run_with_only_some_rows_of_a_language_is_not_ranked():
    add_run("english", english(45))
    add_run("limited", english(10, ENGLISH[:10]))
    add_run("one speaker", english(50, speaker=("en0",)))
    document = board()
    assert by_language(document) == [("en", [(None, "english", 90)])]
    assert apart(document) == [("limited", "partial"), ("one speaker", "partial")]


def test_a_run_that_claims_a_language_with_other_rows_is_ranked_apart():
    add_run("a", judged(20, BY_LANGUAGE), day=2)
    add_run("fewer", replace(english(40, ENGLISH[:40]), filtered_items=40))
    assert by_language(board())[:2] == [("en", [(None, "a", 40)]), ("en", [(None, "fewer", 100)])]


def test_each_language_needs_its_own_coverage():
    add_run("a", judged(20, BY_LANGUAGE))
    add_run("gaps", judged(100, BY_LANGUAGE, failed={(n, 3): OUTAGE for n in range(2)}))
    document = board()
    assert (ranks(document), apart(document)) == ([[(1, "gaps"), (2, "a")]], [])
    assert by_language(document)[0] == ("en", [(None, "a", 40)])
    assert "gaps is left out. 96% of its rows" in document["language_rankings"][0]["notes"][-1]


def test_a_gap_at_an_earlier_iteration_does_not_keep_a_ranked_run_from_a_labels_ranking():
    for name, gaps in {"whole": 0, "gaps": 2, "too many": 3}.items():
        failed = {(2 * n, 0): OUTAGE for n in range(gaps)}  # all are happy rows
        add_run(name, judged(100 - 50 * gaps, iterations=(0, 3), failed=failed))
    document = board()
    assert apart(document) == [("too many", "low coverage")]
    happy, _ = document["label_rankings"]
    assert [each["system"] for each in happy["systems"]] == ["whole", "gaps"]
