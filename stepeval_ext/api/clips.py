"""`score_clips`: a value for each of the caller's own clips, as for a reward."""

import os
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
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
from stepeval_ext.core.tags import TAG
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine import preflight
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.generation.workers import RETURN_HELP, WRONG_RETURN, audio_in
from stepeval_ext.engine.samples import Sample, SampleState
from stepeval_ext.engine.scheduling.control import INTERRUPTED
from stepeval_ext.harness.definition import TaskDefinition
from stepeval_ext.io.audio import checked_wav, inspect_clip
from stepeval_ext.io.console import only_warnings, warn
from stepeval_ext.io.files import write_atomically
from stepeval_ext.judges import make_judge
from stepeval_ext.measures import make_measure
from stepeval_ext.report.clip_rows import first_verdict
from stepeval_ext.suites import seed_tts, step_audio_edit
from stepeval_ext.suites.common.text import LANGUAGE_CODES, has_words, without_region
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, read_options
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
    targets: Texts,
    task: str | Path = "step_audio_edit_emotion",
    texts: Texts = None,
    langs: Texts = None,
    **settings: Any,
) -> list[ClipScore]:
    """Score each clip as a task would. The judge and the models stay loaded for the next call.

    Args:
        clips: Each is anything that a system may return, such as `(samples, rate)` or a path.
        targets: Each clip's label, or one label for all. None for a task that has no labels.
        task: A Step-Audio-Edit or Seed-TTS task, or the YAML file of a task made from one.
        texts: What each clip should say, with its tags. Needed for tags and for word error.
        langs: Each clip's language, such as `en`, for word error.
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
    items = _items(len(clips), targets, texts, langs)
    (definition, resolved), *others = find_tasks(task, settings)
    if others:
        raise InputError(f"score_clips takes one task, such as {definition.name}, not {task}.")
    if not clips:
        return []
    with _LOCK, keep_caller_state(), only_warnings(), tempfile.TemporaryDirectory() as folder:
        items, scorecard = _prepare(definition, resolved, items)
        judge = _kept_judge(resolved) if scorecard.uses_judge else None
        samples = map(Sample, items, [None] * len(items), _read_clips(clips, Path(folder)))
        states = [SampleState(sample, scorecard, judge) for sample in samples]
        with Evaluation(resolved, kept_measure=_kept_measure) as evaluation:
            evaluation.submit_states(states)
            evaluation.wait()
        outcomes = [state.outcome() for state in states]
    evaluation.raise_for_bad_input()
    if evaluation.stop_reason is INTERRUPTED:
        raise KeyboardInterrupt
    if evaluation.stop_reason:
        warn(f"score_clips stopped, {evaluation.stop_reason}. Some clips have no value.")
    names = [metric.name for metric in scorecard.metrics]
    headline = next((name for name in scorecard.headline if name in names), names[0])
    return [
        ClipScore(o.values.get(headline), first_verdict(o), str(o.failure or "") or None, o.values)
        for o in outcomes
    ]


def _items(count: int, targets: Texts, texts: Texts, langs: Texts) -> list[Item]:
    def column(name: str, given: Texts) -> list[str]:
        one_for_all = not isinstance(given, Iterable) or isinstance(given, str)
        values = [given] * count if one_for_all else list(given)  # type: ignore[arg-type]
        if len(values) != count:
            raise InputError(
                f"There are {count} clips but {len(values)} {name}. Give one for each."
            )
        for position, value in enumerate(values):
            if not isinstance(value, str | None):
                raise InputError(f"{name}[{position}] is {value!r}. Give text.")
        return [str(value or "") for value in values]

    codes = [
        LANGUAGE_CODES.get(lang.strip().lower(), without_region(lang.strip()))
        for lang in column("langs", langs)
    ]
    labels = [label.strip().lower() for label in column("targets", targets)]
    rows = enumerate(zip(column("texts", texts), codes, labels, strict=True))
    return [Item(str(n), text, lang, "", label) for n, (text, lang, label) in rows]


def _prepare(
    definition: TaskDefinition, settings: Settings, items: list[Item]
) -> tuple[list[Item], Scorecard]:
    """Check that the items have what the task needs. Return them complete, and its scorecard."""

    def require(name: str, what: str, present: Iterable[object]) -> None:
        for position in (n for n, has_it in enumerate(present) if not has_it):
            raise InputError(f"{definition.name} needs {what} in {name}[{position}]. Give it.")

    context, own_rows = definition.context(settings), list[Item]()
    if definition.make_scorecard is seed_tts.judge_metric:
        items = [replace(i, lang=i.lang or definition.options.get("lang", "")) for i in items]
    elif definition.make_scorecard is not step_audio_edit.judge_metric:
        raise InputError(
            f"A row of {definition.name} is more than a text and a label, so score_clips cannot "
            "score it. Use evaluate, with system=files."
        )
    elif (options := read_options(context)).subset == PARALINGUISTIC:
        require("texts", "a text with a tag such as [Sigh]", (TAG.search(i.text) for i in items))
    else:
        require("targets", "a label", (item.label for item in items))
        # With the user's own prompt, the judge's choices come from the rows, not from one batch.
        own_rows += definition.load_items(context).items if options.prompt else ()
    item_set = ItemSet([*own_rows, *items], ())
    protocol, full = definition.make_protocol(context), definition.make_scorecard(context, item_set)
    task = Task(definition.name, str(definition.version), settings, item_set, protocol, full)
    preflight.check_tasks([task])
    with_words = [replace(items[0], text="word")]
    if any(spec.kind == "transcript" for spec in _active(task, with_words).measures):
        require("texts", "the words that the clip says", (has_words(i.text) for i in items))
    if not (scorecard := _active(task, items)).criteria:
        raise InputError(f"No metric of {task.name} is left. Check judge and skip_metrics.")
    preflight.check_scorecard(task, items)
    return items, scorecard


def _active(task: Task, items: Sequence[Item]) -> Scorecard:
    """Leave out the metrics that are only for setting a run beside published figures."""
    scorecard = preflight.active_scorecard(task, items)
    criteria = (c for c in scorecard.criteria if not all(m.informational for m in c.metrics))
    return replace(scorecard, criteria=tuple(criteria))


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
