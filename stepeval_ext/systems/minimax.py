"""MiniMax's speech API. Its errors arrive inside HTTP 200."""

from typing import Any

from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.services import calls
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import Http, Presets, Reply, VoiceGoneError

_ADDRESS = "https://api.minimax.io"
_PAPERS_MODEL = "speech-2.6-hd"
_EMOTIONS = {
    **{name: name for name in ("happy", "sad", "angry", "fearful", "disgusted", "surprised")},
    "fear": "fearful",
}
_RATE_LIMITS = (1002, 1039, 1041, 2045)
_BAD_REQUESTS = (1026, 1027, 1042, 2013, 2037)  # moderation, characters, parameters, duration
_NO_VOICE = (2042, 2054, 20132)
_BAD_KEY = (1004, 2049)
_NO_BALANCE, _WINDOW_SPENT, _UNVERIFIED, _VOICE_EXISTS = 1008, 2056, 2038, 2039


class MiniMax:
    def __init__(self, arguments: Arguments) -> None:
        self.model = arguments.take_text("model") or _PAPERS_MODEL
        self.presets = Presets(arguments.take_text("voice"), arguments.take_text("voice_zh"))
        self.options = {"model": self.model, **vars(self.presets)}
        key = calls.Key.find(None, ("MINIMAX_API_KEY",))
        self._caller = calls.Caller("MiniMax", key, self.model, "model")
        address = arguments.take_text("base_url") or _ADDRESS
        self._http = Http(self._caller, address, {"Authorization": f"Bearer {key.value}"})
        self.endpoint = self._http.endpoint

    def check(self) -> None:
        self._http.check()

    def refusal(self, request: GenerateRequest) -> str | None:
        if (request.target or request.instruction) and request.target not in _EMOTIONS:
            asked = request.target or "a description"
            return (
                f"it takes an emotion from a fixed list, and not {asked}. "
                "Use protocol=instructed for the emotion task alone"
            )
        return None

    async def clone(self, name: str, wav: bytes) -> str:
        reply = await self._http.upload("/v1/files/upload", "file", wav, purpose="voice_clone")
        try:
            file_id = self._content(reply)["file"]["file_id"]
        except (LookupError, TypeError):
            raise calls.garbled(self.endpoint) from None
        reply = await self._http.post(
            "/v1/voice_clone", json={"file_id": file_id, "voice_id": name}
        )
        # The name is the recording's hash, so a voice that exists is this very one.
        self._content(reply, also_fine=_VOICE_EXISTS)
        return name

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        emotion = {"emotion": _EMOTIONS[request.target]} if request.target else {}
        reply = await self._http.post(
            "/v1/t2a_v2",
            json={
                "model": self.model,
                "text": request.text,
                "language_boost": "auto",
                "voice_setting": {"voice_id": voice, "speed": 1, "vol": 1, "pitch": 0, **emotion},
                "audio_setting": {"sample_rate": 32000, "format": "flac", "channel": 1},
            },
        )
        try:
            return bytes.fromhex(self._content(reply)["data"]["audio"])
        except (LookupError, TypeError, ValueError):
            raise calls.garbled(self.endpoint) from None

    async def close(self) -> None:
        await self._http.close()

    def _content(self, reply: Reply, also_fine: int = 0) -> dict[str, Any]:
        content = reply.json()
        outcome = content.get("base_resp")
        code = outcome.get("status_code") if isinstance(outcome, dict) else None
        if reply.status == 200 and code in (0, also_fine):
            return content
        if isinstance(outcome, dict) and isinstance(code, int) and code:
            raise self._error(code, self._caller.quoted(code, outcome.get("status_msg") or ""))
        if reply.status == 200:
            raise calls.garbled(self.endpoint)
        said = self._caller.quoted(reply.status, reply.body.decode(errors="replace"))
        if reply.status in (401, 403):
            raise self._caller.refused_key(said)
        if reply.status == 404:
            raise self._caller.no_such_model(said)
        raise calls.by_status(reply.status, said, calls.retry_after(reply.headers))

    def _error(self, code: int, said: str) -> CallError | VoiceGoneError:
        if code in _RATE_LIMITS:
            return CallError(Action.WAIT, "rate limited", said)
        if code in _BAD_REQUESTS:
            return CallError(Action.FAIL_CLIP, "request refused", said)
        if code in _NO_VOICE:
            return VoiceGoneError(said)
        if code in _BAD_KEY:
            return self._caller.refused_key(f"{said}. A mainland key needs its own base_url")
        if code == _UNVERIFIED:
            return self._caller.refused("may not clone", said, "Verify the account, or give voice=")
        if code == _NO_BALANCE:
            return calls.spent_credit(said)
        if code == _WINDOW_SPENT:
            return calls.spent_day(said)
        return CallError(Action.RETRY, "server error", said)
