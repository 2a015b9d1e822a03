import numpy as np
import pytest
from scipy import stats

from bidsconn.stats import fdr, max_statistic_p, permutation_p, tail_p


def test_a_permutation_p_counts_ties_and_the_observation():
    assert permutation_p(3, [1, 2, 3, 4]) == pytest.approx(3 / 5)
    assert permutation_p(0.1 + 0.2, [0.3] * 9) == 1
    assert permutation_p(5, [1, np.nan, 2, 3]) == pytest.approx(2 / 5)
    assert np.isnan(permutation_p(np.nan, [1, 2]))


def test_a_p_of_exactly_one_in_twenty_is_not_below_it():
    for draws in (19, 99, 199, 999):
        observed = draws - (draws + 1) // 20 + 0.5
        assert permutation_p(observed, np.arange(draws)) == 0.05


def test_fdr_equals_scipy_and_skips_missing_values():
    p = np.random.default_rng(0).random(50) ** 3
    q = fdr(np.r_[np.nan, p].reshape(3, 17)).ravel()
    np.testing.assert_allclose(q[1:], stats.false_discovery_control(p))
    assert np.isnan(q[0])


def test_max_statistic_p_counts_the_maxima():
    p = max_statistic_p([0.5, 2.5, 9, np.nan], [1, 2, 3])
    np.testing.assert_allclose(p, [1, 0.5, 0.25, np.nan])


@pytest.mark.parametrize("law", [stats.norm(), stats.chi2(3), stats.halfnorm()])
def test_the_tail_reaches_below_the_count_and_errs_on_the_safe_side(law):
    null = law.rvs((999, 400), random_state=0)
    p = tail_p(np.full(400, law.isf(1e-5)), null)
    assert 1e-5 < np.median(p) < 1e-3


def test_a_constant_null_gets_no_fitted_tail():
    assert tail_p(1.0, np.zeros(99)) == pytest.approx(0.01)
