"""Score expressive speech generation and audio editing, from lm-evaluation-harness or Python."""

# Every interpreter start imports this file through stepeval.pth, so it imports nothing itself.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stepeval_ext.api.clips import ClipScore, score_clips
    from stepeval_ext.api.evaluation import evaluate
    from stepeval_ext.api.run import Run, load_run
    from stepeval_ext.core.errors import IncompleteError, InputError, StepevalError

__all__ = [
    "ClipScore",
    "IncompleteError",
    "InputError",
    "Run",
    "StepevalError",
    "evaluate",
    "load_run",
    "metric_path",
    "register",
    "score_clips",
]
_MODULES = {
    "ClipScore": "api.clips",
    "IncompleteError": "core.errors",
    "InputError": "core.errors",
    "Run": "api.run",
    "StepevalError": "core.errors",
    "evaluate": "api.evaluation",
    "load_run": "api.run",
    "score_clips": "api.clips",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def register() -> None:
    """Make lm-eval find stepeval's tasks and model, where the install read no `.pth` file."""
    from stepeval_ext.harness import autoload

    autoload.install()


def metric_path(name: str) -> str:
    """The path to give `evaluate.load` for `accuracy` or `paralinguistic_score`."""
    from stepeval_ext.api.evaluate_modules import module_path

    return str(module_path(name))
