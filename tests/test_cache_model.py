"""After any sequence of steps, a run scores as with an empty cache, and nothing is paid twice.

For a long run: MODEL_EXAMPLES=300 pytest tests/test_cache_model.py
"""

import itertools
import json
import os
import shutil
import signal
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from stepeval_ext import InputError, evaluate
from stepeval_ext.io.records import read_record
from tests.standins.judge import repeat_the_clip
from tests.support.benchmark import read_jsonl
from tests.support.commands import EMOTION, start
from tests.support.making import MARKER_FILE, said
from tests.support.records import stepeval

SYSTEM = """
import os, signal, uuid, zlib
from pathlib import Path
from speaking import said_in, saying
class Model:
    def __init__(self, argument, samples):
        self.samples, self.calls = samples, 0
        self.voice = f"{SOURCE}{argument}{Path('config.txt').read_text()}{os.environ['VOICE_KEY']}"
        self.editor = Path("latest").resolve().name
    def say(self, text):
        self.calls += 1
        if str(self.calls) == os.environ.get("KILL_KEY"):
            os.kill(os.getpid(), signal.SIGKILL)
        return saying(f"{text} {uuid.uuid4().hex * self.samples}")
    def generate(self, request):
        return self.say(f"plain {request.id}/{self.voice}")
    def edit(self, request):
        name = f"{said_in(request.audio).split()[1]}/{self.editor}"
        right = zlib.adler32(name.encode()) // 2**16 % 3
        return self.say(f"{request.target if right else 'natural'} {name}")
"""
JUDGE = """
from pathlib import Path
from marker import log, said_in
class Judge:
    local = True
    def __init__(self, checkpoint):
        self.misses = Path(checkpoint).read_text()
    def answer(self, parts):
        says = said_in(str(next(part for part in parts if not isinstance(part, str))))
        log(judge=f"own {self.misses}", says=says)
        return "natural" if says.startswith(self.misses) else says.split()[0]
"""
HOSTED = "gemini-3.8-flash", "gemini-4-neon"
JUDGES = (*HOSTED, "own angry", "own excited")
ROWS = st.fixed_dictionaries(
    {"lang": st.sampled_from([None, "en", "zh"]), "limit": st.sampled_from([None, 2])}
)
UNSEEN = "variable", "link"


@dataclass(frozen=True)
class Version:
    """Each number changes the clips. stepeval cannot see those in UNSEEN change."""

    samples: bool
    source: int = 0
    argument: int = 0
    file: int = 0
    variable: int = 0
    link: int = 0


class Cache:
    def __init__(self, folder):
        self.folder, self.paid, self.clips = Path(folder).absolute(), Counter(), set()
        self.has_unfinished_run = False


def values(record):
    return {(o.item_id, o.iteration): o.values for o in record.tasks[0].outcomes}


def heard(record):
    return {key: text for key, text in said({"stepeval": {"record": record}}).items() if key[1]}


