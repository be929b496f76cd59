"""Checks that a judge hears the clips, when its token counts or its verdicts suggest otherwise.

A check asks control questions. Their answers are never reused, since a server may stop hearing at
any time. The store notes which verdicts a check has confirmed, so those need no second one.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Answer, Judge, JudgeRequest, Question, Usage
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine import control_clips
from stepeval_ext.engine.cache.store import Store, answer_key
from stepeval_ext.engine.scheduling.control import RunControl, StopReason
from stepeval_ext.io.console import notice, pluralize

MIN_CLIPS = 50
"""This many differing clips with one verdict start a check."""
_FEW_CLIPS = 10  # enough if there is a second reason for doubt
_MIN_PASSED = 2  # one control question might go well by chance
_ASKED_AGAIN = 8
_MARKER_TOKENS = 16  # a server may put a few tokens where the audio was
_KEY_LENGTH = 16
_OPEN, _HEARS, _DEAF, _DISCARDED = "open", "hears", "deaf", "discarded"
_NOT_HEARD = "the judge does not hear the clips"
_NOT_CHECKED = "the judge could not be checked"
_TRANSCRIBE = "Write down the words that are spoken in this clip. Reply with those words alone."

_Steps = Generator[list[Question], list[Answer], None]
"""Yields control questions, and is sent their answers."""


@dataclass(frozen=True, slots=True)
class AskedClip:
    """A question about one clip."""

    key: str
    question: Question
    request: JudgeRequest
    clip: Clip
    series: Hashable
    """The same for the questions whose verdicts are expected to differ. None if they are not."""

    def about(self, *clips: Clip) -> Question:
        """Return the question with other clips in the place of the clip's."""
        parts = (clips if part == self.clip else (part,) for part in self.question.parts)
        return replace(self.question, parts=tuple(part for group in parts for part in group))


@dataclass(frozen=True)
class Control:
    question: Question
    on_answer: Callable[[Answer], "list[Control]"]
    """Returns the control questions that follow."""


@dataclass
class _Alike:
    """Questions that got the same verdict."""

    value: str | None = None
    asked: list[AskedClip] = field(default_factory=list)
    clips: set[str] = field(default_factory=set)
    counts: set[tuple[int, int]] = field(default_factory=set)

    def add(self, asked: AskedClip, usage: Usage) -> None:
        self.asked.append(asked)
        self.clips.add(asked.clip.sha256)
        self.counts.add((usage.text_tokens, usage.audio_tokens))


@dataclass(eq=False)
class _Check:
    new: _Alike
    """It goes on growing while the judge gives that verdict."""
    stored: list[AskedClip]
    result: str = _OPEN
    outdated: bool = False
    """Whether the judge now answers differently about the stored ones."""
    by_unreadable: bool = False
    """Whether it passed only because control clips got replies that are no verdict."""


@dataclass
class _Series:
    seen: set[str] = field(default_factory=set)
    stored: dict[str, _Alike] = field(default_factory=dict)
    new_values: set[str] = field(default_factory=set)
    latest: _Alike = field(default_factory=_Alike)
    """The new verdicts since the last one that differed."""
    checks: list[_Check] = field(default_factory=list)


