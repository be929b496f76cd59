"""`stepeval estimate`."""

from dataclasses import asdict
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.core.errors import InputError
from stepeval_ext.engine.cost import ASSUMED_SECONDS, CostEstimate, GenerationEstimate
from stepeval_ext.harness.launch import dry_run_lm_eval
from stepeval_ext.io.console import pluralize, printable
from stepeval_ext.services import quotas


def estimate(
    context: typer.Context,
    calls_per_minute: Annotated[
        float, option("calls_per_minute", "Your quota, for the time. Default: 1000.")
    ] = 1000,
    as_json: JsonFlag = False,
) -> None:
    """Count the calls, dollars and time that a run still needs. It needs no key.

    Give the arguments that you would give lm_eval, such as --tasks, --model_args, --metadata,
    --config and --limit. Without --model_args, it assumes that no clip is made yet.
    """
    if not calls_per_minute > 0:
        raise InputError(f"--calls_per_minute is {calls_per_minute:g}. Give a number above 0.")
    judging: CostEstimate
    generation: GenerationEstimate
    judging, generation = dry_run_lm_eval("estimate", context.args)
    minutes = judging.calls / calls_per_minute
    lines = [str(judging)]
    if judging.calls:
        lines.append(
            f"That is about {judging.usage.total:,} tokens, and {minutes:,.1f} minutes at "
            f"{calls_per_minute:,g} calls a minute (--calls_per_minute)."
        )
    free, tier_1, speech = (
        quotas.days_for(judging.gemini_calls, quotas.FREE_CALLS_A_DAY),
        quotas.days_for(judging.gemini_calls, quotas.TIER_1_CALLS_A_DAY),
        quotas.days_for(generation.gemini_calls, quotas.SPEECH_CALLS_A_DAY),
    )
    if judging.gemini_calls:
        lines.append(
            f"Within Gemini's usual quotas, it takes {pluralize(free, 'day')} on the free tier "
            f"({quotas.FREE_CALLS_A_DAY} calls a day), and {pluralize(tier_1, 'day')} on Tier 1 "
            f"({quotas.TIER_1_CALLS_A_DAY:,} a day)."
        )
        if (capped := (judging.usd or 0) / quotas.TIER_1_USD_A_MINUTE) > max(minutes, 10):
            lines.append(f"Tier 1's cap on spending slows the calls to {capped:,.0f} minutes.")
    if generation.clips:
        lines.append(f"{generation} Each is assumed to last {ASSUMED_SECONDS} s.")
    if speech:
        lines.append(
            f"Gemini's speech models usually allow {quotas.SPEECH_CALLS_A_DAY} calls a day on "
            f"Tier 1, so the clips take {pluralize(speech, 'day')}."
        )
    dollars = {
        "usd": judging.usd,
        "usd_low": judging.usd_range[0],
        "usd_high": judging.usd_range[1],
    }
    document = {
        "calls": judging.calls,
        "stored": judging.stored,
        **{
            name: None if judging.usd is None else (usd or 0) + (generation.usd or 0)
            for name, usd in dollars.items()
        },
        "clips_to_make": generation.clips,
        "unpriced_characters": generation.characters if generation.usd is None else 0,
        "seconds": 60 * minutes,
        "days_free_tier": free or None,
        "days_tier_1": max(tier_1, speech) or None,
        **asdict(judging.usage),
        "judges": judging.judges,
        "prices": judging.prices,
    }
    finish(document, printable("\n".join(lines)), as_json, incomplete=None)
