"""Nothing takes a row for English or Chinese without saying so."""

import json
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item, plain_request
from stepeval_ext.suites.common.text import script_language
from stepeval_ext.systems import make_system
from stepeval_ext.systems.piper_voice import refusal
from tests.support.commands import evaluate_system


@pytest.mark.parametrize(
    ("text", "lang"),
    [
        ("今天练的是drop set", "zh"),
        ("地元の大学生が市場へ行く", "ja"),
        ("这家店叫作奈雪の茶，很多人喜欢", "zh"),
        ("터키의 면적은 1,600km", "ko"),
        ("ตอนเย็นอากาศหนาว", "th"),
        ("Guten Tag", ""),
    ],
)
def test_the_language_that_a_script_shows(text, lang):
    assert script_language(text) == lang


def test_piper_names_every_language_that_it_has_no_voice_for_before_it_is_loaded():
    with pytest.raises(InputError, match=r"rows in ar, ja, th, yue, zh\..*voice_ar=.*lang=en"):
        evaluate_system(
            "minimax_multilingual",
            "piper",
            {"manifest": "sample"},
            voice_de="de_DE-thorsten-low",
            predict_only=True,
        )


def test_a_piper_file_has_the_language_of_its_settings():
    Path("mine.onnx").touch()
    Path("mine.onnx.json").write_text(json.dumps({"espeak": {"voice": "cmn"}}))
    assert refusal({"voice": "mine.onnx"}, ["zh", ""]) is None
    assert "there are rows in en" in refusal({"voice": "mine.onnx"}, ["zh", "en"])
    assert "takes no 'vioce'" in refusal({"vioce": "mine.onnx"}, ["en"])


def test_a_service_takes_a_preset_for_any_language():
    system = make_system({"system": "minimax", "voice": "usual", "voice_yue": "own"})
    presets = system.source.generator.service.presets
    requests = (plain_request(Item("a", "text", lang, "", "")) for lang in ("yue", "zh"))
    assert [*map(presets.voice_for, requests)] == ["own", "usual"]
