"""Modules for Hugging Face `evaluate`, which loads them by path."""

from pathlib import Path

from stepeval_ext.core.errors import InputError, suggest

_METRICS = ("accuracy", "paralinguistic_score")


def module_path(name: str) -> Path:
    """Return the path to give to `evaluate.load` for a metric.

    Args:
        name: `accuracy` or `paralinguistic_score`.
    """
    if name not in _METRICS:
        raise InputError(f"There is no evaluate module '{name}'. {suggest(name, _METRICS)}")
    return Path(__file__).with_name(f"step_audio_edit_{name}.py")
