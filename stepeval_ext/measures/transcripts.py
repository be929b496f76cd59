"""A clip's transcript, from a speech recogniser. Inputs: the clip and a language code.

With the option `decoding="fallback"`, a Whisper model decodes as OpenAI's package does.
"""

import json
from collections.abc import Callable, Sequence
from functools import cached_property

from stepeval_ext.core.measures import LocalModel, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import RATE, is_silent, load_samples
from stepeval_ext.services import funasr_models
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import explain_load_errors, load_pretrained, model_folder
from stepeval_ext.services.recognisers import UserRecogniser, languages, require_language

_WINDOW = 30 * RATE
_QWEN_TOKENS_PER_WINDOW = 1024  # Hindi and Thai need about one for each letter
_SUPPORTED_MODELS = (
    "a Whisper, Qwen3-ASR or CTC model in the transformers format, a FunASR model, or file.py:Class"
)
Recogniser = Callable[[Sequence[Samples], Sequence[str]], list[str]]
"""Transcribes sounds, given the language of each."""


class _Loaded:
    """A recogniser, which is loaded when it is first used."""

    def __init__(self, model: LocalModel) -> None:
        self._model = model

    @cached_property
    def user_recogniser(self) -> UserRecogniser:
        return UserRecogniser(self._model)

    @cached_property
    def recogniser(self) -> Recogniser:
        with explain_load_errors(self._model, _SUPPORTED_MODELS):
            if funasr_models.is_recogniser(self._model):
                return _load_paraformer(self._model)
            folder = model_folder(self._model)
            languages.cache_clear()  # they may have been looked for when there was no network
            kind = json.loads((folder / "config.json").read_bytes()).get("model_type")
            if kind == "whisper":
                from stepeval_ext.measures.networks.whisper_decoding import Whisper

                return Whisper(folder, self._model.precision)
            return _load_qwen(self._model) if kind == "qwen3_asr" else _load_ctc(self._model)


class Transcriber:
    version = 2
    batch_size = 32

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model, self.shared_model = spec.model, _Loaded(spec.model)
        self._fallback = dict(spec.options).get("decoding") == "fallback"
        self._uses_funasr = funasr_models.is_recogniser(self._model)
        if self._model.user_class:
            self.batch_size = 1  # it may cost money, so each result is stored at once
        elif self._uses_funasr:
            funasr_models.require(self._model)
        else:
            require_extra("measures", "Word error", "torch", "transformers")

    def fetch(self) -> None:
        if self._model.user_class:
            return
        if self._uses_funasr:
            funasr_models.recogniser_folder(self._model)
        else:
            model_folder(self._model)

    def compute(self, batch: Sequence[MeasureInputs]) -> list[str]:
        sounds = {n: load_samples(clip) for n, (clip, _) in enumerate(batch)}
        audible = [n for n, sound in sounds.items() if not is_silent(sound)]
        langs = [batch[n][1] for n in audible]
        if self._model.user_class:
            heard = [self.shared_model.user_recogniser.transcribe(*batch[n]) for n in audible]
        else:
            recognise = self.shared_model.recogniser
            if self._fallback and hasattr(recognise, "with_fallback"):
                recognise = recognise.with_fallback()
            for lang in langs:
                require_language(self._model, lang)
            heard = recognise([sounds[n] for n in audible], langs)
        texts = dict(zip(audible, heard, strict=True))
        return [texts.get(n, "").strip() for n in range(len(batch))]


def _load_qwen(model: LocalModel) -> Recogniser:
    import torch
    from transformers import AutoModelForMultimodalLM, AutoProcessor

    network = load_pretrained(AutoModelForMultimodalLM, model, model.precision)
    processor = AutoProcessor.from_pretrained(model_folder(model))

    def transcribe(sounds: Sequence[Samples], langs: Sequence[str]) -> list[str]:
        inputs = processor.apply_transcription_request(
            list(sounds),
            language=[lang or None for lang in langs],
            # The model hears whole seconds. Otherwise a clip's last would depend on its batch.
            processor_kwargs={"audio_kwargs": {"pad_to_multiple_of": RATE}},
        ).to(network.device, network.dtype)
        limit = _QWEN_TOKENS_PER_WINDOW * (1 + (len(sounds[0]) - 1) // _WINDOW)
        with torch.inference_mode():
            tokens = network.generate(**inputs, max_new_tokens=limit, do_sample=False, num_beams=1)
        written = tokens[:, inputs["input_ids"].shape[1] :]
        return list(processor.decode(written, return_format="transcription_only"))

    def in_batches(sounds: Sequence[Samples], langs: Sequence[str]) -> list[str]:
        # A long clip goes alone, so that no limit or padding depends on it.
        short = [n for n, sound in enumerate(sounds) if len(sound) <= _WINDOW]
        batches = [short, *([n] for n in range(len(sounds)) if n not in short)]
        texts: dict[int, str] = {}
        for batch in filter(None, batches):
            heard = transcribe([sounds[n] for n in batch], [langs[n] for n in batch])
            texts.update(zip(batch, heard, strict=True))
        return [texts[n] for n in range(len(sounds))]

    return in_batches


def _load_ctc(model: LocalModel) -> Recogniser:
    """Load a model such as wav2vec2. It gets one clip at a time, as padding changes its output."""
    import torch
    from transformers import AutoModelForCTC, AutoProcessor

    network = load_pretrained(AutoModelForCTC, model, model.precision)
    processor = AutoProcessor.from_pretrained(model_folder(model))

    def transcribe(sound: Samples) -> str:
        inputs = processor(audio=sound, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            logits = network(**inputs.to(network.device, network.dtype)).logits
        return str(processor.batch_decode(logits.argmax(-1))[0])

    return lambda sounds, langs: [transcribe(sound) for sound in sounds]


def _load_paraformer(model: LocalModel) -> Recogniser:
    """Load a FunASR model. It gets one clip at a time, as in Seed-TTS."""
    network = funasr_models.load(funasr_models.recogniser_folder(model))

    def transcribe(sound: Samples) -> str:
        # A clip with no words gives an empty list of results.
        return " ".join(result["text"] for result in network.generate(input=sound, fs=RATE))

    return lambda sounds, langs: [transcribe(sound) for sound in sounds]
