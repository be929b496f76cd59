"""What is heavy, or under the GPL, is an extra. Its absence gives the install command."""

from importlib.util import find_spec

from stepeval_ext.core.errors import InputError


def require_extra(extra: str, module: str, asker: str) -> None:
    """Imports nothing, so that it can be asked before any work is done."""
    if find_spec(module) is None:
        raise InputError(
            f"{asker} needs {module}, which is not installed. In stepeval's folder, run: "
            f"pip install '.[{extra}]'"
        )
