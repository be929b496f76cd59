"""Puts the runs' reports inside the site, so that the links to them work once it is published."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.io.console import notice, pluralize, progress
from stepeval_ext.io.files import read_bytes, write_atomically
from stepeval_ext.io.moved_audio import find_moved_audio
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.page.build import build_page, is_public_page_of, with_link_back
from stepeval_ext.report.runs import StoredRun, read_run

_FOLDER, _REPORT_NAME = "reports", "report.html"
_AUDIO_BYTES = 3_000_000  # less than a single report's, since a site has many
_OUR_NAME = re.compile(r"run-[0-9a-f]{16}\.html")


def _existing_report(folder: Path, file: Path, run: StoredRun) -> bytes | None:
    """Return the run's public report: one named after its file, or a report.html above it."""
    places = [file.with_suffix(".html"), *(parent / _REPORT_NAME for parent in file.parents)]
    pages = (read_bytes(folder / place) for place in places if (folder / place).is_file())
    return next((html for html in pages if is_public_page_of(html, run)), None)


def publish_reports(
    folder: Path, runs: Sequence[Candidate], site: Path, cache_dir: Path
) -> dict[str, str]:
    """Copy each run's public report into the site, or make one. Return the links by file."""
    copied = 0
    inconsistent = {run.file for run in runs if run.inconsistencies}
    names = {run.file: run.result.name for run in runs if run.file not in inconsistent}
    links = {file: f"{_FOLDER}/run-{digest(file)[:16]}.html" for file in names}
    with progress("Writing reports", len(names)) as advance:
        for file, name in names.items():
            run = read_run(folder / file)
            if html := _existing_report(folder, Path(file), run):
                copied += 1
            else:
                record = replace(find_moved_audio(run.record, run.path, cache_dir), system=name)
                html = build_page(
                    [replace(run, record=record)], site, _AUDIO_BYTES, public=True
                ).html
            write_atomically(site / links[file], with_link_back(html, "../index.html"))
            advance("")
    notice(f"copied {pluralize(copied, 'public report')}, and made {len(names) - copied:,}")
    return links


def remove_old_reports(site: Path, links: Collection[str]) -> None:
    """Remove our earlier reports, so that a run which was taken out is no longer published."""
    for path in (site / _FOLDER).glob("*.html"):
        if _OUR_NAME.fullmatch(path.name) and f"{_FOLDER}/{path.name}" not in links:
            path.unlink()
