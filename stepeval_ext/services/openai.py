"""The client for OpenAI or a compatible server."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.services import calls
from stepeval_ext.services.end_dates import refuse_if_retired
from stepeval_ext.services.errors import ServiceErrors, reports_error
from stepeval_ext.services.proxies import proxy_for

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_NO_KEY = "none"  # a self-hosted server often needs no key, but the SDK requires one
_LIST_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Vendor:
    url: str
    url_variable: str
    key_variable: str


OPENAI = Vendor("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY")
DASHSCOPE = Vendor(
    "https://dashscope.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_BASE_URL", "DASHSCOPE_API_KEY"
)


class OpenAIClient:
    """Calls one model on OpenAI or a compatible server, which messages call `service`.

    `base_url` and `api_key` take precedence over the environment. `model_setting` is what the user
    types to choose a model. `options` are the names in `judge_options`, for messages.
    """

    def __init__(
        self,
        service: str,
        model: str,
        model_setting: str,
        base_url: str | None,
        timeout: float,
        api_key: str | None = None,
        vendor: Vendor = OPENAI,
        options: tuple[str, ...] = (),
    ) -> None:
        self._key = calls.ApiKey.find(api_key, (vendor.key_variable,))
        self.errors = ServiceErrors(service, self._key, model, model_setting, options)
        self._base_url = base_url or os.environ.get(vendor.url_variable) or vendor.url
        self.endpoint = public_url(self._base_url)
        self.is_openai = self.endpoint == OPENAI.url
        self._needs_key = self.is_openai or vendor is not OPENAI
        self._timeout = timeout
        self._sdk: AsyncOpenAI | None = None

    def check(self, needed_by: str, url_setting: str) -> None:
        """Raise an InputError if the model, the address or the key is unusable. Makes no call."""
        refuse_if_retired(self.errors.model, self.endpoint)
        calls.check_url(self._base_url, url_setting)
        self._key.check()
        if self._needs_key and not self._key.value:
            other = f", or give {url_setting} for a server of your own" if self.is_openai else ""
            raise InputError(
                f"{needed_by} needs a key, and {self._key.source} is not set. Set it{other}."
            )

    def list_models(self) -> list[dict[str, Any]] | None:
        """Return the server's models, none if it has no list, or None if it cannot be asked."""
        import httpx2  # not the SDK, which a run from stored answers need not import

        headers = {"Authorization": f"Bearer {self._key.value or _NO_KEY}"}
        try:
            transport = httpx2.HTTPTransport(proxy=proxy_for(self.endpoint))
            with httpx2.Client(transport=transport, follow_redirects=True) as client:
                url = f"{self._base_url.rstrip('/')}/models"
                response = client.get(url, headers=headers, timeout=_LIST_TIMEOUT_SECONDS)
        except Exception:  # noqa: BLE001 (the first call gets the same error, and explains it)
            return None
        if response.status_code in (401, 402, 403, 429) or response.is_server_error:
            return None
        try:
            return [model for model in response.json()["data"] if model["id"]]
        except (ValueError, TypeError, LookupError):
            # Some relays send an error, such as spent credit, with status 200.
            return None if response.is_success and b'"error"' in response.content else []

    def sdk(self) -> "AsyncOpenAI":
        """Return the SDK's client, which is created on first use."""
        import httpx2
        import openai

        if not self._sdk:
            # With a transport given, httpx does not read the proxy variables by rules of its own.
            transport = httpx2.AsyncHTTPTransport(
                proxy=proxy_for(self.endpoint), limits=openai.DEFAULT_CONNECTION_LIMITS
            )
            self._sdk = openai.AsyncOpenAI(
                api_key=self._key.value or _NO_KEY,
                base_url=self._base_url,
                timeout=self._timeout,
                max_retries=0,
                http_client=openai.DefaultAsyncHttpxClient(transport=transport),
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
                chat = self.sdk().chat.completions
                reply = (await chat.create(model=model, messages=[])).to_dict()
            if reports_error(reply, expected=("choices", "usage")):
                raise self.errors.classify(200, reply, {})

        await calls.ping(look_up, send_nothing)

    async def close(self) -> None:
        if self._sdk:
            await self._sdk.close()
            self._sdk = None

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn whatever the SDK raises into a `CallError`."""
        import openai
        from socksio import SOCKSError

        try:
            yield
        except openai.APIStatusError as error:
            reply = error.response
            raise self.errors.classify(reply.status_code, reply.content, reply.headers) from None
        except openai.APIConnectionError as error:
            connected = not re.search("Connect|Proxy", type(error.__cause__).__name__)
            raise calls.no_reply(self.endpoint, error, connected) from None
        except SOCKSError as error:
            raise calls.no_reply(self.endpoint, error, connected=False) from None
        # The SDK returns whatever a server sends with status 200, unchecked.
        except (ValueError, TypeError, LookupError, AttributeError):
            raise calls.invalid_response(self.endpoint) from None
