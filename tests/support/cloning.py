"""Made-up copies of the cloning benchmarks in upstream's layouts, and models that read a clip."""

import shutil
from pathlib import Path

import soundfile

from stepeval_ext.measures.transcripts import Transcriber
from stepeval_ext.measures.voices import VoiceSimilarity
from tests.support.benchmark import REPOSITORY
from tests.support.clips import message_in, write_clip

VOICE = REPOSITORY / "stepeval_ext" / "trial_clips" / "ljspeech-0.flac"


def hear_messages(monkeypatch):
    """The real models have their own tests. Returns the recogniser that heard each language."""
    heard_by = {}

    def transcribe(self, batch):
        heard_by.update({lang: self._model.name for _, lang in batch})
        return [message_in(soundfile.SoundFile(clip.path)) for clip, _ in batch]

    monkeypatch.setattr("stepeval_ext.services.funasr_models.require", lambda model: None)
    for measure in (Transcriber, VoiceSimilarity):
        monkeypatch.setattr(measure, "fetch", lambda self: None)
    monkeypatch.setattr(VoiceSimilarity, "__init__", lambda self, spec: None)
    monkeypatch.setattr(Transcriber, "compute", transcribe)
    monkeypatch.setattr(VoiceSimilarity, "compute", lambda self, batch: [0.5] * len(batch))
    return heard_by


def say(path, words, seconds=0.3):
    return write_clip(Path(path), words, seconds=seconds)


def append(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        print(line, file=file)


def write_minimax(root, texts):
    """`texts` are by language's name. Row N is `NAME_female_00N`."""
    for name, lines in texts.items():
        prompt = Path(root, f"speaker/{name}/{name}_female/common_voice_{name}.mp3")
        prompt.parent.mkdir(parents=True)
        soundfile.write(prompt, *soundfile.read(VOICE))
        append(Path(root, "speaker/prompt_text.txt"), f"{prompt.name}|A prompt in {name}.")
        for line in lines:
            append(Path(root, f"text/{name}.txt"), f"{name}_female|{line}")


def write_cv3(root, split, texts, prompt_text="A prompt."):
    """`split` is a path under data/, and `texts` are by id."""
    folder = Path(root, "data", split)
    (folder / "waveform").mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        shutil.copy(VOICE, folder / f"waveform/{name}.wav")
        append(folder / "text", f"{name} {text}")
        append(folder / "prompt_text", f"{name} {prompt_text}")
        # Upstream doubles this slash.
        append(
            folder / "prompt_wav.scp", f"{name} data/{split.replace('/', '//')}/waveform/{name}.wav"
        )
