"""Writes a gate's result as text, as a JSON document, and as JUnit XML for a CI server."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from stepeval_ext.report.formats import Block, Heading, Table, terminal_text
from stepeval_ext.report.gate.drift import drift_check
from stepeval_ext.report.gate.limits import GATE_LEVEL
from stepeval_ext.report.gate.result import Check, GateResult

_SUITE = "stepeval gate"
_JUNIT_TAGS = {"failed": "failure", "skipped": "skipped"}


def gate_document(gate: GateResult) -> dict[str, Any]:
    return {
        "passed": not gate.failures,
        "checks": [asdict(check) for check in gate.checks],
        "runs": [result.document() for result in gate.results],
        "warnings": gate.warnings,
        "drift_check": asdict(check) if (check := drift_check(gate)) else None,
    }


def gate_lines(gate: GateResult) -> Iterator[Block]:
    """Yield a line for each check. In a terminal, a table of sentences would wrap."""
    yield _heading(gate)
    yield from (f"{_status_text(c)}: {c.task}, {c.name}. {c.message}" for c in gate.checks)
    yield from _drift_lines(gate)


def gate_summary(gate: GateResult) -> Iterator[Block]:
    """Yield the table and the warnings for the Markdown file."""
    yield _heading(gate)
    rows = [[_status_text(check), check.task, check.name, check.message] for check in gate.checks]
    yield Table(
        f"A drop fails by a one-sided paired test at {GATE_LEVEL:.1%}, shared over the metrics "
        "tested.",
        [["result", "task", "check", "found"], *rows],
        text_columns=4,
    )
    yield from _drift_lines(gate)
    yield from (f"Warning: {warning}" for warning in gate.warnings)


def error_summary(message: str) -> list[Block]:
    return [Heading(f"{_SUITE} could not run"), message]


def gate_junit(gate: GateResult) -> bytes:
    suite = Element("testsuite")
    properties = SubElement(suite, "properties")
    for name, value in (("run", gate.run), ("baseline", gate.baseline)):
        SubElement(properties, "property", name=name, value=terminal_text(value))
    for check in gate.checks:
        _add_case(suite, check.task, check.name, _JUNIT_TAGS.get(check.status), check.message)
    SubElement(suite, "system-err").text = "\n".join(map(terminal_text, gate.warnings))
    return _junit(suite)


def error_junit(message: str) -> bytes:
    suite = Element("testsuite")
    _add_case(suite, _SUITE, "input", "error", message)
    return _junit(suite)


def _heading(gate: GateResult) -> Heading:
    result = "FAILED" if gate.failures else "passed"
    return Heading(f"{_SUITE} {result}: {gate.run} against the baseline {gate.baseline}")


def _drift_lines(gate: GateResult) -> tuple[str, ...]:
    return (check.message, check.command) if (check := drift_check(gate)) else ()


def _status_text(check: Check) -> str:
    return check.status.upper() if check.status == "failed" else check.status


def _add_case(suite: Element, group: str, name: str, tag: str | None, message: str) -> None:
    case = SubElement(
        suite, "testcase", classname=terminal_text(group), name=terminal_text(name), time="0"
    )
    text = terminal_text(message)
    detail = SubElement(case, tag, message=text) if tag else SubElement(case, "system-out")
    detail.text = text


def _junit(suite: Element) -> bytes:
    tags = Counter(element.tag for element in suite.iter())
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib = {"name": _SUITE} | {name: str(tags[tag]) for name, tag in totals.items()}
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
