"""The folders that hold tasks' YAML files: ours, and those that other packages register."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

from stepeval_ext.core.plugins import plugin_error
from stepeval_ext.io.console import warn
from stepeval_ext.io.files import shipped_folder

ENTRY_POINTS = "stepeval.tasks"


def task_folders() -> list[Path]:
    """Return the folders. If two have a task of one name, lm-eval takes the later, and warns."""
    points = sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name)
    outside = (folder for point in points for folder in _package_folders(point))
    return [*dict.fromkeys(outside), shipped_folder("tasks")]


@cache
def _package_folders(point: EntryPoint) -> list[Path]:
    # Every lm-eval run comes here, so a broken package must not stop it.
    try:
        spec = find_spec(point.module)
        if spec and spec.submodule_search_locations:
            return [Path(folder).resolve() for folder in spec.submodule_search_locations]
        problem = "it must name an installed package that holds the YAML files"
    except Exception as error:  # noqa: BLE001 (finding a.b imports a, which may raise anything)
        problem = f"{type(error).__name__}: {error}"
    warn(f"{plugin_error(point, problem)} Its tasks are left out.")
    return []
