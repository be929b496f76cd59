"""What a service's error means for a run.

Relays send any vendor's errors on any route and with any status, so all services share these rules.
The service's own code and message decide first, and the HTTP status only after them.
"""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.services import calls
from stepeval_ext.services.end_dates import retirement
from stepeval_ext.services.quotas import DailyQuota

_CREDIT_CODE = (
    r"insufficient_(user_)?(quota|balance)|billing|arrearage|freetieronly|"
    r"pre_consume_token_quota|token_quota_exhausted"
)
_CREDIT_MESSAGE = (
    r"prepay|credits? .*depleted|free allocated quota|insufficient (account )?(balance|credit)|"
    r"(额度|余额).{0,4}(不足|用尽)"
)
# Alibaba Cloud gives its limit on tokens a minute the code that OpenAI gives to spent credit.
_ALIBABA = r"aliyun|alibabacloud|allocated quota"
# One of Google's QuotaFailure.violations, which may hold an object of its own.
_FIELDS = r"(?:[^{}]|\{[^{}]*\})*"
_DAILY_VIOLATION = rf'\{{{_FIELDS}"quotaId": "(?P<id>[^"]*PerDay){_FIELDS}\}}'
_REGION = r"unsupported_country|location is not supported"
_KEY = r"(?<![a-z])(api)?key|token|authenticat|unauthori[sz]ed|credential|unregistered|令牌|密钥"
_SETTING = r"thinking[ _]?(level|config)|service[ _]?tier|reasoning_effort"


class NotFoundError(CallError):
    """The service has no such model or route."""


