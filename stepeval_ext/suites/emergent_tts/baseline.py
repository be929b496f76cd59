"""The baseline's clips, which the hub's data set holds inside its Parquet files."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile

from stepeval_ext import sdk

_CLIPS_AT_ONCE = 8


def unpacked(rows: Sequence[sdk.Row], cache_dir: Path) -> list[Path]:
    """Write each row's audio to a file in the cache, unless it is there, and return the paths."""
    files = list(dict.fromkeys(row.file for row in rows))
    stamps = [[str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns] for f in files]
    folder = cache_dir / "data" / f"emergent-tts-baseline-{sdk.digest(stamps)[:12]}"
    paths = [folder / f"{number}.wav" for number in range(len(rows))]
    if not all(map(Path.is_file, paths)):
        sdk.notice(f"writing the baseline's {sdk.pluralize(len(rows), 'clip')} to {folder}.")
        cells = (cell for file in files for cell in _audio_cells(file))
        for row, path, cell in zip(rows, paths, cells, strict=True):
            sdk.write_atomically(path, _as_upstream_writes_it(row, cell))
    return paths


def _audio_cells(file: Path) -> Iterator[object]:
    """Yield the column a few rows at a time, since all of it is over a gigabyte."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            for batch in table.iter_batches(_CLIPS_AT_ONCE, columns=["audio"], use_threads=False):
                yield from batch["audio"].to_pylist()
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        raise sdk.InputError(
            f"Cannot read the column 'audio' of {file}: {error}. Download the data set again."
        ) from error


def _as_upstream_writes_it(row: sdk.Row, cell: object) -> bytes:
    """Round as download_data.py does, so that both kinds of copy give the same signature."""
    data = cell.get("bytes") if isinstance(cell, dict) else None
    try:
        samples, rate = soundfile.read(io.BytesIO(data or b""), always_2d=True)
    except soundfile.SoundFileError as error:
        raise row.error("its 'audio' cannot be decoded. Download the data set again.") from error
    pcm = (samples.mean(axis=1).clip(-1, 1) * 32767).astype(np.int16)
    soundfile.write(wav := io.BytesIO(), pcm, rate, format="WAV", subtype="PCM_16")
    return wav.getvalue()
