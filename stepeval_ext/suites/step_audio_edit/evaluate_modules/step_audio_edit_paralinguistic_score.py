"""The benchmark's paralinguistic score, for `evaluate.load`."""

from typing import Any

import datasets
import evaluate

from stepeval_ext.suites.step_audio_edit.evaluate_modules.columns import (
    CITATION,
    OPTIONAL_COLUMNS,
    score_columns,
)


class StepAudioEditParalinguisticScore(evaluate.Metric):  # type: ignore[misc]
    def _info(self) -> Any:
        return evaluate.MetricInfo(
            description="The mean of each speaker's ratings from 1 to 3, averaged over speakers, "
            "as in the Step-Audio-Edit benchmark.",
            citation=CITATION,
            inputs_description="predictions: the judge's ratings.\n"
            "tags: optional, the tag of each row; errors are estimated within each."
            + OPTIONAL_COLUMNS,
            features=datasets.Features({"predictions": datasets.Value("float64")}),
        )

    def _compute(
        self, predictions: list[float | None], tags: list[str] | None = None, **columns: Any
    ) -> dict[str, float | None]:
        return score_columns("paralinguistic", predictions, tags, **columns)
