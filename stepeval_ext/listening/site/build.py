"""Writing `site`, the only folder of a listening test that listeners may see.

Nothing here uses the test's seed, which is published with its results.
"""

import math
import os
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.languages import language_name
from stepeval_ext.io.files import require_writable
from stepeval_ext.listening.key import (
    SITE_FOLDER,
    CheckKind,
    Key,
    ListenerCheck,
    Trial,
    clips_by_trial,
    new_trial_id,
)
from stepeval_ext.listening.loudness import matching_gains
from stepeval_ext.listening.site import sound
from stepeval_ext.listening.site.manifest import (
    MANIFEST_FILE,
    Choice,
    Manifest,
    Screen,
    encode_manifest,
)
from stepeval_ext.listening.site.sheets import questions_csv, trials_csv

TRIALS_IN_GROUP = 20
CHECKS_IN_GROUP = 2  # with different answers, so that one answer to all must fail
HEADPHONE_CHECKS = 3
_PAGE = Path(__file__).with_name("page")
_RANDOM = secrets.SystemRandom()

_HEADPHONES_QUESTION = {
    "en": "Which of the three noises has a faint tone in it?",
    "zh": "三段噪声中，哪一段含有微弱的音调？",
}
_HEADPHONES_CHOICES = tuple(
    Choice(answer=str(number), number=number, words={"en": en, "zh": zh})
    for number, (en, zh) in enumerate(
        [("The first", "第一段"), ("The second", "第二段"), ("The third", "第三段")], start=1
    )
)
_EXAMPLE_POSITION = 2  # the page says so


def write_site(
    key: Key, folder: Path, *, consent: str | None, checks: bool
) -> tuple[ListenerCheck, ...]:
    """Write `folder/site`, in place of any earlier one, and return the checks for the key.

    Args:
        consent: The text that listeners must agree to. None gives a short general one.
        checks: Whether to add the headphone check and the attention checks.
    """
    target = folder / SITE_FOLDER
    if target.exists() and not (target / MANIFEST_FILE).is_file():
        raise InputError(f"{target} is not a listening test's site. Move it, or change -o.")
    require_writable(folder, "Choose another place with -o.")

    site = _Site(key)
    groups = [site.add_group(trials, checks) for trials in _groups(key)]
    headphones = site.add_headphone_checks() if checks else ()
    languages = sorted({trial.lang for trial in key.trials} - {""}, key=language_name)
    manifest = Manifest(
        id=secrets.token_hex(8),
        consent=consent,
        screens=dict(sorted(site.screens.items())),
        headphones=headphones,
        headphones_example=site.add_noises(_EXAMPLE_POSITION) if checks else None,
        groups=tuple(sorted(groups)),
        trials_per_listener=key.trials_per_listener,
        checks_in_group=CHECKS_IN_GROUP * checks,
        languages={lang: language_name(lang) for lang in languages},
    )
    files = {file.name: file.read_bytes for file in _PAGE.iterdir()} | site.audio
    files[MANIFEST_FILE] = lambda: encode_manifest(manifest)
    files["trials.csv"] = lambda: trials_csv(manifest)
    files["questions.csv"] = lambda: questions_csv(manifest)
    _replace_folder(target, files)
    return tuple(site.checks)


def _groups(key: Key) -> Iterator[Sequence[Trial]]:
    """Split each language's trials at random into groups that add up to a listener's share."""
    size = math.ceil(key.trials_per_listener / math.ceil(key.trials_per_listener / TRIALS_IN_GROUP))
    by_lang = defaultdict(list)
    for trial in _RANDOM.sample(key.trials, len(key.trials)):
        by_lang[trial.lang].append(trial)
    for trials in by_lang.values():
        count = math.ceil(len(trials) / size)
        yield from (trials[start::count] for start in range(count))


