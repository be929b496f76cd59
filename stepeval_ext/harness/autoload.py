"""Waits for lm-eval to be imported, then has `patches` patch it.

stepeval.pth runs this at every interpreter start, so it imports only what Python already has.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

WATCHED = ("lm_eval.tasks", "lm_eval.models", "lm_eval.evaluator", "lm_eval._cli")


def at_startup() -> None:
    if os.environ.get("STEPEVAL_AUTOLOAD", "").lower() not in ("0", "false", "no", "off"):
        install()


def install() -> None:
    if any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Watcher())
    for name in WATCHED:
        if name in sys.modules:
            _patch(sys.modules[name])


def _patch(module: "ModuleType") -> None:
    from stepeval_ext.harness import patches

    patches.patch(module)


class _Watcher:
    """An import finder that lets the other finders load a watched module, and then patches it."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in WATCHED:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next((spec for spec in specs if spec), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_patch(module: "ModuleType") -> None:
                execute(module)
                if module.__name__ == name:  # a loader may serve many modules
                    _patch(module)

            spec.loader.exec_module = execute_then_patch  # type: ignore[method-assign]
        return spec
