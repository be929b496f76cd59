"""A free judge that uses pitch, pace, brightness and voicing. It is too weak to rank systems."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stepeval_ext.core.judging import Action, Answer, CallError, JudgeIdentity, Question
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import clip_bytes, mono
from stepeval_ext.io.console import format_list
from stepeval_ext.judges.acoustic_features import (
    FEATURES,
    RATE,
    Floats,
    analyse,
    features,
    longest_steady_seconds,
)

MODEL = "prototypes-1"
"""Stored answers are keyed on this, so any change to how the judge decides needs a new one."""
FITTED = Path(__file__).with_name("acoustic.json")

# Labels that the fitted recordings lack: a fitted label, and shifts in standard deviations.
_DERIVED_LABELS: dict[str, tuple[str, dict[str, float]]] = {
    "natural": ("neutral", {}),
    "normal": ("neutral", {"pitch": 1.5}),
    "surprised": ("happy", {"pitch": 1.5, "pitch_range": 1.5}),
    "child": ("neutral", {"pitch": 4, "brightness": 1, "pace": 1}),
    "exaggerated": ("neutral", {"pitch": 2, "pitch_range": 2, "pitch_speed": 1, "dynamics": 1}),
    "recite": ("neutral", {"pitch": 1.5, "pace": -2}),
    "generous": ("neutral", {"pitch": 1, "brightness": 3}),
    "act_coy": ("neutral", {"pitch": 3, "pace": -1, "brightness": -1}),
    "older": ("neutral", {"pace": -1.5, "voiced": -1}),
    "whisper": ("neutral", {"voiced": -6}),
}
_RATINGS = ("1", "2", "3")
_MIN_STEADY_SECONDS = (0.25, 0.35)  # for ratings 2 and 3


@dataclass(frozen=True)
class Prototypes:
    """The typical features of each label, and how clips spread around them."""

    centres: dict[str, Floats]
    covariance: Floats

    @classmethod
    def load(cls) -> "Prototypes":
        fitted = json.loads(FITTED.read_bytes())
        covariance = np.array(fitted["covariance"])
        centres = {label: np.array(centre) for label, centre in fitted["centres"].items()}
        for label, (base, shifts) in _DERIVED_LABELS.items():
            shift = np.array([shifts.get(name, 0) for name in FEATURES])
            centres[label] = centres[base] + shift * np.sqrt(covariance.diagonal())
        return cls(centres, covariance)

    def nearest(self, values: Floats, labels: tuple[str, ...]) -> str:
        """Return the label whose centre has the smallest Mahalanobis distance."""
        known = ~np.isnan(values)
        precision = np.linalg.inv(self.covariance[np.ix_(known, known)])
        offsets = {label: (values - self.centres[label])[known] for label in labels}
        return min(labels, key=lambda label: float(offsets[label] @ precision @ offsets[label]))


class AcousticJudge:
    remote = False
    identity = JudgeIdentity("acoustic", MODEL)

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        self._prototypes = Prototypes.load()

    def view(self, question: Question) -> Question:
        # A prompt can reveal the target, as the paralinguistic one does.
        return replace(question, parts=tuple(question.clips), wants_json=False, schema=None)

    def check(self) -> None:
        """Do nothing: it needs no key and no model."""

    async def answer(self, question: Question) -> Answer:
        unknown = [label for label in question.choices if label not in self._prototypes.centres]
        if not question.choices or (unknown and question.choices != _RATINGS):
            raise CallError(
                Action.STOP_BAD_INPUT,
                "the acoustic judge cannot answer this",
                f"it has no model of {format_list(unknown) or 'open questions'}. Use judge=gemini",
            )
        frames = analyse(mono(clip_bytes(question.clips[-1]), RATE))
        if question.choices == _RATINGS:
            steady = longest_steady_seconds(frames)
            return Answer(_RATINGS[sum(steady >= limit for limit in _MIN_STEADY_SECONDS)], MODEL)
        return Answer(self._prototypes.nearest(features(frames), question.choices), MODEL)

    async def close(self) -> None:
        """Do nothing: it has no connection."""
