"""Keeping service keys out of logs, URLs, result files and the store."""

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit, urlunsplit

from stepeval_ext.core.errors import InputError

KEY_VARIABLES = (
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "OPENAI_API_KEY",
    "DASHSCOPE_API_KEY",
    "ELEVENLABS_API_KEY",
    "MINIMAX_API_KEY",
)

_SECRET_NAME = re.compile(r"(^|[_.-])(api_?key|key|secret|token|password)$", re.IGNORECASE)
_GOOGLE_KEY = re.compile(r"AIza[\w-]{30,}")
_SECRET_IN_URL = re.compile(r"https?://([^/\s]*@|\S*[?&][\w-]*(key|token|secret)=)", re.IGNORECASE)
_SHORTEST_KEY = 12  # a placeholder such as "stepeval" or "x" would match what is no secret


def keys_set() -> list[str]:
    """Return the names of the key variables that hold a value."""
    return [name for name in KEY_VARIABLES if os.environ.get(name, "").strip()]


def redact(text: str, *more_keys: str) -> str:
    """Replace the environment's keys, and `more_keys`, with `[key]`."""
    for key in (*more_keys, *(os.environ[name].strip() for name in keys_set())):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, "[key]")
    return _GOOGLE_KEY.sub("[key]", text)


def refuse_keys(arguments: Mapping[str, object], flag: str) -> None:
    """Raise if an argument looks like a key, since lm-eval logs and saves its arguments."""
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            refuse_keys(value, flag)
        pair = f"{name}={value}"
        if _SECRET_NAME.search(str(name)) or redact(pair) != pair or _SECRET_IN_URL.search(pair):
            raise InputError(
                f"'{redact(str(name))}' in {flag} looks like a key, and lm-eval would write it to "
                "its log and its results file. Remove it, and set GEMINI_API_KEY in the "
                "environment instead, or the variable of the service that the key is for."
            )


def public_url(url: str) -> str:
    """Return the URL without the parts that can hold credentials."""
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 (reading it checks it)
    except ValueError as error:
        raise InputError(
            "A base_url, or an address in the environment, is not a valid address. "
            "Write it as http://HOST:PORT/PATH."
        ) from error
    host = parts.netloc.rpartition("@")[2].lower()
    return urlunsplit((parts.scheme, host, parts.path.rstrip("/"), "", ""))
