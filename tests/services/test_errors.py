"""What services' errors mean. The bodies have the shapes that public reports show."""

import json

import pytest
from aiohttp import web

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.judging import Action
from stepeval_ext.services.calls import ApiKey
from stepeval_ext.services.errors import ServiceErrors
from tests.standins.server import LoopbackServer
from tests.support.commands import EMOTION, evaluate, evaluate_system, on_files, run, the_error
from tests.support.making import NO_JUDGE

KEY = "sk-relay-key-0123456789"
ERRORS = ServiceErrors("The relay", ApiKey("A_KEY", KEY), "a-model", "model")
SPENT = {"error": {"code": "insufficient_user_quota", "message": "用户额度不足, 剩余额度: $0.00"}}
ALIBABA = "You exceeded your current quota, see https://help.aliyun.com/zh/model-studio/error-code"
STOP, FATAL = Action.STOP, Action.STOP_BAD_INPUT


@pytest.mark.parametrize(
    ("status", "code", "message", "action", "cause"),
    [
        (403, "insufficient_user_quota", "No more", STOP, "credit is spent"),
        (403, "pre_consume_token_quota_failed", "token quota is low", STOP, "credit is spent"),
        (500, "", "余额不足", STOP, "credit is spent"),
        (200, 402, "Pay first", STOP, "credit is spent"),
        (400, "Arrearage", "Access denied", STOP, "credit is spent"),
        (403, "AllocationQuota.FreeTierOnly", "The free tier is used", STOP, "credit is spent"),
        (429, "insufficient_quota", "Free allocated quota exceeded", STOP, "credit is spent"),
        (429, "insufficient_quota", "You exceeded your current quota", STOP, "credit is spent"),
        (429, "insufficient_quota", ALIBABA, Action.WAIT, "rate limited"),
        (429, 429, "Please check your plan and billing details", Action.WAIT, "rate limited"),
        (429, 429, "It has exceeded its monthly spending cap", STOP, "spending cap"),
        (429, 429, "The spending cap for 10 minutes is reached", Action.WAIT, "rate limited"),
        (200, 429, "Slow down", Action.WAIT, "rate limited"),
        (403, "unsupported_country_region_territory", "Not supported", FATAL, "this region"),
        (400, 400, "User location is not supported for the API use", FATAL, "this region"),
        (403, "model_not_found", "The project has no access", FATAL, "has no a-model"),
        (401, "", "无效的令牌", FATAL, "refused the key"),
        (403, "", "Your IP is not on the list", FATAL, "refused access"),
        (401, "detected_unusual_activity", "Free use is off", FATAL, "refused access"),
        (403, 403, "It requires moderation, and was flagged", Action.FAIL_CLIP, "refused"),
        (400, "data_inspection_failed", "Not allowed", Action.FAIL_CLIP, "refused"),
        (407, "", "Log in", FATAL, "proxy"),
        (503, "", "No channel is free", Action.RETRY, "server error"),
    ],
)
def test_the_reason_decides_and_is_quoted(status, code, message, action, cause):
    fields = {"code": code, "message": message}
    for body in ({"error": fields}, [{"error": fields}], {"detail": fields}, fields):
        error = ERRORS.classify(status, json.dumps(body).encode(), {})
        assert (error.action, cause in error.cause, message in error.detail) == (action, True, True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("<html><style>p {}</style><h1>Blocked</h1> by the firewall</html>", "Blocked by the fire"),
        ('{"error": "No such group"}', "No such group"),
        ('{"msg": "Closed"}', "Closed"),
        ('{"detail": [{"loc": ["text"]}]}', "loc"),
        ('{"error": {"message": "Failed", "metadata": {"raw": "Too long"}}}', "Failed: Too long"),
        (f"Not {KEY}, sk-re***6789 or sk-...6789", "Not [key], [key] or [key]"),
        ("[" * 100_000, "[[["),
    ],
    ids=lambda value: value[:20],
)
def test_any_body_is_quoted_on_one_short_line_without_a_key(body, words):
    detail = ERRORS.classify(403, body.encode(), {}).detail
    assert (words in detail, len(detail) < 400) == (True, True)


class Relay(LoopbackServer):
    def __init__(self, status, body):
        self.status, self.body = status, body

    async def handle(self, request):
        await request.read()
        return web.json_response(self.body, status=self.status)


@pytest.fixture
def keys(rows, emotion_rows, quick_retries, monkeypatch):
    for name in ("GEMINI", "OPENAI", "DASHSCOPE", "ELEVENLABS", "MINIMAX"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)


@pytest.mark.parametrize("status", [403, 200])
@pytest.mark.parametrize("judge", ["gemini", "openai", "dashscope"])
def test_every_judge_says_that_a_relays_credit_is_spent(keys, judge, status):
    with Relay(status, SPENT) as relay, pytest.raises(IncompleteError, match=r"spent.*剩余额度"):
        evaluate(EMOTION, settings={"judge": judge, "judge_base_url": relay.url})


@pytest.mark.parametrize("status", [403, 200])
@pytest.mark.parametrize("system", ["openai", "elevenlabs", "minimax", "gemini_tts"])
def test_every_speech_service_says_that_a_relays_credit_is_spent(keys, system, status):
    with Relay(status, SPENT) as relay, pytest.raises(IncompleteError, match=r"spent.*剩余额度"):
        evaluate_system(EMOTION, system, NO_JUDGE, base_url=relay.url, voice="coral")


def test_spent_credit_ends_the_command_with_status_1(keys):
    with Relay(403, SPENT) as relay:
        settings = "judge=openai", f"judge_base_url={relay.url}/v1"
        done = run("lm_eval", *on_files(EMOTION), "--metadata", *settings, status=1)
    assert "credit is spent" in the_error(done)
    assert "insufficient_user_quota" in the_error(done)


def test_a_region_is_not_blamed_on_the_key(keys):
    body = {"error": {"code": "unsupported_country_region_territory", "message": "Not supported"}}
    with Relay(403, body) as relay, pytest.raises(InputError, match="region") as raised:
        evaluate(EMOTION, settings={"judge": "openai", "judge_base_url": relay.url})
    assert "key" not in str(raised.value)
