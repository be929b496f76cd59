"""ElevenLabs, with instant voice clones or a voice from its library."""

from urllib.parse import quote

from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.services import calls
from stepeval_ext.services.errors import ServiceErrors, reports_error
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import (
    HttpClient,
    HttpResponse,
    Presets,
    VoiceGoneError,
    require_audio,
)
from stepeval_ext.systems.profiles.profile import with_fields

_BASE_URL = "https://api.elevenlabs.io"
_DEFAULT_MODEL = "eleven_multilingual_v2"  # the one in the paper
_MODEL_WITH_TAGS = "eleven_v3"


class ElevenLabs:
    is_vendor, sends_seed = True, True

    def __init__(self, arguments: Arguments) -> None:
        self.model = arguments.pop_text("model") or _DEFAULT_MODEL
        self.presets = Presets.of(arguments.pop_text)
        self.options = {"model": self.model, **self.presets.options}
        key = calls.ApiKey.find(None, ("ELEVENLABS_API_KEY",))
        self._errors = ServiceErrors("ElevenLabs", key, self.model, "model")
        base_url = arguments.pop_text("base_url") or _BASE_URL
        self._http = HttpClient(self._errors, base_url, {"xi-api-key": key.value})
        self.endpoint = self._http.endpoint

    def check(self) -> None:
        self._http.check()

    def refusal(self, request: GenerateRequest) -> str | None:
        if (request.target or request.instruction) and not self.model.startswith(_MODEL_WITH_TAGS):
            return f"{self.model} takes no instruction or tag. Give model={_MODEL_WITH_TAGS}"
        return None

    async def clone(self, name: str, wav: bytes) -> str:
        response = await self._http.upload("/v1/voices/add", "files", wav, name=name)
        self._raise_if_error(response)
        voice = response.json()
        if voice.get("requires_verification"):
            remedy = "Verify it on their site and give its id as voice=, or use a preset"
            detail = f"voice {voice.get('voice_id')}"
            raise self._errors.fatal("wants the cloned voice verified", detail, remedy)
        if not voice.get("voice_id"):
            raise calls.invalid_response(self.endpoint, response.body)
        return str(voice["voice_id"])

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        # Under profile=none. A profile has put its own tag in the text.
        tag = request.instruction and f"[{request.target or request.instruction}] "
        body = {"text": (tag or "") + request.text, "model_id": self.model, "seed": request.seed}
        response = await self._http.post(
            f"/v1/text-to-speech/{quote(str(voice), safe='')}",
            params={"output_format": "wav_24000"},
            json=with_fields(body, request),
        )
        self._raise_if_error(response)
        return require_audio(response.body, self.endpoint)

    async def close(self) -> None:
        await self._http.close()

    def _raise_if_error(self, response: HttpResponse) -> None:
        document = response.json()
        if response.status == 200 and not reports_error(document, expected=("voice_id",)):
            return
        error = document["detail"] if isinstance(document.get("detail"), dict) else {}
        kind = error.get("status") or error.get("code")
        detail = self._errors.detail(response.status, error.get("message") or kind or "")
        # These come with status 400 or 401, so the status alone would blame the key.
        if kind == "quota_exceeded":
            raise calls.out_of_credit(detail)
        if kind == "voice_not_found":
            raise VoiceGoneError(detail)
        if kind == "max_character_limit_exceeded":
            raise CallError(Action.FAIL_CLIP, "request refused", detail)
        raise self._errors.classify(response.status, response.body, response.headers)
