"""Judging a judged JSONL file again. The result is such a file too, so it compares as before."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.record import Spending
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.samples import Sample, SampleState
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.io.manifests import audio_path, written_path
from stepeval_ext.io.rows import Row, normalize_name
from stepeval_ext.judges import make_judge
from stepeval_ext.report.runs import Run
from stepeval_ext.suites.step_audio_edit.dataset import tagged_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import read_judged, verdict_field
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC
from stepeval_ext.suites.step_audio_edit.scoring import (
    VERDICT,
    benchmark_criterion,
    subset_scorecard,
)
from stepeval_ext.tools.rejudge.clips import read_unchanged
from stepeval_ext.tools.rejudge.options import Options
from stepeval_ext.tools.upstream.judge import JudgedOutput, VerdictKey


class JudgedFileJob:
    """Checks a file's clips and prompt. Once its `states` are scored, writes the new file."""

    tasks: Sequence[Task] = ()

    def __init__(self, run: Run, target: Path, options: Options, cache_dir: Path) -> None:
        self.run, self.target = run, target
        if run.path.suffix.lower() not in (".json", ".jsonl"):
            self.target = target.with_name(f"{target.stem}.jsonl")
        if run.kept_percent:  # the new file would no longer show the loss
            raise InputError("It seems to have lost rows. Give the whole list to `stepeval judge`.")
        (task,), judged = run.record.tasks, read_judged(run.path)
        settings = options.settings(task.signature)
        judge = make_judge(settings)
        assert judge
        options.check_judge(judge, task.signature)
        self._judge, self._field = str(judge.identity), verdict_field(judged.subset)
        self.judged_metrics = {task.name: [judged.metric.name]}

        chosen = options.chosen(judged.outcomes)
        made = {n: judged.rows[n] for n in chosen if not judged.outcomes[n].system_failed}
        files = {n: (audio_path(row), row.text("audio_sha256") or "") for n, row in made.items()}
        clips = read_unchanged(files.values(), cache_dir, task.name)
        subset = benchmark_criterion(judged.subset, settings)
        scorecard = subset_scorecard(subset)
        scorecard = replace(scorecard, criteria=tuple(map(options.criterion, scorecard.criteria)))
        self.states: list[SampleState] = []
        self._rows: list[tuple[Row, VerdictKey | None]] = []
        for n in chosen:
            row, item, key = judged.rows[n], judged.items[n], None
            clip = clips[files[n][0]] if n in made else judged.outcomes[n].failure
            assert clip
            if isinstance(clip, Clip):
                if judged.subset == PARALINGUISTIC:
                    item = replace(item, text=tagged_text(row))
                key = VerdictKey.of_question(judge, subset.request(item, clip).question)
                if row.text("prompt_sha256") not in (None, key.prompt_sha256):
                    raise InputError(
                        "It was judged with another prompt. Give the run's own --data_dir, or "
                        "use `stepeval judge` with its --prompt_file and a new --output."
                    )
            self.states.append(SampleState(Sample(item, None, clip), scorecard, judge))
            self._rows.append((_with_whole_path(row), key))

    def may_replace(self, other: Run) -> bool:
        """Whether `other` has these rows under this same judge, or no verdict yet."""
        if not other.judged_file:
            return False
        old, new = (run.record.tasks[0].signature for run in (self.run, other))
        return new.rows == old.rows and (new.judge == self._judge or not new.answered_by)

    def write(self, spending: Spending, stop: StopReason | None) -> None:
        output = JudgedOutput(self.target, self.run.path, self._field, mix_judges=False)
        rows = []
        for (row, key), state in zip(self._rows, self.states, strict=True):
            if (outcome := state.outcome()).failure:
                rows.append(output.failed_row(row, outcome.failure))
            else:
                assert key
                rows.append(output.judged_row(row, outcome.verdicts[VERDICT], key))
        output.write(rows)


def _with_whole_path(row: Row) -> Row:
    """A path that is relative to the old file would name nothing beside the new one."""
    if (path := audio_path(row)) == Path(written_path(row)).absolute():
        return row
    names = [name for name in row.fields if normalize_name(name) == "audio_path"]
    return replace(row, fields={**row.fields, **dict.fromkeys(names, str(path))})
