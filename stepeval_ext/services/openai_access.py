"""Reaching OpenAI, or a server with its routes, and what each error there means for a run."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from stepeval_ext.core.judging import CallError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.services import calls

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_OPENAI = "https://api.openai.com/v1"


class OpenAIAccess:
    def __init__(self, caller: calls.Caller, base_url: str | None, timeout: float) -> None:
        self.caller = caller
        self.base_url = base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI
        self.endpoint = public_url(self.base_url)
        self._timeout = timeout
        self._client: AsyncOpenAI | None = None

    @property
    def is_openai(self) -> bool:
        return self.endpoint == _OPENAI

    def client(self) -> "AsyncOpenAI":
        from openai import AsyncOpenAI

        self._client = self._client or AsyncOpenAI(
            # A server of one's own often wants no key, but the SDK does.
            api_key=self.caller.key.value or "none",
            base_url=self.base_url,
            timeout=self._timeout,
            max_retries=0,
        )
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()
            self._client = None

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn whatever the SDK raises into a CallError."""
        import openai

        try:
            yield
        except openai.APIStatusError as error:
            raise self.classify(error.status_code, error.body, error.response.headers) from None
        except openai.APIConnectionError as error:
            connected = "Connect" not in type(error.__cause__).__name__
            raise calls.no_reply(self.endpoint, error, connected) from None
        # The SDK hands back whatever a server sends with status 200, unchecked.
        except (ValueError, TypeError, LookupError, AttributeError):
            raise calls.garbled(self.endpoint) from None

    def classify(self, code: int, body: object, headers: Mapping[str, str]) -> CallError:
        error = body if isinstance(body, dict) else {"message": body}
        message = str(error.get("message") or error)
        said = self.caller.quoted(code, message)
        if code in (401, 403):
            # OpenAI's own message quotes both ends of the key.
            return self.caller.refused_key(str(code))
        if code == 404 or error.get("code") == "model_not_found":
            return self.caller.no_such_model(said)
        if code == 400 and re.search("reasoning_effort|service_tier", str(error)):
            return self.caller.refused_option(said)
        kind = f"{error.get('code')} {error.get('type')}"
        if code == 402 or "insufficient_quota" in kind or "billing" in kind:
            return calls.spent_credit(said)
        if code == 429 and "per day" in message:
            return calls.spent_day(said)
        return calls.by_status(code, said, calls.retry_after(headers))
