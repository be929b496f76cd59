"""`stepeval judge`, which replaces the benchmark's gemini_infer.py."""

from pathlib import Path
from typing import Annotated, TypeVar

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import settings_from, with_judge_flags
from stepeval_ext.core.errors import InputError
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.io.console import pluralize, printable, warn
from stepeval_ext.judges import make_judge
from stepeval_ext.report.tables import failure_lines
from stepeval_ext.stats.aggregate import clip_rates
from stepeval_ext.stats.completeness import all_rows_failed
from stepeval_ext.suites.step_audio_edit.judged_jsonl.judging import judge_manifest

T = TypeVar("T")
_UPSTREAM_DEFAULT_PROMPTS = Path("gemini_prompt.json")


@with_judge_flags
def judge(
    file: Annotated[Path | None, typer.Argument(help="JSONL rows with an audio_path.")] = None,
    subset: Annotated[
        str | None,
        typer.Argument(help="emotion, style or paralinguistic. Default: the rows' task."),
    ] = None,
    key: Annotated[str | None, typer.Argument(help="Default, and safer: GEMINI_API_KEY.")] = None,
    input_jsonl: Annotated[Path | None, option("input_jsonl", "The same as FILE.")] = None,
    task_type: Annotated[str | None, option("task_type", "The same as SUBSET.")] = None,
    api_key: Annotated[str | None, option("api_key", "The same as KEY.")] = None,
    prompt_file: Annotated[
        Path | None, option("prompt_file", "Default: ./gemini_prompt.json, else the benchmark's.")
    ] = None,
    output: Annotated[Path | None, option("output", "Default: NAME_gemini.jsonl.")] = None,
    mix_judges: Annotated[
        bool, option("mix_judges", "Fill the gaps in a file that upstream's script wrote.")
    ] = False,
    allow_missing: Annotated[bool, option("allow_missing", "Count absent clips as wrong.")] = False,
    as_json: JsonFlag = False,
    **judge_flags: object,
) -> None:
    """Judge each row of NAME.jsonl, and write the verdicts to NAME_gemini.jsonl.

    A judged row also gets judge, answered_by, judge_reply, endpoint_sha256, audio_sha256 and
    prompt_sha256. It is not sent again while these match. A verdict that no longer matches moves to
    NAME_gemini.jsonl.replaced. Verdicts from upstream's script are never overwritten.
    """
    manifest = _either(file, input_jsonl, "input_jsonl")
    if manifest is None:
        raise InputError("Give the rows to judge: stepeval judge NAME.jsonl emotion")
    settings = settings_from(allow_missing=allow_missing, **judge_flags)
    chosen_judge = make_judge(settings, _either(key, api_key, "api_key"))
    if chosen_judge is None:
        raise InputError("The judge is set to skip, which leaves nothing to do. Give --judge.")
    if prompt_file is None and _UPSTREAM_DEFAULT_PROMPTS.is_file():
        prompt_file = _UPSTREAM_DEFAULT_PROMPTS
    subset = _either(subset, task_type, "task_type")
    output = output or manifest.parent / f"{manifest.stem}_gemini.jsonl"
    with Evaluation(settings) as evaluation:
        outcomes = judge_manifest(
            manifest, subset, output, prompt_file, mix_judges, chosen_judge, settings, evaluation
        )

    for line in failure_lines(str(manifest), outcomes):
        warn(line)
    verdicts = sum(outcome.failure is None for outcome in outcomes)
    left_out = sum(not outcome.covered for outcome in outcomes)
    stopped = f"The run stopped, {evaluation.stop_reason}. " if evaluation.stop_reason else ""
    incomplete = (
        f"{stopped}There is no verdict for {pluralize(left_out, 'row')}; each has its cause in "
        "'error'. Run the same command again to ask only for those."
    )
    document = {
        "output": str(output),
        "rows": len(outcomes),
        "verdicts": verdicts,
        **clip_rates(outcomes),
        "calls": evaluation.spending.answers,
        "usd": evaluation.spending.usd,
    }
    text = printable(f"{verdicts:,} of {pluralize(len(outcomes), 'row')} judged: {output}")
    finish(document, text, as_json, incomplete if left_out else all_rows_failed(outcomes))


def _either(by_position: T | None, by_flag: T | None, flag: str) -> T | None:
    if None not in (by_position, by_flag) and by_position != by_flag:
        raise InputError(f"--{flag} is also given by position. Use flags or positions, not both.")
    return by_flag if by_position is None else by_position
