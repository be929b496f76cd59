"""The client for Gemini, on the Gemini API or on Vertex.

The environment variables are the SDK's own. They are read here because stored answers are keyed on
the endpoint. The SDK takes a second to import, and a run from stored answers does not need it.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.services import calls
from stepeval_ext.services.end_dates import refuse_if_retired
from stepeval_ext.services.errors import NotFoundError, ServiceErrors, reports_error
from stepeval_ext.services.proxies import open_session

if TYPE_CHECKING:
    import aiohttp
    from google.genai import Client, types

_DEVELOPER_API = "https://generativelanguage.googleapis.com"
_VERTEX = "https://aiplatform.googleapis.com"
_WITH_VERSION = re.compile(r"(.*[^/])/(v1(?:alpha|beta1?)?)(?:/models)?/*")
_VERTEX_FLEX = {
    "X-Vertex-AI-LLM-Request-Type": "shared",
    "X-Vertex-AI-LLM-Shared-Request-Type": "flex",
}


class GeminiClient:
    """Calls one Gemini model.

    `base_url` and `api_key` take precedence over the environment. `model_setting` is what the user
    types to choose a model. `flex` applies to Vertex: the Gemini API takes the tier in a request.
    `options` are the names in `judge_options`, for messages.
    """

    def __init__(
        self,
        model: str,
        model_setting: str,
        base_url: str | None,
        timeout: float,
        api_key: str | None = None,
        flex: bool = False,
        options: tuple[str, ...] = (),
    ) -> None:
        switch = os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "")
        self.vertex = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE", switch).lower() in ("true", "1")
        variable = "GOOGLE_VERTEX_BASE_URL" if self.vertex else "GOOGLE_GEMINI_BASE_URL"
        self._base_url = base_url or os.environ.get(variable) or None
        self.endpoint = public_url(self._base_url or (_VERTEX if self.vertex else _DEVELOPER_API))
        self._api_version: str | None = None
        # Relays give their address with the version, to which the SDK would add its own.
        if versioned := _WITH_VERSION.fullmatch(self._base_url or ""):
            self._base_url, self._api_version = versioned.groups()
        self._key = calls.ApiKey.find(api_key, ("GOOGLE_API_KEY", "GEMINI_API_KEY"))
        # On Vertex, a project means Google Cloud's own credentials, and no key.
        project = os.environ.get("GOOGLE_CLOUD_PROJECT")
        self._project = project if self.vertex and not api_key else None
        if self._project:
            self._key = calls.ApiKey(f"your Google Cloud credentials for {self._project}", "")
        self.model = model.removeprefix("models/")
        self._errors = ServiceErrors("Gemini", self._key, self.model, model_setting, options)
        self._timeout = timeout
        self._flex = flex
        self._sdk: Client | None = None
        self._session: aiohttp.ClientSession | None = None

    def check(self, needed_by: str, url_setting: str) -> None:
        """Raise an InputError if the model, address or credentials are unusable. Makes no call."""
        refuse_if_retired(self.model, self.endpoint)
        calls.check_url(self._base_url or self.endpoint, url_setting)
        self._key.check()
        if self._key.value or self._project:
            return
        raise InputError(
            "Gemini on Vertex needs GOOGLE_CLOUD_PROJECT with Google Cloud credentials, or a key "
            "in GOOGLE_API_KEY. Set one, or unset GOOGLE_GENAI_USE_VERTEXAI."
            if self.vertex
            else f"{needed_by} needs a key, and GEMINI_API_KEY is not set. Make one at "
            "https://aistudio.google.com/apikey, then: export GEMINI_API_KEY=YOUR_KEY"
        )

    def sdk(self) -> "Client":
        """Return the SDK's client, which is created on first use. Needs a running event loop."""
        from google.genai import Client, types

        if self._sdk:
            return self._sdk
        # The SDK's own session knows no SOCKS proxy, and misses an error sent with status 200.
        self._session = open_session(self.endpoint, raise_for_status=self._raise_if_error)
        options = types.HttpOptions(
            base_url=self._base_url,
            api_version=self._api_version,
            headers=_VERTEX_FLEX if self.vertex and self._flex else None,
            timeout=round(self._timeout * 1000),
            # Without this the SDK resends by itself when a connection fails.
            retry_options=types.HttpRetryOptions(attempts=1),
            aiohttp_client=self._session,
            # Its httpx clients are not used, but would raise for a proxy that they do not know.
            client_args={"trust_env": False},
            async_client_args={"trust_env": False},
        )
        if self._project:
            location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
            self._sdk = Client(
                vertexai=True, project=self._project, location=location, http_options=options
            )
        else:
            self._sdk = Client(vertexai=self.vertex, api_key=self._key.value, http_options=options)
        return self._sdk

    async def generate(
        self,
        parts: "list[types.Part]",
        config: "types.GenerateContentConfig",
        continuation: bytes | None = None,
    ) -> "types.GenerateContentResponse":
        """Make one call, or raise `CallError`. `continuation` is from `continuation_of`."""
        from google.genai import types

        models, contents = self.sdk().aio.models, types.Content(role="user", parts=parts)
        config.automatic_function_calling = types.AutomaticFunctionCallingConfig(disable=True)
        # The SDK would continue a long reply with calls that no budget has counted.
        if "automatic_continuation" in type(config).model_fields:  # not in its version for 3.10
            update = {"automatic_continuation": False, "continuation_token": continuation}
            config = config.model_copy(update=update)
        config.http_options = options = config.http_options or types.HttpOptions()

        async def call(version: str | None) -> "types.GenerateContentResponse":
            options.api_version = version
            with self.translate_errors():
                response = await models.generate_content(
                    model=self.model, contents=contents, config=config
                )
            self._api_version = version
            return response

        version = self._api_version
        try:
            return await call(version)
        except NotFoundError:
            if version or self.vertex or self.endpoint == _DEVELOPER_API:
                raise
        return await call("v1beta")  # the only version that some relays serve

    async def ping(self) -> None:
        """Try the address, the key and the model for free. See `calls.ping`."""
        from google.genai import types

        async def look_up() -> None:
            models = self.sdk().aio.models
            with self.translate_errors():
                if self.vertex:  # it describes no model to a caller with a key
                    await models.count_tokens(model=self.model, contents="ping")
                else:
                    await models.get(model=self.model)

        await calls.ping(look_up, lambda: self.generate([], types.GenerateContentConfig()))

    async def close(self) -> None:
        if self._sdk:
            await self._sdk.aio.aclose()
        if self._session:
            await self._session.close()
        self._sdk = self._session = None

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn whatever google-genai raises into a `CallError`."""
        from google.auth import exceptions as auth

        try:
            with calls.translate_aiohttp_errors(self.endpoint):
                yield
        except auth.TransportError as error:
            raise calls.no_reply(self.endpoint, error, connected=False) from None
        except auth.GoogleAuthError as error:
            remedy = f"{type(error).__name__}. Run `gcloud auth application-default login`"
            raise CallError(Action.STOP_BAD_INPUT, "no Google Cloud credentials", remedy) from None
        except (ValueError, TypeError, AttributeError):
            raise calls.invalid_response(self.endpoint) from None

    async def _raise_if_error(self, response: "aiohttp.ClientResponse") -> None:
        body = await response.read()
        if response.status == 200:
            try:
                document = json.loads(body)
            except ValueError:
                raise calls.invalid_response(self.endpoint, body) from None
            if not reports_error(document, expected=("candidates", "promptFeedback")):
                return
        raise self._errors.classify(response.status, body, response.headers)


def continuation_of(response: "types.GenerateContentResponse") -> bytes | None:
    """Return the token that asks for the rest of an unfinished reply, by the SDK's own rule."""
    first = response.candidates[0] if response.candidates else None
    unfinished = first and first.finish_reason in (None, "CONTINUATION")
    return getattr(first, "continuation_token", None) if unfinished else None
