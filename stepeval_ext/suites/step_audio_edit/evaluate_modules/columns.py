"""Scoring verdicts that come as columns, the way `evaluate` passes them."""

from collections.abc import Sequence

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Failure, Outcome
from stepeval_ext.stats.aggregate import flat_scores, score_all
from stepeval_ext.suites.step_audio_edit import upstream
from stepeval_ext.suites.step_audio_edit.scoring import builtin_criterion

CITATION = """\
@misc{yan2025stepaudioeditx,
  title={Step-Audio-EditX Technical Report},
  author={Yan, Chao and others},
  year={2025},
  eprint={2511.03601},
  archivePrefix={arXiv}
}
"""
OPTIONAL_COLUMNS = """
Optional, each a list with an entry for every prediction:
    speakers: the paper averages within each speaker first.
    texts: errors are clustered on these. Without them, rows count as independent.
    langs: adds a score for each language.
    iterations: adds a score for each iteration; the headline is then the last one's.
A prediction of None is left out, and lowers `coverage`.
"""

Column = Sequence[object] | None


def score_columns(
    subset: str,
    predictions: Sequence[object],
    labels: Column = None,
    speakers: Column = None,
    texts: Column = None,
    langs: Column = None,
    iterations: Column = None,
) -> dict[str, float | None]:
    """Return the subset's scores, the coverage and the failure rate, by name.

    Args:
        subset: Selects the metric: `emotion` for labels, or `paralinguistic` for ratings.
        predictions: The judge's verdicts.
        labels: The targets, or the tags. `OPTIONAL_COLUMNS` describes the other arguments.
    """

    def column(name: str, values: Column) -> list[str]:
        if values is not None and len(values) != len(predictions):
            raise InputError(
                f"There are {len(predictions)} predictions but {len(values)} {name}. "
                "Give one for each."
            )
        return [""] * len(predictions) if values is None else [str(v).strip() for v in values]

    if not predictions:
        raise InputError("There are no predictions. Give at least one.")
    given = zip(
        column("texts", texts),
        column("langs", langs),
        column("speakers", speakers),
        [label.lower() for label in column("labels", labels)],
        strict=True,
    )
    items = [Item(str(number), *fields) for number, fields in enumerate(given)]
    criterion = builtin_criterion(subset, sorted({item.label for item in items} - {""}))
    labels_of = upstream.benchmark_subset(item.label for item in items)
    metrics = [criterion.metric, upstream.UPSTREAM_ACCURACY]
    outcomes = []
    for item, written, n in zip(items, predictions, column("iterations", iterations), strict=True):
        iteration = int(n) if n else None
        # pandas writes None as NaN, which is not equal to itself.
        if written in (None, "") or written != written:
            outcomes.append(Outcome(item.id, iteration, failure=Failure("service", "no verdict")))
            continue
        value = criterion.parse_saved(str(written))
        if value is None:
            raise InputError(
                f"Prediction {item.id} is {written!r}, which is not a verdict. "
                "Give None where the judge gave none."
            )
        values = {criterion.metric.name: criterion.value(item, value)}
        if labels_of and upstream.keeps_saved_label(labels_of, str(written)):
            values[upstream.UPSTREAM_ACCURACY.name] = values[criterion.metric.name]
        outcomes.append(Outcome(item.id, iteration, values=values))
    return flat_scores(score_all(metrics, items, outcomes), outcomes)
