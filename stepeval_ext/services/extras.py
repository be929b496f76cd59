"""Checking for optional dependencies: those that are large, or under the GPL."""

from importlib.util import find_spec

from stepeval_ext.core.errors import InputError


def require_extra(extra: str, needed_by: str, *modules: str) -> None:
    """Raise an InputError with the install command if a module is absent. Imports nothing."""
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f"{needed_by} needs {module}, which is not installed. In stepeval's folder, run: "
                f"pip install '.[{extra}]'"
            )
