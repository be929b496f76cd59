"""A judge from another package. Its class does not need to import stepeval."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import EntryPoint
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, Answer, CallError, JudgeIdentity, Question
from stepeval_ext.core.secrets import redact
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import clip_bytes


class PluginJudge:
    """Wraps a class that is constructed with a model's name and has `answer(parts) -> str`."""

    def __init__(self, plugin: EntryPoint, settings: Settings) -> None:
        try:
            self._class = plugin.load()
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"judge={plugin.name} could not be imported: {error}. Install its package again."
            ) from error
        if not callable(getattr(self._class, "answer", None)):
            raise InputError(f"judge={plugin.name} has no method answer(parts). Fix its package.")
        revision = getattr(self._class, "revision", None)
        model = settings.judge_model or str(getattr(self._class, "model", plugin.name))
        options = (("revision", str(revision)),) if revision else ()
        self.identity = JudgeIdentity(plugin.name, model, options=options)
        # A judge that is not declared local may cost money, so the budget applies to it.
        self.remote = not getattr(self._class, "local", False)
        self._judge: Any = None
        self._thread = ThreadPoolExecutor(1)

    def view(self, question: Question) -> Question:
        return replace(question, choices=(), wants_json=False, schema=None)

    def check(self) -> None:
        try:
            self._judge = self._judge or self._class(self.identity.model)
        except Exception as error:
            raise InputError(
                f"judge={self.identity.name} could not be loaded: {_describe_error(error)}"
            ) from error

    async def answer(self, question: Question) -> Answer:
        for clip in question.clips:
            clip_bytes(clip)  # raises if the file has changed
        parts = [part if isinstance(part, str) else part.path for part in question.parts]
        try:
            if inspect.iscoroutinefunction(self._judge.answer):
                reply = await self._judge.answer(parts)
            else:
                loop = asyncio.get_running_loop()
                reply = await loop.run_in_executor(self._thread, self._judge.answer, parts)
        except Exception as error:
            rate_limited = getattr(error, "status_code", None) == 429
            action = Action.WAIT if rate_limited else Action.RETRY
            raise CallError(action, "the judge raised", _describe_error(error)) from error
        if not isinstance(reply, str):
            remedy = f"it returned a {type(reply).__name__}. answer(parts) must return text"
            raise CallError(Action.STOP_BAD_INPUT, f"judge={self.identity.name} is faulty", remedy)
        return Answer(reply, self.identity.model)

    async def close(self) -> None:
        """Do nothing: the class manages its own connections."""


def _describe_error(error: Exception) -> str:
    return redact(f"{type(error).__name__}: {error}")
