"""What every call to a service shares: its key, and what its failure means for the run."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.secrets import redact

_MESSAGE_SHOWN = 300


@dataclass(frozen=True)
class Key:
    source: str
    """Where it was found, or where it should be put."""
    value: str = field(repr=False)

    @classmethod
    def find(cls, given: str | None, variables: Sequence[str]) -> "Key":
        """The first of `variables` that is set. If none is, an empty key from the last."""
        if given:
            return cls("the command line", given.strip())
        name = next((name for name in variables if os.environ.get(name, "").strip()), variables[-1])
        return cls(name, os.environ.get(name, "").strip())

    def check(self) -> None:
        # An HTTP library would refuse such a header, and quote it.
        if not all("!" <= character <= "~" for character in self.value):
            raise InputError(
                f"The key from {self.source} holds a space or a character that no key has. "
                "Copy it again."
            )


@dataclass(frozen=True)
class Caller:
    """Who calls what, so that a message can name the remedy."""

    service: str
    key: Key
    model: str
    model_setting: str
    """What the user types to choose another model."""

    def quoted(self, code: int, message: object) -> str:
        """A service's own words, on one line and without the key."""
        words = redact(str(message), self.key.value).split()
        return f"{code} {' '.join(words)[:_MESSAGE_SHOWN]}".rstrip(". ")

    def refused_key(self, said: str) -> CallError:
        remedy = f"Check the key from {self.key.source}, and that its project may use {self.model}"
        return self.refused("refused the key", said, remedy)

    def no_such_model(self, said: str) -> CallError:
        remedy = (
            f"Set {self.model_setting} to one that it serves, and check the address if you set one"
        )
        return self.refused(f"has no {self.model}", said, remedy)

    def refused_option(self, said: str) -> CallError:
        remedy = "Leave thinking_level and tier unset, or choose a judge_model that takes them"
        return self.refused("refused a setting", said, remedy)

    def refused(self, what: str, said: str, remedy: str) -> CallError:
        """For a refusal that every other call would get too."""
        return CallError(Action.STOP_BAD_INPUT, f"{self.service} {what}", f"{said}. {remedy}")


def check_url(url: str, setting: str) -> None:
    if not url.startswith(("http://", "https://")):
        raise InputError(
            f"The address from {setting} or the environment must start with https:// or http://."
        )


def no_reply(endpoint: str, error: BaseException, connected: bool) -> CallError:
    # The error's own text can hold the URL, and that may hold credentials.
    detail = f"{endpoint} ({type(error).__name__})"
    return CallError(Action.RETRY, "no reply from the service", detail, maybe_billed=connected)


def garbled(endpoint: str) -> CallError:
    detail = f"{endpoint} sent something other than this API's response"
    return CallError(Action.RETRY, "garbled response", detail, maybe_billed=True)


def by_status(code: int, said: str, retry_after: float | None) -> CallError:
    """For an error that says nothing of keys, models, credit or the day's quota."""
    if code == 429:
        return CallError(Action.WAIT, "rate limited", said, retry_after)
    if code in (408, 409, 499) or not 400 <= code < 500:
        return CallError(Action.RETRY, "server error", said, retry_after)
    return CallError(Action.FAIL_CLIP, "request refused", said)


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    return None


def spent_credit(said: str) -> CallError:
    return CallError(Action.STOP, "the credit is spent", f"{said}. Add credit to the project")


def spent_day(said: str) -> CallError:
    return CallError(Action.STOP, "the day's quota is spent", f"{said}. Wait for it, or raise it")
