"""Measures and judges inside a worker, and the messages that ask for that.

Both ends run the same version of stepeval, so their objects are sent as pickles.
"""

import asyncio
import io
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stepeval_ext.core.errors import InputError, StepevalError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Action, Answer, CallError, Judge, JudgeIdentity, Question
from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.models.loaded import CLIP_CHANGED, LoadedMeasures
from stepeval_ext.io.audio import ClipChangedError
from stepeval_ext.judges import make_judge
from stepeval_ext.services.local_models import find_model
from stepeval_ext.systems.worker.wire import Message


@dataclass(frozen=True)
class MeasureWork:
    spec: MeasureSpec
    files: str | None
    """What `find_model` calls the model's files, if the worker's machine may have others."""


@dataclass(frozen=True)
class JudgeWork:
    identity: JudgeIdentity
    settings: Settings


def call_message(work: MeasureWork | JudgeWork, batch: Sequence[Any], send_audio: bool) -> Message:
    """Ask for a batch. With `send_audio`, the worker needs none of the clips' files."""
    data, positions = io.BytesIO(), dict[Clip, int]()

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if send_audio and isinstance(value, Clip):
                return positions.setdefault(value, len(positions))
            return None

    Pickler(data).dump((work, batch))
    clips = pickle.dumps(list(positions))
    return {"do": "call_models"}, [data.getvalue(), clips, *map(_audio_of, positions)]


def _audio_of(clip: Clip) -> bytes:
    with suppress(OSError):  # the worker will find that the clip has changed
        return clip.path.read_bytes()
    return b""


class ModelHost:
    """Answers each `call_message`. `folder` is deleted when the worker ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._measures = LoadedMeasures()
        self._judges: dict[JudgeIdentity, Judge] = {}
        self._checked: set[MeasureWork] = set()
        self._loop = asyncio.new_event_loop()  # a judge's class may hold on to it

    def answer(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        """Reply with a list of results, or with the `StepevalError` that allows none."""
        with TemporaryDirectory(dir=self._folder) as copies:
            work, batch = _read_call(blocks, Path(copies))
            try:
                if isinstance(work, MeasureWork):
                    results = self._measure(work, batch)
                else:
                    results = self._judge(work, batch)
            except StepevalError as error:
                return {}, [pickle.dumps(error)]
        # After a fault of its GPU, the worker is replaced.
        raised = next((each.detail for each in results if isinstance(each, Failure)), "")
        return {"raised": raised}, [pickle.dumps(results)]

    def _measure(self, work: MeasureWork, batch: Sequence[Any]) -> list[Any]:
        if work.files and work not in self._checked:
            model = work.spec.model
            assert model
            assert model.path
            found = model.path.exists() and find_model(model.setting, str(model.path), self._folder)
            if not found or found.name != work.files:
                raise _other_files(str(model))
            self._checked.add(work)
        return self._measures.compute(work.spec, batch)

    def _judge(self, work: JudgeWork, questions: Sequence[Question]) -> list[Any]:
        self._measures.free()  # a judge that lacks memory fails on long clips
        if work.identity not in self._judges:
            self._judges[work.identity] = self._make_judge(work)

        async def answer_all() -> list[Any]:
            judge = self._judges[work.identity]
            return await asyncio.gather(*(_answer(judge, question) for question in questions))

        return self._loop.run_until_complete(answer_all())

    def _make_judge(self, work: JudgeWork) -> Judge:
        settings = work.settings
        if not settings.cache_dir.is_dir():
            settings = settings.model_copy(update={"cache_dir": self._folder})
        judge = make_judge(settings)
        if not judge or judge.identity != work.identity:
            raise _other_files(f"judge={settings.judge}")
        judge.check()
        return judge


async def _answer(judge: Judge, question: Question) -> Answer | CallError | Failure:
    """Return a `Failure` if another worker may do better."""
    try:
        return await judge.answer(question)
    except ClipChangedError as error:
        return CallError(Action.FAIL_CLIP, CLIP_CHANGED, str(error))
    except CallError as error:
        if error.action is Action.STOP:
            return Failure("service", error.cause, error.detail)
        if error.action is Action.STOP_BAD_INPUT:
            raise InputError(f"{str(error).rstrip('.')}.") from error
        return error


def _read_call(blocks: list[bytes], folder: Path) -> tuple[MeasureWork | JudgeWork, list[Any]]:
    data, clips, *sounds = blocks
    copies = []
    for position, (clip, sound) in enumerate(zip(pickle.loads(clips), sounds, strict=True)):
        path = folder / str(position) / clip.path.name
        path.parent.mkdir()
        path.write_bytes(sound)
        copies.append(replace(clip, path=path))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return copies[position]

    work, batch = Unpickler(io.BytesIO(data)).load()
    return work, batch


def _other_files(model: str) -> InputError:
    return InputError(
        f"A worker found other files for {model} than the run began with, or none. Give every "
        "machine the same files at the same path, and run the command again."
    )
