"""Puts the runs' reports inside the site, so that the links to them work once it is published."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.io.console import warn
from stepeval_ext.io.files import read_bytes, write_atomically

_FOLDER, _REPORT_NAME = "reports", "report.html"
_OUR_NAME = re.compile(r"run-[0-9a-f]{16}\.html")


def find_reports(folder: Path, files: Collection[str]) -> dict[str, Path]:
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
            f"{report} is not linked, since its folder holds several runs. Name a report after "
            "its run's file, as in record_TIME.html."
        )
    return found


def _possible_reports(file: Path, files: Collection[str]) -> Iterator[tuple[Path, int]]:
    """Yield each place, the nearest first, and the number of runs that a report there may be of."""
    yield file.with_suffix(".html"), 1
    for parent in file.parents:
        yield parent / _REPORT_NAME, sum(Path(other).is_relative_to(parent) for other in files)


def copy_reports(reports: Mapping[str, Path], site: Path) -> dict[str, str]:
    """Copy the reports, and return each one's link by its run's file."""
    links = {file: f"{_FOLDER}/run-{digest(file)[:16]}.html" for file in reports}
    for file, link in links.items():
        write_atomically(site / link, read_bytes(reports[file]))
    return links


def remove_old_reports(site: Path, links: Collection[str]) -> None:
    """Remove our earlier copies, so that a run which was taken out is no longer published."""
    for path in (site / _FOLDER).glob("*.html"):
        if _OUR_NAME.fullmatch(path.name) and f"{_FOLDER}/{path.name}" not in links:
            path.unlink()
