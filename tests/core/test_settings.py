import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.settings import SettingsSource, environment, resolve
from stepeval_ext.judges import make_judge


def settings(*layers, shared=False):
    sources = [SettingsSource(f"layer {n}", values, shared) for n, values in enumerate(layers)]
    return resolve([*sources, environment()], "ours", ["theirs"])


def test_the_defaults_are_the_documented_ones():
    got = settings()
    assert str(make_judge(got).identity) == "gemini:gemini-3.8-flash"
    assert (got.protocol, got.tier, got.thinking_level) == ("iterative", "standard", None)
    assert (got.min_coverage, got.iters, got.budget_usd, got.data_dir) == (98, None, None, None)


def test_precedence_is_key_by_key(monkeypatch):
    monkeypatch.setenv("STEPEVAL_JUDGE", "acoustic")
    monkeypatch.setenv("STEPEVAL_BUDGET_USD", "9")
    first = {"iters": 1, "ours.min_coverage": 5, "min_coverage": 6, "theirs.judge": "skip"}
    got = settings(first, {"ours.iters": 2, "budget_usd": 3})
    assert (got.iters, got.min_coverage, got.budget_usd, got.judge) == ((1,), 5, 3, "acoustic")


@pytest.mark.parametrize("none", [None, "none", "None"])
def test_none_is_a_value_and_never_falls_through(monkeypatch, none):
    monkeypatch.setenv("STEPEVAL_JUDGE", "gemini")
    monkeypatch.setenv("STEPEVAL_BUDGET_USD", "9")
    got = settings({"judge": none, "budget_usd": none})
    assert (got.judge, got.budget_usd) == ("skip", None)
    for name in ("iters", "judge_model", "cache_dir", "min_coverage"):
        with pytest.raises(InputError, match=name):
            settings({name: none})


@pytest.mark.parametrize("iters", ["0:3", [0, 3], (0, 3), "[0, 3]", "0,3", ["0", "3", "3"]])
def test_a_list_is_json_or_has_colons(iters):
    assert settings({"iters": iters}).iters == (0, 3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"budget": 5}, "Did you mean 'budget_usd'"),
        ({"Min-Coverage": 5}, "Did you mean 'min_coverage'"),
        ({"ours.itres": 1}, "Did you mean 'iters'"),
        ({"our.iters": 1}, r"Write ours\.iters"),
        ({"iters": 63}, r"in a YAML file, as \[0, 3\]"),
        ({"iters": "0-3"}, "iters='0-3', from layer 0"),
        ({"iters": -1}, "iters=-1"),
        ({"min_coverage": 101}, "from 0 to 100"),
        ({"budget_usd": float("nan")}, "a number of dollars"),
        ({"budget_usd": True}, "a number of dollars"),
        ({"protocol": "iterate"}, "iterative, prompt_fixed"),
    ],
)
def test_a_wrong_setting_is_named_with_its_remedy(values, message):
    with pytest.raises(InputError, match=message):
        settings(values)


def test_keys_meant_for_others_pass_but_a_near_miss_does_not():
    assert settings({"max_seq_lengths": [1]}, shared=True) == settings()
    with pytest.raises(InputError, match="Did you mean 'budget_usd'"):
        settings({"budget_uds": 1}, shared=True)


def test_a_misspelt_variable_is_an_error_and_an_empty_one_is_unset(monkeypatch):
    monkeypatch.setenv("STEPEVAL_JUDGE", "")
    assert settings().judge == "gemini"
    monkeypatch.setenv("STEPEVAL_BUDGET_UDS", "1")
    with pytest.raises(InputError, match="Did you mean STEPEVAL_BUDGET_USD"):
        settings()


def test_a_task_wins_over_its_groups_and_a_smaller_group_over_a_larger():
    groups = {"all": ["ours", "theirs"], "few": ["ours"], "other": ["theirs"]}
    values = {"ours.iters": 1, "few.iters": 2, "few.min_coverage": 3, "all.min_coverage": 4}
    values |= {"all.budget_usd": 5, "budget_usd": 6, "other.judge": "skip"}
    got = resolve([SettingsSource("test", values)], "ours", ["theirs"], groups)
    assert (got.iters, got.min_coverage, got.budget_usd, got.judge) == ((1,), 3, 5, "gemini")