class _Site:
    """Collects the screens and the checks. Audio is encoded later, one file at a time."""

    def __init__(self, key: Key) -> None:
        self.screens: dict[str, Screen] = {}
        self.checks: list[ListenerCheck] = []
        self.audio: dict[str, Callable[[], bytes]] = {}
        self._trials = key.trials
        self._clips = clips_by_trial(key.tasks, key.trials)
        self._format = sound.common_format(clip for each in self._clips.values() for clip in each)
        self._reference_format = sound.common_format(
            trial.prompt.reference for trial in key.trials if trial.prompt.reference
        )
        self._gains = self._matching_gains()
        self._unused_ids = (i for i in iter(new_trial_id, None) if i not in self._clips)

    def _matching_gains(self) -> dict[tuple[str, str, Clip], float]:
        """Return the gains by task, row and clip. A row has two trials if each run is rated."""
        rows = defaultdict[tuple[str, str], dict[Clip, sound.Format]](dict)
        for trial in self._trials:
            if trial.prompt.same_loudness:
                formats = rows[trial.task, trial.item_id]
                formats |= dict.fromkeys(self._clips[trial.id], self._format)
                if trial.prompt.reference:
                    formats[trial.prompt.reference] = self._reference_format
        gains = {}
        for row, formats in rows.items():
            sounds = [(format.load(clip), format.rate) for clip, format in formats.items()]
            for clip, gain in zip(formats, matching_gains(sounds), strict=True):
                gains[(*row, clip)] = gain
        return gains

    def add_group(self, trials: Sequence[Trial], checks: bool) -> tuple[str, ...]:
        self.screens |= {trial.id: self._screen(trial) for trial in trials}
        ids = [trial.id for trial in trials]
        return tuple(sorted([*ids, *self._add_attention_checks(trials[0].lang)] if checks else ids))

    def _add_attention_checks(self, lang: str) -> Iterator[str]:
        """Add copies of trials with the same choices. They differ from them only in sound."""
        trials = [trial for trial in self._trials if trial.lang == lang]
        long_enough = [
            trial
            for trial in trials
            if min(clip.seconds for clip in self._clips[trial.id]) >= sound.BEEPS_SECONDS
        ]
        shuffled = _RANDOM.sample(long_enough or trials, len(long_enough or trials))
        choices = _choices(shuffled[0])
        alike = [trial for trial in shuffled if _choices(trial) == choices]
        beeps = {c.answer: [c.number] for c in choices if c.number <= sound.MAX_BEEPS}
        if len(shuffled[0].runs) == 2:
            beeps = {"a": [sound.MAX_BEEPS, 0], "b": [0, sound.MAX_BEEPS]}
        answers = _RANDOM.sample(list(beeps), len(beeps))
        for n in range(CHECKS_IN_GROUP):
            trial, answer = alike[n % len(alike)], answers[n % len(answers)]
            yield self._add_check(self._screen(trial, beeps[answer]), "attention", answer)

    def add_headphone_checks(self) -> tuple[str, ...]:
        choices: list[Choice] = []
        while len({choice.answer for choice in choices}) < 2:  # one answer to all must fail
            choices = _RANDOM.choices(_HEADPHONES_CHOICES, k=HEADPHONE_CHECKS)
        screen = Screen(
            lang="",
            audio=(),
            reference=None,
            question=_HEADPHONES_QUESTION,
            text="",
            choices=_HEADPHONES_CHOICES,
        )
        return tuple(
            self._add_check(
                replace(screen, audio=(self.add_noises(choice.number),)),
                "headphones",
                choice.answer,
            )
            for choice in choices
        )

    def add_noises(self, position: int) -> str:
        return self._add_file(lambda: sound.HEADPHONES_FORMAT.encode(sound.huggins_pitch(position)))

    def _add_check(self, screen: Screen, kind: CheckKind, answer: str) -> str:
        check = ListenerCheck(id=next(self._unused_ids), kind=kind, accepted=(answer,))
        self.screens[check.id] = screen
        self.checks.append(check)
        return check.id

    def _screen(self, trial: Trial, beeps: Sequence[int | None] = (None, None)) -> Screen:
        clips, reference = zip(self._clips[trial.id], beeps, strict=False), trial.prompt.reference
        return Screen(
            lang=trial.lang,
            audio=tuple(self._add_clip(trial, clip, self._format, count) for clip, count in clips),
            reference=self._add_clip(trial, reference, self._reference_format)
            if reference
            else None,
            question=trial.prompt.question,
            text=trial.prompt.text,
            choices=_choices(trial),
        )

    def _add_clip(
        self, trial: Trial, clip: Clip, format: sound.Format, beeps: int | None = None
    ) -> str:
        gain = np.float32(self._gains.get((trial.task, trial.item_id, clip), 1))

        def encode() -> bytes:
            samples = format.load(clip) * gain
            if beeps is not None:
                samples = sound.attention_check(samples, format.rate, beeps)
            return format.encode(samples)

        return self._add_file(encode)

    def _add_file(self, encode: Callable[[], bytes]) -> str:
        self.audio[name := f"audio/{secrets.token_hex(8)}.wav"] = encode
        return name


def _choices(trial: Trial) -> tuple[Choice, ...]:
    """Number the choices by their position, or by their own value if they are a rating."""
    choices = trial.prompt.choices
    is_rating = set(choices) == {str(number + 1) for number in range(len(choices))}
    return tuple(
        Choice(answer=answer, number=int(answer) if is_rating else position, words=words)
        for position, (answer, words) in enumerate(choices.items(), start=1)
    )


def _replace_folder(target: Path, files: dict[str, Callable[[], bytes]]) -> None:
    """Write the files in the order of their random names, and give them all the same time."""
    now = time.time()
    try:
        with TemporaryDirectory(prefix=".stepeval-", dir=target.parent) as temporary:
            site = Path(temporary, target.name)
            (site / "audio").mkdir(parents=True)
            for name, content in sorted(files.items()):
                (site / name).write_bytes(content())
                os.utime(site / name, (now, now))
            if target.exists():
                shutil.rmtree(target)
            site.rename(target)
    except OSError as error:
        raise IncompleteError(
            f"Could not write {target}: {error.strerror}. Free some space, or choose another "
            "place, then run the same command again."
        ) from error
