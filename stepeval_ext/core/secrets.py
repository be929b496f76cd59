"""Keeping keys and passwords out of messages, result files, pages and the cache.

A name that says "secret" is refused. Since no list of names is complete, an argument's text is
also written only if it is known to be harmless.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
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

_SECRET_WORDS = "key|token|secret|pass(word|wd|phrase)|credentials?|authorization|bearer|cookie"
_SECRET_NAME = re.compile(rf"(^|[_.-])(api|access|secret|private|auth)?({_SECRET_WORDS})$", re.I)
_TOKENIZER_NAME = re.compile(r"(eos|bos|pad|unk|sep|mask|start|stop|end)_token$", re.IGNORECASE)
_MAY_BE_SECRET = re.compile(
    rf"({_SECRET_WORDS}|(?<![a-z])(pass|pwd|auth))s?(?![a-z])", re.IGNORECASE
)
_SECRET_IN_TEXT = re.compile(
    r"AIza[\w-]{30,}"
    r"|(?<=://)[^/\s:@]*:[^/\s]*(?=@)|(?:(?<=http://)|(?<=https://))[^/\s]+(?=@)"
    rf"|(?P<field>[?&;][\w-]{{0,40}}(?:{_SECRET_WORDS}|sig|signature|pwd)=)[^\s&;'\"]+"
    r"|(?P<scheme>\bBearer )[\w.~+/=-]{12,}",
    re.IGNORECASE,
)
_SHORTEST_KEY = 12  # a placeholder such as "stepeval" or "x" would match what is no secret
_SHORTEST_PASSWORD = 6
_PUBLIC_ARGUMENT = re.compile(
    r"(.*_)?(system|editor|name|revision|model|pretrained|checkpoint|ckpt|path|dir|python|devices?"
    r"|voice|voice_(?!id)[a-z]{2}|voice_yue|speaker|profile|language|dtype|mode|method"
    r"|quantization|shard|ray|checkout)"
)
_PUBLIC_JUDGE_OPTIONS = frozenset(
    "adapter audio code labels logit_bias media_resolution modalities option_files "
    "package_version reasoning_effort response_format response_mime_type response_schema revision "
    "safety_settings stop stop_sequences system_instruction thinking_config thinking_level "
    "verbosity".split()
)
_SENTENCE = re.compile(r"[^\W\d_]{1,16}([ ,.!?'，。]+[^\W\d_]{1,16})+[.!?。]?")
_NUMBER_OR_HASH = re.compile(r"-?[\d.]{1,20}(e[+-]?\d+)?|true|false|null|#[0-9a-f]{12}")
_PATH_STARTS = ("/", "./", "../", "~")
_hidden: set[str] = set()
"""The arguments' texts that were not shown, which a system's exception may repeat."""


def keys_set() -> list[str]:
    """Return the names of the key variables that hold a value."""
    return [name for name in KEY_VARIABLES if os.environ.get(name, "").strip()]


def redact(text: str, *more_keys: str) -> str:
    """Replace `more_keys`, the environment's keys and the passwords in addresses with `[key]`."""
    named = (value for name, value in _variables() if _MAY_BE_SECRET.search(name))
    for key in (*more_keys, *named):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, "[key]")
    return _SECRET_IN_TEXT.sub(lambda m: f"{m['field'] or m['scheme'] or ''}[key]", text)


def redact_exception(text: str) -> str:
    """Redact the words of a user's code, which may quote any variable or argument."""
    text = redact(text)
    for value in sorted(_hidden, key=len, reverse=True):
        text = text.replace(value, "[key]") if len(value) >= _SHORTEST_PASSWORD else text
    for name, value in _variables():
        if len(value) >= _SHORTEST_KEY or _MAY_BE_SECRET.search(name):
            text = text.replace(value, f"${name}")
    return text


