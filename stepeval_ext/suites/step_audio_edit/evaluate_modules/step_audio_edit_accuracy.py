"""The benchmark's accuracy, for `evaluate.load`."""

from typing import Any

import datasets
import evaluate

from stepeval_ext.suites.step_audio_edit.evaluate_modules.columns import (
    CITATION,
    OPTIONAL_COLUMNS,
    score_columns,
)


class StepAudioEditAccuracy(evaluate.Metric):  # type: ignore[misc]
    def _info(self) -> Any:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="Percent of clips heard as their target, averaged over labels, then over "
            "speakers, as in the Step-Audio-Edit benchmark.",
            citation=CITATION,
            inputs_description="predictions: the judge's labels.\nreferences: the target labels."
            + OPTIONAL_COLUMNS,
            features=datasets.Features({"predictions": text, "references": text}),
        )

    def add_batch(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> None:
        """Replace None with "", since `evaluate` rejects a text column that starts with None."""
        labels = ["" if label is None else label for label in predictions]
        super().add_batch(predictions=labels, references=references, **kwargs)

    def _compute(
        self, predictions: list[str | None], references: list[str], **columns: Any
    ) -> dict[str, float | None]:
        return score_columns("emotion", predictions, references, **columns)
