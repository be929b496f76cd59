"""Seed-TTS's convention, case by case."""

import pytest

from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.measures import make_measure


@pytest.mark.parametrize(
    ("text", "heard", "lang", "percent"),
    [
        ("Hello, World!", "hello world", "en", 0),
        ("a well-known fact", "a well known fact", "en", 100 * 2 / 3),
        ("it's here", "its here", "en", 50),
        ("in 1990", "in nineteen ninety", "en", 100),
        ("yes", "yes yes yes yes", "en", 300),
        ("one two", "", "en", 100),
        ("我们走吧。", "我們 走吧！", "zh", 0),
        ("今天“天气”很好", "今天天汽很好", "zh", 100 / 6),
        ("用AI吧", "用ai吧", "zh", 50),
        ("...", "word", "en", None),
    ],
)
def test_the_convention(text, heard, lang, percent):
    (found,) = make_measure(MeasureSpec("word_error")).compute([(text, heard, lang)])
    assert found == (percent if percent is None else pytest.approx(percent))
