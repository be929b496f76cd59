"""The metrics that compare a judge's description with the expected caption."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from rapidfuzz.distance import LCSseq

from stepeval_ext.sdk import (
    InputError,
    Item,
    LocalModel,
    MeasureRequest,
    MeasureSpec,
    ScoringContext,
    find_model,
)
from stepeval_ext.suites.common.criteria import choose_model, quality_metric
from stepeval_ext.suites.critique.dataset import item_expectation, reply_language
from stepeval_ext.suites.critique.expectations import words
from stepeval_ext.suites.critique.prompts import DESCRIPTIONS
from stepeval_ext.suites.critique.settings import CritiqueSettings

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FENSE_ENCODER = "sentence-transformers/paraphrase-TinyBERT-L6-v2"
"""Part of FENSE's definition, so no setting changes it."""
_DISFLUENCY_THRESHOLD = 0.9
_DISFLUENCY_FACTOR = 0.1
# The lowest and highest value of each kind, and the settings that choose its models.
_KINDS = {
    "cider_d": (0, 10, ()),
    "rouge_l": (0, 1, ()),
    "similarity": (-1, 1, ("caption_model",)),
    "fense": (-1, 1, ("fluency_model",)),
}
_NGRAM_SIZES = (1, 2, 3, 4)
_CIDER_SIGMA = 6
_ROUGE_BETA = 1.2

Tokens = Sequence[str]
_Ngram = tuple[str, ...]


class CaptionMetrics:
    """A task's caption metrics. Each is named by a step and a kind, as in `difference_rouge_l`."""

    def __init__(self, items: Sequence[Item], settings: CritiqueSettings) -> None:
        """Pass all of the manifest's items, so that `--limit` does not change a row's value."""
        english = all(reply_language(item) == "English" for item in items)
        default = ENGLISH_ENCODER if english else MULTILINGUAL_ENCODER
        encoder = choose_model(settings, "caption_model", default)
        self.options = {"caption_model": encoder.name}
        self._specs = {"similarity": MeasureSpec("sentence_similarity", encoder)}
        if settings.fluency_model:
            detector = _disfluency_detector(settings, english)
            fense_encoder = LocalModel("FENSE's encoder", FENSE_ENCODER)
            self.options["fluency_model"] = detector.name
            self._specs["fense"] = MeasureSpec("sentence_similarity", fense_encoder)
            self._specs["disfluency"] = MeasureSpec("disfluency", detector)
        self.measures = tuple(self._specs.values())
        self._cider = {
            step: CiderD([[tokens] for item in items if (tokens := words(_expected(item, step)))])
            for step in DESCRIPTIONS
        }
        self.metrics = {
            f"{step}_{kind}": quality_metric(f"{step}_{kind}", low, high, "critique_form", *models)
            for step in DESCRIPTIONS
            for kind, (low, high, models) in _KINDS.items()
            if set(models) <= self.options.keys()
        }

    def value(
        self, name: str, item: Item, steps: Mapping[str, str], scoring: ScoringContext
    ) -> float:
        """Return the value of the metric `name`, given the text of each step of the critique."""
        step, _, kind = name.partition("_")
        description, expected = steps[step], _expected(item, step)
        if not (tokens := words(description)):
            return 0.0
        if kind == "cider_d":
            return self._cider[step](tokens, [words(expected)])
        if kind == "rouge_l":
            return rouge_l(tokens, [words(expected)])

        def measure(key: str, *texts: str) -> float:
            request = MeasureRequest(f"{step}_{key}", self._specs[key], texts, placeholder=0.5)
            return float(scoring.measure(request))

        disfluent = kind == "fense" and measure("disfluency", description) > _DISFLUENCY_THRESHOLD
        return measure(kind, description, expected) * (_DISFLUENCY_FACTOR if disfluent else 1)


def _expected(item: Item, step: str) -> str:
    return str(getattr(item_expectation(item), step))


def _disfluency_detector(settings: CritiqueSettings, english: bool) -> LocalModel:
    if not english:
        raise InputError("FENSE is for English captions, and some are not. Unset fluency_model.")
    if not (settings.fluency_model and settings.fluency_model.is_file()):
        raise InputError(
            f"fluency_model={settings.fluency_model} is not a file. Give the path of FENSE's "
            "echecker_clotho_audiocaps_base.ckpt."
        )
    return find_model("fluency_model", str(settings.fluency_model), settings.cache_dir)


class CiderD:
    """CIDEr-D (Vedantam et al., 2015), from 0 to 10."""

    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        """Count n-grams in the references of every row. One that all rows have gets no weight."""
        self._rows = len(references)
        self._document_frequency = Counter(
            ngram
            for row in references
            for ngram in {
                ngram for tokens in row for n in _NGRAM_SIZES for ngram in _ngrams(tokens, n)
            }
        )

    def __call__(self, candidate: Tokens, references: Sequence[Tokens]) -> float:
        total = sum(
            math.exp(-((len(candidate) - len(reference)) ** 2) / (2 * _CIDER_SIGMA**2))
            * _clipped_cosine(self._weighted(candidate, n), self._weighted(reference, n))
            for reference in references
            for n in _NGRAM_SIZES
        )
        return min(10.0, 10 * total / len(_NGRAM_SIZES) / len(references))

    def _weighted(self, tokens: Tokens, n: int) -> dict[_Ngram, float]:
        return {
            ngram: count * math.log(self._rows / max(1, self._document_frequency[ngram]))
            for ngram, count in _ngrams(tokens, n).items()
        }


def rouge_l(candidate: Tokens, references: Sequence[Tokens]) -> float:
    """Return ROUGE-L (Lin, 2004), from 0 to 1, with the best precision and the best recall."""
    common = [LCSseq.similarity(candidate, reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(candidate)
    recall = max(n / len(tokens) for n, tokens in zip(common, references, strict=True) if n)
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


def _ngrams(tokens: Tokens, n: int) -> Counter[_Ngram]:
    return Counter(tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1))


def _clipped_cosine(candidate: dict[_Ngram, float], reference: dict[_Ngram, float]) -> float:
    shared = sum(
        min(candidate.get(ngram, 0), weight) * weight for ngram, weight in reference.items()
    )
    return shared and shared / (math.hypot(*candidate.values()) * math.hypot(*reference.values()))
