"""Running an audio language model and its adapter, for `judge=transformers` and for training."""

import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.core.reasoning import is_reasoning_mark
from stepeval_ext.io.audio import Samples, clip_bytes, mono
from stepeval_ext.io.console import warn
from stepeval_ext.io.rows import read_object
from stepeval_ext.judges.local import TooLongError, check_duration
from stepeval_ext.services.local_models import explain_load_errors, load_pretrained, model_folder

EXTRA = "train"
DEFAULT_MODEL = "Qwen/Qwen2-Audio-7B-Instruct"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
ADAPTER_FOLDER = "adapter"  # inside the output of `stepeval train`
_SUPPORTED_MODELS = f"an audio language model that can chat, such as {DEFAULT_MODEL}"
# Qwen2-Audio mistakes a clip of fewer than two tokens for its older input format.
_MIN_SECONDS = 0.1


class ChatProcessor:
    """Converts between text and clips and a model's tokens. It loads no weights."""

    def __init__(self, model: LocalModel) -> None:
        from transformers import AutoConfig, AutoProcessor
        from transformers.utils import logging

        logging.set_verbosity_error()
        folder = model_folder(model)
        if (folder / ADAPTER_CONFIG).is_file():
            raise InputError(
                f"{model} is an adapter. Give the model that it was trained on, and name the "
                "adapter in judge_adapter."
            )
        with explain_load_errors(model, _SUPPORTED_MODELS):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            # A Qwen Omni model has a thinker, which writes the reply, and a talker, which says it.
            self.thinker_config = getattr(config, "thinker_config", None)
            if self.thinker_config:
                self._processor = _omni_processor(folder, config)
            else:
                self._processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
            features = getattr(self._processor, "feature_extractor", None)
            if features is None or not getattr(self._processor, "chat_template", None):
                raise ValueError("it takes no audio, or has no chat template")
            self._rate: int = features.sampling_rate
            self.max_seconds: float = features.n_samples / self._rate
            self.max_tokens: int = config.get_text_config().max_position_embeddings
            self._audio_token: int = (self.thinker_config or config).audio_token_id
        self.tokenizer = self._processor.tokenizer
        added = [each.content for each in self.tokenizer.added_tokens_decoder.values()]
        pattern = "|".join(re.escape(token) for token in added if len(token.strip()) > 1)
        self._special = re.compile(pattern or "(?!)")
        self._unwritten = {
            number
            for number, token in self.tokenizer.added_tokens_decoder.items()
            if token.special and not is_reasoning_mark(token.content)
        }

    def prompt(self, parts: Sequence[str | Clip]) -> Any:
        """Return the model's inputs, up to the start of the reply, as a batch of one."""
        sounds = [self._samples(part) for part in parts if isinstance(part, Clip)]
        audio = {"audio": sounds, "sampling_rate": self._rate} if sounds else {}
        inputs = self._processor(text=[self._render(parts)], return_tensors="pt", **audio)
        if (length := inputs["input_ids"].shape[1]) >= self.max_tokens:
            raise TooLongError(
                f"the question takes {length:,} tokens, and the model accepts {self.max_tokens:,}"
            )
        return inputs

    def reply_tokens(self, reply: str) -> list[int]:
        """Return the tokens that the model must generate to give this reply and stop."""
        turn = self._render([""], reply).removeprefix(self._render([""]))
        return list(self.tokenizer(turn.rstrip(), add_special_tokens=False)["input_ids"])

    def decode(self, tokens: Sequence[int]) -> str:
        """Leave out the special tokens, except those that tell reasoning from the answer."""
        kept = [token for token in tokens if token not in self._unwritten]
        return str(self.tokenizer.decode(kept, clean_up_tokenization_spaces=False)).strip()

    def audio_tokens(self, inputs: Any) -> int:
        return int((inputs["input_ids"] == self._audio_token).sum())

    def _samples(self, clip: Clip) -> Samples:
        check_duration(clip, self.max_seconds)
        samples = mono(clip_bytes(clip), self._rate)
        return np.pad(samples, (0, max(0, round(_MIN_SECONDS * self._rate) - len(samples))))

    def _render(self, parts: Sequence[str | Clip], reply: str | None = None) -> str:
        # Some templates recognise a clip by its type, and others by the key `audio`.
        content = [
            {"type": "text", "text": self._escape(part)}
            if isinstance(part, str)
            else {"type": "audio", "audio": "clip"}
            for part in parts
        ]
        turns: list[dict[str, object]] = [{"role": "user", "content": content}]
        if reply is not None:
            turns.append({"role": "assistant", "content": self._escape(reply)})
        options = {"add_generation_prompt": reply is None, "tokenize": False}
        return str(self._processor.apply_chat_template(turns, **options))

    def _escape(self, text: str) -> str:
        """Put a space into any special token in the text, so that it is read as plain text."""
        return self._special.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)


