"""Loading what other packages add through entry points."""

from importlib.metadata import EntryPoint
from typing import Any

from stepeval_ext.core.errors import InputError


def load_plugin(point: EntryPoint) -> Any:
    """Import an entry point's object, or raise an InputError that names its package."""
    try:
        return point.load()
    except Exception as error:
        raise plugin_error(point, f"{type(error).__name__}: {error}") from error


def plugin_error(point: EntryPoint, problem: str) -> InputError:
    package = point.dist.name if point.dist else point.module
    return InputError(
        f"The entry point {point.name} = {point.value}, in {point.group}, cannot be used "
        f"({problem}). Fix or uninstall the package {package}."
    )
