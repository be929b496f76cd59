from argparse import Namespace
from datetime import date
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.harness.selection import select
from stepeval_ext.io.yaml_limits import require_yaml_within_limits
from stepeval_ext.services.prices import Prices
from stepeval_ext.suites.critique.judge_training.training.config import read_training_config
from tests.support.benchmark import REPOSITORY
from tests.support.commands import EMOTION, evaluate, run, the_error

FILE = Path("my.yaml")


def aliases(levels, width=9, form="[{}]"):
    lines = [
        f"  a{n + 1}: &a{n + 1} " + form.format(", ".join([f"*a{n}"] * width))
        for n in range(levels)
    ]
    return "\n".join(["metadata:", "  a0: &a0 {x: y}", *lines, ""])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (aliases(12), "line 8: .* limit of 1,000,000 characters"),
        (aliases(12, form="{{<<: [{}]}}"), "limit of 1,000,000 characters"),
        (aliases(60, width=1), "line 50: .* limit of 50 levels"),
        ("a: &a [*a]", "limit of 50 levels"),
        ("[" * 5000, "limit of 50 levels"),
        ("#" * 1_000_001, "limit of 1,000,000 bytes"),
    ],
    ids=range(6),
)
def test_a_file_past_a_limit_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        require_yaml_within_limits(FILE, text)


@pytest.mark.parametrize("flags", [(), ("--tasks", EMOTION)])
def test_a_config_past_a_limit_is_one_error(flags):
    FILE.write_text(("" if flags else f"tasks: [{EMOTION}]\n") + aliases(12))
    assert "my.yaml, line" in the_error(run("lm_eval", "--config", FILE, *flags, status=2))


@pytest.mark.parametrize("order", [1, -1])
def test_a_config_with_one_long_line_is_one_error(order):
    FILE.write_text("\n".join([f"tasks: [{EMOTION}]", "note: " + "x" * 1_100_000][::order]))
    assert "over the limit" in the_error(run("lm_eval", "--config", FILE, status=2))


def test_a_config_that_is_not_yaml_is_one_error_with_its_place():
    FILE.write_text(f"tasks: [{EMOTION}]\nmodel_args:\n\tsystem: files\n")
    selection = select(
        Namespace(
            command="run",
            model=None,
            model_args=None,
            config=str(FILE),
            tasks=None,
            include_path=None,
        )
    )
    assert "my.yaml, line 3, column 1: not valid YAML" in str(selection.error)


def test_ordinary_aliases_are_read():
    FILE.write_text("models:\n  a: &price {input: 1, output: 2}\n  b: *price\n")
    assert Prices.load(FILE, date.today()).by_model["b"].output == 2


def test_prices_recipes_and_tasks_have_the_same_limits():
    FILE.write_text(aliases(12))
    Path("tasks").mkdir()
    ours = next((REPOSITORY / "tasks").rglob("*emotion.yaml"))
    Path("tasks/mine.yaml").write_text(f"include: [{ours}, ../{FILE}]\ntask: mine\n")
    for read in (
        lambda: Prices.load(FILE, date.today()),
        lambda: read_training_config(FILE),
        lambda: evaluate("mine", ".", include="tasks"),
    ):
        with pytest.raises(InputError, match=r"my\.yaml, line 8"):
            read()