class Machine(RuleBasedStateMachine):
    gemini = root = None
    folders, empty_cache_runs = itertools.count(), {}

    @initialize(samples=st.sampled_from([False, False, True]), judge=st.sampled_from(JUDGES))
    def begin(self, samples, judge):
        self.caches = [Cache(self.new_folder()), Cache(self.new_folder())]
        self.last = self.exported = None
        self.killed = False
        self.set_up(Version(samples), judge)

    def new_folder(self):
        return self.root / "work" / str(next(self.folders))

    @property
    def cache(self):
        return self.caches[0]

    def set_up(self, version, judge):
        self.version, self.judge = version, judge
        Path("lab/model.py").write_text(f"SOURCE = {version.source}{SYSTEM}")
        Path("config.txt").write_text(str(version.file))
        os.environ["VOICE_KEY"] = str(version.variable)
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(str(version.link))
        Path("judge.ckpt").write_text(judge.removeprefix("own "))

    def arguments(self):
        version = self.version
        return f"system=lab/model.py:Model,argument={version.argument},samples={version.samples}"

    def judge_settings(self):
        if self.judge in HOSTED:
            return {"judge_model": self.judge}
        return {"judge": "judge.py:Judge", "judge_options": {"checkpoint": "judge.ckpt"}}

    def settings(self, cache_dir):
        return {"iters": [1], "cache_dir": str(cache_dir), **self.judge_settings()}

    def take_calls(self):
        log = Path("marker.log")
        calls = [(e["judge"], e["says"]) for e in (read_jsonl(log) if log.exists() else [])]
        calls += [(call.model, call.says) for call in self.gemini.calls]
        log.unlink(missing_ok=True)
        self.gemini.calls.clear()
        return calls

    def pay(self):
        self.cache.paid.update(self.take_calls())
        assert max(self.cache.paid.values(), default=0) <= 1, self.cache.paid.most_common(1)

    def with_empty_cache(self):
        """The path of a record of all the rows, for the present system and judge."""
        if (key := (self.version, self.judge)) not in self.empty_cache_runs:
            run = evaluate(self.arguments(), EMOTION, **self.settings(self.new_folder()))
            self.empty_cache_runs[key] = run.path
            self.take_calls()
        return self.empty_cache_runs[key]

    def check(self, path):
        record, expected = read_record(path), read_record(self.with_empty_cache())
        assert values(record) == {key: values(expected)[key] for key in values(record)}
        assert record.tasks[0].signature.judge == expected.tasks[0].signature.judge
        if len(record.tasks[0].items) == 8:
            assert record.tasks[0].scores == expected.tasks[0].scores
        return record

    def evaluate(self, **more):
        arguments = self.settings(self.cache.folder) | more
        try:
            return evaluate(self.arguments(), EMOTION, **arguments)
        except InputError as error:
            if not (self.version.samples and "reuse_clips=false" in str(error)):
                raise
            assert self.take_calls() == []
            return evaluate(self.arguments(), EMOTION, **arguments, reuse_clips=False)

    @rule(rows=ROWS)
    def run(self, rows, **more):
        path = self.evaluate(**rows, **more).path
        self.pay()
        record = self.check(path)
        # A clip's verdict may be stored already, so the model's own work is counted too.
        needed = {(self.version, item.id) for item in record.tasks[0].items}
        if not (self.version.samples or self.killed):
            assert record.spending.clips_made <= 2 * len(needed - self.cache.clips)
        self.cache.clips |= needed
        self.last = self.version, self.judge, path, self.cache

    @rule(part=st.sampled_from([*UNSEEN, "source", "argument", "file"]), rows=ROWS)
    def change_the_system_or_undo_that(self, part, rows):
        # The contract lets a model that samples resume unfinished work that cannot be checked.
        trusted = self.version.samples and any(cache.has_unfinished_run for cache in self.caches)
        if not (trusted and part in UNSEEN):
            version = replace(self.version, **{part: 1 - getattr(self.version, part)})
            self.set_up(version, self.judge)
        self.run(rows)

    @rule(part=st.sampled_from(UNSEEN), rows=ROWS)
    def run_before_and_after_an_unseen_change(self, part, rows):
        self.run(rows)
        self.change_the_system_or_undo_that(part, rows)

    @rule(judge=st.sampled_from(JUDGES), rows=ROWS)
    def change_the_judge(self, judge, rows):
        self.set_up(self.version, judge)
        self.run(rows)

    @rule(rows=ROWS)
    def retrain_our_own_judge(self, rows):
        for judge in JUDGES[len(HOSTED) :]:
            self.change_the_judge(judge, rows)

    @precondition(lambda self: self.judge in HOSTED)
    @rule(answers=st.integers(0, 3))
    def another_model_answers(self, answers):
        def reroute(call):
            if len(self.gemini.calls) <= answers:
                return answer(call)
            call.model = self.gemini.model_version = "gemini-2.5-pro"
            return "natural"

        self.with_empty_cache()
        self.gemini.script, path = reroute, None
        try:
            path = self.evaluate(num_workers=1).path
        except InputError:
            self.cache.has_unfinished_run = True
        finally:
            self.gemini.script, self.gemini.model_version = answer, None
        self.gemini.calls[:] = [call for call in self.gemini.calls if call.model in HOSTED]
        self.pay()
        if path:
            self.check(path)

    @precondition(lambda self: not self.killed)
    @rule(call=st.integers(2, 16))
    def kill(self, call):
        metadata = json.dumps(self.settings(self.cache.folder) | {"num_workers": 1})
        command = "--tasks", EMOTION, "--model_args", self.arguments(), "--metadata", metadata
        os.environ["KILL_KEY"] = str(call)
        with start("lm_eval", *command) as process:
            errors = process.communicate(timeout=120)[1]
        del os.environ["KILL_KEY"]
        assert process.returncode in (0, 2 * self.version.samples, -signal.SIGKILL), errors
        self.killed = self.cache.has_unfinished_run = True
        del self.gemini.calls[-1:]  # it may have been in flight
        self.pay()

    @rule()
    def stop_early(self):
        self.cache.has_unfinished_run = True
        self.run({}, baseline=self.with_empty_cache(), margin=90)
        assert read_record(self.last[2]).tasks[0].signature.stopped_early

    @rule(floor=st.sampled_from([30, 60, 90]))
    def gate_a_build_and_then_one_that_stops(self, floor):
        folder, baseline = self.new_folder(), self.with_empty_cache()
        self.run({}, output_path=folder)
        expected = read_record(baseline).tasks[0].scores["accuracy"].value
        gate = "gate", folder, "--baseline", baseline, "--floor"
        stepeval(*gate, floor, status=int(expected < floor))
        with pytest.raises(InputError):
            self.evaluate(output_path=folder, label="no such label")
        stepeval(*gate, 0, status=1)

    @rule()
    def prune(self):
        stepeval("cache", "prune", "--older-than", 0, "--yes", "--cache_dir", self.cache.folder)
        listed = stepeval("cache", "list", "--json", "--cache_dir", self.cache.folder).json
        assert listed["systems"] == listed["runs"] == []
        self.cache.clips.clear()
        self.last = None

    @precondition(lambda self: self.last)
    @rule()
    def export(self):
        version, judge, path, cache = self.last
        file = self.new_folder().with_suffix(".zip")
        stepeval("cache", "export", path, "-o", file, "--cache_dir", cache.folder)
        self.exported = file, version, judge, heard(path)

    @precondition(lambda self: self.exported)
    @rule(rows=ROWS)
    def import_on_the_other_machine(self, rows):
        file, version, judge, clips = self.exported
        self.caches.reverse()
        stepeval("cache", "import", file, "--cache_dir", self.cache.folder)
        self.cache.paid |= Counter((judge, text) for text in clips.values())
        self.cache.clips |= {(version, row) for row, _ in clips}
        self.run(rows)

    @precondition(lambda self: self.last and self.last[3] is self.cache)
    @rule(judge=st.sampled_from(JUDGES))
    def rejudge(self, judge):
        now, (version, _, path, _), output = self.version, self.last, self.new_folder()
        self.set_up(now, judge)
        given = self.judge_settings().items()
        flags = [f"--{name}={v if isinstance(v, str) else json.dumps(v)}" for name, v in given]
        stepeval("rejudge", path, "-o", output, "--cache_dir", self.cache.folder, *flags)
        self.pay()
        self.set_up(version, judge)
        self.check(next(output.rglob("record_*.json")))
        self.set_up(now, judge)


