import numpy as np
import pytest
from scipy.stats import binom, binomtest

from stepeval_ext.stats.agreement import (
    cohen_kappa,
    krippendorff_alpha,
    pairwise_agreement,
    proportion_ci,
)
from stepeval_ext.stats.biases import (
    LexicalObservation,
    excess_disagreement,
    lexical_bias,
    permutation_p_value,
)
from tests.support.audits import intervals_cover, words_result


def test_kappa_and_its_error_are_the_textbook_ones():
    pairs = ["yy"] * 20 + ["yn"] * 5 + ["ny"] * 10 + ["nn"] * 15
    score = cohen_kappa(*zip(*pairs, strict=True), range(50))
    assert score.value == pytest.approx((0.7 - 0.5) / (1 - 0.5))
    # Fleiss, Cohen and Everitt's large-sample formula gives 0.127, with n for n - 1.
    assert score.stderr == pytest.approx(0.127 * np.sqrt(50 / 49), abs=1e-4)


def test_kappa_is_undefined_with_one_label_and_unsure_after_a_few_agreements():
    assert cohen_kappa("aaa", "aaa", range(3)) is None
    perfect = cohen_kappa("aabbaabb", "aabbaabb", range(8))
    assert (perfect.value, perfect.high) == (1, 1)
    assert perfect.low < 0.3


def test_alpha_is_the_textbook_one_with_any_number_of_raters():
    # Krippendorff's example of four observers and twelve units, with missing values.
    ratings = "111 2232 3333 3333 2222 1234 4444 1121 2222 555 11 3".split()
    assert krippendorff_alpha(ratings, range(12)).value == pytest.approx(0.743, abs=5e-4)
    assert krippendorff_alpha(ratings, range(12), True).value == pytest.approx(0.849, abs=5e-4)
    assert pairwise_agreement(ratings, range(12)).value == pytest.approx(100 * 9 / 11)


def test_the_error_of_alpha_is_that_of_kappa_for_two_raters():
    pairs = ["yy"] * 200 + ["yn", "ny"] * 40 + ["nn"] * 60
    alpha = krippendorff_alpha(pairs, range(340))
    kappa = cohen_kappa(*zip(*pairs, strict=True), range(340))
    assert (alpha.value, alpha.stderr) == pytest.approx((kappa.value, kappa.stderr), rel=0.005)


def test_agreement_needs_two_raters_of_a_clip_and_alpha_two_labels():
    assert pairwise_agreement(["a", "b"], range(2)) is None
    assert krippendorff_alpha(["a", "b"], range(2)) is None
    assert krippendorff_alpha(["aa", "aaa", "b"], range(3)) is None


@pytest.mark.parametrize("hits", [0, 3, 400, 1000])
def test_a_proportion_of_independent_clips_has_the_exact_interval(hits):
    score, exact = (
        proportion_ci([n < hits for n in range(1000)], range(1000)),
        binomtest(hits, 1000),
    )
    assert [score.low, score.high] == pytest.approx(100 * np.array(exact.proportion_ci()), abs=0.02)


def test_copies_of_a_text_do_not_narrow_a_proportion():
    hits = [n < 15 for n in range(20)]
    assert proportion_ci(hits * 10, [*range(20)] * 10).low == pytest.approx(
        proportion_ci(hits, range(20)).low
    )


def test_intervals_hold_the_truth_when_texts_differ_in_difficulty():
    random = np.random.default_rng(0)
    runs = [intervals_cover(random, speakers=2) for _ in range(40)]
    for name in runs[0]:
        assert sum(run[name] for run in runs) >= 35, name


def test_an_altered_copy_is_the_odd_one_out_a_third_of_the_time_by_chance():
    triples = ["abb"] * 25 + ["bab"] * 20 + ["bba"] * 15 + ["abc", "aaa"] * 30
    p = permutation_p_value(excess_disagreement(triples))
    assert p == pytest.approx(binom.sf(24, 60, 1 / 3), abs=0.01)


def test_the_words_probe_tells_a_bias_from_noise():
    random = np.random.default_rng(0)
    assert "found" not in [words_result(random, noise=0.3, bias=0) for _ in range(10)]
    assert {words_result(random, noise=0.3, bias=0.5) for _ in range(5)} == {"found"}


def test_mistaking_one_voice_for_another_is_no_lexical_bias():
    observations = [
        LexicalObservation("angry", words, ["happy"], n) for n, words in enumerate(["happy"] * 30)
    ]
    assert lexical_bias(observations) is None
    observations += [LexicalObservation("angry", "sad", ["happy"], -n) for n in range(1, 11)]
    bias = lexical_bias(observations)
    assert (bias.with_words, bias.without_words, bias.effect.value, bias.p) == (50, 50, 0, 1)


def test_one_text_in_many_voices_counts_once():
    observations = [
        LexicalObservation("angry", words, [words], words) for words in ("happy", "sad")
    ] * 50
    assert lexical_bias(observations).p == pytest.approx(0.25, abs=0.01)
