"""The client for Gemini, on the Gemini API or on Vertex, and what its errors mean for a run.

The environment variables are the SDK's own. They are read here because stored answers are keyed on
the endpoint. The SDK takes a second to import, and a run from stored answers does not need it.
"""

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.services import calls

if TYPE_CHECKING:
    from google.genai import Client, types

_DEVELOPER_API = "https://generativelanguage.googleapis.com"
_VERTEX = "https://aiplatform.googleapis.com"
_RETRY_DELAY = re.compile(r"(\d+(?:\.\d+)?)s")
_VERTEX_FLEX = {
    "X-Vertex-AI-LLM-Request-Type": "shared",
    "X-Vertex-AI-LLM-Shared-Request-Type": "flex",
}


class GeminiClient:
    """Calls one Gemini model.

    `base_url` and `api_key` take precedence over the environment. `model_setting` is what the user
    types to choose a model. `flex` applies to Vertex: the Gemini API takes the tier in a request.
    """

    def __init__(
        self,
        model: str,
        model_setting: str,
        base_url: str | None,
        timeout: float,
        api_key: str | None = None,
        flex: bool = False,
    ) -> None:
        switch = os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "")
        self.vertex = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE", switch).lower() in ("true", "1")
        variable = "GOOGLE_VERTEX_BASE_URL" if self.vertex else "GOOGLE_GEMINI_BASE_URL"
        self._base_url = base_url or os.environ.get(variable) or None
        self.endpoint = public_url(self._base_url or (_VERTEX if self.vertex else _DEVELOPER_API))
        self._key = calls.ApiKey.find(api_key, ("GOOGLE_API_KEY", "GEMINI_API_KEY"))
        # On Vertex, a project means Google Cloud's own credentials, and no key.
        project = os.environ.get("GOOGLE_CLOUD_PROJECT")
        self._project = project if self.vertex and not api_key else None
        if self._project:
            self._key = calls.ApiKey(f"your Google Cloud credentials for {self._project}", "")
        self.model = model.removeprefix("models/")
        self._errors = calls.ServiceErrors("Gemini", self._key, self.model, model_setting)
        self._timeout = timeout
        self._flex = flex
        self._sdk: Client | None = None

    def check(self, needed_by: str, url_setting: str) -> None:
        """Raise an InputError if the address or the credentials are unusable. Makes no call."""
        if self._base_url:
            calls.check_url(self._base_url, url_setting)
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
        """Return the SDK's client, which is created on first use."""
        from google.genai import Client, types

        if self._sdk:
            return self._sdk
        options = types.HttpOptions(
            base_url=self._base_url,
            headers=_VERTEX_FLEX if self.vertex and self._flex else None,
            timeout=round(self._timeout * 1000),
            # Without this the SDK resends by itself when a connection fails.
            retry_options=types.HttpRetryOptions(attempts=1),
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
        self, parts: "list[types.Part]", config: "types.GenerateContentConfig"
    ) -> "types.GenerateContentResponse":
        """Make one call, or raise `CallError`."""
        from google.genai import types

        models, contents = self.sdk().aio.models, types.Content(role="user", parts=parts)
        config.automatic_function_calling = types.AutomaticFunctionCallingConfig(disable=True)
        with self.translate_errors():
            return await models.generate_content(model=self.model, contents=contents, config=config)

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
            self._sdk = None

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn whatever google-genai raises into a `CallError`."""
        import aiohttp
        from google.auth import exceptions as auth
        from google.genai import errors

        try:
            yield
        except errors.APIError as error:
            raise _classify(error.code, error.details, self._errors) from None
        except (aiohttp.ClientConnectorError, auth.TransportError) as error:
            raise calls.no_reply(self.endpoint, error, connected=False) from None
        except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
            raise calls.no_reply(self.endpoint, error, connected=True) from None
        except auth.GoogleAuthError as error:
            remedy = f"{type(error).__name__}. Run `gcloud auth application-default login`"
            raise CallError(Action.STOP_BAD_INPUT, "no Google Cloud credentials", remedy) from None
        except (ValueError, TypeError, AttributeError):
            raise calls.invalid_response(self.endpoint) from None


def _classify(code: int, body: Any, errors: calls.ServiceErrors) -> CallError:
    outer = body if isinstance(body, dict) else {}
    error = outer["error"] if isinstance(outer.get("error"), dict) else outer
    details = [detail for detail in error.get("details") or [] if isinstance(detail, dict)]
    message = str(error.get("message") or error.get("status") or "")
    detail = errors.detail(code, message)

    reasons = {detail.get("reason") for detail in details}
    if code in (401, 403) or "API_KEY_INVALID" in reasons or (code == 400 and "API key" in message):
        return errors.bad_key(detail)
    if code == 404:
        return errors.unknown_model(detail)
    if error.get("status") == "FAILED_PRECONDITION":
        return errors.fatal("refused the project", detail, "Check the project's billing and region")
    if code == 400 and re.search(r"thinking[ _]?(level|config)|service[ _]?tier", message, re.I):
        return errors.bad_setting(detail)
    if code == 402 or (code == 429 and re.search(r"prepay|credits? .*depleted", message, re.I)):
        return calls.out_of_credit(detail)
    violations = [v for detail in details for v in detail.get("violations") or []]
    if code == 429 and any("PerDay" in str(violation.get("quotaId")) for violation in violations):
        return calls.daily_quota_reached(detail)
    delays = (_RETRY_DELAY.fullmatch(str(each.get("retryDelay"))) for each in details)
    seconds = next((float(delay[1]) for delay in delays if delay), None)
    return calls.error_for_status(code, detail, seconds)
