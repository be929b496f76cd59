"""The interface of a hosted speech service, and the code that the services share."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import GenerateRequest, Request
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.languages import LANGUAGE_NAMES
from stepeval_ext.core.secrets import public_url
from stepeval_ext.io.audio import as_plain_wav, to_wav
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.services import calls
from stepeval_ext.services.errors import ServiceErrors
from stepeval_ext.services.proxies import open_session

if TYPE_CHECKING:
    import aiohttp

TIMEOUT_SECONDS = 300


class VoiceGoneError(Exception):
    """The service no longer has a voice that it cloned, as when it has expired."""


class SpeechService(Protocol):
    """Makes one attempt at a call, or raises `CallError`. The engine paces and retries."""

    model: str
    endpoint: str
    options: Mapping[str, Any]
    """Every argument that can change a clip. One that is unset is None."""
    presets: "Presets"
    sends_seed: bool
    is_vendor: bool
    """False for a server that only has a vendor's route, and may serve any model."""

    def check(self) -> None:
        """Raise an InputError if no call could succeed, as without a key. Makes no call."""

    def refusal(self, request: GenerateRequest) -> str | None:
        """Return why the service cannot take this request, with a remedy, or None if it can."""

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        """Return an audio file. `voice` is a preset's name or a clone's id."""

    async def close(self) -> None: ...


@runtime_checkable
class VoiceCloner(Protocol):
    """A service that clones a voice once. Any other gets the recording with each request."""

    async def clone(self, name: str, wav: bytes) -> str:
        """Create a voice from a recording, and return its id."""


@dataclass(frozen=True)
class Presets:
    """The service's own voices, if the user chose them instead of cloning."""

    voice: str | None
    by_language: Mapping[str, str]

    @classmethod
    def of(cls, pop_text: Callable[[str], str | None], default: str | None = None) -> "Presets":
        """Take `voice`, and `voice_LANG` for any language, from the system's arguments."""
        voice = pop_text("voice") or default
        own = {lang: name for lang in LANGUAGE_NAMES if (name := pop_text(f"voice_{lang}"))}
        for lang in () if voice else own:
            raise InputError(
                f"voice_{lang} is for the {LANGUAGE_NAMES[lang]} rows only. "
                "Add voice= for the others."
            )
        return cls(voice, own)

    @property
    def options(self) -> dict[str, str | None]:
        own = {f"voice_{lang}": name for lang, name in self.by_language.items()}
        return {"voice": self.voice, **own}

    def voice_for(self, request: Request) -> str | None:
        return self.by_language.get(request.lang, self.voice)


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> dict[str, Any]:
        """Return the body's JSON object, or an empty one if the body is anything else."""
        try:
            value = json.loads(self.body) if self.body.lstrip()[:1] == b"{" else {}
        except ValueError:
            return {}
        return dict(value)


class HttpClient:
    """A client for a service whose API is a few POST routes, with a key in a header."""

    def __init__(self, errors: ServiceErrors, base_url: str, headers: Mapping[str, str]) -> None:
        self.endpoint = public_url(base_url)
        self._errors = errors
        self._base_url = base_url.rstrip("/")
        self._headers = headers
        self._session: aiohttp.ClientSession | None = None

    def check(self) -> None:
        calls.check_url(self._base_url, "base_url")
        key = self._errors.key
        key.check()
        if not key.value:
            raise InputError(
                f"{self._errors.service} needs a key, and {key.source} is not set. "
                f"Run: export {key.source}=YOUR_KEY"
            )

    async def post(self, route: str, **content: Any) -> HttpResponse:
        import aiohttp

        self._session = self._session or open_session(
            self.endpoint, timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
        )
        with calls.translate_aiohttp_errors(self.endpoint):
            # A redirect would carry the key to another host.
            async with self._session.post(
                self._base_url + route, headers=self._headers, allow_redirects=False, **content
            ) as response:
                return HttpResponse(response.status, response.headers, await response.read())

    async def upload(self, route: str, field: str, wav: bytes, **fields: str) -> HttpResponse:
        import aiohttp

        form = aiohttp.FormData(fields)
        form.add_field(field, wav, filename="voice.wav", content_type="audio/wav")
        return await self.post(route, data=form)

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None


def voice_wav(path: str) -> bytes:
    """Read a voice's recording as 16-bit WAV."""
    try:
        return as_plain_wav(Path(path).read_bytes(), path)
    except BadAudioError as error:
        raise InputError(f"The voice {path} is corrupt ({error.failure}). Replace it.") from error


def pcm_as_wav(data: bytes, content_type: str, rate: float | None) -> bytes:
    """Give raw 16-bit samples a header. `rate` is used if the content type states none."""
    stated = dict(re.findall(r'(rate|channels|bits)="?(\d+)', content_type))
    if stated.get("bits", "16") != "16" or re.search("float|f32|law", content_type):
        detail = f"it sent {content_type}. Set it to give WAV or 16-bit PCM"
        raise CallError(Action.STOP_BAD_INPUT, "the service's audio cannot be read", detail)
    if not (rate := int(stated.get("rate") or rate or 0)):
        detail = "Give it in --model_args, as sample_rate=24000"
        raise CallError(Action.STOP_BAD_INPUT, "the service sent raw PCM with no rate", detail)
    channels = int(stated.get("channels", 1))
    samples = np.frombuffer(data, "<i2", count=len(data) // (2 * channels) * channels)
    return to_wav((samples.reshape(-1, channels) / 32768).astype(np.float32), rate)


def is_markup(body: bytes) -> bool:
    return body.lstrip()[:1] in (b"{", b"<", b"[")


def require_audio(body: bytes, endpoint: str) -> bytes:
    """Return `body`, unless it is HTML or JSON. That is the service's error, not a bad clip."""
    if is_markup(body):
        raise calls.invalid_response(endpoint, body)
    return body
