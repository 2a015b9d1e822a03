import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from bidsconn.stats import PermutationTest, holm, permutation_test, significant


def test_holm_equals_statsmodels_and_skips_missing_values():
    p = np.random.default_rng(0).random(12) ** 4
    corrected = holm(np.r_[np.nan, p])
    np.testing.assert_allclose(corrected[1:], multipletests(p, method="holm")[1])
    assert np.isnan(corrected[0])


def test_one_in_twenty_is_significant_and_no_test_is_not():
    assert significant([0.05, 0.0501, np.nan]).tolist() == [True, False, False]
    assert not significant(None)


def test_the_record_counts_one_or_both_sides():
    values = [-3, 1, 2, -4, 0]
    assert PermutationTest.of(values).p == pytest.approx(4 / 5)
    assert PermutationTest.of(values, two_sided=True).p == pytest.approx(2 / 5)
    assert PermutationTest.of(values).null == -0.25
    assert PermutationTest.of([np.nan, 1, 2]).p is None


def test_stopping_spares_draws_and_keeps_the_answers_of_all_draws():
    rng = np.random.default_rng(0)
    null, spent = rng.normal(size=(999, 2000)), np.zeros(2000)
    observed = np.r_[np.nan, 30, rng.normal(size=1998)]

    def draw(some, tests):
        spent[tests] += len(null[some])
        return null[some][:, tests]

    test, full = permutation_test(observed, draw, 999), PermutationTest.of(np.r_[[observed], null])
    assert np.isnan(test.p[0]) and spent[:2].tolist() == [0, 100]
    assert spent.mean() < 200
    assert (significant(test.p) != significant(full.p)).sum() <= 1