def answer(call):
    """The two hosted judges disagree on some clips."""
    return "natural" if call.model == HOSTED[1] and "-0/" in call.says else repeat_the_clip(call)


def test_the_cache_changes_no_score_and_nothing_is_paid_twice(
    rows, gemini, quick_retries, monkeypatch
):
    Path("lab").mkdir()
    # Apart, since a system runs in a new process if the judge has imported one of its files.
    for copy in ("marker.py", "lab/speaking.py"):
        shutil.copy(MARKER_FILE, copy)
    Path("judge.py").write_text(JUDGE)
    monkeypatch.setenv("VOICE_KEY", "")
    monkeypatch.setattr("stepeval_ext.stats.sequential._MIN_WAVE", 2)
    Machine.gemini, Machine.root, gemini.script = gemini, Path.cwd(), answer
    # A few random examples may leave a step out, so each is also taken once in a fixed order.
    machine = Machine()
    machine.begin(samples=False, judge=HOSTED[0])
    machine.another_model_answers(answers=2)
    machine.run_before_and_after_an_unseen_change("link", {})
    machine.retrain_our_own_judge({})
    machine.export()
    machine.rejudge(HOSTED[1])
    machine.import_on_the_other_machine({})
    machine.stop_early()
    machine.prune()
    machine.kill(call=10)
    machine.gate_a_build_and_then_one_that_stops(floor=60)
    limits = settings(
        max_examples=int(os.environ.get("MODEL_EXAMPLES", 6)),
        stateful_step_count=12,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=limits)
