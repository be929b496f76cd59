"""A judge that runs an audio language model on this machine, with an optional adapter."""

import gc
import threading
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from pydantic import BaseModel, Field, ValidationError

from stepeval_ext.core.judging import Answer, JudgeIdentity, Question, Usage
from stepeval_ext.core.settings import Settings
from stepeval_ext.judges import audio_lm, local
from stepeval_ext.judges.options import identity_options, invalid_option, refuse_unknown
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import find_model

MAX_REPLY_TOKENS = 1024

# A GPU seldom has room for two such models, so loading one frees the others.
_LOADED: "WeakSet[TransformersJudge]" = WeakSet()


class _Sampling(BaseModel, strict=True):
    """The `judge_options` that this judge takes. The defaults decode greedily."""

    max_tokens: int = Field(default_factory=lambda: MAX_REPLY_TOKENS, ge=1)
    temperature: float = Field(default=0, ge=0)
    top_p: float = Field(default=1, gt=0, le=1)
    top_k: int = Field(default=0, ge=0)
    repetition_penalty: float = Field(default=1, gt=0)

    @classmethod
    def of(cls, settings: Settings) -> "_Sampling":
        refuse_unknown(settings, cls.model_fields)
        try:
            return cls.model_validate(settings.judge_options)
        except ValidationError as error:
            raise invalid_option(error) from None

    def generation_options(self) -> dict[str, Any]:
        if self.temperature:
            return {"do_sample": True, **self.model_dump(exclude={"max_tokens"})}
        return {"repetition_penalty": self.repetition_penalty}


class TransformersJudge:
    remote = False

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        self._cache_dir = cache_dir = settings.cache_dir
        name = settings.judge_model or audio_lm.DEFAULT_MODEL
        self._model = find_model("judge_model", name, cache_dir)
        given = settings.judge_adapter
        self._adapter = find_model("judge_adapter", given, cache_dir) if given else None
        self.models = (self._model, self._adapter) if self._adapter else (self._model,)
        self._sampling = sampling = _Sampling.of(settings)
        adapter = self._adapter and self._adapter.name
        options = identity_options(settings, adapter=adapter, max_tokens=sampling.max_tokens)
        self.identity = JudgeIdentity(
            "transformers",
            self._model.name,
            options=options,
            deterministic=not sampling.temperature,
        )
        self._chat: audio_lm.ChatProcessor | None = None
        self._network: Any = None

    def view(self, question: Question) -> Question:
        return replace(question.as_parts_only(), choices=())

    def check(self) -> None:
        """Download and check the files. Loads no weights, as the system may still need the GPU."""
        self._load_processor()

    async def answer(self, question: Question) -> Answer:
        cancelled = threading.Event()
        try:
            return await local.run_model("transformers", lambda: self._answer(question, cancelled))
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
        limit = min(self._sampling.max_tokens, chat.max_tokens - prompt_tokens)
        options = {**self._sampling.generation_options(), "max_new_tokens": limit}
        tokens, finished = audio_lm.generate_reply(self._network, inputs, cancelled, **options)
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
        local.check_unchanged(self.models, self._cache_dir)
        _LOADED.add(self)
        return network
