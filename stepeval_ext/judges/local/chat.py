"""From text and clips to a model's inputs. Judging and training both go through here."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.audio import Samples, clip_bytes, mono
from stepeval_ext.services.local_models import explain_load_errors, load_pretrained, model_folder

EXTRA = "train"
DEFAULT_MODEL = "Qwen/Qwen2-Audio-7B-Instruct"
_KIND = f"an audio language model that can chat, such as {DEFAULT_MODEL}"
# Qwen2-Audio takes a clip of under two tokens for an older form of input.
_SHORTEST_SECONDS = 0.1


class TooLongError(Exception):
    """The model could take only a part of it."""


class Chat:
    """A model's processor and limits. It holds no weights."""

    def __init__(self, model: LocalModel) -> None:
        from transformers import AutoConfig, AutoProcessor
        from transformers.utils import logging

        logging.set_verbosity_error()
        folder = model_folder(model)
        if (folder / "adapter_config.json").is_file():
            raise InputError(
                f"{model.setting}={model.path or model.name} is an adapter. Give the model that it "
                "was trained on, and name the adapter in judge_adapter."
            )
        with explain_load_errors(model, _KIND):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self._processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
            features = getattr(self._processor, "feature_extractor", None)
            if features is None or not getattr(self._processor, "chat_template", None):
                raise ValueError("it takes no audio, or has no chat template")
            self._rate: int = features.sampling_rate
            self.most_seconds: float = features.n_samples / self._rate
            self.most_tokens: int = config.get_text_config().max_position_embeddings
            self._audio_token: int = config.audio_token_id
        self.tokenizer = self._processor.tokenizer
        marks = [each.content for each in self.tokenizer.added_tokens_decoder.values()]
        self._marks = re.compile("|".join(re.escape(m) for m in marks if m.strip()[1:]) or "(?!)")

    def prompt(self, parts: Sequence[str | Clip]) -> Any:
        """A batch of one, which ends where the reply begins."""
        sounds = [self._samples(part) for part in parts if isinstance(part, Clip)]
        audio = {"audio": sounds, "sampling_rate": self._rate} if sounds else {}
        inputs = self._processor(text=[self._rendered(parts)], return_tensors="pt", **audio)
        if (length := inputs["input_ids"].shape[1]) >= self.most_tokens:
            raise TooLongError(
                f"the question takes {length:,} tokens, and the model holds {self.most_tokens:,}"
            )
        return inputs

    def reply_tokens(self, reply: str) -> list[int]:
        """What the model must generate to give this reply and stop."""
        turn = self._rendered([""], reply).removeprefix(self._rendered([""]))
        return list(self.tokenizer(turn.rstrip(), add_special_tokens=False)["input_ids"])

    def text_of(self, tokens: Sequence[int]) -> str:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(self.tokenizer.decode(tokens, **options)).strip()

    def audio_tokens(self, inputs: Any) -> int:
        return int((inputs["input_ids"] == self._audio_token).sum())

    def require_audible(self, clip: Clip) -> None:
        # The feature extractor would drop the rest without a word.
        if clip.seconds > self.most_seconds:
            raise TooLongError(
                f"{clip.path.name} lasts {clip.seconds:.2f} s, and the model hears "
                f"{self.most_seconds:g} s at most"
            )

    def _samples(self, clip: Clip) -> Samples:
        self.require_audible(clip)
        samples = mono(clip_bytes(clip), self._rate)
        return np.pad(samples, (0, max(0, round(_SHORTEST_SECONDS * self._rate) - len(samples))))

    def _rendered(self, parts: Sequence[str | Clip], reply: str | None = None) -> str:
        # Templates know a clip by its type or by the key `audio`, according to their age.
        content = [
            {"type": "text", "text": self._plain(part)}
            if isinstance(part, str)
            else {"type": "audio", "audio": "clip"}
            for part in parts
        ]
        turns: list[dict[str, object]] = [{"role": "user", "content": content}]
        if reply is not None:
            turns.append({"role": "assistant", "content": self._plain(reply)})
        options = {"add_generation_prompt": reply is None, "tokenize": False}
        return str(self._processor.apply_chat_template(turns, **options))

    def _plain(self, text: str) -> str:
        """A caption that spells one of the model's control tokens stays text."""
        return self._marks.sub(lambda mark: f"{mark[0][0]} {mark[0][1:]}", text)


def load_network(model: LocalModel, chat: Chat) -> Any:
    """On the best device, in the precision of its files, and set to decode greedily."""
    from transformers import AutoModelForSeq2SeqLM, GenerationConfig

    with explain_load_errors(model, f"{_KIND}, that fits in memory"):
        network = load_pretrained(
            AutoModelForSeq2SeqLM, model, dtype="auto", trust_remote_code=False
        )
    own = network.generation_config.eos_token_id
    ends = {*(own if isinstance(own, list) else [own]), chat.tokenizer.eos_token_id} - {None}
    ends |= set(chat.reply_tokens("")[-1:])
    # A model's own settings may sample, or penalise the repeating that a critique asks for.
    network.generation_config = GenerationConfig(
        do_sample=False, eos_token_id=sorted(ends), pad_token_id=min(ends)
    )
    return network
