"""Reading the rows of a Parquet file, such as a data set on the Hugging Face hub has."""

from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError

_MAX_CELLS = 2_000_000


def read_parquet(path: Path) -> list[dict[str, Any]]:
    """Return the rows. Columns that hold bytes, such as embedded audio, are not read."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            names = [field.name for field in file.schema_arrow if "binary" not in str(field.type)]
            too_large = file.metadata.num_rows * len(names) > _MAX_CELLS
            rows = [] if too_large else file.read(columns=names).to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(
            f"Cannot read {path} as Parquet: {error}. Check the path, and that the whole file was "
            "downloaded. In a git clone, run `git lfs pull`."
        ) from error
    if too_large:
        raise InputError(f"{path} has over {_MAX_CELLS:,} cells. Keep only the task's rows.")
    if not rows:
        raise InputError(f"{path} has no rows. Add a row for each clip.")
    return rows
