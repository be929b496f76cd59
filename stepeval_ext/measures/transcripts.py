"""A clip's transcript, from a speech recogniser. Inputs: the clip and a language code."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import LocalModel, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures import funasr_models
from stepeval_ext.measures.audibility import RATE, is_silent, load_samples
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import (
    best_device,
    explain_load_errors,
    load_pretrained,
    model_folder,
)

_WINDOW = 30 * RATE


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
            for module in ("torch", "transformers"):
                require_extra("measures", module, "Word error")

    def fetch(self) -> None:
        if self._uses_funasr:
            funasr_models.recogniser_folder(self._model)
        else:
            model_folder(self._model)

    def compute(self, batch: Sequence[MeasureInputs]) -> list[str]:
        recognise = self._recogniser
        sounds = [load_samples(clip) for clip, _ in batch]
        audible = [n for n, sound in enumerate(sounds) if not is_silent(sound)]
        transcripts = recognise([sounds[n] for n in audible], [batch[n][1] for n in audible])
        texts = dict(zip(audible, transcripts, strict=True))
        return [texts.get(n, "").strip() for n in range(len(batch))]

    @cached_property
    def _recogniser(self) -> "_Whisper | _Ctc | _Paraformer":
        supported = "a Whisper or CTC model in the transformers format, or a FunASR model"
        with explain_load_errors(self._model, supported):
            if self._uses_funasr:
                return _Paraformer(self._model)
            from transformers import AutoConfig

            whisper = AutoConfig.from_pretrained(model_folder(self._model)).model_type == "whisper"
            return _Whisper(self._model) if whisper else _Ctc(self._model)


class _Whisper:
    """Decodes greedily with the language forced, as Seed-TTS does."""

    def __init__(self, model: LocalModel) -> None:
        import torch
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        precision = torch.float16 if best_device().type == "cuda" else torch.float32
        self._network = load_pretrained(WhisperForConditionalGeneration, model, dtype=precision)
        self._processor = WhisperProcessor.from_pretrained(model_folder(model))
        self._model = model

    def __call__(self, sounds: Sequence[Samples], langs: Sequence[str]) -> list[str]:
        groups: dict[tuple[str, int | None], list[int]] = {}
        for n, (sound, lang) in enumerate(zip(sounds, langs, strict=True)):
            # A clip longer than Whisper's window is transcribed alone, and in full.
            groups.setdefault((lang, n if len(sound) > _WINDOW else None), []).append(n)
        texts: dict[int, str] = {}
        for (lang, long_clip), indices in groups.items():
            batch = self._transcribe([sounds[n] for n in indices], lang, long_clip is not None)
            texts.update(zip(indices, batch, strict=True))
        return [texts[n] for n in range(len(sounds))]

    def _transcribe(self, sounds: list[Samples], lang: str, is_long: bool) -> list[str]:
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
                f"{self._model.setting}={self._model.path or self._model.name} knows only English, "
                f"and some rows are in '{lang}'. Give a multilingual model, whose name has no .en."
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


class _Ctc:
    """A model such as wav2vec2. It takes one clip at a time, because padding changes its output."""

    def __init__(self, model: LocalModel) -> None:
        from transformers import AutoModelForCTC, AutoProcessor

        self._network = load_pretrained(AutoModelForCTC, model)
        self._processor = AutoProcessor.from_pretrained(model_folder(model))

    def __call__(self, sounds: Sequence[Samples], langs: Sequence[str]) -> list[str]:
        return [self._transcribe(sound) for sound in sounds]

    def _transcribe(self, sound: Samples) -> str:
        import torch

        inputs = self._processor(audio=sound, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            logits = self._network(**inputs.to(self._network.device)).logits
        return str(self._processor.batch_decode(logits.argmax(-1))[0])


class _Paraformer:
    """A FunASR model. It takes one clip at a time, as in Seed-TTS."""

    def __init__(self, model: LocalModel) -> None:
        self._network = funasr_models.load(funasr_models.recogniser_folder(model))

    def __call__(self, sounds: Sequence[Samples], langs: Sequence[str]) -> list[str]:
        # A clip with no words gives an empty list of results.
        outputs = (self._network.generate(input=sound, fs=RATE) for sound in sounds)
        return [" ".join(result["text"] for result in results) for results in outputs]
