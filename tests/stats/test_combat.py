import numpy as np
import pytest

from bidsconn.stats import Design
from bidsconn.stats.combat import combat


@pytest.fixture
def study():
    """Three sites that shift and scale 40 features, all of which grow with age."""
    rng = np.random.default_rng(0)
    sites = np.repeat([0, 1, 2], [60, 90, 50])
    age = rng.normal(size=200) + sites
    noise = rng.normal(size=(200, 40)) * (1 + sites[:, None])
    return noise + 3 * rng.normal(size=(3, 40))[sites] + age[:, None], Design(200, age, sites=sites)


def test_sites_are_levelled_and_covariates_kept(study):
    values, design = study
    left = combat(values, design) - design.covariates
    by_site = [left[design.sites == site] for site in range(3)]
    assert np.ptp([part.mean(axis=0) for part in by_site], axis=0).mean() < 0.3
    assert np.ptp([part.std(axis=0).mean() for part in by_site]) < 0.1
    assert abs(np.corrcoef(left.mean(axis=1), design.covariates[:, 0])[0, 1]) < 0.15


def test_held_out_people_do_not_enter_the_fit(study):
    values, design = study
    train = np.arange(200) % 4 > 0
    spoilt = values.copy()
    spoilt[0] += 100
    harmonised = combat(values, design, train)
    np.testing.assert_allclose(combat(spoilt, design, train)[1:], harmonised[1:])
    np.testing.assert_allclose(combat(values[train], design.take(train)), harmonised[train])


def test_an_unseen_site_and_a_lone_site_are_unchanged(study):
    values, design = study
    unseen = design.sites == 2
    np.testing.assert_array_equal(combat(values, design, ~unseen)[unseen], values[unseen])
    np.testing.assert_array_equal(combat(values, design, unseen), values)


def test_gaps_constants_and_a_site_of_one_are_safe(study):
    values, design = study
    values[:, 0], values[:, 1], values[::7, 2], values[:60, 3] = 5, np.nan, np.nan, np.nan
    sites = np.r_[9, design.sites[1:]]
    harmonised = combat(values, Design(200, design.covariates, sites=sites))
    np.testing.assert_array_equal(np.isfinite(harmonised), np.isfinite(values))
    np.testing.assert_allclose(harmonised[:, 0], 5)
