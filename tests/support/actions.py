"""A stand-in for GitHub's runner: a job's real `run:` scripts, with its conditions and its cache.

Other actions do nothing. It knows only the expressions that the example workflow uses.
"""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.benchmark import REPOSITORY
from tests.support.commands import BIN

EXAMPLE = REPOSITORY / "examples/github-workflow.yml"
WORKFLOW = yaml.safe_load(EXAMPLE.read_text(encoding="utf-8"))
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")


@dataclass
class Job:
    temp: Path
    context: dict
    outcomes: dict = field(default_factory=dict)
    """By the id of the step."""
    summary: str = ""
    log: str = ""

    @property
    def failed(self):
        return [name for name, outcome in self.outcomes.items() if outcome == "failure"]

    def expand(self, text):
        return _EXPRESSION.sub(lambda found: self.context[found[1]], str(text))

    def holds(self, condition):
        if condition is None:
            return not self.failed
        terms = _EXPRESSION.fullmatch(condition)[1].split(" && ")
        rest = [term for term in terms if term not in ("always()", "!cancelled()")]
        tests = [re.fullmatch(r"(\S+) ([=!])= '(\w+)'", term).groups() for term in rest]
        # Without a status function, GitHub adds success().
        going = len(rest) < len(terms) or not self.failed
        known = self.context | {f"steps.{name}.outcome": o for name, o in self.outcomes.items()}
        return going and all((known.get(n) == value) == (sign == "=") for n, sign, value in tests)


class Runner:
    """Each job starts in a new folder that holds only a copy of `checkout`."""

    def __init__(self, folder, **context):
        self.folder, self.checkout = folder, folder / "checkout"
        self.checkout.mkdir(parents=True)
        shutil.copy(EXAMPLE.with_name("stepeval.yaml"), self.checkout)
        self.context = {"vars.STEPEVAL_SOURCE": "", "secrets.GEMINI_API_KEY": ""} | context
        self.caches, self.number = {}, 0

    def run(self, sha, skip=("install",), new_baseline="", event="push", **changed):
        """`changed` stands for a user's edits of the workflow's `env`."""
        self.number += 1
        temp = self.folder / f"job{self.number}"
        work = shutil.copytree(self.checkout, temp / "work")
        ids = {"github.run_id": str(self.number), "github.run_attempt": "1"}
        job = Job(temp, self.context | ids | {"inputs.new_baseline": new_baseline})
        inherited = {name: value for name, value in os.environ.items() if name != "GEMINI_API_KEY"}
        variables = {
            **inherited,
            **WORKFLOW["env"],
            **changed,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "GITHUB_SHA": sha.ljust(40, "0"),
            "GITHUB_EVENT_NAME": "workflow_dispatch" if new_baseline else event,
            "GITHUB_RUN_NUMBER": str(self.number),
            "RUNNER_TEMP": str(temp),
        }
        for n, step in enumerate(WORKFLOW["jobs"]["evaluate"]["steps"]):
            name, outcome = step.get("id", n), "success"
            if name in skip or not job.holds(step.get("if")):
                outcome = "skipped"
            elif "run" in step:
                outcome = _script(step, job, work, variables, temp / f"summary{n}")
            elif step["uses"].startswith("actions/cache/"):
                self._cache(step, job, work)
            job.outcomes[name] = outcome
        return job

    def _cache(self, step, job, work):
        path, key = step["with"]["path"], job.expand(step["with"]["key"])
        if "/save@" in step["uses"]:
            assert key not in self.caches, "a cache cannot be overwritten"
            self.caches[key] = shutil.copytree(work / path, job.temp / "cache")
        elif keys := [k for k in self.caches if k.startswith(step["with"]["restore-keys"])]:
            shutil.copytree(self.caches[keys[-1]], work / path)


def _script(step, job, work, variables, summary):
    summary.touch()
    (outputs := summary.with_suffix(".outputs")).touch()
    own = {name: job.expand(value) for name, value in step.get("env", {}).items()}
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        cwd=work,
        env=variables | own | {"GITHUB_STEP_SUMMARY": str(summary), "GITHUB_OUTPUT": str(outputs)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    job.log += done.stdout + done.stderr
    job.summary += summary.read_text(encoding="utf-8")
    for name, _, value in (line.partition("=") for line in outputs.read_text().splitlines()):
        job.context[f"steps.{step['id']}.outputs.{name}"] = value
    return "failure" if done.returncode else "success"
