"""`score_clips`: a value for each of the caller's own clips, as for a reward."""

import os
import tempfile
import threading
from collections import UserList
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from stepeval_ext.api.caller_state import keep_caller_state
from stepeval_ext.api.tasks import find_tasks
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, ItemSet
from stepeval_ext.core.judging import Judge, JudgeIdentity, ServiceJudge
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.settings import ROW_FILTERS, Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine import preflight
from stepeval_ext.engine.clip_state import RowClip, TaskClips
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.generation.replies import RETURN_HELP, WRONG_RETURN, audio_in
from stepeval_ext.engine.scheduling.control import INTERRUPTED
from stepeval_ext.harness.definition import TaskDefinition
from stepeval_ext.io.audio import checked_wav, inspect_clip
from stepeval_ext.io.console import only_warnings, warn
from stepeval_ext.io.files import write_atomically
from stepeval_ext.judges import make_judge
from stepeval_ext.measures import make_measure
from stepeval_ext.report.clip_rows import first_verdict
from stepeval_ext.suites.common.text import LANGUAGE_CODES, without_region
from stepeval_ext.systems.worker.returns import as_message

Texts = str | Iterable[str] | None
# Calls share the loaded models, and those take one caller at a time.
_LOCK = threading.Lock()
_kept_measure = lru_cache(maxsize=8)(make_measure)


@dataclass(frozen=True)
class ClipScore:
    """The result of one clip.

    Attributes:
        value: The task's headline metric. A clip that is empty, silent or corrupt has the metric's
            failure value. None if the judge or a model gave no usable answer.
        verdict: What the judge heard, such as a label or a rating.
        error: Why the clip failed or was left out, or None.
        values: Each metric that the clip has a value of, by name.
    """

    value: float | None
    verdict: str | None
    error: str | None
    values: Mapping[str, float]


def score_clips(
    clips: Iterable[object],
    targets: Texts = None,
    task: str | Path = "step_audio_edit_emotion",
    texts: Texts = None,
    langs: Texts = None,
    ids: Texts = None,
    **settings: Any,
) -> list[ClipScore]:
    """Score each clip as a task would. The judge and the models stay loaded for the next call.

    Args:
        clips: Each is anything that a system may return, such as `(samples, rate)` or a path.
        targets: Each clip's label, or one label for all. None for a task that has no labels.
        task: A task's name, or the path of its YAML file.
        texts: What each clip should say, with its tags. Needed for tags and for word error.
        langs: Each clip's language, such as `en`, for word error.
        ids: Each clip's row in the task, in place of the three above. Needed if a row has more
            than those, such as an instruction or a voice prompt.
        **settings: As in `--metadata`, such as `judge="classifier"`. A budget applies to one call.

    Returns:
        A result for each clip, in order.

    Raises:
        InputError: An argument, a setting or a key is wrong, or the call would pass the budget.
    """
    if isinstance(clips, str | bytes | os.PathLike | Mapping) or not isinstance(clips, Iterable):
        raise InputError("clips must be a list. For one clip, give [clip].")
    for name in settings.keys() & {*ROW_FILTERS}:
        raise InputError(f"score_clips takes no {name}=. Give targets, texts= and langs=.")
    clips = list(clips)
    if ids is not None and any(each is not None for each in (targets, texts, langs)):
        raise InputError("With ids, the task's rows give the targets, texts and langs. Omit them.")
    (definition, resolved), *others = find_tasks(task, settings)
    if others:
        raise InputError(f"score_clips takes one task, such as {definition.name}, not {task}.")
    if not clips:
        return []
    with _LOCK, keep_caller_state(), only_warnings(), tempfile.TemporaryDirectory() as folder:
        built = _build(definition, resolved, len(clips), targets, texts, langs, ids)
        rows = zip(built.item_set.items, _read_clips(clips, Path(folder)), strict=True)
        judge = _kept_judge(built.judge_settings) if built.scorecard.uses_judge else None
        group = TaskClips(built, [RowClip(item, None, clip) for item, clip in rows], judge)
        with Evaluation(resolved, kept_measure=_kept_measure) as evaluation:
            (record,) = evaluation.score(group)
    if evaluation.stop_reason is INTERRUPTED:
        raise KeyboardInterrupt
    if evaluation.stop_reason:
        warn(f"score_clips stopped, {evaluation.stop_reason}. Some clips have no value.")
    headline = _headline(built.scorecard)
    return [
        ClipScore(o.values.get(headline), first_verdict(o), str(o.failure or "") or None, o.values)
        for o in record.outcomes
    ]


def _headline(scorecard: Scorecard) -> str:
    names = [metric.name for metric in scorecard.metrics]
    return next((name for name in scorecard.headline if name in names), names[0])


