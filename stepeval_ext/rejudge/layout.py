"""Finds the runs that the arguments name, and gives each its place in the output folder."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.files import user_path
from stepeval_ext.io.rows import read_object
from stepeval_ext.report.leaderboard.load import read_folder


@dataclass(frozen=True)
class Layout:
    """Each file of the output keeps its path below the folder that holds all the arguments."""

    root: Path
    output: Path
    runs: Sequence[Path]
    other_results: Mapping[Path, bytes]
    """lm-eval's results files that a leaderboard shows, with only the tasks that are not ours."""
    unreadable: Mapping[Path, str]

    def relative(self, source: Path) -> Path:
        return source.relative_to(self.root)

    def target(self, source: Path) -> Path:
        return self.output / self.relative(source)


def find_layout(arguments: Sequence[Path], output: Path) -> Layout:
    """A folder stands for every run in it that a leaderboard would read."""
    paths = [Path(os.path.abspath(user_path(each))) for each in arguments]  # noqa: PTH100
    output = user_path(output)
    if output.is_file() or (output.suffix.lower() in (".json", ".jsonl") and not output.is_dir()):
        raise InputError(f"-o is {output}, which names a file. Give a folder.")
    runs = [path for path in paths if not path.is_dir()]
    other_results, unreadable = dict[Path, bytes](), dict[Path, str]()
    for folder in filter(Path.is_dir, paths):
        if output.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"-o {output} is inside {folder}, where the old and the new runs would be mixed. "
                "Give a folder beside it."
            )
        contents = read_folder(folder)
        if not contents.candidates:
            raise InputError(
                f"{folder} holds no run that can be read. Give a folder with record_*.json files "
                "in it, such as the --output_path of your runs."
            )
        runs += [folder / candidate.file for candidate in contents.candidates]
        unreadable |= {folder / file: message for file, message in contents.skipped.items()}
        scores = [score for cells in contents.reported.values() for score in cells.values()]
        for file in {score.file for score in scores}:
            tasks = {score.column.task for score in scores if score.file == file}
            other_results[folder / file] = _only_tasks(folder / file, tasks)
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
    layout = Layout(root, output, list(dict.fromkeys(runs)), other_results, unreadable)
    sources = {path.resolve() for path in (*runs, *other_results)}
    for source in (*layout.runs, *other_results):
        if layout.target(source).resolve() in sources:
            raise InputError(
                f"-o {output} would write over {layout.target(source)}, which is one of the runs. "
                "Give another folder."
            )
    return layout


def _only_tasks(path: Path, tasks: set[str]) -> bytes:
    """Leave out the old judge's scores and signatures."""
    document = dict(read_object(path))
    for key in document.keys() & {"results", "groups"}:
        document[key] = {task: row for task, row in document[key].items() if task in tasks}
    if ours := document.get("stepeval"):
        document["stepeval"] = {"record": ours.get("record")}
    return json.dumps(document, indent=2).encode()
