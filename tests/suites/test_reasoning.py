"""Every suite's parser, on replies that hold reasoning or comments beside the answer."""

import pytest

from stepeval_ext import sdk
from stepeval_ext.core.reasoning import is_reasoning_mark
from stepeval_ext.suites.audiorole.prompts import parse_score
from stepeval_ext.suites.critique.prompts import describe_request, parse_critique
from stepeval_ext.suites.instruct_audio.attributes import ATTRIBUTES
from stepeval_ext.suites.instruct_audio.prompts import AttributePrompt
from stepeval_ext.suites.instruct_tts_eval.scoring import parse_reply
from stepeval_ext.suites.step_audio_edit.parsing import LabelParser, parse_rating

# A parser, a first guess, and another answer.
PARSERS = {
    "label": (LabelParser("emotion", ["sad", "fear"]), '{"emotion": "fear"}', "sad"),
    "rating": (parse_rating, '{"score": 3}', "1"),
    "role": (parse_score, '{"score": 2}', "0"),
    "consistency": (parse_reply, '{"一致性": true}', "false"),
    "attributes": (
        AttributePrompt("speech", ATTRIBUTES["speech"][:1]).parse,
        '{"gender": "male"}',
        "gender: female",
    ),
    "critique": (
        lambda reply: parse_critique(describe_request(), reply),
        '{"difference": "a cat", "commonality": "rain"}',
        '{"difference": "a dog", "commonality": "rain"}',
    ),
    "field": (lambda reply: sdk.read_field(reply, "pace"), '{"pace": "fast"}', '{"pace": "slow"}'),
}
MARKS = [
    ("<think>", "</think>"),
    ("<THINK><REASONING>Low.</REASONING>", "</THINK><RESPONSE>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("Here is my thought process:", "Here is my response:"),
]
each_parser = pytest.mark.parametrize(("parse", "guess", "answer"), PARSERS.values(), ids=PARSERS)


@each_parser
def test_reasoning_is_never_the_answer_and_does_not_hide_it(parse, guess, answer):
    assert None is not parse(guess) != parse(answer) is not None
    for start, end in MARKS:
        for thought in (guess, "For example, I cannot tell if it is low. Maybe not?"):
            assert parse(f"{start}{thought}{end}{answer}") == parse(answer), start
            assert parse(f"{thought}{end}{answer}") == parse(answer), end
            assert parse(f"{start}{thought}{end}") is None, start
            assert parse(f"{start}{thought}") is None, start
    assert parse(f"<answer>{answer}</answer><reason>{guess}</reason>") == parse(answer)


@each_parser
def test_a_guess_with_no_known_marks_is_no_verdict(parse, guess, answer):
    for reply in (
        f"First guess: {guess}",
        f"{guess}\nOn a second listen it is low.\n{answer}",
        f"<musing>{guess}</musing>{answer}",
        f"{guess}\nWait, that is wrong.",
        f"{guess}\nI cannot tell.",
    ):
        assert parse(reply) is None, reply


@each_parser
def test_a_comment_in_json_changes_nothing(parse, guess, answer):
    for comment in ("// not 1 or 2", "# it's slow", "/* maybe */"):
        assert parse(f"{guess[:-1]}  {comment}\n}}") == parse(guess), comment


def test_a_field_is_read_under_any_name_unless_the_judge_cannot_tell():
    assert sdk.read_field('{"reason": "Too slow"}', "reason") == "too_slow"
    assert sdk.read_field('{"whispered": "cannot tell"}', "whispered") is None


def test_a_local_judge_keeps_only_the_special_tokens_around_reasoning():
    tokens = ["[THINK]", "[/THINK]", "<|channel>", "<channel|>", "<|im_end|>", "[INST]", "</s>"]
    assert list(filter(is_reasoning_mark, tokens)) == tokens[:4]
