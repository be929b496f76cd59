"""A judge from a user's file or from another package. Its class need not import stepeval."""

import asyncio
import inspect
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, Answer, CallError, JudgeIdentity, Question
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.core.secrets import public_arguments, redact
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import clip_bytes
from stepeval_ext.io.files import user_path
from stepeval_ext.io.hashes import argument_files, file_sha256, texts_in
from stepeval_ext.judges.local import check_unchanged
from stepeval_ext.judges.options import identity_options, refuse_reserved
from stepeval_ext.services.local_models import find_model
from stepeval_ext.services.user_class import describe_error, explain_errors, import_class

_HASH_LENGTH = 12


class PluginJudge:
    """Wraps a class that has `answer(parts) -> str` or `answer(parts, choices) -> str`.

    Args:
        settings: Their `judge` is the entry point's name, or else `file.py:Class`.
        plugin: The entry point, if another package offers the class.
    """

    def __init__(self, settings: Settings, plugin: EntryPoint | None = None) -> None:
        self._settings, self._title = settings, f"judge={settings.judge}"
        refuse_reserved(settings, ("code", "option_files", "package_version", "revision"))
        public_arguments(settings.judge_options)  # so that its exceptions cannot repeat them
        with explain_errors(f"{self._title} could not be imported"):
            found = import_class("judge", settings.judge, plugin)
        self._class, name = found.value, found.module_name
        if not callable(getattr(self._class, "answer", None)):
            raise InputError(f"{self._title} has no method answer(parts). Add one.")
        self._wants_choices = "choices" in inspect.signature(self._class.answer).parameters
        given = settings.judge_model or getattr(self._class, "model", None)
        self._model = str(given or settings.judge.rpartition(":")[2])
        self._model_is_named = bool(given or plugin)
        model = self._model
        self.models: tuple[LocalModel, ...] = ()
        if given and user_path(model).exists():
            self.models = (find_model("judge_model", model, settings.cache_dir),)
            model = self.models[0].name
        option_files = _option_files(settings)
        self._files = {**found.files, **option_files}
        options = identity_options(
            settings,
            code=found.source_digest[:_HASH_LENGTH],
            package_version=found.version,
            revision=getattr(self._class, "revision", None),
            option_files=option_files
            and digest([[path.name, sha] for path, sha in option_files.items()])[:_HASH_LENGTH],
        )
        self.identity = JudgeIdentity(name, model, options=options)
        # A judge that is not declared local may cost money, so the budget applies to it.
        self.remote = not getattr(self._class, "local", False)
        self._judge: Any = None
        self._thread = ThreadPoolExecutor(1)

    def view(self, question: Question) -> Question:
        choices = question.choices if self._wants_choices else ()
        return replace(question.as_parts_only(), choices=choices)

    def check(self) -> None:
        if self._judge is not None:
            return
        with explain_errors(f"{self._title} could not be loaded"):
            arguments = [self._model] if self._takes_model() else []
            judge = self._class(*arguments, **self._settings.judge_options)
        self._require_unchanged()
        self._judge = judge

    async def answer(self, question: Question) -> Answer:
        for clip in question.clips:
            clip_bytes(clip)  # raises if the file has changed
        parts = [part if isinstance(part, str) else part.path for part in question.parts]
        choices = {"choices": list(question.choices)} if self._wants_choices else {}
        call = partial(self._judge.answer, parts, **choices)
        try:
            if inspect.iscoroutinefunction(self._judge.answer):
                reply = await call()
            else:
                reply = await asyncio.get_running_loop().run_in_executor(self._thread, call)
        except Exception as error:
            rate_limited = getattr(error, "status_code", None) == 429
            action = Action.WAIT if rate_limited else Action.RETRY
            raise CallError(action, "the judge raised", describe_error(error)) from error
        if not isinstance(reply, str):
            remedy = f"it returned a {type(reply).__name__}. answer(parts) must return text"
            raise CallError(Action.STOP_BAD_INPUT, f"{self._title} is faulty", remedy)
        return Answer(redact(reply), self.identity.model)

    async def close(self) -> None:
        """Do nothing: the class manages its own connections."""

    def _require_unchanged(self) -> None:
        """Hours may have passed since the judge was identified, and training may have gone on."""
        cache_dir = self._settings.cache_dir
        check_unchanged(self.models, cache_dir)
        for path, sha256 in self._files.items():
            if file_sha256(path, cache_dir) != sha256:
                raise InputError(
                    f"{path} changed before {self._title} was loaded. Run the command again. If "
                    "the judge writes that file itself, name it in the setting ignore_changes."
                )

    def _takes_model(self) -> bool:
        """Whether to give the constructor the model's name. A default of its own is kept."""
        if self._settings.judge_model:
            return True
        return self._accepts(self._model) and (self._model_is_named or not self._accepts())

    def _accepts(self, *arguments: str) -> bool:
        try:
            inspect.signature(self._class).bind(*arguments, **self._settings.judge_options)
        except TypeError:
            return False
        return True


def _option_files(settings: Settings) -> dict[Path, str]:
    """Return the hash of each file that `judge_options` names, such as a checkpoint's."""
    paths = {
        name: [os.path.expanduser(text) for text in texts_in(value)]  # noqa: PTH111 (keeps "")
        for name, value in settings.judge_options.items()
    }
    return {
        file: file_sha256(file, settings.cache_dir)
        for text, files in argument_files(paths, [settings.cache_dir]).items()
        for file in sorted(files)
        if {text, Path(text).name, file.name}.isdisjoint(settings.ignore_changes)
    }
