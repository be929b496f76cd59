"""What an editor must not gain by. The ranking of damage is tested through the task."""

import numpy as np
import pytest

from stepeval_ext.measures.preservation import Preservation, preservation
from tests.support.edits import RATE, muted

TIME = np.arange(2 * RATE) / RATE
NOISE = np.random.default_rng(0).normal(size=len(TIME))


def sound_of(samples):
    return samples[:, None].astype(np.float32), RATE


def faith(original, edited, edit_type):
    return preservation(sound_of(original), sound_of(edited), edit_type).faith


def bursts(background):
    """Four bursts of noise, with only `background` between them."""
    return NOISE * np.where(TIME % 0.5 > 0.2, 0.05, background)


@pytest.mark.parametrize("edit_type", ["delete", "replace"])
@pytest.mark.parametrize("background", [0, 1e-4])
def test_a_cut_off_end_is_no_removal_where_the_pauses_are_silent(edit_type, background):
    original = bursts(background)
    assert faith(original, original[: RATE * 3 // 2], edit_type) == pytest.approx(0.75, abs=0.05)


def test_a_muted_end_is_no_removal_unless_the_background_stays():
    original = bursts(1e-4)
    assert faith(original, muted(original, 25), "delete") == pytest.approx(0.75, abs=0.05)
    assert faith(original, np.where(TIME < 1.5, original, 1e-4 * NOISE), "delete") > 0.99


@pytest.mark.parametrize("samples", [2, 300, 700])
def test_a_clip_too_short_to_hear_counts_as_silent(samples):
    whole, click = sound_of(0.05 * NOISE), sound_of(0.05 * NOISE[:samples])
    assert preservation(whole, click, "delete") == Preservation(0, unchanged=False, silent=True)
    assert preservation(click, whole, "delete").faith < 0.05
