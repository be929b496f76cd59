"""The baselines for `transcription`. Each writes a JSON list with the text of each clip.

Usage: transcription_peers.py loop|faster_whisper MODEL OUTPUT CLIP...
"""

import json
import os
import sys
from pathlib import Path

import soundfile


def loop(model, sounds):
    """One clip at a time through transformers, as in seed-tts-eval."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained(model)
    network = WhisperForConditionalGeneration.from_pretrained(model, dtype="float32")
    for sound in sounds:
        features = processor(sound, sampling_rate=16000, return_tensors="pt").input_features
        tokens = network.generate(features, language="en", task="transcribe")
        yield processor.batch_decode(tokens, skip_special_tokens=True)[0]


def faster_whisper(model, sounds):
    # It converts models with these, and would import them. Its users need not have them.
    sys.modules.update(torch=None, transformers=None)
    from faster_whisper import WhisperModel

    threads = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count())
    network = WhisperModel(model, "cpu", compute_type="float32", cpu_threads=threads)
    for sound in sounds:
        segments, _ = network.transcribe(
            sound, language="en", beam_size=1, temperature=0, without_timestamps=True
        )
        yield "".join(segment.text for segment in segments)


if __name__ == "__main__":
    peer, model, output, *clips = sys.argv[1:]
    transcribe = {"loop": loop, "faster_whisper": faster_whisper}[peer]
    sounds = (soundfile.read(clip, dtype="float32")[0] for clip in clips)
    Path(output).write_text(json.dumps([text.strip() for text in transcribe(model, sounds)]))
