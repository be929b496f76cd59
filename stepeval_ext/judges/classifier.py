"""A judge that runs an audio classifier on this machine, and matches its labels by name."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Action, Answer, CallError, JudgeIdentity, Question
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import ClipChangedError, clip_bytes, mono
from stepeval_ext.io.console import format_list
from stepeval_ext.judges import local
from stepeval_ext.judges.options import identity_options, refuse_unknown
from stepeval_ext.services import classifier_models
from stepeval_ext.services.classifier_models import Classifier, Scores
from stepeval_ext.services.local_models import find_model

DEFAULT_MODEL = "emotion2vec/emotion2vec_plus_large"
BATCH_SIZE = 8
_MIN_SECONDS = 0.25  # a model's convolutions fail on a shorter input
_NO_LABEL = "None"
_LABELS_SHOWN = 12
# Each line has one emotion's names in public classifiers. The first is how a reply spells it.
_EMOTION_NAMES = (
    "neutral natural neu 中立 中性",
    "happy happiness hap 开心 高兴",
    "sad sadness 难过 悲伤 伤心",
    "angry anger ang 生气 愤怒",
    "fear fearful afraid fea 恐惧 害怕",
    "surprised surprise sur 吃惊 惊讶",
    "disgusted disgust dis 厌恶",
    "excited excitement exc",
    "frustrated frustration fru",
    "bored boredom",
    "calm",
    "contempt",
)
_EMOTIONS = {name: line.split()[0] for line in _EMOTION_NAMES for name in line.split()}


class ClassifierJudge:
    remote = False
    max_calls = 2 * BATCH_SIZE  # the next batch gathers while one runs

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        refuse_unknown(settings, ["labels"])
        self._renamed = _renamed_labels(settings.judge_options.get("labels", {}))
        self._cache_dir = settings.cache_dir
        name = settings.judge_model or DEFAULT_MODEL
        self._model = find_model("judge_model", name, settings.cache_dir)
        self.models = (self._model,)
        self.identity = JudgeIdentity(
            "classifier", self._model.name, options=identity_options(settings), deterministic=True
        )
        self._waiting: list[Clip] = []
        self._ready: dict[Clip, Scores] = {}

    def view(self, question: Question) -> Question:
        """Also raise if the model has no label for the right answer: it would always be wrong."""
        needed = [question.target] if question.target else question.choices
        if not any(_find(label, needed) for label in self._labels.values()):
            raise InputError(
                f"{self._model} has no label for {' or '.join(needed) or 'an open question'}, only "
                f"{format_list(list(self._labels), _LABELS_SHOWN)}. If one means the same, give "
                'judge_options={"labels": {"ITS_LABEL": "THE_TASKS_LABEL"}}. Otherwise leave '
                "those rows out, or use another judge."
            )
        return replace(question.as_parts_only(), parts=tuple(question.clips[-1:]))

    def check(self) -> None:
        """Loads no weights, as the system may still need the GPU."""
        classifier_models.require_packages(self._model)

    async def answer(self, question: Question) -> Answer:
        self._waiting.append(clip := question.clips[-1])
        scores = await local.run_model("classifier", lambda: self._scores(clip))
        if not scores or any(map(math.isnan, scores.values())):
            raise CallError(Action.FAIL_CLIP, "the classifier gave no scores", clip.path.name)
        best = max(scores, key=scores.__getitem__)
        label = self._renamed.get(best, best)
        # A label that the task does not offer is still a verdict, and a wrong one.
        reply = _find(label, question.choices) or _find(label, [*_EMOTIONS.values()]) or _NO_LABEL
        return Answer(reply, self.identity.model)

    async def close(self) -> None:
        """Keep the model for the next round of questions. It is freed with the judge."""

    @cached_property
    def _labels(self) -> dict[str, str]:
        """Each of the model's labels, and what it stands for."""
        labels = classifier_models.read_labels(self._model)
        for name in sorted(self._renamed.keys() - set(labels)):
            raise InputError(
                f"judge_options renames '{name}', which is no label of {self._model}. "
                + suggest(name, labels)
            )
        return {label: self._renamed.get(label, label) for label in labels}

    @cached_property
    def _classifier(self) -> Classifier:
        classifier = classifier_models.load_classifier(self._model)
        local.check_unchanged(self.models, self._cache_dir)
        return classifier

    def _scores(self, clip: Clip) -> Scores:
        """Return one clip's scores. Those of the clips that wait behind it are computed with it."""
        self._waiting.remove(clip)
        if clip not in self._ready and (others := self._waiting[: BATCH_SIZE - 1]):
            # If the batch fails, this clip goes alone, so that no clip fails because of another.
            with suppress(local.TooLongError, ClipChangedError, RuntimeError, MemoryError):
                self._classify([clip, *(each for each in others if each not in self._ready)])
        if clip not in self._ready:
            self._classify([clip])
        return self._ready.pop(clip)

    def _classify(self, clips: Sequence[Clip]) -> None:
        classifier, sounds = self._classifier, []
        for clip in clips:
            local.check_duration(clip, classifier.max_seconds)
            sound = mono(clip_bytes(clip), classifier.rate)
            missing = round(_MIN_SECONDS * classifier.rate) - len(sound)
            sounds.append(np.pad(sound, (0, max(0, missing))))
        self._ready |= zip(clips, classifier.scores(sounds), strict=True)


def _renamed_labels(given: object) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(
            'In judge_options, write labels as {"labels": {"ITS_LABEL": "THE_TASKS_LABEL"}}.'
        )
    return {str(name): str(meaning) for name, meaning in given.items()}


def _find(label: str, choices: Sequence[str]) -> str | None:
    """Return the choice that has this label's name, or else another name for the same emotion."""
    words = _words(label)
    emotions = {_EMOTIONS[word] for word in words if word in _EMOTIONS}
    same_name = (choice for choice in choices if _words(choice)[0] in words)
    same_emotion = (choice for choice in choices if _EMOTIONS.get(_words(choice)[0]) in emotions)
    return next(same_name, None) or next(same_emotion, None)


@lru_cache(maxsize=4096)
def _words(label: str) -> list[str]:
    """Split a label such as 生气/angry into its names, without case and punctuation."""
    return [re.sub(r"[\W_]+", "", part.lower()) for part in label.split("/")]