def _variables() -> Iterator[tuple[str, str]]:
    """Yield the variables that could hold a key, the longest value first."""
    for name, value in sorted(os.environ.copy().items(), key=lambda pair: -len(pair[1])):
        # Line by line, since an exception may show the line breaks of a certificate as \\n.
        for line in map(str.strip, value.splitlines()):
            if len(line) >= _SHORTEST_PASSWORD and not _is_path(line):
                yield name, line


def _is_path(text: str) -> bool:
    # A key in base64 can start with a slash, so the first folder must exist.
    folder = os.path.expanduser(text[: text.find("/", 1)] if "/" in text[1:] else text)  # noqa: PTH111
    return text.startswith(_PATH_STARTS) and os.path.exists(folder)  # noqa: PTH110 (any length)


def refuse_keys(arguments: Mapping[str, object], flag: str) -> None:
    """Raise if an argument looks like a key. A command line is seen by others, and is logged."""
    for name, value in arguments.items():
        for each in value if isinstance(value, list | tuple) else [value]:
            if isinstance(each, Mapping):
                refuse_keys(each, flag)
        words, pair = _snake_case(str(name)), f"{name}={value}"
        named = _SECRET_NAME.search(words) and not _TOKENIZER_NAME.search(words)
        # A variable such as VOICE_KEY may hold the name of a voice.
        in_text = _SECRET_IN_TEXT.search(pair) or (redact(pair) != pair and not _is_public(name))
        if (named and not isinstance(value, bool | None)) or in_text:
            raise InputError(
                f"'{redact(str(name))}' in {flag} looks like a key, which logs and result files "
                "would keep. Remove it, and put it in the environment: GEMINI_API_KEY, the "
                "variable of the service that it is for, or one that your own code reads."
            )


def public_arguments(value: Any, name: str = "") -> Any:
    """Return a system's arguments, with a hash in place of each text that could be a key."""
    if isinstance(value, Mapping):
        return {key: public_arguments(each, str(key)) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [public_arguments(each, name) for each in value]
    if not isinstance(value, str):
        return value
    if value.startswith(("http://", "https://")) and name.endswith("base_url"):
        return value.partition("?")[0]
    # Unlike Path's method, this accepts text that is too long for a path.
    is_path = _is_path(value) or os.path.exists(value)  # noqa: PTH110
    is_plain = len(value) < _SHORTEST_KEY or _SENTENCE.fullmatch(value)
    harmless = is_path or _is_public(name) or (is_plain and not _MAY_BE_SECRET.search(name))
    if harmless and redact(value) == value:
        return value
    _hidden.add(value)
    return f"#{slow_hash(value, name)}"


def without_secrets(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out each entry, at any depth, whose name or text looks like a key."""
    kept: dict[str, Any] = {}
    for name, value in values.items():
        entry = {name: without_secrets(value) if isinstance(value, Mapping) else value}
        with suppress(InputError):
            refuse_keys(entry, "")
            kept |= entry
    return kept


def _is_public(name: str) -> bool:
    return bool(_PUBLIC_ARGUMENT.fullmatch(str(name)))


def _snake_case(name: str) -> str:
    # Not before Key: speakerKey is no secret, and the pattern has apiKey and the like.
    return re.sub("(?<=[a-z])(?=[A-Z])(?!Key)", "_", name)


def public_judge(judge: str) -> str:
    """Return a judge's `name:model:option=value`, with a hash for each value of unknown use."""

    def public(match: re.Match[str]) -> str:
        name, value = match.groups()
        harmless = name in _PUBLIC_JUDGE_OPTIONS or _NUMBER_OR_HASH.fullmatch(value)
        return match[0] if harmless else f":{name}=#{slow_hash(value, name)}"

    return re.sub(r":([^:=]+)=([^:]*)", public, judge)


@lru_cache(maxsize=1000)
def slow_hash(text: str, salt: str) -> str:
    """Return a short hash from which even a password is slow to guess."""
    data, salt_bytes = (each.encode(errors="replace") for each in (text, f"stepeval {salt}"))
    return hashlib.pbkdf2_hmac("sha256", data, salt_bytes, 20_000, 6).hex()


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
