"""The measures of one process. Their models stay loaded for as long as memory allows."""

import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace

from stepeval_ext.core.errors import StepevalError
from stepeval_ext.core.measures import Measure, MeasureInputs, MeasureSpec, MeasureValue
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.scheduling.memory import spare_bytes
from stepeval_ext.engine.workers.worker import lacks_memory
from stepeval_ext.io.audio import ClipChangedError
from stepeval_ext.measures import make_measure

CLIP_CHANGED, COULD_NOT_MEASURE = "the clip changed during the run", "could not be measured"
# Enough for Whisper's largest model. A full GPU raises an error, but a full machine kills the run.
_BYTES_FOR_A_MODEL = 8 * 10**9

KeptMeasure = Callable[[MeasureSpec], Measure]
"""Gives measures that the caller keeps, with their models loaded."""


class LoadedMeasures:
    def __init__(self, kept: KeptMeasure | None = None, memory_gb: float | None = None) -> None:
        self._kept, self._memory_gb = kept, memory_gb
        self._measures: dict[MeasureSpec, Measure] = {}
        self._with_model: set[MeasureSpec] = set()
        self._fitting_sizes: dict[MeasureSpec, int] = {}

    def get(self, spec: MeasureSpec) -> Measure:
        if spec not in self._measures:
            measure = (self._kept or make_measure)(spec)
            # Two tasks may use one model with different options.
            if spec.options and not self._kept and hasattr(measure, "shared_model"):
                measure.shared_model = vars(self.get(_model_of(spec)))["shared_model"]
            self._measures[spec] = measure
        return self._measures[spec]

    def compute(
        self, spec: MeasureSpec, batch: Sequence[MeasureInputs]
    ) -> list[MeasureValue | Failure]:
        """Return each result. A batch that fails is halved, to find a bad clip or fit in memory."""
        if len(batch) > self._fitting_sizes.get(spec, len(batch)):
            return self._in_halves(spec, batch)
        if not isinstance(result := self._attempt(spec, batch), Failure):
            return result
        if len(batch) == 1:
            return [result]
        results = self._in_halves(spec, batch)
        if lacks_memory(result.detail) and not any(isinstance(r, Failure) for r in results):
            self._fitting_sizes.setdefault(spec, (len(batch) + 1) // 2)
        return results

    def free(self, keep: MeasureSpec | None = None) -> None:
        """Free the models, except that of `keep`. They are loaded again when they are needed."""
        if others := self._with_model - {keep and _model_of(keep)}:
            self._with_model -= others
            self._measures = {s: m for s, m in self._measures.items() if _model_of(s) not in others}
            free_gpu_memory()

    def _in_halves(
        self, spec: MeasureSpec, batch: Sequence[MeasureInputs]
    ) -> list[MeasureValue | Failure]:
        half = len(batch) // 2
        return self.compute(spec, batch[:half]) + self.compute(spec, batch[half:])

    def _attempt(
        self, spec: MeasureSpec, batch: Sequence[MeasureInputs]
    ) -> list[MeasureValue] | Failure:
        if spec.model and not self._kept and _model_of(spec) not in self._with_model:
            if self._with_model and spare_bytes(self._memory_gb) < _BYTES_FOR_A_MODEL:
                self.free()
            self._with_model.add(_model_of(spec))
        try:
            with redirect_stdout(sys.stderr):
                return list(self.get(spec).compute(batch))
        except Exception as error:  # a model may raise anything; the clip is listed
            detail = f"{type(error).__name__}: {error}"
            if not (lacks_memory(detail) and self._with_model - {_model_of(spec)}):
                if isinstance(error, StepevalError):
                    raise
                cause = CLIP_CHANGED if isinstance(error, ClipChangedError) else COULD_NOT_MEASURE
                return Failure("service", cause, detail)
        self.free(keep=spec)
        return self._attempt(spec, batch)


def _model_of(spec: MeasureSpec) -> MeasureSpec:
    return replace(spec, options=())


def free_gpu_memory() -> None:
    """Release the memory of a model that was dropped. The next may be in another process."""
    if torch := sys.modules.get("torch"):
        gc.collect()
        torch.cuda.empty_cache()
