import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepeval_ext.suites.step_audio_edit.parsing import LabelParser, parse_rating
from stepeval_ext.suites.step_audio_edit.scoring import builtin_criterion

EMOTIONS = ["natural", "happy", "sad", "angry", "fear", "surprised"]
STYLES = ["child", "exaggerated", "recite", "generous", "act_coy", "older", "whisper"]
emotion, style = LabelParser("emotion", EMOTIONS), LabelParser("style", STYLES)


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ('{"emotion": "sad"}', "sad"),
        ('{{"emotion":"angry"}}', "angry"),
        ('```json\n{\n  "emotion": "Happy"\n}\n```', "happy"),
        ('[{"emotion": "fear"}]', "fear"),
        ("{'Emotion': 'SAD'}", "sad"),
        ("{emotion: sad}", "sad"),
        ('{"emotion": ["sad"]}', "sad"),
        ('"{\\"emotion\\": \\"sad\\"}"', "sad"),
        ("｛“emotion”：“sad”｝", "sad"),
        ('{"result": {"emotion": "sad"}}', "sad"),
        ('{"emotion": {"label": "sad", "confidence": 0.8}}', "sad"),
        ('{"label": "sad"}', "sad"),
        ('{"mood": "sad"}', "sad"),
        ('{"reason": "not happy at all", "emotion": "sad", "confidence": 0.9}', "sad"),
        ('Here you are: {"emotion": "sad"}. It is not angry.', "sad"),
        ("<think>happy? angry?</think>sad", "sad"),
        ("**Sad**.", "sad"),
        ("• sad 😢", "sad"),
        ("Emotion: sad\nThe voice is low, not happy.", "sad"),
        ("The speaker sounds angry.", "angry"),
        ("The emotion in this clip is clearly fear, with a shaking voice.", "fear"),
        ("The speaker sounds sad, not angry.", "sad"),
        ("Emotion analysis: sad", "sad"),
        ("\\boxed{sad}", "sad"),
        ('maybe {"emotion": "happy"}</think>sad', "sad"),
        ('The voice is not loud.\n{"emotion": "sad"}', "sad"),
        ('{"emotion": "extremely angry"}', "angry"),
        ('{"emotion": "有点难过"}', "sad"),
        ('{"emotion": "憤怒"}', "angry"),
        ("Sad. The voice is low and does not rise.", "sad"),
        ('{"emotion": "fearful"}', "fear"),
        ('{"emotion": "neutral"}', "natural"),
        ('{"emotion": "ANG"}', "angry"),
        ("Sad.\nPS: the clip is short.", "sad"),
        ('{"thinking": "emotion: fear", "label": "sad"}', "sad"),
        ('{"emotion": "悲伤"}', "sad"),
        ('{"emotion": "\\u6124\\u6012"}', "angry"),
        ("情绪：开心", "happy"),
        ("说话人的情绪是非常愤怒。", "angry"),
        ('{"emotion": "None"}', "None"),
        ('{"emotion": null}', "None"),
        ('{"emotion": "disgust"}', "disgusted"),
        ('{"emotion": "melancholic"}', "melancholic"),
        ('{"emotion": "unhappy"}', "unhappy"),
    ],
)
def test_an_emotion_with_one_plain_meaning_is_read(reply, label):
    assert emotion(reply) == label


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ('{"style": "act_cute"}', "act_coy"),
        ('{"style": "Act Cute (撒娇)"}', "act_coy"),
        ('{"style": "whisper (ASMR)"}', "whisper"),
        ('{"style": "older (中老年)"}', "older"),
        ('{"style": "child-like"}', "child"),
        ('{"style": "older man"}', "older"),
        ('{"style": "normal"}', "normal"),
        ('{"style": "murmur (悄悄话)"}', "murmur"),
        ('{"style": "news anchor"}', "news_anchor"),
        ("None", "None"),
    ],
)
def test_a_style_is_read_listed_or_not(reply, label):
    assert style(reply) == label


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "{}",
        '{"emotion": ""}',
        '{"emotion": "happy or sad"}',
        '{"emotion": "happy/sad"}',
        '{"emotion": "happy, wistful"}',
        '{"emotion": ["happy", "sad"]}',
        '{"emotion": "happy"} {"emotion": "sad"}',
        '{"emotion": "not happy"}',
        '{"emotion": "unknown"}',
        '{"emotion": "hard to tell"}',
        '{"emotion": "难以判断"}',
        '{"emotion": "happy" or "sad"}',
        '{"thinking": "emotion: fear"}',
        "The speaker sounds sad. I cannot tell.",
        '{"emotion": 3}',
        '{"emotion": true}',
        '{"emotion": "sa',
        '{"error": "the speaker is too sad to go on"}',
        '{"happy": 0.6, "sad": 0.4}',
        "The speaker is not angry.",
        "The speaker isn't angry.",
        "Happy at first, then sad.",
        "It might be sad.",
        "I'm afraid this clip is silent.",
        "I am happy to help. Please attach the audio.",
        "I'm sorry, I cannot hear the audio.",
        "None of the audio came through.",
        "不是愤怒",
        "开心或惊讶",
        "<think>it sounds sad",
        "garbage",
        "sad?",
        '{"emotion": ["sad", "melancholic", "gloomy"]}',
        "悲伤，忧郁",
        '{"emotion": "fake happy"}',
        '{"emotion": "audio missing"}',
        '{"emotion": "请提供音频"}',
        'I cannot hear audio. Example output: {"emotion":"angry"}',
        'It is not {"emotion": "sad"}',
        '{"emotion": "sad"} or maybe angry',
    ],
)
def test_nothing_is_guessed_of_a_label(reply):
    assert emotion(reply) is None


