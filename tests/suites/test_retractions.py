"""A verdict that the reply takes back, or gives without hearing the clip, is no verdict."""

from functools import partial

import pytest

from stepeval_ext.suites.common.parsing import read_boolean
from stepeval_ext.suites.step_audio_edit.parsing import LabelParser, parse_rating

LABEL, BOOLEAN = LabelParser("emotion", ["fear", "angry"]), partial(read_boolean, key="一致性")


@pytest.mark.parametrize(
    ("parse", "reply", "verdict"),
    [
        (LABEL, '{"emotion":"fear"}\nSorry, I meant angry.', None),
        (LABEL, 'I did not receive any audio.\n{"emotion":"natural"}', None),
        (BOOLEAN, "一致性: true\nWait, the pace is off, so false.", None),
        (BOOLEAN, "一致性: true\n等等，应该是 false", None),
        (BOOLEAN, '{"一致性": true}\nHmm, no. It is false.', None),
        (BOOLEAN, '{"一致性": false}\n抱歉，我无法听到音频。', None),
        (BOOLEAN, '{"一致性": false // 无法判断\n}', None),
        (BOOLEAN, '{"一致性": "false, because I cannot hear the audio"}', None),
        (BOOLEAN, "不一致性: true", None),
        (parse_rating, "Score: 2\nWait, actually it should be 3.", None),
        (parse_rating, "2\nCorrection: the score is 3.", None),
        (parse_rating, "I cannot access the audio. Score: 1", None),
        (parse_rating, "无法听到音频，1分", None),
        (parse_rating, "I cannot hear any laughter in the audio.\nScore: 1", "1"),
        (parse_rating, "A sigh, I think. Wait, it is a breath.\nScore: 1", "1"),
    ],
)
def test_the_verdict(parse, reply, verdict):
    assert parse(reply) == verdict
