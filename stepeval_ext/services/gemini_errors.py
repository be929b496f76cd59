"""What each error of the Gemini API means for a run."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.services import calls


@contextmanager
def gemini_errors(caller: calls.Caller, endpoint: str) -> Iterator[None]:
    """Turn whatever google-genai raises into a CallError."""
    import aiohttp
    from google.auth import exceptions as auth
    from google.genai import errors

    try:
        yield
    except errors.APIError as error:
        raise _classify(error.code, error.details, caller) from None
    except (aiohttp.ClientConnectorError, auth.TransportError) as error:
        raise calls.no_reply(endpoint, error, connected=False) from None
    except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
        raise calls.no_reply(endpoint, error, connected=True) from None
    except auth.GoogleAuthError as error:
        remedy = f"{type(error).__name__}. Run `gcloud auth application-default login`"
        raise CallError(Action.STOP_BAD_INPUT, "no Google Cloud credentials", remedy) from None
    except (ValueError, TypeError, AttributeError):
        raise calls.garbled(endpoint) from None


def _classify(code: int, body: Any, caller: calls.Caller) -> CallError:
    outer = body if isinstance(body, dict) else {}
    error = outer["error"] if isinstance(outer.get("error"), dict) else outer
    details = [detail for detail in error.get("details") or [] if isinstance(detail, dict)]
    message = str(error.get("message") or error.get("status") or "")
    said = caller.quoted(code, message)

    reasons = {detail.get("reason") for detail in details}
    if code in (401, 403) or "API_KEY_INVALID" in reasons or (code == 400 and "API key" in message):
        return caller.refused_key(said)
    if code == 404:
        return caller.no_such_model(said)
    if error.get("status") == "FAILED_PRECONDITION":
        return caller.refused("refused the project", said, "Check the project's billing and region")
    if code == 400 and re.search(r"thinking[ _]?(level|config)|service[ _]?tier", message, re.I):
        return caller.refused_option(said)
    if code == 402 or (code == 429 and re.search(r"prepay|credits? .*depleted", message, re.I)):
        return calls.spent_credit(said)
    violations = [v for detail in details for v in detail.get("violations") or []]
    if code == 429 and any("PerDay" in str(violation.get("quotaId")) for violation in violations):
        return calls.spent_day(said)
    return calls.by_status(code, said, _retry_delay(details))


def _retry_delay(details: list[dict[str, Any]]) -> float | None:
    for detail in details:
        if seconds := re.fullmatch(r"(\d+(?:\.\d+)?)s", str(detail.get("retryDelay"))):
            return float(seconds[1])
    return None