def test_a_users_own_labels_keep_their_spelling_and_stay_apart():
    read = LabelParser("emotion", ["Neutral", "natural", "cold anger", "angry"])
    replies = ["neutral", "Natural", '{"emotion": "Cold Anger"}', "anger"]
    assert [read(reply) for reply in replies] == ["Neutral", "natural", "cold anger", "angry"]


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("3", "3"),
        (" 2\n", "2"),
        ("**1**", "1"),
        ("```\n3\n```", "3"),
        ('"2".', "2"),
        ("3.0", "3"),
        ("３", "3"),
        ("2/3", "2"),
        ("2 out of 3", "2"),
        ("3分", "3"),
        ("三分", "3"),
        ("two", "2"),
        ("1.", "1"),
        ("\\boxed{2}", "2"),
        ("It is a 2.", "2"),
        ("3 because it is perfect", "3"),
        ("2 - the laugh is faint", "2"),
        ("没有听到笑声，1分", "1"),
        ("未检测到叹气声，因此评为1分。", "1"),
        ("2分。在1.5秒处有爆音", "2"),
        ("1.\n笑声清晰，给3分", "3"),
        ("Score: 2. The laugh at 0:03 is weak.", "2"),
        ('{"paralinguistic_score": 2}', "2"),
        ("评分：2分", "2"),
        ("我给这段音频打 2 分。", "2"),
        ("1分 (失败 - 不作为)", "1"),
        ("1分，没有听到笑声。", "1"),
        ("Score (1-3): 2", "2"),
        ("I would rate it a 3.", "3"),
        ('{"score": 2, "reason": "1 click at 0.5 s"}', "2"),
        ("2\n\n考点 1 的声音在 3 秒处，过于微弱。", "2"),
    ],
)
def test_a_rating_with_one_plain_meaning_is_read(reply, rating):
    assert parse_rating(reply) == rating


@pytest.mark.parametrize(
    "reply",
    [
        *["", "0", "4", "-1", "10", "12", "2.5", "2,5", "2 or 3", "1-3", "2/5", "3/10", "2\n3"],
        *[
            "不是3分",
            "2到3分",
            "2分或3分",
            "四分",
            "好",
            "3?",
            "Not a 3.",
            "mp3",
            '{"score": null}',
        ],
        *["1. The laugh is clear. Perfect.", "有瑕疵，扣1分", "低于3分", "至少2分", ">2", "2+"],
        *["If it were louder, 3.", "I give up: 1 file is missing"],
        *["I heard 2 laughs.", "考点 1 缺失。", "音频长 2 分钟。", "I cannot rate clip 1."],
    ],
)
def test_nothing_is_guessed_of_a_rating(reply):
    assert parse_rating(reply) is None


@pytest.mark.parametrize(
    ("saved", "label"),
    [("ang", "angry"), ("fake happy", "fake happy"), ("无法判断", None), ("<think>sad", None)],
)
def test_a_judged_file_may_hold_any_label_but_not_a_failure_to_give_one(saved, label):
    assert builtin_criterion("emotion", EMOTIONS).parse_saved(saved) == label


WRAPPERS = st.lists(
    st.sampled_from(["```json\n{}\n```", "  {}\n", "**{}**", "\ufeff{}", "<think>x</think>{}"]),
    max_size=3,
)


def wrapped(text, wrappers):
    for wrapper in wrappers:
        text = wrapper.format(text)
    return text


@given(
    st.sampled_from(STYLES),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from([None, 2]),
    st.text(),
    WRAPPERS,
)
def test_no_wrapping_or_reason_changes_a_label(label, case, indent, reason, wrappers):
    reply = json.dumps({"reason": reason, case("style"): case(label)}, indent=indent)
    assert style(wrapped(reply, wrappers)) == label


@given(st.permutations(EMOTIONS), st.sampled_from([" or ", "/", ", ", " and ", " "]), WRAPPERS)
def test_two_labels_are_never_read_as_one(labels, joint, wrappers):
    both = joint.join(labels[:2])
    assert emotion(wrapped(both, wrappers)) is None
    assert emotion(wrapped(json.dumps({"emotion": both}), wrappers)) is None


@given(st.integers(-20, 120), st.sampled_from(["{}", "{}分", "Score: {}", "{}/3"]), WRAPPERS)
def test_only_ratings_in_range_are_read(number, form, wrappers):
    expected = str(number) if 1 <= number <= 3 else None
    assert parse_rating(wrapped(form.format(number), wrappers)) == expected


@given(st.text() | st.text('{}[]":,\\u 123sadstyle\n分'))
def test_any_reply_is_read_or_not_without_an_error(reply):
    assert parse_rating(reply) in (None, "1", "2", "3")
    assert style(reply) != ""
