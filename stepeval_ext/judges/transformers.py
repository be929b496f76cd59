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
from stepeval_ext.judges.local import adapters
from stepeval_ext.judges.local.chat import DEFAULT_MODEL, EXTRA, Chat, TooLongError, load_network
from stepeval_ext.judges.local.greedy import greedy_reply
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import find_model

MOST_REPLY_TOKENS = 1024

# A GPU seldom has room for two such models, so judges take turns, on one thread.
_THREAD = ThreadPoolExecutor(1)
_LOADED: "WeakSet[TransformersJudge]" = WeakSet()


class TransformersJudge:
    remote = False

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        self._cache_dir = cache_dir = settings.cache_dir
        self._model = find_model("judge_model", settings.judge_model or DEFAULT_MODEL, cache_dir)
        given = settings.judge_adapter
        self._adapter = find_model("judge_adapter", given, cache_dir) if given else None
        self.models = (self._model, self._adapter) if self._adapter else (self._model,)
        adapter = (("adapter", self._adapter.name),) if self._adapter else ()
        options = (*adapter, ("max_tokens", str(MOST_REPLY_TOKENS)))
        self.identity = JudgeIdentity(
            "transformers", self._model.name, options=options, deterministic=True
        )
        self._chat: Chat | None = None
        self._network: Any = None

    def view(self, question: Question) -> Question:
        return replace(question, choices=(), wants_json=False, schema=None)

    def check(self) -> None:
        """Gets the files and reads the small ones. The system under test may still need the GPU."""
        self._checked()

    async def answer(self, question: Question) -> Answer:
        dropped = threading.Event()
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(_THREAD, self._answer, question, dropped)
        except TooLongError as error:
            raise CallError(Action.FAIL_CLIP, "too long for the judge", str(error)) from error
        except StepevalError as error:
            cause = "judge=transformers cannot start"
            raise CallError(Action.STOP_BAD_INPUT, cause, str(error)) from error
        except (RuntimeError, ValueError, TypeError, IndexError, MemoryError) as error:
            said = f"{type(error).__name__}: {error}".partition("\n")[0]
            # A shorter clip may fit. After any other fault a GPU is not to be trusted.
            if "out of memory" in said.lower() or isinstance(error, MemoryError):
                raise CallError(Action.FAIL_CLIP, "the judge ran out of memory", said) from error
            raise CallError(Action.STOP, "the judge's model raised", said) from error
        finally:
            dropped.set()

    async def close(self) -> None:
        """The model stays for the next round of questions, and goes with the judge."""

    def _checked(self) -> Chat:
        if self._chat is None:
            for module in ("torch", "transformers", *(["peft"] if self._adapter else [])):
                require_extra(EXTRA, module, "judge=transformers")
            if self._adapter:
                adapters.check(self._adapter, self._model)
            self._chat = Chat(self._model)
        return self._chat

    def _answer(self, question: Question, dropped: threading.Event) -> Answer:
        chat = self._checked()
        inputs = chat.prompt(question.parts)
        self._network = self._network or self._load()
        asked = inputs["input_ids"].shape[1]
        limit = min(MOST_REPLY_TOKENS, chat.most_tokens - asked)
        tokens, finished = greedy_reply(self._network, inputs, limit, dropped)
        audio = chat.audio_tokens(inputs)
        return Answer(
            chat.text_of(tokens),
            self.identity.model,
            Usage(asked - audio, audio, len(tokens)),
            cut_short=None if finished else f"the limit of {limit} tokens",
        )

    def _load(self) -> Any:
        for other in _LOADED:
            other._network = None
        if _LOADED:
            _LOADED.clear()
            gc.collect()  # hooks tie a model in cycles
        network = load_network(self._model, self._checked())
        if self._adapter:
            network = adapters.applied(self._adapter, network)
        # Making the clips can take hours, and answers are stored under what the files held before.
        for model in self.models:
            if model.path and find_model(model.setting, str(model.path), self._cache_dir) != model:
                raise InputError(
                    f"{model.setting}={model.path} changed during the run. Run the command again."
                )
        _LOADED.add(self)
        return network
