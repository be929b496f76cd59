"""Names that tell runs apart."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

from stepeval_ext.report.runs import StoredRun

_MAX_VALUE_LENGTH = 40


def distinct_names(runs: Sequence[StoredRun]) -> list[str]:
    """Name each run after its system, with the arguments that tell it from others of that name.

    Where that is not enough, continue as `names_by_path` does.
    """
    systems = [(run.record.system, run.record.defining_arguments) for run in runs]
    return _add_paths(runs, names_by_arguments(systems))


def names_by_arguments(systems: Sequence[tuple[str, Mapping[str, object]]]) -> list[str]:
    """Return names such as `Mine (step=2000)`. Runs with the same arguments get the same name."""
    names = []
    for name, arguments in systems:
        peers = [theirs for other, theirs in systems if other == name]
        shown = [
            f"{key}={_short_value(value, [peer[key] for peer in peers if key in peer])}"
            for key, value in arguments.items()
            if any(key not in peer or peer[key] != value for peer in peers)
        ]
        names.append(f"{name} ({', '.join(shown)})" if shown else name)
    return names


def names_by_path(runs: Sequence[StoredRun]) -> list[str]:
    """Name each run after its system, without its arguments, which may be private.

    Runs with the same name also get the first part of their paths that differs, or else a number.
    """
    return _add_paths(runs, [run.record.system for run in runs])


def _add_paths(runs: Sequence[StoredRun], given: Sequence[str]) -> list[str]:
    named_paths = [(name, run.path.resolve().parts) for name, run in zip(given, runs, strict=True)]
    names = []
    for name, own_path in named_paths:
        paths = list({path for other, path in named_paths if other == name})
        names.append(f"{name} ({own_path[_shared_start(paths)]})" if len(paths) > 1 else name)
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} #{n}" for n, name in enumerate(names, start=1)]


def _short_value(value: object, all_values: Sequence[object]) -> str:
    """Leave out the parts of a path that all the values share, and the middle of a long text."""
    own, *paths = (str(each).replace("\\", "/").split("/") for each in (value, *all_values))
    start, end = _shared_start(paths), _shared_start([path[::-1] for path in paths])
    text = "/".join(own[start : len(own) - end]) or own[-1]
    half = _MAX_VALUE_LENGTH // 2
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:half]}...{text[-half:]}"


def _shared_start(paths: Sequence[Sequence[str]]) -> int:
    """Count the leading parts that all the paths share."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))
