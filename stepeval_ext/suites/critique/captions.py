"""How near a judge's description comes to the expected one."""

from collections.abc import Sequence

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.measures import LocalModel, MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import ScoringContext
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.common.criteria import chosen_model
from stepeval_ext.suites.critique.dataset import expected_of
from stepeval_ext.suites.critique.expectations import words
from stepeval_ext.suites.critique.ngram_metrics import CiderD, rouge_l
from stepeval_ext.suites.critique.prompts import DESCRIPTIONS
from stepeval_ext.suites.critique.questions import language
from stepeval_ext.suites.critique.settings import CritiqueSettings

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FENSE_ENCODER = "sentence-transformers/paraphrase-TinyBERT-L6-v2"
"""Part of FENSE's definition, so no setting changes it."""
_DISFLUENT_OVER, _LEFT_IF_DISFLUENT = 0.9, 0.1
# The lowest and highest value of each kind, and the settings that choose its models.
_KINDS = {
    "cider_d": (0, 10, ()),
    "rouge_l": (0, 1, ()),
    "similarity": (-1, 1, ("caption_model",)),
    "fense": (-1, 1, ("fluency_model",)),
}


class Captions:
    """The caption metrics of a task. Their names are a side and a kind: `difference_rouge_l`."""

    def __init__(self, items: Sequence[Item], settings: CritiqueSettings) -> None:
        """`items` are all the manifest's, so that a row's value is the same under --limit."""
        english = all(language(item) == "English" for item in items)
        default = ENGLISH_ENCODER if english else MULTILINGUAL_ENCODER
        encoder = chosen_model(settings, "caption_model", default)
        self.options = {"caption_model": encoder.name}
        self._specs = {"similarity": MeasureSpec("sentence_similarity", encoder)}
        if settings.fluency_model:
            detector = _detector(settings, english)
            self.options["fluency_model"] = detector.name
            self._specs |= {
                "fense": MeasureSpec(
                    "sentence_similarity", LocalModel("FENSE's encoder", FENSE_ENCODER)
                ),
                "disfluency": MeasureSpec("disfluency", detector),
            }
        self._cider = {
            side: CiderD([[tokens] for item in items if (tokens := words(_expected(item, side)))])
            for side in DESCRIPTIONS
        }
        self.metrics = {
            f"{side}_{kind}": Metric(
                f"{side}_{kind}", True, low, high, 0, options=("critique_form", *models)
            )
            for side in DESCRIPTIONS
            for kind, (low, high, models) in _KINDS.items()
            if set(models) <= self.options.keys()
        }

    @property
    def measures(self) -> tuple[MeasureSpec, ...]:
        return tuple(self._specs.values())

    def value(self, name: str, item: Item, steps: dict[str, str], scoring: ScoringContext) -> float:
        side, _, kind = name.partition("_")
        heard, expected = steps[side], _expected(item, side)
        if not (tokens := words(heard)):
            return 0.0
        if kind == "cider_d":
            return self._cider[side](tokens, [words(expected)])
        if kind == "rouge_l":
            return rouge_l(tokens, [words(expected)])

        def reading(spec: str, *parts: str) -> float:
            asked = MeasureRequest(f"{side}_{spec}", self._specs[spec], parts, 0.5)
            return float(scoring.measure(asked))

        disfluent = kind == "fense" and reading("disfluency", heard) > _DISFLUENT_OVER
        return reading(kind, heard, expected) * (_LEFT_IF_DISFLUENT if disfluent else 1)


def _expected(item: Item, side: str) -> str:
    return str(getattr(expected_of(item), side))


def _detector(settings: CritiqueSettings, english: bool) -> LocalModel:
    if not english:
        raise InputError("FENSE is for English captions, and some are not. Unset fluency_model.")
    if not (settings.fluency_model and settings.fluency_model.is_file()):
        raise InputError(
            f"fluency_model={settings.fluency_model} is not a file. Give the path of FENSE's "
            "echecker_clotho_audiocaps_base.ckpt."
        )
    return find_model("fluency_model", str(settings.fluency_model), settings.cache_dir)