def _omni_processor(folder: Path, config: Any) -> Any:
    """Load an Omni model's processor without its image and video parts, which need torchvision."""
    from transformers import PROCESSOR_MAPPING, AutoTokenizer, WhisperFeatureExtractor

    full: Any = PROCESSOR_MAPPING[type(config)]

    class AudioOnly(full):  # type: ignore[misc]
        def check_argument_for_proper_class(self, name: str, argument: object) -> None:
            """Accept None for those parts."""

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    template = full.get_processor_dict(folder)[0].get("chat_template") or tokenizer.chat_template
    features = WhisperFeatureExtractor.from_pretrained(folder)
    return AudioOnly(feature_extractor=features, tokenizer=tokenizer, chat_template=template)


def load_network(model: LocalModel, chat: ChatProcessor) -> Any:
    """Load the model on the best device, in the precision of its files, for greedy decoding."""
    from transformers import AutoModelForMultimodalLM, AutoModelForSeq2SeqLM, GenerationConfig

    # Loading the thinker alone saves the talker's memory, and needs no file of voices.
    thinker = {"config": chat.thinker_config} if chat.thinker_config else {}
    model_class = AutoModelForMultimodalLM if thinker else AutoModelForSeq2SeqLM
    with explain_load_errors(model, f"{_SUPPORTED_MODELS}, that fits in memory"):
        network = load_pretrained(
            model_class, model, dtype="auto", trust_remote_code=False, **thinker
        )
    configured = network.generation_config.eos_token_id
    listed = configured if isinstance(configured, list) else [configured]
    eos_ids = {*listed, chat.tokenizer.eos_token_id, *chat.reply_tokens("")[-1:]} - {None}
    # A model's own settings may sample, or penalise the repetition that a critique asks for.
    network.generation_config = GenerationConfig(
        do_sample=False, eos_token_id=sorted(eos_ids), pad_token_id=min(eos_ids)
    )
    return network


def generate_reply(
    network: Any, inputs: Any, cancelled: threading.Event, **options: Any
) -> tuple[list[int], bool]:
    """Return the tokens that `generate` gives with `options`, and whether the model ended them."""
    import torch
    from transformers import StoppingCriteriaList

    def is_cancelled(tokens: Any, *_: object, **__: object) -> Any:
        return torch.full((len(tokens),), cancelled.is_set(), device=tokens.device)

    with torch.inference_mode():
        output = network.generate(
            **inputs.to(network.device, dtype=network.dtype),
            **options,
            stopping_criteria=StoppingCriteriaList([is_cancelled]),
        )
    tokens: list[int] = output[0, inputs["input_ids"].shape[1] :].tolist()
    finished = tokens[-1] in network.generation_config.eos_token_id
    return tokens[: len(tokens) - finished], finished


def check_adapter(adapter: LocalModel, model: LocalModel) -> None:
    """Raise an InputError if this is not an adapter. Warn if it is for another model."""
    folder = model_folder(adapter)
    # If the weights are missing, peft would treat the path as a name on the hub.
    has_weights = any((folder / name).is_file() for name in (ADAPTER_WEIGHTS, "adapter_model.bin"))
    if not (has_weights and (folder / ADAPTER_CONFIG).is_file()):
        inner = folder / ADAPTER_FOLDER
        remedy = inner if inner.is_dir() else f"the folder with {ADAPTER_CONFIG} and the weights"
        raise InputError(f"{adapter} is not an adapter. Give {remedy}.")
    base = read_object(folder / ADAPTER_CONFIG).get("base_model_name_or_path")
    if base and base not in (model.name, str(model.path)):
        warn(
            f"the adapter was trained on {base}, and {model.setting} is {model.name}. Unless one "
            "is a copy of the other, its answers are not reliable."
        )


def apply_adapter(adapter: LocalModel, network: Any) -> Any:
    from peft import PeftModel

    with explain_load_errors(adapter, "an adapter that was trained on judge_model"):
        # By default peft skips weights that match no layer, and the base model would answer.
        adapted = PeftModel.from_pretrained(
            network, model_folder(adapter), strict_adapter_check="error"
        )
    return adapted.eval()
