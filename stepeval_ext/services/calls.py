"""What all hosted services share: API keys, addresses, and the kinds of failed call."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.secrets import public_url, redact
from stepeval_ext.services.proxies import proxy_for
from stepeval_ext.services.quotas import DailyQuota

JUDGE_TIMEOUT_SECONDS = 3600
"""For the SDKs. The engine gives up sooner, unless the call is waiting in a server's queue."""
MAX_REPLY_PARTS = 10
"""The most calls for one reply that the service asks to continue, since each is billed."""
NO_REPLY = "no reply from the service"
_MAX_MESSAGE_LENGTH, _MAX_BODY_LENGTH = 300, 20_000
_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
# A service that refuses a key often quotes both of its ends.
_MASKED_KEY = re.compile(r"[\w-]*\*{3,}[\w-]*|[\w-]+\.{3}[\w-]+")
_SERVER_ERROR = "server error"


class OverloadedError(CallError):
    """The service has no capacity for the call now."""


class DailyQuotaError(CallError):
    """The day's quota is spent. `quota` is None if the service's day is not known."""

    def __init__(self, detail: str, quota: DailyQuota | None = None) -> None:
        remedy = quota.reset_time() if quota else "Wait for it, or raise it"
        super().__init__(Action.STOP, "the day's quota is spent", f"{detail}. {remedy}")
        self.quota = quota


@dataclass(frozen=True)
class ApiKey:
    source: str
    """Where the key was found, or where the user should put it."""
    value: str = field(repr=False)

    @classmethod
    def find(cls, given: str | None, variables: Sequence[str]) -> "ApiKey":
        """Return `given`, else the first variable that is set, else the last one's empty key."""
        if given:
            return cls("the command line", given.strip())
        name = next((name for name in variables if os.environ.get(name, "").strip()), variables[-1])
        return cls(name, os.environ.get(name, "").strip())

    def check(self) -> None:
        # An HTTP library would refuse such a header, and quote the key in its error.
        if not all("!" <= character <= "~" for character in self.value):
            raise InputError(
                f"The key from {self.source} holds a space or a character that no key has. "
                "Copy it again."
            )


def check_url(url: str, setting: str) -> None:
    if not url.startswith(("http://", "https://")):
        raise InputError(
            f"The address from {setting} or the environment must start with https:// or http://."
        )
    proxy_for(url)  # raises if the proxy is unusable


async def ping(
    look_up: Callable[[], Awaitable[object]], send_nothing: Callable[[], Awaitable[object]]
) -> None:
    """Raise a `CallError` if a service cannot be reached, or refuses the key or the model.

    Args:
        look_up: Asks a free route about the model.
        send_nothing: Sends an empty request to the paid route, which rejects it free of charge.
            It decides when `look_up` fails: relays, local servers and restricted keys often
            offer only the paid route.
    """
    try:
        await look_up()
    except CallError:
        try:
            await send_nothing()
        except DailyQuotaError:
            return  # the key works, and the clips can be made today
        except CallError as error:
            if error.action not in (Action.FAIL_CLIP, Action.WAIT) and error.cause != _SERVER_ERROR:
                raise


def quote(text: str, key: str = "") -> str:
    """Return a service's words on one short line, without markup or any part of a key."""
    text = redact(text[:_MAX_BODY_LENGTH], key)
    if text.lstrip().lower().startswith(("<!doctype", "<html")):
        text = _MARKUP.sub(" ", text)
    if key:
        text = re.sub(rf"(?<![\w-]){re.escape(key)}(?![\w-])", "[key]", text)
    return _MASKED_KEY.sub("[key]", " ".join(text.split())[:_MAX_MESSAGE_LENGTH])


def no_reply(endpoint: str, error: BaseException, connected: bool) -> CallError:
    proxy = proxy_for(endpoint)
    route = f", through the proxy {public_url(proxy)} (see no_proxy)" if proxy else ""
    # The error's own text can hold the URL, and that may hold credentials.
    detail = f"{endpoint} ({type(error).__name__}){route}"
    return CallError(Action.RETRY, NO_REPLY, detail, maybe_billed=connected)


@contextmanager
def translate_aiohttp_errors(endpoint: str) -> Iterator[None]:
    """Turn a failed or lost connection into a `CallError`."""
    import aiohttp
    import aiohttp_socks as socks

    try:
        yield
    except (
        aiohttp.ClientConnectorError,
        aiohttp.ClientHttpProxyError,
        socks.ProxyConnectionError,
        socks.ProxyError,
        socks.ProxyTimeoutError,
        asyncio.IncompleteReadError,
    ) as error:
        raise no_reply(endpoint, error, connected=False) from None
    except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
        raise no_reply(endpoint, error, connected=True) from None


def invalid_response(endpoint: str, body: bytes = b"") -> CallError:
    detail = f"{endpoint} sent something other than this API's response"
    if words := quote(body.decode(errors="replace")):
        detail += f": {words}"
    return CallError(Action.RETRY, "garbled response", detail, maybe_billed=True)


def error_for_status(code: int, detail: str, retry_after: float | None) -> CallError:
    """Classify an error that is not about the key, the model, credit or the daily quota."""
    if code == 429:
        return CallError(Action.WAIT, "rate limited", detail, retry_after)
    if code in (408, 409, 499) or not 400 <= code < 500:
        kind = OverloadedError if code == 503 else CallError
        return kind(Action.RETRY, _SERVER_ERROR, detail, retry_after)
    return CallError(Action.FAIL_CLIP, "request refused", detail)


def out_of_credit(detail: str) -> CallError:
    return CallError(Action.STOP, "the credit is spent", f"{detail}. Add credit to the project")
