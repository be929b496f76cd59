"""Finds the suites' modules for Hugging Face `evaluate`, which loads them by path."""

from pathlib import Path

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.io.files import PACKAGE


def module_path(name: str) -> Path:
    """A suite keeps each as `evaluate_modules/SUITE_NAME.py`."""
    paths = {
        path.stem.removeprefix(f"{suite.name}_"): path
        for suite in (PACKAGE / "suites").iterdir()
        for path in suite.glob(f"evaluate_modules/{suite.name}_*.py")
    }
    if name not in paths:
        raise InputError(f"There is no evaluate module '{name}'. {suggest(name, paths)}")
    return paths[name]
