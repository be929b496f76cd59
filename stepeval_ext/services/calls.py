"""What all hosted services share: API keys, and turning a failed call into a `CallError`."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.secrets import redact

_MAX_MESSAGE_LENGTH = 300
_SERVER_ERROR = "server error"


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


@dataclass(frozen=True)
class ServiceErrors:
    """Builds one service's errors, with remedies that name the user's key and model."""

    service: str
    key: ApiKey
    model: str
    model_setting: str
    """The setting or argument that chooses the model."""

    def detail(self, code: int, message: object) -> str:
        """Format the service's status and message on one line, without the key."""
        words = redact(str(message), self.key.value).split()
        return f"{code} {' '.join(words)[:_MAX_MESSAGE_LENGTH]}".rstrip(". ")

    def bad_key(self, detail: str) -> CallError:
        remedy = f"Check the key from {self.key.source}, and that its project may use {self.model}"
        return self.fatal("refused the key", detail, remedy)

    def unknown_model(self, detail: str) -> CallError:
        remedy = (
            f"Set {self.model_setting} to one that it serves, and check the address if you set one"
        )
        return self.fatal(f"has no {self.model}", detail, remedy)

    def bad_setting(self, detail: str) -> CallError:
        remedy = "Leave thinking_level and tier unset, or choose a judge_model that takes them"
        return self.fatal("refused a setting", detail, remedy)

    def fatal(self, what: str, detail: str, remedy: str) -> CallError:
        """Build an error that stops the run, since every other call would get it too."""
        return CallError(Action.STOP_BAD_INPUT, f"{self.service} {what}", f"{detail}. {remedy}")


def check_url(url: str, setting: str) -> None:
    if not url.startswith(("http://", "https://")):
        raise InputError(
            f"The address from {setting} or the environment must start with https:// or http://."
        )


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
        except CallError as error:
            if error.action not in (Action.FAIL_CLIP, Action.WAIT) and error.cause != _SERVER_ERROR:
                raise


def no_reply(endpoint: str, error: BaseException, connected: bool) -> CallError:
    # The error's own text can hold the URL, and that may hold credentials.
    detail = f"{endpoint} ({type(error).__name__})"
    return CallError(Action.RETRY, "no reply from the service", detail, maybe_billed=connected)


def invalid_response(endpoint: str) -> CallError:
    detail = f"{endpoint} sent something other than this API's response"
    return CallError(Action.RETRY, "garbled response", detail, maybe_billed=True)


def error_for_status(code: int, detail: str, retry_after: float | None) -> CallError:
    """Classify an error that is not about the key, the model, credit or the daily quota."""
    if code == 429:
        return CallError(Action.WAIT, "rate limited", detail, retry_after)
    if code in (408, 409, 499) or not 400 <= code < 500:
        return CallError(Action.RETRY, _SERVER_ERROR, detail, retry_after)
    return CallError(Action.FAIL_CLIP, "request refused", detail)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the response headers say to wait, if they give any."""
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    return None


def out_of_credit(detail: str) -> CallError:
    return CallError(Action.STOP, "the credit is spent", f"{detail}. Add credit to the project")


def daily_quota_reached(detail: str) -> CallError:
    return CallError(Action.STOP, "the day's quota is spent", f"{detail}. Wait for it, or raise it")