class Hearing:
    """Watches one judge's answers. Two threads may call it."""

    def __init__(self, judge: Judge, store: Store, control: RunControl) -> None:
        self._judge, self._store, self._control = judge, store, control
        self._lock = threading.Lock()
        self._series: defaultdict[Hashable, _Series] = defaultdict(_Series)
        self._zero_audio: list[tuple[AskedClip, Usage]] = []
        self._uncounted: list[tuple[AskedClip, Usage]] = []
        self._dropped = self._unreadable = False
        self.last_error = "it gave no answer"
        # The notes are kept as answers to an empty question, so that an export has them too.
        self._notes_key = answer_key(judge.identity, Question(()))
        self._results: dict[str, str] = {}
        self._was_deaf = False
        for note in store.answers(self._notes_key):
            result, *keys = note.reply.split(" ")
            self._results |= dict.fromkeys(keys, result)
            self._was_deaf = result == _DEAF or (self._was_deaf and result != _HEARS)

    def add_stored(self, asked: AskedClip, value: str, usage: Usage) -> None:
        with self._lock:
            if series := self._first_seen(asked):
                series.stored.setdefault(value, _Alike(value)).add(asked, usage)
            if usage.text_tokens and not usage.audio_tokens:
                self._uncounted.append((asked, usage))

    def add_new(self, asked: AskedClip, value: str | None, answer: Answer) -> list[Control]:
        """Note an answer of this run. Return the control questions to ask next, if any."""
        with self._lock:
            controls = []
            self._unreadable |= value is None
            if answer.zero_audio and asked.clip in asked.question.parts:
                self._zero_audio.append((asked, answer.usage))
                if len(self._zero_audio) == 1:
                    controls += self._advance(self._check_counts(asked, answer.usage))
            if value is not None and (series := self._first_seen(asked)):
                if series.latest.value != value:
                    series.latest = _Alike(value)
                series.latest.add(asked, answer.usage)
                series.new_values.add(value)
                for check in filter(self._passed_by_chance, series.checks):
                    self._fail(check)
                stored = series.stored[value] if series.stored.keys() == {value} else _Alike()
                first_since_deaf = self._was_deaf and not series.checks
                is_checked = any(c.new.value == value and c.new.asked for c in series.checks)
                if first_since_deaf or (not is_checked and _enough(series.latest, stored)):
                    controls += self._start(series, series.latest, stored)
            return controls

    def check_stored(self) -> list[Control]:
        """Return the control questions that stored verdicts need. Call it when all are added."""
        controls = []
        for series in self._series.values():
            checked = {asked.key for check in series.checks for asked in check.stored}
            for value, alike in series.stored.items():
                waiting = [each for each in self._unconfirmed(alike) if each.key not in checked]
                left_open = any(self._result(each) == _OPEN for each in waiting)
                new = series.latest if series.latest.value == value else _Alike(value)
                suspects = replace(alike, asked=waiting)
                all_alike = bool(waiting) and len(series.stored) == 1
                if left_open or (all_alike and _enough(alike, new)):
                    controls += self._start(series, new, suspects)
                # An earlier run was too short for a check. Its server may have been fixed since.
                elif (
                    all_alike
                    and series.new_values - {value}
                    and len(waiting) >= _FEW_CLIPS
                    and len(series.seen) >= MIN_CLIPS
                ):
                    controls += self._start(series, _Alike(value), suspects, with_controls=False)
        return controls

    def conclude(self) -> tuple[list[AskedClip], list[AskedClip]]:
        """Note the results in the store, when no call is in flight.

        Returns the questions whose answers are wrong, and those whose check did not finish.
        """
        wrong, unchecked = self._dropped_questions(), list[AskedClip]()
        checks = [(series, check) for series in self._series.values() for check in series.checks]
        for series, check in checks:
            if check.outdated:
                wrong += check.stored
                series.seen -= {each.key for each in check.stored}
                series.stored.pop(str(check.new.value), None)
                check.stored, check.outdated = [], False
            suspects = [*check.new.asked, *check.stored]
            if check.result == _HEARS:
                self._note(_HEARS, [each for each in suspects if self._result(each) != _HEARS])
            else:
                (wrong if check.result == _DEAF else unchecked).extend(suspects)
        self._note(_DISCARDED, [each for each in wrong if self._result(each) in (_OPEN, _HEARS)])
        if any(check.result == _DEAF for _, check in checks):
            # Other tasks were being judged at the same time.
            wrong += [each for s in self._series.values() for each in self._unconfirmed(s.latest)]
            self._note(_DEAF, [each for each in wrong if self._result(each) != _DEAF])
        elif unchecked:
            detail = (
                "it gave one verdict for many clips, and did not answer the questions that show "
                f"whether it hears them ({self.last_error})"
            )
            self._control.stop(StopReason(_NOT_CHECKED, detail, always_fails=True))
        return wrong, unchecked

    @property
    def failure(self) -> Failure:
        """The reason to give for a clip whose verdict was taken back."""
        stop = self._control.stop_reason
        return Failure("service", _NOT_HEARD if stop and stop.cause == _NOT_HEARD else _NOT_CHECKED)

    def _check_counts(self, asked: AskedClip, usage: Usage) -> _Steps:
        """Some relays always report 0 audio tokens, and count the audio as text."""
        other = control_clips.of_another_length(asked.clip, self._store.folder)
        (answer,) = yield [asked.about(other)]
        if answer.usage.audio_tokens or answer.usage.text_tokens != usage.text_tokens:
            return
        # Some models pad every clip to one length.
        (answer,) = yield [asked.about()]
        if usage.text_tokens - answer.usage.text_tokens < _MARKER_TOKENS:
            self._dropped = True
            self._stop(
                f"its server counts 0 audio tokens, and {usage.text_tokens:,} tokens in all for a "
                "clip of any length, so it drops the audio"
            )

    def _check_verdicts(self, check: _Check, with_controls: bool) -> _Steps:
        suspects, value = [*check.new.asked, *check.stored], check.new.value
        clips = control_clips.differing(self._store.folder) if with_controls else []
        # Each goes with another row's question, since a question may name what to listen for.
        rows = _spread(suspects, len(clips))
        # A judge that hears now may not have heard when it gave the stored verdicts.
        again = _spread(check.stored, min(_ASKED_AGAIN, len(check.stored)))
        questions = [row.about(clip) for row, clip in zip(rows, clips, strict=True)]
        answers = yield [*questions, *(each.question for each in again)]
        values = [
            row.request.parse(answer.reply)
            for row, answer in zip([*rows, *again], answers, strict=True)
        ]
        others = [each for each in values[: len(clips)] if each != value]
        hears = not clips or len(others) >= _MIN_PASSED
        check.by_unreadable = hears and bool(clips) and sum(map(bool, others)) < _MIN_PASSED
        self._unreadable |= None in values[len(clips) :]
        may_share = suspects[0].request.controls_may_share
        if not hears and (may_share is None or value in may_share):
            # A judge that is sent no text, such as a classifier, has nothing else to go by.
            hears = not suspects[0].question.text or (yield from self._hears_words())
        check.result = _HEARS
        check.outdated = hears and any(each not in (value, None) for each in values[len(clips) :])
        if not hears or self._passed_by_chance(check):
            self._fail(check)
        elif check.outdated:
            notice("the judge now answers differently, so those stored verdicts are asked again.")

    def _passed_by_chance(self, check: _Check) -> bool:
        """Unreadable replies to control clips show nothing if other clips get them too."""
        suspects = len(check.new.asked) + len(check.stored)
        return check.by_unreadable and self._unreadable and suspects >= MIN_CLIPS

    def _fail(self, check: _Check) -> None:
        check.result, check.outdated = _DEAF, False
        clips = pluralize(len(check.new.asked) + len(check.stored), "clip")
        self._stop(
            f"it gave the verdict {str(check.new.value)[:60]!r} for {clips}, and also for control "
            "clips that must get other verdicts"
        )

    def _hears_words(self) -> Generator[list[Question], list[Answer], bool]:
        """For a question to which no control clip is sure to get another answer."""
        choices = tuple(control_clips.SENTENCES.values())
        clips = control_clips.sentences(self._store.folder)
        answers = yield [
            self._judge.view(Question((_TRANSCRIBE, clip), choices=choices)) for clip in clips
        ]
        pairs = zip(control_clips.SENTENCES, answers, strict=True)
        return sum(word in answer.reply.lower() for word, answer in pairs) >= _MIN_PASSED

    def _start(
        self, series: _Series, new: _Alike, stored: _Alike, with_controls: bool = True
    ) -> list[Control]:
        series.checks.append(check := _Check(new, self._unconfirmed(stored)))
        suspects = [*new.asked, *check.stored]
        notice(
            "checking with a few more calls that the judge hears, since it "
            + (
                "did not in an earlier run."
                if self._was_deaf
                else f"gave one verdict for {pluralize(len(suspects), 'clip')}."
            )
        )
        # If the run is killed now, the next one makes the check.
        self._note(_OPEN, suspects)
        return self._advance(self._check_verdicts(check, with_controls))

    def _advance(self, steps: _Steps, answers: list[Answer] | None = None) -> list[Control]:
        """Run a check up to its next questions. It goes on when the last of them is answered."""
        try:
            questions = next(steps) if answers is None else steps.send(answers)
        except StopIteration:
            return []
        received: dict[int, Answer] = {}

        def on_answer(position: int, answer: Answer) -> list[Control]:
            received[position] = answer
            if len(received) < len(questions):
                return []
            with self._lock:
                return self._advance(steps, [received[n] for n in range(len(questions))])

        return [Control(each, partial(on_answer, n)) for n, each in enumerate(questions)]

    def _dropped_questions(self) -> list[AskedClip]:
        """Return this run's questions that lost their audio, and stored ones counted alike."""
        new = self._zero_audio if self._dropped else []
        counts = {(asked.question.text, usage.text_tokens) for asked, usage in new}
        stored = (a for a, u in self._uncounted if (a.question.text, u.text_tokens) in counts)
        return [*(asked for asked, _ in new), *(stored if new else ())]

    def _first_seen(self, asked: AskedClip) -> _Series | None:
        """Return the question's series, unless it has none or has this question already."""
        if asked.series is None or asked.clip not in asked.question.parts:
            return None
        if asked.key in (series := self._series[asked.series]).seen:
            return None
        series.seen.add(asked.key)
        return series

    def _result(self, asked: AskedClip) -> str | None:
        return self._results.get(asked.key[:_KEY_LENGTH])

    def _unconfirmed(self, alike: _Alike) -> list[AskedClip]:
        return [each for each in alike.asked if self._result(each) != _HEARS]

    def _note(self, result: str, questions: Iterable[AskedClip]) -> None:
        if keys := dict.fromkeys((each.key[:_KEY_LENGTH] for each in questions), result):
            self._results |= keys
            identity = self._judge.identity
            note = Answer(" ".join([result, *keys]), identity.model)
            self._store.add_answer(self._notes_key, identity, note)

    def _stop(self, finding: str) -> None:
        remedy = (
            "Those verdicts are discarded. Check that the model takes audio and that the server "
            "passes it on, or choose another judge"
        )
        self._control.stop(StopReason(_NOT_HEARD, f"{finding}. {remedy}", bad_input=True))


def _enough(*groups: _Alike) -> bool:
    """Whether so many clips with one verdict need a check."""
    clips = sum(len(each.clips) for each in groups)
    if not _FEW_CLIPS <= clips < MIN_CLIPS:
        return clips >= MIN_CLIPS
    # The token counts do not show the clips' length either.
    (text, audio), *others = {count for each in groups for count in each.counts}
    seconds = [asked.clip.seconds for each in groups for asked in each.asked]
    return bool(text and not audio and not others and max(seconds) - min(seconds) >= 1)


def _spread(questions: Sequence[AskedClip], count: int) -> list[AskedClip]:
    return [questions[n * len(questions) // count] for n in range(count)]
