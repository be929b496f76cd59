"""Puts the runs' reports inside the site, so that the links to them work once it is published."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.io.console import notice, pluralize, progress, warn
from stepeval_ext.io.files import read_bytes, write_atomically
from stepeval_ext.io.moved_audio import find_moved_audio
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.page.build import build_page
from stepeval_ext.report.runs import read_run

_FOLDER, _REPORT_NAME = "reports", "report.html"
_AUDIO_BYTES = 3_000_000  # less than a single report's, since a site has many
_OUR_NAME = re.compile(r"run-[0-9a-f]{16}\.html")


def _find_reports(folder: Path, files: Collection[str]) -> dict[str, Path]:
    """Return the report of each run that has one, by the run's file.

    It has the run's file name with .html, or is the report.html of a folder with no other run.
    """
    found, unclear = {}, set[Path]()
    for file in sorted(files):
        for report, runs in _possible_reports(Path(file), files):
            if (folder / report).is_file():
                if runs == 1:
                    found[file] = folder / report
                else:
                    unclear.add(folder / report)
                break
    for report in sorted(unclear):
        warn(
            f"{report} is not used, since its folder holds several runs. Name a report after "
            "its run's file, as in record_TIME.html."
        )
    return found


def _possible_reports(file: Path, files: Collection[str]) -> Iterator[tuple[Path, int]]:
    """Yield each place, the nearest first, and the number of runs that a report there may be of."""
    yield file.with_suffix(".html"), 1
    for parent in file.parents:
        yield parent / _REPORT_NAME, sum(Path(other).is_relative_to(parent) for other in files)


def publish_reports(
    folder: Path, runs: Sequence[Candidate], site: Path, cache_dir: Path
) -> dict[str, str]:
    """Copy each run's report into the site, or make a public one. Return the links by file."""
    found = _find_reports(folder, {run.file for run in runs})
    inconsistent = {run.file for run in runs if run.inconsistencies}
    names = {run.file: run.result.name for run in runs if run.file not in inconsistent}
    links = {file: f"{_FOLDER}/run-{digest(file)[:16]}.html" for file in names}
    with progress("Writing reports", len(names)) as advance:
        for file, name in names.items():
            if file in found:
                html = read_bytes(found[file])
            else:
                run = read_run(folder / file)
                record = replace(find_moved_audio(run.record, run.path, cache_dir), system=name)
                html = build_page(
                    [replace(run, record=record)], site, _AUDIO_BYTES, public=True
                ).html
            write_atomically(site / links[file], html)
            advance("")
    copied = len(found.keys() & names.keys())
    notice(f"copied {pluralize(copied, 'report')} unchanged, and made {len(names) - copied:,}")
    return links


def remove_old_reports(site: Path, links: Collection[str]) -> None:
    """Remove our earlier reports, so that a run which was taken out is no longer published."""
    for path in (site / _FOLDER).glob("*.html"):
        if _OUR_NAME.fullmatch(path.name) and f"{_FOLDER}/{path.name}" not in links:
            path.unlink()
