"""Objective measures of a clip. A measure is one file and one line here."""

from collections.abc import Callable
from pkgutil import resolve_name

from stepeval_ext.core.measures import Measure, MeasureSpec

MEASURES = {
    "aesthetics": "aesthetics:Aesthetics",
    "audibility": "audibility:Audibility",
    "distortions": "distortions:Distortions",
    "emotion_similarity": "emotions:EmotionSimilarity",
    "log_spectral_distance": "distortions:LogSpectralDistance",
    "songeval": "songeval:SongEval",
    "disfluency": "sentences:Disfluency",
    "sentence_similarity": "sentences:SentenceSimilarity",
    "signal_faith": "preservation:SignalPreservation",
    "transcript": "transcripts:Transcriber",
    "voice_similarity": "voices:VoiceSimilarity",
    "word_error": "word_error:WordError",
}


def make_measure(spec: MeasureSpec) -> Measure:
    """Build the measure without loading its model. Raises InputError if an extra is missing."""
    build: Callable[[MeasureSpec], Measure] = resolve_name(f"{__name__}.{MEASURES[spec.kind]}")
    return build(spec)