@dataclass(frozen=True)
class ServiceErrors:
    """Builds one service's errors, with remedies that name the user's key and model."""

    service: str
    key: calls.ApiKey
    model: str
    model_setting: str
    """The setting or argument that chooses the model."""
    options: tuple[str, ...] = ()
    """The names in `judge_options`."""

    def detail(self, code: int, message: object) -> str:
        """Format the service's status and message on one line, without the key."""
        return f"{code} {calls.quote(str(message), self.key.value)}".rstrip(". ")

    def classify(self, status: int, body: object, headers: Mapping[str, str]) -> CallError:
        """Return what a response means. `body` is its bytes, its text or its parsed JSON."""
        error = _error_object(body)
        if status == 200 and re.fullmatch(r"[45]\d\d", str(error.get("code"))):
            status = int(error["code"])
        names = [str(error.get(field) or "") for field in ("code", "status", "type")]
        name = next((name for name in names if name not in ("", str(status))), "")
        message = _message(error) or ("" if name or not error else str(error))
        detail = self.detail(status, ": ".join(dict.fromkeys(filter(None, [name, message]))))
        whole = json.dumps(error, ensure_ascii=False, default=str)
        return (
            self._spent(status, " ".join(names), message, whole, detail)
            or self._refused(status, f"{name} {message}".strip(), whole, detail)
            or calls.error_for_status(status, detail, _retry_delay(whole, headers))
        )

    def bad_key(self, detail: str) -> CallError:
        remedy = f"Check the key from {self.key.source}, and that its project may use {self.model}"
        return self.fatal("refused the key", detail, remedy)

    def fatal(self, what: str, detail: str, remedy: str) -> CallError:
        """Build an error that stops the run, since every other call would get it too."""
        return CallError(Action.STOP_BAD_INPUT, f"{self.service} {what}", f"{detail}. {remedy}")

    def _spent(
        self, status: int, names: str, message: str, whole: str, detail: str
    ) -> CallError | None:
        """Return the error for spent credit or quota, if this is one."""
        throttled = status == 429 and _has(_ALIBABA, message) and not _has("arrear", names)
        if (
            status == 402
            or _has(_CREDIT_MESSAGE, message)
            or (_has(_CREDIT_CODE, names) and not throttled)
        ):
            return calls.out_of_credit(detail)
        # A cap for a few minutes lifts by itself, so it is a rate limit.
        monthly = _has("month", message) and "retryDelay" not in whole
        if status == 429 and monthly and _has(r"spend(ing)? cap", message):
            return CallError(Action.STOP, "the spending cap is reached", f"{detail}. Raise it")
        if status == 429 and (violation := re.search(_DAILY_VIOLATION, whole)):
            value = re.search(r'"quotaValue": "?(\d+)', violation[0])
            limit = int(value[1]) if value and "Requests" in violation["id"] else None
            return calls.DailyQuotaError(detail, DailyQuota.at_google(time.time(), limit))
        if status == 429 and "per day" in message:
            return calls.DailyQuotaError(detail)
        return None

    def _refused(self, status: int, words: str, whole: str, detail: str) -> CallError | None:
        """Return the error for a wrong key, model, address or setting, if this is one."""
        if status == 404 or "model_not_found" in whole:
            remedy = retirement(self.model) or (
                f"Set {self.model_setting} to one that it serves, and check the address if you "
                "set one"
            )
            cause = f"{self.service} has no {self.model}"
            return NotFoundError(Action.STOP_BAD_INPUT, cause, f"{detail}. {remedy}")
        if _has(_REGION, words):
            remedy = "Call it from a region that it serves, or use another service"
            return self.fatal("does not serve this region", detail, remedy)
        if (
            _has("api_key_invalid|invalid_api_key", whole)
            or (status == 400 and "API key" in words)
            or (status in (401, 403) and _has(_KEY, words))
            or (status == 401 and not words)
        ):
            return self.bad_key(detail)
        # A gateway's moderation refuses one request with 403.
        if status in (401, 403) and not _has("moderation", words):
            remedy = f"Check the account, the address and the key from {self.key.source}"
            return self.fatal("refused access", detail, remedy)
        if status == 407:
            remedy = "Give the proxy as http://USER:PASSWORD@HOST:PORT"
            return self.fatal("is behind a proxy that refused the call", detail, remedy)
        if "FAILED_PRECONDITION" in words:
            return self.fatal("refused the project", detail, "Check the project's billing")
        if "mmproj" in words:
            remedy = "Start llama-server with a model that takes audio, and its --mmproj"
            return self.fatal("takes no audio", detail, remedy)
        if status not in (400, 422):
            return None
        if _has(_SETTING, whole):
            remedy = "Leave thinking_level and tier unset, or choose a judge_model that takes them"
            return self.fatal("refused a setting", detail, remedy)
        for option in self.options:
            if _has(rf"\b{re.escape(option).replace('_', '_?')}\b", words):
                return self.fatal("refused an option", detail, f"Change {option} in judge_options")
        return None


def reports_error(document: object, expected: tuple[str, ...]) -> bool:
    """Return whether JSON that came with status 200 is an error. A result has an `expected` key."""
    if not isinstance(document, dict):
        return False
    is_result = any(document.get(name) for name in expected)
    return bool(document.get("error") or (not is_result and _message(document)))


def _error_object(body: object) -> dict[str, Any]:
    """Return the object that holds the error's code and message, wherever the service puts it."""
    if isinstance(body, bytes | str):
        text = body.decode(errors="replace") if isinstance(body, bytes) else body
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            return {"message": text} if text.strip() else {}
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body} if body else {}
    inner = (body.get(name) for name in ("error", "detail"))
    return next((each for each in inner if isinstance(each, dict)), body)


def _message(error: Mapping[str, Any]) -> str:
    texts = [error.get(name) for name in ("error", "message", "msg", "detail")]
    if isinstance(metadata := error.get("metadata"), dict):
        texts.append(metadata.get("raw"))  # the words of the provider behind a gateway
    return ": ".join(str(text) for text in texts if text and not isinstance(text, bool))


def _retry_delay(error: str, headers: Mapping[str, str]) -> float | None:
    """Return the seconds that Google's RetryInfo or the headers say to wait, if any."""
    if delay := re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', error):
        return float(delay[1])
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    return None


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE))
