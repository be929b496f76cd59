"""Checks that a server with no profile reads the voice and the instruction that it is sent.

Servers of OpenAI's speech route drop the fields that they do not know, and reply with status 200.
"""

import filecmp
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip, GenerateRequest
from stepeval_ext.core.tags import without_tags
from stepeval_ext.engine.generation.jobs import GenerationJob
from stepeval_ext.engine.generation.same_speech import same_speech
from stepeval_ext.io.audio import clip_bytes
from stepeval_ext.io.console import notice
from stepeval_ext.io.files import PACKAGE, write_atomically
from stepeval_ext.io.rows import read_rows
from stepeval_ext.systems.profiles.profile import ServiceRequest

_OTHER_INSTRUCTION = "Speak very slowly, in a whisper."


def _other_voices(one: GenerateRequest, other: GenerateRequest) -> bool:
    # By content, since rows may each have their own copy of one recording.
    return not filecmp.cmp(str(one.voice_audio), str(other.voice_audio), shallow=False)


def _other_instructions(one: GenerateRequest, other: GenerateRequest) -> bool:
    return one.instruction != other.instruction


def _with_other_voice(
    request: GenerateRequest, others: Iterable[GenerateRequest]
) -> GenerateRequest:
    for other in others:
        if _other_voices(request, other):
            return replace(request, voice_audio=other.voice_audio, voice_text=other.voice_text)
    row = read_rows(PACKAGE / "trial_clips" / "clips.jsonl")[0]
    recording = str(row.file.with_name(row.require("file")))
    return replace(request, voice_audio=recording, voice_text=without_tags(row.require("text")))


def _with_other_instruction(
    request: GenerateRequest, others: Iterable[GenerateRequest]
) -> GenerateRequest:
    different = (r.instruction for r in others if _other_instructions(request, r))
    return replace(request, instruction=next(different, _OTHER_INSTRUCTION))


@dataclass(frozen=True)
class _Control:
    attribute: str
    plural: str
    field: str
    differ: Callable[[GenerateRequest, GenerateRequest], bool]
    vary: Callable[[GenerateRequest, Iterable[GenerateRequest]], GenerateRequest]
    remedy: str


_CONTROLS = (
    _Control(
        "voice_audio",
        "voices",
        "ref_audio",
        _other_voices,
        _with_other_voice,
        "Give one of its own voices with voice= in --model_args",
    ),
    _Control(
        "instruction",
        "instructions",
        "instructions",
        _other_instructions,
        _with_other_instruction,
        "If the model takes an instruction in another way, give profile= in --model_args",
    ),
)


class ControlCheck:
    """Raises an `InputError` if one text sounds the same with two voices, or two instructions.

    Args:
        endpoint: The server's address, for messages.
        folder: The system's folder in the cache, where a check that passed is remembered.
        speak: Makes one call, and returns its audio, if any.
    """

    def __init__(
        self, endpoint: str, folder: Path, speak: Callable[[GenerationJob], bytes | None]
    ) -> None:
        self._endpoint, self._folder, self._speak = endpoint, folder, speak
        self._unanswered: list[_Control] = []

    def check_stored(self, stored: Sequence[tuple[GenerationJob, Clip]]) -> None:
        """Compare two stored clips of one text, if there are such. Makes no call."""
        for control in self._unchecked():
            by_text: dict[str, tuple[GenerateRequest, Clip]] = {}
            for job, clip in stored:
                request = job.request
                if isinstance(request, GenerateRequest) and getattr(request, control.attribute):
                    first, first_clip = by_text.setdefault(request.text, (request, clip))
                    if first is not request and control.differ(first, request):
                        if same_speech(clip_bytes(first_clip), clip_bytes(clip)):
                            raise self._error(control)
                        break

    def check(self, requests: Sequence[GenerateRequest]) -> None:
        """Ask for the shortest text twice, for each control that the requests use."""
        for control in self._unchecked():
            using = [request for request in requests if getattr(request, control.attribute)]
            if not using:
                continue
            notice(
                f"{self._endpoint} has no profile, so one text is made with two {control.plural} "
                f"first, to see that it reads {control.field}."
            )
            request = min(using, key=lambda each: len(each.text))
            pair = request, control.vary(request, using)
            # Without a seed, a model that samples would pass. Some servers refuse one.
            audio = self._speak_both(pair, request.seed) or self._speak_both(pair, None)
            if audio is None:
                if control in self._unanswered:
                    raise IncompleteError(
                        f"{self._endpoint} gave no audio for that, so it may ignore "
                        f"{control.field}. Run the same command again, or give its profile= in "
                        "--model_args. The clips so far are kept."
                    )
                self._unanswered.append(control)  # it may be busy, or still loading
            elif same_speech(*audio):
                raise self._error(control)
            else:
                write_atomically(self._marker(control), b"")

    def forget(self) -> None:
        for control in _CONTROLS:
            self._marker(control).unlink(missing_ok=True)

    def _speak_both(
        self, pair: Sequence[GenerateRequest], seed: int | None
    ) -> tuple[bytes, bytes] | None:
        first, second = (
            GenerationJob("check", ServiceRequest(**vars(request), fields={"seed": seed}))
            for request in pair
        )
        one = self._speak(first)
        other = one and self._speak(second)
        return (one, other) if one and other else None

    def _unchecked(self) -> list[_Control]:
        return [control for control in _CONTROLS if not self._marker(control).exists()]

    def _marker(self, control: _Control) -> Path:
        return self._folder / f"reads-{control.field}"

    def _error(self, control: _Control) -> InputError:
        return InputError(
            f"The server at {self._endpoint} gave the same audio for two {control.plural}, so it "
            f"ignores {control.field}, and the score would not be what its signature says. "
            f"{control.remedy}."
        )
