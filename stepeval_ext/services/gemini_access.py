"""Which of Google's two services serves Gemini, and with what credentials.

The variables are the SDK's own. They are read here so that a run's stored answers can be keyed on
its endpoint without loading the SDK.
"""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.services.calls import Key, check_url

if TYPE_CHECKING:
    from google.genai import Client

_DEVELOPER_API = "https://generativelanguage.googleapis.com"
_VERTEX = "https://aiplatform.googleapis.com"
_VERTEX_FLEX = {
    "X-Vertex-AI-LLM-Request-Type": "shared",
    "X-Vertex-AI-LLM-Shared-Request-Type": "flex",
}


@dataclass(frozen=True)
class Access:
    vertex: bool
    base_url: str | None
    key: Key
    project: str | None
    """On Vertex, a project means Google Cloud's own credentials, and no key."""

    @classmethod
    def find(cls, base_url: str | None, api_key: str | None = None) -> "Access":
        switch = os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "")
        vertex = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE", switch).lower() in ("true", "1")
        variable = "GOOGLE_VERTEX_BASE_URL" if vertex else "GOOGLE_GEMINI_BASE_URL"
        base_url = base_url or os.environ.get(variable) or None
        project = os.environ.get("GOOGLE_CLOUD_PROJECT") if vertex and not api_key else None
        key = Key.find(api_key, ("GOOGLE_API_KEY", "GEMINI_API_KEY"))
        if project:
            key = Key(f"your Google Cloud credentials for {project}", "")
        return cls(vertex, base_url, key, project or None)

    @property
    def endpoint(self) -> str:
        return public_url(self.base_url or (_VERTEX if self.vertex else _DEVELOPER_API))

    def check(self, user: str, url_setting: str) -> None:
        if self.base_url:
            check_url(self.base_url, url_setting)
        self.key.check()
        if self.key.value or self.project:
            return
        raise InputError(
            "Gemini on Vertex needs GOOGLE_CLOUD_PROJECT with Google Cloud credentials, or a key "
            "in GOOGLE_API_KEY. Set one, or unset GOOGLE_GENAI_USE_VERTEXAI."
            if self.vertex
            else f"{user} needs a key, and GEMINI_API_KEY is not set. Make one at "
            "https://aistudio.google.com/apikey, then: export GEMINI_API_KEY=YOUR_KEY"
        )

    def connect(self, timeout: float, flex: bool = False) -> "Client":
        from google.genai import Client, types

        options = types.HttpOptions(
            base_url=self.base_url,
            headers=_VERTEX_FLEX if self.vertex and flex else None,
            timeout=round(timeout * 1000),
            # Without this the SDK resends by itself when a connection fails.
            retry_options=types.HttpRetryOptions(attempts=1),
        )
        if self.project:
            location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
            return Client(
                vertexai=True, project=self.project, location=location, http_options=options
            )
        return Client(vertexai=self.vertex, api_key=self.key.value, http_options=options)
