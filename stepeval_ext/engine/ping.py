"""Tries a judge's address, key and model for free, before hours go into clips or measures."""

import asyncio

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.judging import Action, CallError, ServiceJudge
from stepeval_ext.engine.scheduling.blocking import run_blocking
from stepeval_ext.io.console import warn

_ATTEMPTS, _PAUSE_SECONDS, _TIMEOUT_SECONDS = 3, 1.0, 30.0


def require_service(judge: ServiceJudge) -> None:
    """Raise if the judge's service would answer no question."""
    error = run_blocking(_ping(judge))
    if error is None:
        return
    if error.action is Action.STOP_BAD_INPUT:
        raise InputError(f"{error}.")
    if error.action is Action.STOP:
        raise IncompleteError(f"The judge cannot be asked, {error}.")
    raise IncompleteError(
        f"The judge's service is not answering: {error}. Check the network and the address. To "
        "make clips without a judge, add --predict_only."
    )


async def _ping(judge: ServiceJudge) -> CallError | None:
    try:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await asyncio.wait_for(judge.ping(), _TIMEOUT_SECONDS)
                break
            except asyncio.TimeoutError:  # a busy server may still answer questions
                warn(
                    f"{judge.identity.endpoint} gave no reply in {_TIMEOUT_SECONDS:g} s. Unless it "
                    "is busy, stop the run and check the address and any proxy."
                )
                break
            except CallError as error:
                if error.action is not Action.RETRY or attempt == _ATTEMPTS:
                    return error
                await asyncio.sleep(_PAUSE_SECONDS)
    finally:
        await judge.close()
    return None
