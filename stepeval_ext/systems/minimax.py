"""MiniMax's speech API. It reports errors with HTTP status 200."""

from typing import Any

from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.services import calls
from stepeval_ext.services.errors import ServiceErrors, reports_error
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import HttpClient, HttpResponse, Presets, VoiceGoneError
from stepeval_ext.systems.profiles.profile import with_fields

_BASE_URL = "https://api.minimax.io"
_DEFAULT_MODEL = "speech-2.6-hd"  # the one in the paper
# For requests with no profile.
_EMOTIONS = {
    **{name: name for name in ("happy", "sad", "angry", "fearful", "disgusted", "surprised")},
    "fear": "fearful",
}
_RATE_LIMITS = (1002, 1039, 1041, 2045)
_BAD_REQUESTS = (1026, 1027, 1042, 2013, 2037)  # moderation, characters, parameters, duration
_NO_VOICE = (2042, 2054, 20132)
_BAD_KEY = (1004, 2049)
_NO_BALANCE, _QUOTA_REACHED, _UNVERIFIED, _VOICE_EXISTS = 1008, 2056, 2038, 2039


class MiniMax:
    is_vendor, sends_seed = True, False

    def __init__(self, arguments: Arguments) -> None:
        self.model = arguments.pop_text("model") or _DEFAULT_MODEL
        self.presets = Presets.of(arguments.pop_text)
        self.options = {"model": self.model, **self.presets.options}
        key = calls.ApiKey.find(None, ("MINIMAX_API_KEY",))
        self._errors = ServiceErrors("MiniMax", key, self.model, "model")
        base_url = arguments.pop_text("base_url") or _BASE_URL
        self._http = HttpClient(self._errors, base_url, {"Authorization": f"Bearer {key.value}"})
        self.endpoint = self._http.endpoint

    def check(self) -> None:
        self._http.check()

    def refusal(self, request: GenerateRequest) -> str | None:
        if (request.target or request.instruction) and request.target not in _EMOTIONS:
            wanted = request.target or "a description"
            return (
                f"it takes an emotion from a fixed list, and not {wanted}. "
                "Use protocol=instructed for the emotion task only"
            )
        return None

    async def clone(self, name: str, wav: bytes) -> str:
        response = await self._http.upload("/v1/files/upload", "file", wav, purpose="voice_clone")
        try:
            file_id = self._parse(response)["file"]["file_id"]
        except (LookupError, TypeError):
            raise calls.invalid_response(self.endpoint) from None
        response = await self._http.post(
            "/v1/voice_clone", json={"file_id": file_id, "voice_id": name}
        )
        # The name is the recording's hash, so a voice that exists is the same voice.
        self._parse(response, allowed_code=_VOICE_EXISTS)
        return name

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        emotion = {"emotion": _EMOTIONS[request.target]} if request.target else {}
        body = {
            "model": self.model,
            "text": request.text,
            "language_boost": "auto",
            "voice_setting": {"voice_id": voice, "speed": 1, "vol": 1, "pitch": 0, **emotion},
            "audio_setting": {"sample_rate": 32000, "format": "flac", "channel": 1},
        }
        response = await self._http.post("/v1/t2a_v2", json=with_fields(body, request))
        try:
            return bytes.fromhex(self._parse(response)["data"]["audio"])
        except (LookupError, TypeError, ValueError):
            raise calls.invalid_response(self.endpoint) from None

    async def close(self) -> None:
        await self._http.close()

    def _parse(self, response: HttpResponse, allowed_code: int = 0) -> dict[str, Any]:
        content = response.json()
        status = content.get("base_resp")
        code = status.get("status_code") if isinstance(status, dict) else None
        if response.status == 200 and code in (0, allowed_code):
            return content
        if isinstance(status, dict) and isinstance(code, int) and code:
            raise self._error(code, self._errors.detail(code, status.get("status_msg") or ""))
        if response.status == 200 and not reports_error(content, expected=()):
            raise calls.invalid_response(self.endpoint, response.body)
        raise self._errors.classify(response.status, response.body, response.headers)

    def _error(self, code: int, detail: str) -> CallError | VoiceGoneError:
        if code in _RATE_LIMITS:
            return CallError(Action.WAIT, "rate limited", detail)
        if code in _BAD_REQUESTS:
            return CallError(Action.FAIL_CLIP, "request refused", detail)
        if code in _NO_VOICE:
            return VoiceGoneError(detail)
        if code in _BAD_KEY:
            return self._errors.bad_key(f"{detail}. A mainland key needs its own base_url")
        if code == _UNVERIFIED:
            return self._errors.fatal("may not clone", detail, "Verify the account, or give voice=")
        if code == _NO_BALANCE:
            return calls.out_of_credit(detail)
        if code == _QUOTA_REACHED:
            return calls.DailyQuotaError(detail)
        return CallError(Action.RETRY, "server error", detail)
