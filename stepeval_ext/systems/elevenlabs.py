"""ElevenLabs, with instant voice clones or a voice from its library."""

from urllib.parse import quote

from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.services import calls
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import Http, Presets, Reply, VoiceGoneError, require_audio

_ADDRESS = "https://api.elevenlabs.io"
_PAPERS_MODEL = "eleven_multilingual_v2"
_READS_TAGS = "eleven_v3"


class ElevenLabs:
    def __init__(self, arguments: Arguments) -> None:
        self.model = arguments.take_text("model") or _PAPERS_MODEL
        self.presets = Presets(arguments.take_text("voice"), arguments.take_text("voice_zh"))
        self.options = {"model": self.model, **vars(self.presets)}
        key = calls.Key.find(None, ("ELEVENLABS_API_KEY",))
        self._caller = calls.Caller("ElevenLabs", key, self.model, "model")
        address = arguments.take_text("base_url") or _ADDRESS
        self._http = Http(self._caller, address, {"xi-api-key": key.value})
        self.endpoint = self._http.endpoint

    def check(self) -> None:
        self._http.check()

    def refusal(self, request: GenerateRequest) -> str | None:
        if (request.target or request.instruction) and not self.model.startswith(_READS_TAGS):
            return f"{self.model} takes no instruction or tag. Give model={_READS_TAGS}"
        return None

    async def clone(self, name: str, wav: bytes) -> str:
        reply = await self._http.upload("/v1/voices/add", "files", wav, name=name)
        self._raise_for(reply)
        voice = reply.json()
        if voice.get("requires_verification"):
            remedy = "Verify it on their site and give its id as voice=, or use a preset"
            said = f"voice {voice.get('voice_id')}"
            raise self._caller.refused("wants the cloned voice verified", said, remedy)
        if not voice.get("voice_id"):
            raise calls.garbled(self.endpoint)
        return str(voice["voice_id"])

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        # eleven_v3 takes its directions as tags in the text.
        tag = request.instruction and f"[{request.target or request.instruction}] "
        reply = await self._http.post(
            f"/v1/text-to-speech/{quote(str(voice), safe='')}",
            params={"output_format": "wav_24000"},
            json={"text": (tag or "") + request.text, "model_id": self.model, "seed": request.seed},
        )
        self._raise_for(reply)
        return require_audio(reply.body, self.endpoint)

    async def close(self) -> None:
        await self._http.close()

    def _raise_for(self, reply: Reply) -> None:
        detail = reply.json().get("detail")
        if reply.status == 200 and not detail:
            return
        error = detail if isinstance(detail, dict) else {"message": detail or ""}
        kind = error.get("status") or error.get("code")
        said = self._caller.quoted(reply.status, error.get("message") or kind or "")
        # These come under 400 or 401, so the status alone would blame the key.
        if kind == "quota_exceeded" or reply.status == 402:
            raise calls.spent_credit(said)
        if kind == "voice_not_found":
            raise VoiceGoneError(said)
        if kind == "max_character_limit_exceeded":
            raise CallError(Action.FAIL_CLIP, "request refused", said)
        if kind == "invalid_api_key" or reply.status in (401, 403):
            raise self._caller.refused_key(said)
        if kind == "model_not_found" or reply.status == 404:
            raise self._caller.no_such_model(said)
        raise calls.by_status(reply.status, said, calls.retry_after(reply.headers))
