"""A judge that runs an audio language model on this machine, with an optional adapter."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from stepeval_ext.core.errors import InputError, StepevalError
from stepeval_ext.core.judging import Action, Answer, CallError, JudgeIdentity, Question, Usage
from stepeval_ext.core.settings import Settings
from stepeval_ext.judges import audio_lm
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import find_model

MAX_REPLY_TOKENS = 1024

# A GPU seldom has room for two such models, so judges run one at a time, on one thread.
_THREAD = ThreadPoolExecutor(1)
_LOADED: "WeakSet[TransformersJudge]" = WeakSet()


class TransformersJudge:
    remote = False

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        self._cache_dir = cache_dir = settings.cache_dir
        name = settings.judge_model or audio_lm.DEFAULT_MODEL
        self._model = find_model("judge_model", name, cache_dir)
        given = settings.judge_adapter
        self._adapter = find_model("judge_adapter", given, cache_dir) if given else None
        self.models = (self._model, self._adapter) if self._adapter else (self._model,)
        adapter = (("adapter", self._adapter.name),) if self._adapter else ()
        options = (*adapter, ("max_tokens", str(MAX_REPLY_TOKENS)))
        self.identity = JudgeIdentity(
            "transformers", self._model.name, options=options, deterministic=True
        )
        self._chat: audio_lm.ChatProcessor | None = None
        self._network: Any = None

    def view(self, question: Question) -> Question:
        return replace(question, choices=(), wants_json=False, schema=None)

    def check(self) -> None:
        """Download and check the files. Loads no weights, as the system may still need the GPU."""
        self._load_processor()

    async def answer(self, question: Question) -> Answer:
        cancelled = threading.Event()
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(_THREAD, self._answer, question, cancelled)
        except audio_lm.TooLongError as error:
            raise CallError(Action.FAIL_CLIP, "too long for the judge", str(error)) from error
        except StepevalError as error:
            cause = "judge=transformers cannot start"
            raise CallError(Action.STOP_BAD_INPUT, cause, str(error)) from error
        except (RuntimeError, ValueError, TypeError, IndexError, MemoryError) as error:
            detail = f"{type(error).__name__}: {error}".partition("\n")[0]
            # A shorter clip may still fit. After any other error, the GPU may be unusable.
            if "out of memory" in detail.lower() or isinstance(error, MemoryError):
                raise CallError(Action.FAIL_CLIP, "the judge ran out of memory", detail) from error
            raise CallError(Action.STOP, "the judge's model raised", detail) from error
        finally:
            cancelled.set()

    async def close(self) -> None:
        """Keep the model for the next round of questions. It is freed with the judge."""

    def _load_processor(self) -> audio_lm.ChatProcessor:
        if self._chat is None:
            require_extra(audio_lm.EXTRA, "judge=transformers", "torch", "transformers")
            if self._adapter:
                require_extra(audio_lm.EXTRA, "judge=transformers", "peft")
                audio_lm.check_adapter(self._adapter, self._model)
            self._chat = audio_lm.ChatProcessor(self._model)
        return self._chat

    def _answer(self, question: Question, cancelled: threading.Event) -> Answer:
        chat = self._load_processor()
        inputs = chat.prompt(question.parts)
        self._network = self._network or self._load()
        prompt_tokens = inputs["input_ids"].shape[1]
        limit = min(MAX_REPLY_TOKENS, chat.max_tokens - prompt_tokens)
        tokens, finished = audio_lm.greedy_reply(self._network, inputs, limit, cancelled)
        audio_tokens = chat.audio_tokens(inputs)
        return Answer(
            chat.decode(tokens),
            self.identity.model,
            Usage(prompt_tokens - audio_tokens, audio_tokens, len(tokens)),
            cut_short=None if finished else f"the limit of {limit} tokens",
        )

    def _load(self) -> Any:
        for other in _LOADED:
            other._network = None
        if _LOADED:
            _LOADED.clear()
            gc.collect()  # a model's hooks form reference cycles
        network = audio_lm.load_network(self._model, self._load_processor())
        if self._adapter:
            network = audio_lm.apply_adapter(self._adapter, network)
        # Answers are stored under the files' hash, which may have been computed hours ago.
        for model in self.models:
            if model.path and find_model(model.setting, str(model.path), self._cache_dir) != model:
                raise InputError(f"{model} changed during the run. Run the command again.")
        _LOADED.add(self)
        return network
