"""Objective measures of a clip. A measure is one file and one line here, or an entry point."""

from collections.abc import Callable
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.measures import Measure, MeasureSpec
from stepeval_ext.core.plugins import load_plugin, plugin_error

ENTRY_POINTS = "stepeval.measures"
MEASURES = {
    "aesthetics": "aesthetics:Aesthetics",
    "audibility": "audibility:Audibility",
    "distortions": "distortions:Distortions",
    "dnsmos": "dnsmos:Dnsmos",
    "emotion_label": "emotions:EmotionLabel",
    "emotion_similarity": "emotions:EmotionSimilarity",
    "level": "level:Level",
    "log_spectral_distance": "distortions:LogSpectralDistance",
    "pitch": "pitch:Pitch",
    "songeval": "songeval:SongEval",
    "disfluency": "sentences:Disfluency",
    "sentence_similarity": "sentences:SentenceSimilarity",
    "signal_faith": "preservation:SignalPreservation",
    "token_error": "word_error:TokenError",
    "transcript": "transcripts:Transcriber",
    "utmos": "utmos:Utmos",
    "voice_similarity": "voices:VoiceSimilarity",
    "word_error": "word_error:WordError",
}


def make_measure(spec: MeasureSpec) -> Measure:
    """Build the measure without loading its model. Raises InputError if an extra is missing."""
    build: Callable[[MeasureSpec], Measure] = (
        resolve_name(f"{__name__}.{MEASURES[spec.kind]}")
        if spec.kind in MEASURES
        else _installed(spec.kind)
    )
    return build(spec)


def _installed(kind: str) -> Any:
    points = entry_points(group=ENTRY_POINTS)
    if kind not in points.names:
        raise InputError(
            f"Unknown measure '{kind}'. {suggest(kind, [*MEASURES, *points.names])} If it is "
            "another package's, install that"
        )
    # Stored values are keyed on the name, so it must stand for one measure.
    first, *others = points.select(name=kind)
    if others:
        raise plugin_error(others[0], f"{first.value} has the same name")
    return load_plugin(first)
