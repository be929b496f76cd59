"""The client for OpenAI or a compatible server, and what its errors mean for a run."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import CallError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.services import calls

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_OPENAI = "https://api.openai.com/v1"


class OpenAIClient:
    """Calls one model on OpenAI or a compatible server, which messages call `service`.

    `base_url` and `api_key` take precedence over the environment. `model_setting` is what the user
    types to choose a model.
    """

    def __init__(
        self,
        service: str,
        model: str,
        model_setting: str,
        base_url: str | None,
        timeout: float,
        api_key: str | None = None,
    ) -> None:
        self._key = calls.ApiKey.find(api_key, ("OPENAI_API_KEY",))
        self._errors = calls.ServiceErrors(service, self._key, model, model_setting)
        self._base_url = base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI
        self.endpoint = public_url(self._base_url)
        self.is_openai = self.endpoint == _OPENAI
        self._timeout = timeout
        self._sdk: AsyncOpenAI | None = None

    def check(self, needed_by: str, url_setting: str) -> None:
        """Raise an InputError if the address or the key is unusable. Makes no call."""
        calls.check_url(self._base_url, url_setting)
        self._key.check()
        if self.is_openai and not self._key.value:
            raise InputError(
                f"{needed_by} needs a key, and OPENAI_API_KEY is not set. Set it, or give "
                f"{url_setting} for a server of your own."
            )

    def sdk(self) -> "AsyncOpenAI":
        """Return the SDK's client, which is created on first use."""
        from openai import AsyncOpenAI

        self._sdk = self._sdk or AsyncOpenAI(
            # A self-hosted server often needs no key, but the SDK requires one.
            api_key=self._key.value or "none",
            base_url=self._base_url,
            timeout=self._timeout,
            max_retries=0,
        )
        return self._sdk

    async def ping(self, model: str) -> None:
        """Try the address, the key and a chat model for free. See `calls.ping`."""

        async def look_up() -> None:
            with self.translate_errors():
                if (await self.sdk().models.retrieve(model)).id != model:
                    raise calls.invalid_response(self.endpoint)

        async def send_nothing() -> None:
            with self.translate_errors():
                (await self.sdk().chat.completions.create(model=model, messages=[])).to_dict()

        await calls.ping(look_up, send_nothing)

    async def close(self) -> None:
        if self._sdk:
            await self._sdk.close()
            self._sdk = None

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn whatever the SDK raises into a `CallError`."""
        import openai

        try:
            yield
        except openai.APIStatusError as error:
            raise self.classify(error.status_code, error.body, error.response.headers) from None
        except openai.APIConnectionError as error:
            connected = "Connect" not in type(error.__cause__).__name__
            raise calls.no_reply(self.endpoint, error, connected) from None
        # The SDK returns whatever a server sends with status 200, unchecked.
        except (ValueError, TypeError, LookupError, AttributeError):
            raise calls.invalid_response(self.endpoint) from None

    def classify(self, code: int, body: object, headers: Mapping[str, str]) -> CallError:
        error = body if isinstance(body, dict) else {"message": body}
        message = str(error.get("message") or error)
        detail = self._errors.detail(code, message)
        if code in (401, 403):
            # OpenAI's own message quotes both ends of the key.
            return self._errors.bad_key(str(code))
        if code == 404 or error.get("code") == "model_not_found":
            return self._errors.unknown_model(detail)
        if code == 400 and re.search("reasoning_effort|service_tier", str(error)):
            return self._errors.bad_setting(detail)
        kind = f"{error.get('code')} {error.get('type')}"
        if code == 402 or "insufficient_quota" in kind or "billing" in kind:
            return calls.out_of_credit(detail)
        if code == 429 and "per day" in message:
            return calls.daily_quota_reached(detail)
        return calls.error_for_status(code, detail, calls.retry_after(headers))
