"""Modules for Hugging Face `evaluate`, which loads them by path."""

from pathlib import Path

from stepeval_ext.core.errors import InputError, suggest

_FILES = {
    "accuracy": "step_audio_edit_accuracy.py",
    "paralinguistic_score": "step_audio_edit_paralinguistic_score.py",
}


def module_path(name: str) -> Path:
    """Return the path to give to `evaluate.load` for a metric."""
    if name not in _FILES:
        raise InputError(f"There is no evaluate module '{name}'. {suggest(name, _FILES)}")
    return Path(__file__).with_name(_FILES[name])