class _RowsIfUsed(UserList[Item]):
    """A task's rows. They are read only if its scorecard depends on them, as for its choices."""

    def __init__(self, load: Callable[[], ItemSet]) -> None:
        self._load = load

    @cached_property
    def data(self) -> list[Item]:  # type: ignore[override]
        return list(self._load().items)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]


def _build(
    definition: TaskDefinition,
    settings: Settings,
    count: int,
    targets: Texts,
    texts: Texts,
    langs: Texts,
    ids: Texts,
) -> Task:
    """Return the task with a row for each clip, and the metrics that those rows can have."""
    load = cache(partial(definition.load_items, definition.context(settings)))
    rows = _RowsIfUsed(load)
    if ids is None:
        items = _items(count, targets, texts, langs, definition.options.get("lang", ""))
    else:
        items, by_id = [], {row.id: row for row in rows}
        for position, name in enumerate(_column(count, "ids", ids)):
            if name not in by_id:
                raise InputError(f"ids[{position}] is '{name}', which is no row of the task.")
            items.append(replace(by_id[name], id=str(position)))  # a row may have several clips
        load().get_recordings(items)
    task = definition.build(settings, False, lambda _: ItemSet(rows, (), on_demand=True))
    preflight.check_tasks([task])
    # Informational metrics are only for setting a run beside published figures.
    selected = preflight.selected_criteria(task)
    criteria = tuple(c for c in selected if not all(m.informational for m in c.metrics))
    if not criteria:
        raise InputError(f"No metric of {task.name} is left. Check judge and skip_metrics.")
    scorecard = replace(task.scorecard, criteria=criteria)
    if ids is None:
        _require_inputs(task.name, scorecard, items)
    return replace(task, item_set=ItemSet(items, ()), scorecard=scorecard)


def _require_inputs(task: str, scorecard: Scorecard, items: Sequence[Item]) -> None:
    """Raise if a row lacks what the headline metric needs, or a text that another metric needs."""
    headline = _headline(scorecard)
    for criterion in scorecard.criteria:
        is_headline = any(metric.name == headline for metric in criterion.metrics)
        for position, item in enumerate(items):
            missing = criterion.missing_input(item)
            if missing and (is_headline or not criterion.missing_input(replace(item, text="word"))):
                raise InputError(
                    f"{task} needs {missing} for clips[{position}]. Give it in targets, texts or "
                    "langs, or name each clip's row in ids."
                )


def _column(count: int, name: str, given: Texts) -> list[str]:
    one_for_all = not isinstance(given, Iterable) or isinstance(given, str)
    values = [given] * count if one_for_all else list(given)  # type: ignore[arg-type]
    if len(values) != count:
        raise InputError(f"There are {count} clips but {len(values)} {name}. Give one for each.")
    for position, value in enumerate(values):
        if not isinstance(value, str | None):
            raise InputError(f"{name}[{position}] is {value!r}. Give text.")
    return [str(value or "") for value in values]


def _items(count: int, targets: Texts, texts: Texts, langs: Texts, own_lang: str) -> list[Item]:
    codes = [
        LANGUAGE_CODES.get(lang.strip().lower(), without_region(lang.strip())) or own_lang
        for lang in _column(count, "langs", langs)
    ]
    labels = [label.strip().lower() for label in _column(count, "targets", targets)]
    rows = enumerate(zip(_column(count, "texts", texts), codes, labels, strict=True))
    return [Item(str(n), text, lang, "", label) for n, (text, lang, label) in rows]


def _read_clips(clips: Sequence[object], folder: Path) -> list[Clip | Failure]:
    """Convert the clips as a run converts a system's, so that both find the same verdicts."""
    results: list[Clip | Failure] = []
    for position, clip in enumerate(clips):
        audio = audio_in(as_message(clip))
        wav = audio if isinstance(audio, Failure) else checked_wav(audio, f"clips[{position}]")
        if not isinstance(wav, Failure):
            write_atomically(folder / f"{position}.wav", wav)
        results.append(
            wav if isinstance(wav, Failure) else inspect_clip(folder / f"{position}.wav")
        )
    wrong = [each for each in results if isinstance(each, Failure) and each.cause == WRONG_RETURN]
    if len(wrong) == len(clips):
        raise InputError(f"clips[0] is {wrong[0].detail}. {RETURN_HELP.replace('Return', 'Give')}.")
    return results


def _kept_judge(settings: Settings) -> Judge | None:
    """Return the judge of an earlier call if it is the same, so that its model is loaded once."""
    judge = make_judge(settings)
    # A service's client loads nothing, and its key may have changed.
    if judge is None or isinstance(judge, ServiceJudge):
        return judge
    return _judge_slot(judge.identity).setdefault("judge", judge)


@lru_cache(maxsize=4)
def _judge_slot(identity: JudgeIdentity) -> dict[str, Judge]:
    return {}
