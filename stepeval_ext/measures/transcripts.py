"""A clip's transcript, from a speech recogniser. Inputs: the clip and a language code."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import LocalModel, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import RATE, is_silent, load_samples
from stepeval_ext.services import funasr_models
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import (
    best_device,
    explain_load_errors,
    load_pretrained,
    model_folder,
)

_WINDOW = 30 * RATE
Recogniser = Callable[[list[Samples], str], list[str]]
"""Transcribes sounds in one language."""


class Transcriber:
    version = 2
    batch_size = 16

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model = spec.model
        self._uses_funasr = funasr_models.is_recogniser(self._model)
        if self._uses_funasr:
            funasr_models.require(self._model)
        else:
            require_extra("measures", "Word error", "torch", "transformers")

    def fetch(self) -> None:
        if self._uses_funasr:
            funasr_models.recogniser_folder(self._model)
        else:
            model_folder(self._model)

    def compute(self, batch: Sequence[MeasureInputs]) -> list[str]:
        recognise = self._recogniser
        sounds = [load_samples(clip) for clip, _ in batch]
        groups: dict[tuple[str, int | None], list[int]] = {}
        for n, (sound, (_, lang)) in enumerate(zip(sounds, batch, strict=True)):
            if not is_silent(sound):
                # A clip longer than Whisper's window is transcribed alone, and in full.
                groups.setdefault((lang, n if len(sound) > _WINDOW else None), []).append(n)
        texts: dict[int, str] = {}
        for (lang, _), indices in groups.items():
            texts.update(zip(indices, recognise([sounds[n] for n in indices], lang), strict=True))
        return [texts.get(n, "").strip() for n in range(len(batch))]

    @cached_property
    def _recogniser(self) -> Recogniser:
        supported = "a Whisper or CTC model in the transformers format, or a FunASR model"
        with explain_load_errors(self._model, supported):
            if self._uses_funasr:
                return _load_paraformer(self._model)
            from transformers import AutoConfig

            whisper = AutoConfig.from_pretrained(model_folder(self._model)).model_type == "whisper"
            return _Whisper(self._model) if whisper else _load_ctc(self._model)


class _Whisper:
    """Decodes greedily with the language forced, as Seed-TTS does."""

    def __init__(self, model: LocalModel) -> None:
        import torch
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        precision = torch.float16 if best_device().type == "cuda" else torch.float32
        self._network = load_pretrained(WhisperForConditionalGeneration, model, dtype=precision)
        self._processor = WhisperProcessor.from_pretrained(model_folder(model))
        self._model = model

    def __call__(self, sounds: list[Samples], lang: str) -> list[str]:
        is_long = len(sounds[0]) > _WINDOW
        untruncated: dict[str, Any] = {"truncation": False, "padding": "longest"} if is_long else {}
        inputs = self._processor.feature_extractor(
            sounds,
            sampling_rate=RATE,
            return_tensors="pt",
            return_attention_mask=True,
            **untruncated,
        ).to(self._network.device)
        multilingual = getattr(self._network.generation_config, "is_multilingual", True)
        if not multilingual and lang not in ("", "en"):
            raise InputError(
                f"{self._model} knows only English, and some rows are in '{lang}'. Give a "
                "multilingual model, whose name has no .en."
            )
        options = {"task": "transcribe", "language": lang or None} if multilingual else {}
        tokens = self._network.generate(
            inputs.input_features.to(self._network.dtype),
            attention_mask=inputs.attention_mask,
            return_timestamps=is_long,
            num_beams=1,
            **options,
        )
        return list(self._processor.batch_decode(tokens, skip_special_tokens=True))


def _load_ctc(model: LocalModel) -> Recogniser:
    """Load a model such as wav2vec2. It gets one clip at a time, as padding changes its output."""
    import torch
    from transformers import AutoModelForCTC, AutoProcessor

    network = load_pretrained(AutoModelForCTC, model)
    processor = AutoProcessor.from_pretrained(model_folder(model))

    def transcribe(sound: Samples) -> str:
        inputs = processor(audio=sound, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            logits = network(**inputs.to(network.device)).logits
        return str(processor.batch_decode(logits.argmax(-1))[0])

    return lambda sounds, lang: [transcribe(sound) for sound in sounds]


def _load_paraformer(model: LocalModel) -> Recogniser:
    """Load a FunASR model. It gets one clip at a time, as in Seed-TTS."""
    network = funasr_models.load(funasr_models.recogniser_folder(model))

    def transcribe(sound: Samples) -> str:
        # A clip with no words gives an empty list of results.
        return " ".join(result["text"] for result in network.generate(input=sound, fs=RATE))

    return lambda sounds, lang: [transcribe(sound) for sound in sounds]
