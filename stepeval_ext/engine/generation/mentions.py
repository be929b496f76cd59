"""Finds the files and variables that a system's code, commands and configs mention.

Python's audit hooks see no variable, and no file that a child process or a library in C reads.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from stepeval_ext.systems.worker.sources import is_installed, source_files

_WEIGHTS = {".bin", ".ckpt", ".engine", ".gguf", ".h5", ".model", ".nemo", ".npy", ".npz", ".onnx"}
_WEIGHTS |= {".pkl", ".pt", ".pth", ".safetensors", ".tflite"}
_CONFIGS = {".cfg", ".conf", ".gin", ".ini", ".json", ".toml", ".txt", ".yaml", ".yml"}
_SCRIPTS = {".bash", ".py", ".sh", ""}
_MAX_TEXT_BYTES = 100_000
_MAX_WORDS = 2000  # more are a vocabulary, whose words name files only by chance
_WORD = re.compile(r"""[^\s"'`=:,;|&<>()\[\]{}\0]+""")
_QUOTED = re.compile(r'"([^"\n]+)"|\'([^\'\n]+)\'')
_VARIABLE = re.compile(
    r"""(?:\$\{?(?:oc\.)?(?:env:)?|(?:environ|getenv)[.\w]* ?[\[(]\s*["'])(\w\w+)"""
)
_TESTED_VARIABLE = re.compile(r"""(\w+)["'] (?:not )?in (?:os\.)?environ""")
_ASSIGNMENT = re.compile(r"""environ\[["']\w+["']\] *=(?!=)""")
_READS_BY_NAME = re.compile(r"""(?:environ|getenv)[.\w]* ?[\[(]\s*[A-Za-z_]| in (?:os\.)?environ""")
_USUAL_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
_QUOTED_NAME = re.compile(r"""["'](\w\w+)["']""")


def is_weights(path: str) -> bool:
    return Path(path).suffix.lower() in _WEIGHTS


def is_config(path: str) -> bool:
    return Path(path).suffix.lower() in _CONFIGS


def find(read: Collection[str], commands: Iterable[str], cwd: str) -> tuple[set[str], set[str]]:
    """Return the files and the variables that are mentioned.

    Args:
        read: Files that the system's own process has read.
        commands: Each has a working folder and a command's words, separated by null characters.
        cwd: The working folder of the run.
    """
    files: set[str] = set()
    variables: set[str] = set()
    waiting = [path for path in read if is_config(path)]
    for path in read:
        # What else its source opens has been seen, and the rest may be output.
        if path.endswith(".py"):
            files |= set(filter(is_weights, _files_in(_text_of(path), [Path(path).parent, cwd])))
        if Path(path).name == "config.json":  # as transformers saves a model
            files |= set(map(str, Path(path).parent.glob("*.safetensors")))
        if is_config(path):  # as in voice.onnx.json, or voice.yaml beside voice.onnx
            stem = str(Path(path).with_suffix(""))
            named = (stem + suffix for suffix in ("", *_WEIGHTS))
            files |= {file for file in named if is_weights(file) and Path(file).is_file()}
    for command in commands:
        folder, *words = command.split("\0")
        waiting += _files_in(" ".join(f'"{word}"' for word in words), [folder])
        program = words[2] if words[1:2] == ["-c"] else words[0]  # as a shell gets a command
        on_path = filter(None, map(shutil.which, [words[0], *program.split()[:1]]))
        waiting += [str(Path(folder, path)) for path in on_path]
        waiting += _module_files(words[words.index("-m") + 1], folder) if "-m" in words[:-1] else []
        variables.update(_VARIABLE.findall(command))
    seen: set[str] = set()
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen.add(path)
            text = _text_of(path)
            waiting += _files_in(text, [Path(path).parent, cwd])
            waiting += _module_files(path, str(Path(path).parent)) if path.endswith(".py") else []
            variables.update(_VARIABLE.findall(text))
    return files | seen, variables


def variables_in_code(files: Iterable[str], environment: Collection[str]) -> set[str]:
    """Return the variables that the Python files among `files` may read."""
    names: set[str] = set()
    for file in (file for file in files if file.endswith(".py")):
        with suppress(OSError):
            code = _ASSIGNMENT.sub("", Path(file).read_text(encoding="utf-8", errors="replace"))
            names.update(_VARIABLE.findall(code), _TESTED_VARIABLE.findall(code))
            # The name may be in a constant, or be given to a function that reads it.
            quoted = set(_QUOTED_NAME.findall(code))
            names.update(quoted.intersection(environment))
            # One that is not set now may be set in the next run.
            if _READS_BY_NAME.search(code):
                names.update(name for name in quoted if _USUAL_NAME.fullmatch(name))
    return names


def _text_of(file: str) -> str:
    """Return the text of a small script or config of the user's, or else an empty one."""
    path = Path(file)
    with suppress(OSError, UnicodeError):
        known_kind = is_config(file) or path.suffix in _SCRIPTS
        if known_kind and not is_installed(path) and path.stat().st_size <= _MAX_TEXT_BYTES:
            return path.read_text(encoding="utf-8")
    return ""


def _files_in(text: str, folders: Iterable[str | Path]) -> Iterator[str]:
    """Yield each file that a word of the text names, and the weights in each such folder."""
    words = {*_WORD.findall(text), *map("".join, _QUOTED.findall(text))}
    for folder in set(map(str, folders)) if len(words) <= _MAX_WORDS else ():
        for word in words:
            # Unlike Path's methods, these accept text that is too long for a path.
            path = os.path.normpath(Path(folder, os.path.expanduser(word)))  # noqa: PTH111
            if os.path.isfile(path) and not path.endswith((".log", ".jsonl", ".md")):  # noqa: PTH113
                yield path
            elif word.strip("./") and os.path.isdir(path):  # noqa: PTH112
                yield from filter(is_weights, map(str, Path(path).glob("*")))


def _module_files(module: str, folder: str) -> list[str]:
    with suppress(ImportError, OSError):
        return [str(file) for file in source_files(module, [folder]).values()]
    return []
