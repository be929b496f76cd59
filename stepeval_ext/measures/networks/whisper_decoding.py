"""Transcribing with Whisper, in either of the two ways that benchmarks do.

`greedy` gives what transformers' `generate` gives. `fallback` follows `transcribe` in OpenAI's
package: it predicts timestamps, and samples a window again if the result repeats or is unlikely.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import WhisperFeatureExtractor, WhisperTokenizer

from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import RATE
from stepeval_ext.measures.networks import whisper
from stepeval_ext.measures.networks.weights import read_folder

_WINDOW_SAMPLES, _WINDOW_FRAMES = 30 * RATE, 3000
_FRAMES_PER_TIMESTAMP = 2
# The defaults of OpenAI's package.
_TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_MAX_COMPRESSION, _MIN_LOG_PROBABILITY, _MAX_NO_SPEECH = 2.4, -1.0, 0.6
_MAX_CONTEXT_TEMPERATURE = 0.5


@dataclass
class _Transcript:
    """A clip, and what has been heard of it so far."""

    features: Tensor
    lang: str
    has_timestamps: bool
    start: list[int] = field(default_factory=list)
    """The tokens that give the language and the task."""
    frame: int = 0
    tokens: list[int] = field(default_factory=list)
    context: list[int] = field(default_factory=list)
    """The earlier tokens that the next window is prompted with."""


@dataclass
class _Attempt:
    """One decoding of one window."""

    transcript: _Transcript
    audio: Tensor
    prompt: list[int]
    temperature: float
    tokens: list[int] = field(default_factory=list)
    log_probability: float = 0
    no_speech: float = 0

    @property
    def is_unlikely(self) -> bool:
        return self.log_probability / (len(self.tokens) + 1) < _MIN_LOG_PROBABILITY

    @property
    def is_silence(self) -> bool:
        return self.is_unlikely and self.no_speech > _MAX_NO_SPEECH


class Whisper:
    def __init__(self, folder: Path, precision: str) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self._network = whisper.load(config, read_folder(folder), precision)
        self._extractor = WhisperFeatureExtractor.from_pretrained(folder)
        self._tokenizer = WhisperTokenizer.from_pretrained(folder)
        self._fallback, self._max_length = False, config["max_target_positions"]

        rules = json.loads((folder / "generation_config.json").read_bytes())
        self._max_tokens = rules.get("max_length") or self._max_length
        self._start, self._no_timestamps = (
            rules[name] for name in ("decoder_start_token_id", "no_timestamps_token_id")
        )
        self._end = self._start - 1
        self._previous, self._no_speech = self._no_timestamps - 2, self._no_timestamps - 1
        self._first_timestamp = self._no_timestamps + 1
        self._latest_first_timestamp = rules.get("max_initial_timestamp_index")
        self._never = rules.get("suppress_tokens") or []
        self._never_first = rules.get("begin_suppress_tokens") or []
        multilingual = rules.get("is_multilingual", True)
        self._languages = rules["lang_to_id"] if multilingual else {}
        self._task = rules["task_to_id"]["transcribe"] if multilingual else None

    def with_fallback(self) -> "Whisper":
        """Return one that decodes as OpenAI's package does, and shares this one's network."""
        other = copy(self)
        other._fallback, other._max_tokens = True, self._max_length // 2
        return other

    def __call__(self, sounds: Sequence[Samples], langs: Sequence[str]) -> list[str]:
        """Return the text of each sound. Where its language is "", that is detected."""
        transcripts = [self._begin(sound, lang) for sound, lang in zip(sounds, langs, strict=True)]
        with torch.inference_mode():
            while unfinished := [t for t in transcripts if t.frame < t.features.shape[-1]]:
                self._transcribe_next_windows(unfinished)
        return [self._text(each.tokens) for each in transcripts]

    def _begin(self, sound: Samples, lang: str) -> _Transcript:
        has_timestamps = self._fallback or len(sound) > _WINDOW_SAMPLES
        padded = np.pad(sound, (0, _WINDOW_SAMPLES)) if self._fallback else sound
        whole = {"truncation": False, "padding": "longest"} if has_timestamps else {}
        inputs = self._extractor(padded, sampling_rate=RATE, return_tensors="pt", **whole)
        frames = len(sound) * _WINDOW_FRAMES // _WINDOW_SAMPLES if has_timestamps else None
        return _Transcript(inputs.input_features[..., :frames], lang, has_timestamps)

    def _transcribe_next_windows(self, transcripts: list[_Transcript]) -> None:
        by_prompt_length = defaultdict(list)
        for transcript in transcripts:
            # One window at a time is as fast as a batch, and needs little memory.
            window = transcript.features[..., transcript.frame :][..., :_WINDOW_FRAMES]
            padding = (0, _WINDOW_FRAMES - window.shape[-1])
            audio = self._network.encoder(torch.nn.functional.pad(window, padding))
            transcript.start = transcript.start or self._start_tokens(transcript, audio)
            context = transcript.context[1 - self._max_length // 2 :]
            prompt = [self._previous, *context, *transcript.start] if context else transcript.start
            by_prompt_length[len(prompt)].append((transcript, audio, prompt))
        for windows in by_prompt_length.values():
            for temperature in _TEMPERATURES:
                attempts = [_Attempt(*window, temperature) for window in windows]
                self._decode(attempts)
                windows = []
                for attempt in attempts:
                    if temperature < _TEMPERATURES[-1] and self._must_try_again(attempt):
                        windows.append((attempt.transcript, attempt.audio, attempt.prompt))
                    else:
                        self._accept(attempt)
                if not windows:
                    break

    def _start_tokens(self, transcript: _Transcript, audio: Tensor) -> list[int]:
        tokens = [self._start]
        if self._languages and transcript.lang:
            tokens += [self._languages[f"<|{transcript.lang}|>"], self._task]
        elif self._languages:
            start = torch.tensor([tokens], device=audio.device)
            logits = self._network.logits(self._network.decoder(start, whisper.DecoderState(audio)))
            choices = list(self._languages.values())
            tokens += [choices[logits[0, 0, choices].argmax()], self._task]
        return tokens if transcript.has_timestamps else [*tokens, self._no_timestamps]

    def _decode(self, attempts: list[_Attempt]) -> None:
        """Fill in attempts that have one temperature, and prompts of one length."""
        network, first = self._network, attempts[0]
        state = whisper.DecoderState(torch.cat([each.audio for each in attempts]))
        device = state.audio.device
        prompts = torch.tensor([each.prompt for each in attempts], device=device)
        decoded = network.decoder(prompts, state)
        at_start = network.logits(decoded[:, first.prompt.index(self._start)]).softmax(-1)
        for attempt, no_speech in zip(attempts, at_start[:, self._no_speech].tolist(), strict=True):
            attempt.no_speech = no_speech
        # All clips get the same noise, so a transcript is the same in any batch and any run.
        noise = np.random.default_rng(round(100 * first.temperature))
        steps = min(self._max_tokens, self._max_length - len(first.prompt))
        for step in range(steps):
            logits = network.logits(decoded[:, -1])
            if logits.isnan().any():
                raise ValueError("the model's output is not finite")
            logits[:, self._never if step else self._never + self._never_first] = -inf
            for row, attempt in zip(logits, attempts, strict=True):
                if attempt.transcript.has_timestamps:
                    self._keep_timestamps_in_order(row, attempt.tokens)
            scores = logits
            if first.temperature:
                gumbel = torch.tensor(noise.gumbel(size=logits.shape[1])).to(logits)
                scores = logits / first.temperature + gumbel
            chosen = scores.argmax(-1, keepdim=True)
            tokens = chosen.flatten().tolist()
            likelihoods = logits.log_softmax(-1).gather(1, chosen).flatten().tolist()
            for attempt, token, likelihood in zip(attempts, tokens, likelihoods, strict=True):
                attempt.log_probability += likelihood
                if token != self._end:
                    attempt.tokens.append(token)
            going = [row for row, token in enumerate(tokens) if token != self._end]
            if not going or step == steps - 1:
                return
            # A clip that has ended costs nothing more, even if another loops to the limit.
            if len(going) < len(attempts):
                attempts, chosen = [attempts[row] for row in going], chosen[going]
                state.keep(going)
            decoded = network.decoder(chosen, state)

    def _keep_timestamps_in_order(self, logits: Tensor, tokens: list[int]) -> None:
        """Allow only segments of a start time, some text and a later end time."""
        first = self._first_timestamp
        logits[self._no_timestamps] = -inf
        if not tokens:
            logits[:first] = -inf
            if self._latest_first_timestamp is not None:
                logits[first + self._latest_first_timestamp + 1 :] = -inf
            return
        if tokens[-1] < first:  # within a segment
            logits[first : max(tokens) + 1] = -inf
        elif len(tokens) == 1 or tokens[-2] >= first:  # at its start
            logits[first:] = -inf
        else:  # at its end
            logits[: self._end] = -inf
            logits[first : tokens[-1]] = -inf
        # No `if`, which would wait for the GPU once for each clip.
        prefers_timestamp = logits[first:].logsumexp(0) > logits[:first].max()
        logits[:first].masked_fill_(prefers_timestamp, -inf)

    def _must_try_again(self, attempt: _Attempt) -> bool:
        if not self._fallback or attempt.is_silence:
            return False
        text = self._text(attempt.tokens).strip().encode()
        return attempt.is_unlikely or len(text) / len(zlib.compress(text)) > _MAX_COMPRESSION

    def _accept(self, attempt: _Attempt) -> None:
        """Add a window's tokens to the transcript. An unfinished segment is left for the next."""
        transcript, tokens, frames = attempt.transcript, attempt.tokens, _WINDOW_FRAMES
        if self._fallback and attempt.is_silence:
            transcript.frame += frames
            return
        is_time = [token >= self._first_timestamp for token in tokens]
        starts = [n for n in range(1, len(tokens)) if is_time[n - 1] and is_time[n]]
        if starts and is_time[-2:] != [False, True]:
            tokens = tokens[: starts[-1]]
            frames = (tokens[-1] - self._first_timestamp) * _FRAMES_PER_TIMESTAMP or frames
        transcript.frame += frames
        transcript.tokens += tokens
        is_trusted = self._fallback and attempt.temperature <= _MAX_CONTEXT_TEMPERATURE
        transcript.context = transcript.context + tokens if is_trusted else []

    def _text(self, tokens: list[int]) -> str:
        words = [token for token in tokens if token < self._end]
        return str(self._tokenizer.decode(words, clean_up_tokenization_spaces=False))
