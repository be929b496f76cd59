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
        ("我总觉得有人在跟着我", "我總覺得有人在跟著我", "zh", 0),
        ("他看着显著的变化", "他看著顯著的變化", "zh", 0),
        ("原著里的土著说着什么", "原著里的土著说着什么", "zh", 0),
        ("效果显著", "效果显着", "zh", 25),
        ("I really don’t know", "I really don't know", "en", 25),
        ("今天练的是drop set", "今天练的是DROPSET", "zh", 100 * 7 / 12),
        ("今天“天气”很好", "今天天汽很好", "zh", 100 / 6),
        ("用AI吧", "用ai吧", "zh", 50),
        ("...", "word", "en", None),
    ],
)
def test_the_convention(text, heard, lang, percent):
    (found,) = make_measure(MeasureSpec("word_error")).compute([(text, heard, lang)])
    assert found == (percent if percent is None else pytest.approx(percent))
