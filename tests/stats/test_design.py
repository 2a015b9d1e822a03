import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidsconn import Skip
from bidsconn.stats import Design, permutation_p


def random_design(seed, n=30):
    rng = np.random.default_rng(seed)
    families = np.sort(rng.integers(0, 20, n))
    return Design(n, rng.normal(size=(n, 2)), sites=families % 3, families=families)


def test_residuals_equal_least_squares():
    design, values = random_design(0), np.random.default_rng(1).normal(size=(30, 4))
    full = np.c_[np.ones(30), design.sites == 1, design.sites == 2, design.covariates]
    expected = values - full @ np.linalg.lstsq(full, values)[0]
    np.testing.assert_allclose(design.residualize(values), expected, atol=1e-12)
    np.testing.assert_allclose(design.adjust(values, np.arange(30)), expected, atol=1e-12)
    assert design.dof == 25


def test_collinear_and_constant_covariates_cost_no_degree_of_freedom():
    age = np.arange(10.0)
    assert Design(10, np.c_[age, 2 * age, np.ones(10)]).dof == 8


def test_adjusting_never_looks_at_held_out_values():
    design, values = random_design(2), np.random.default_rng(3).normal(size=(30, 3))
    train, changed = np.arange(22), values.copy()
    changed[22:] += 100
    np.testing.assert_allclose(
        design.adjust(values, train)[:22], design.adjust(changed, train)[:22]
    )


@given(st.integers(0, 1000))
def test_permutations_stay_within_sites_and_move_families_whole(seed):
    design = random_design(seed)
    sizes = np.bincount(design.families)[design.families]
    for order in design.permutations(5, np.random.default_rng(seed)):
        assert sorted(order) == list(range(30))
        assert (design.sites[order] == design.sites).all()
        assert (sizes[order] == sizes).all()
        assert len(set(zip(design.families, design.families[order], strict=True))) == len(
            set(design.families)
        )


@given(st.integers(0, 1000))
def test_folds_and_splits_keep_families_whole(seed):
    design, rng = random_design(seed), np.random.default_rng(seed)
    folds = design.folds(4, rng)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(30))
    for train, test in [*folds, design.split(0.25, rng)]:
        assert len(test) and not set(design.families[train]) & set(design.families[test])


def test_folds_spread_labels_evenly():
    labels = np.arange(40) < 10
    folds = Design(40).folds(5, np.random.default_rng(0), labels)
    assert [labels[test].sum() for _, test in folds] == [2] * 5


def test_too_few_people_to_split_is_a_skip():
    with pytest.raises(Skip, match="3 people cannot be split into 5"):
        Design(3).folds(5, np.random.default_rng(0))


@pytest.mark.parametrize("related", [False, True])
def test_exchangeable_rows_are_orthonormal_and_free_of_the_covariates(related):
    design = random_design(4)
    design = design if related else Design(30, design.covariates, sites=design.sites)
    rotation, blocks = design.exchangeable()
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(blocks.n), atol=1e-10)
    np.testing.assert_allclose(rotation.T @ design.matrix, 0, atol=1e-10)
    assert related or blocks.n == design.dof


@pytest.mark.parametrize("twins", [False, True])
def test_a_kernel_test_in_the_residual_subspace_keeps_its_level(twins):
    rng, rejections, families = np.random.default_rng(0), 0, np.arange(24) // (1 + twins)
    for _ in range(200):
        covariates = rng.normal(size=(24, 3))
        x, y = (
            covariates @ rng.normal(size=(3, 80)) + noise[0] + 2 * noise[1][families]
            for noise in rng.normal(size=(2, 2, 24, 80))
        )
        rotation, blocks = Design(24, covariates, families=families).exchangeable()
        k, m = ((rotation.T @ v) @ (rotation.T @ v).T for v in (x, y))
        null = [(k * m[np.ix_(o, o)]).sum() for o in blocks.permutations(39, rng)]
        rejections += permutation_p((k * m).sum(), null) <= 0.05
    assert rejections <= 18


def test_a_large_cohort_of_families_is_rotated_and_permuted_in_little_memory():
    rng, n = np.random.default_rng(0), 20_000
    design = Design(n, rng.normal(size=n), families=rng.integers(n, size=n) % (n // 2 + 7))
    tracemalloc.start()
    rows, order = design.rotate(design.covariates), design.permutations(1, rng)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8 and rows.shape == (design.rotated.n, 1) and np.allclose(rows, 0)
    pairs = np.unique(np.c_[design.families, design.families[order]], axis=0)
    assert len(pairs) == design.families.max() + 1
