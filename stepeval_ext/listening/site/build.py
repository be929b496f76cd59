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

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip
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
from stepeval_ext.listening.site import sound
from stepeval_ext.listening.site.manifest import (
    MANIFEST_FILE,
    Choice,
    Manifest,
    Screen,
    encode_manifest,
)
from stepeval_ext.listening.site.sheets import questions_csv, trials_csv

TRIALS_PER_CHECK = 10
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
    manifest = Manifest(
        id=secrets.token_hex(8),
        consent=consent,
        screens=dict(sorted(site.screens.items())),
        headphones=headphones,
        headphones_example=site.add_noises(_EXAMPLE_POSITION) if checks else None,
        groups=tuple(sorted(groups)),
        trials_per_listener=key.trials_per_listener,
    )
    files = {file.name: file.read_bytes for file in _PAGE.iterdir()} | site.audio
    files[MANIFEST_FILE] = lambda: encode_manifest(manifest)
    files["trials.csv"] = lambda: trials_csv(manifest)
    files["questions.csv"] = lambda: questions_csv(manifest)
    _replace_folder(target, files)
    return tuple(site.checks)


def _groups(key: Key) -> Iterator[Sequence[Trial]]:
    """Split each language's trials at random into groups that add up to a listener's share."""
    size = math.ceil(
        key.trials_per_listener / math.ceil(key.trials_per_listener / TRIALS_PER_CHECK)
    )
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
        self._unused_ids = (i for i in iter(new_trial_id, None) if i not in self._clips)

    def add_group(self, trials: Sequence[Trial], checks: bool) -> tuple[str, ...]:
        self.screens |= {trial.id: self._screen(trial) for trial in trials}
        ids = [trial.id for trial in trials]
        return tuple(sorted([*ids, self._add_attention_check(trials[0].lang)] if checks else ids))

    def _add_attention_check(self, lang: str) -> str:
        """Add a copy of a trial. It differs from the trial only in its sound."""
        trials = [trial for trial in self._trials if trial.lang == lang]
        long_enough = [
            trial
            for trial in trials
            if min(clip.seconds for clip in self._clips[trial.id]) >= sound.BEEPS_SECONDS
        ]
        trial = _RANDOM.choice(long_enough or trials)
        if len(trial.runs) == 2:
            side = _RANDOM.randrange(2)
            answer, beeps = "ab"[side], (0, sound.MAX_BEEPS) if side else (sound.MAX_BEEPS, 0)
            return self._add_check(self._screen(trial, beeps), "attention", answer)
        choice = _RANDOM.choice([c for c in _choices(trial) if c.number <= sound.MAX_BEEPS])
        return self._add_check(self._screen(trial, [choice.number]), "attention", choice.answer)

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
            audio=tuple(self._add_clip(clip, self._format, count) for clip, count in clips),
            reference=self._add_clip(reference, self._reference_format) if reference else None,
            question=trial.prompt.question,
            text=trial.prompt.text,
            choices=_choices(trial),
        )

    def _add_clip(self, clip: Clip, format: sound.Format, beeps: int | None = None) -> str:
        def encode() -> bytes:
            samples = format.load(clip)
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
