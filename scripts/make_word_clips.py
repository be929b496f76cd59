"""Speak the sentences of the audit's words probe, into stepeval_ext/word_clips.

    pip install piper-tts huggingface_hub soundfile soxr
    python scripts/make_word_clips.py

The voice is the trial's: see make_trial_clips.py. It is given phonemes and no meaning, so its
delivery cannot follow what a sentence says. It does follow punctuation, so each sentence has one
full stop and nothing else. Every run writes other bytes, which users would pay to have judged.
"""

import json
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from make_trial_clips import PEAK, RATE, VOICE
from piper import PiperVoice, SynthesisConfig

CLIPS = Path(__file__).resolve().parent.parent / "stepeval_ext/word_clips"
ABOUT_24_KBITS = 0.928


def main() -> None:
    model, config = (hf_hub_download("rhasspy/piper-voices", n) for n in (VOICE, f"{VOICE}.json"))
    voice = PiperVoice.load(model, config)
    evenly = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    for line in (CLIPS / "clips.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        (chunk,) = voice.synthesize(row["text"].replace("[TAG] ", ""), evenly)
        speech = soxr.resample(chunk.audio_float_array, voice.config.sample_rate, RATE)
        soundfile.write(
            CLIPS / row["audio_path"],
            speech * PEAK / np.abs(speech).max(),
            RATE,
            format="OGG",
            subtype="OPUS",
            compression_level=ABOUT_24_KBITS,
        )


if __name__ == "__main__":
    main()
