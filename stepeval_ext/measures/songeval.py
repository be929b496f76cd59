"""SongEval's ratings, from running the user's checkout. Input: a clip. Option: `python`."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import EncodedAudio, encode_for, to_wav
from stepeval_ext.io.console import notice
from stepeval_ext.io.songeval import Ratings, read_results
from stepeval_ext.services.local_models import model_folder

_MP3 = ("audio/mpeg", "audio/mp3")
_RATE = 24000


class SongEval:
    version = 1
    batch_size = 128  # each batch loads the model again

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._checkout = model_folder(spec.model)
        self._python = str(dict(spec.options)["python"])

    def fetch(self) -> None:
        """Rate one tone, which downloads SongEval's encoder and checks the installation."""
        notice(f"trying SongEval in {self._checkout}")
        tone = (0.1 * np.sin(np.arange(5 * _RATE) / 10)).astype(np.float32)
        try:
            self._predict([EncodedAudio(to_wav(tone, _RATE), "audio/wav")])
        except (RuntimeError, OSError) as error:
            raise InputError(
                f"SongEval does not run in {self._checkout} with {self._python}: {error}. Install "
                "its requirements.txt, and give that environment as songeval_python."
            ) from error

    def compute(self, batch: Sequence[MeasureInputs]) -> list[Ratings]:
        return self._predict([encode_for(clip, _MP3) for (clip,) in batch])

    def _predict(self, sounds: Sequence[EncodedAudio]) -> list[Ratings]:
        with TemporaryDirectory(prefix="songeval-") as scratch:
            clips, out = Path(scratch, "clips"), Path(scratch, "out")
            clips.mkdir()
            # Number the files, because SongEval cuts each name at its first dot.
            for n, sound in enumerate(sounds):
                extension = "mp3" if sound.mime_type in _MP3 else "wav"
                (clips / f"{n}.{extension}").write_bytes(sound.data)
            self._run("eval.py", "-i", str(clips), "-o", str(out))
            try:
                results = read_results(out / "result.json")
            except InputError as error:
                raise RuntimeError(f"its result cannot be used ({error})") from error
        if any(str(n) not in results for n in range(len(sounds))):
            raise RuntimeError("its result leaves a clip out")
        return [results[str(n)] for n in range(len(sounds))]

    def _run(self, *arguments: str) -> None:
        process = subprocess.run(
            [self._python, *arguments],
            cwd=self._checkout,  # the path of its weights is relative
            env={name: value for name, value in os.environ.items() if name != "PYTHONHOME"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if process.returncode:
            last_line = process.stderr.strip().rpartition("\n")[2].rstrip(".")
            raise RuntimeError(last_line or f"eval.py ended with status {process.returncode}")
