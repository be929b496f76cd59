"""`stepeval calibrate`: fit the weights of `edit_score` and `faith_score` to human ratings."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.files import user_path
from stepeval_ext.listening.key import ANSWERS_FILE, ANSWERS_FOLDER, KEY_FILE
from stepeval_ext.report.formats import Block, Table, as_terminal
from stepeval_ext.report.runs import read_run

if TYPE_CHECKING:
    from stepeval_ext.suites.critique.judge_training.calibration import WeightsFit


def calibrate(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Records of audio_edit_critique, or their folders."),
    ],
    ratings: Annotated[
        list[Path],
        option(
            "ratings",
            "A listening test, or CSV or JSONL: id, system, effectiveness, preservation. "
            "May be repeated.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file of weights to write.")
    ] = Path("critique_weights.json"),
    scale: Annotated[str, typer.Option(help="The worst and the best rating.")] = "1:5",
    as_json: JsonFlag = False,
) -> None:
    """Fit the weights of edit_score and faith_score to human ratings.

    Each score is fitted to all the caption metrics, by least squares with a slight ridge. The
    correlations come from five folds, split by source clip. The file holds the fit to all rows.
    For a listening test, use `listen make --kind mos --aspect effectiveness`, or preservation.
    """
    from stepeval_ext.suites.critique.judge_training import calibration
    from stepeval_ext.suites.critique.judge_training.ratings import read_ratings
    from stepeval_ext.suites.critique.scoring import WEIGHTS
    from stepeval_ext.suites.critique.weights import Calibration

    output, ratings = user_path(output), [user_path(path) for path in ratings]
    results = calibration.critique_results([read_run(path) for path in runs])
    rated = read_ratings(ratings, results, scale)
    inputs = [*ratings, *(result.run.path for result in results)]
    inputs += [file for path in ratings if path.is_dir() for file in _test_files(path)]
    if output.is_dir() or (output.exists() and any(map(output.samefile, inputs))):
        raise InputError(f"-o {output} is a folder or one of the inputs. Name a new file.")
    for result in results:
        for warning in result.warnings():
            warn(warning)
    fits = {score: calibration.fit_weights(score, results, rated[score]) for score in rated}
    options = results[0].task.signature.metric_options
    weights = Calibration(
        scores={score: each.formula for score, each in fits.items()},
        fitted_with={key: value for key, value in options.items() if key != WEIGHTS},
    )
    weights.write(output)
    document = {
        "file": str(output),
        "signature": weights.name,
        "scores": {score: asdict(each) for score, each in fits.items()},
    }
    blocks = [block for score, each in fits.items() for block in _blocks(score, each)]
    setting = shlex.quote(f"{WEIGHTS}={output}")
    blocks.append(f"Wrote {weights.name}. To use it, add to --metadata: {setting}")
    finish(document, as_terminal(blocks), as_json, incomplete=None)


def _test_files(folder: Path) -> list[Path]:
    return [folder / KEY_FILE, *folder.glob(ANSWERS_FILE), *folder.glob(f"{ANSWERS_FOLDER}/*")]


def _blocks(score: str, fit: "WeightsFit") -> Iterator[Block]:
    rows = [["score", "linear, by clip", "rank, by clip", "linear, by system", "rank, by system"]]
    for name, agreement in fit.agreement.items():
        rows.append([f"{name}, held out" if name == "calibrated" else name])
        for each in (agreement.by_clip, agreement.by_system):
            rows[-1] += [f"{each.linear:.3f}", f"{each.rank:.3f}"] if each else ["n/a"] * 2
    yield Table(
        f"{score} against ratings: {pluralize(fit.clips, 'clip')} from "
        f"{pluralize(fit.sources, 'source clip')} and {pluralize(fit.systems, 'system')}",
        rows,
    )
    terms = " ".join(f"{weight:+g} {name}" for name, weight in fit.formula.weights.items())
    yield f"{score} = sigmoid({fit.formula.bias:g} {terms})"
    if alpha := fit.listeners_alpha:
        yield (
            f"Krippendorff's alpha among listeners is {alpha.value:.2f}, on the "
            f"{pluralize(alpha.clips, 'clip')} with several ratings."
        )
    if fit.left_out:
        yield f"Left out, with no critique or no commonality: {pluralize(fit.left_out, 'clip')}."
    if any(agreement.by_system is None for agreement in fit.agreement.values()):
        yield "A correlation by system needs three systems or more, whose scores differ."
