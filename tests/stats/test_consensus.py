import numpy as np
import pytest

from bidsconn import Skip, to_edges, to_matrix
from bidsconn.stats import Design
from bidsconn.stats import consensus as module
from bidsconn.stats.consensus import (
    consensus,
    consensus_strengths,
    scaled_residuals,
    strengths,
    strongest,
)
from bidsconn.stats.masking import own_mask_sums

RNG = np.random.default_rng(0)
SC = RNG.random((9, 45)) * (RNG.random((9, 45)) < 0.5)
FC = RNG.normal(size=(9, 45))
GROUPS = [np.arange(4), np.arange(2, 9)]


def test_the_support_is_what_half_of_the_group_has():
    shared = consensus(SC, GROUPS, density=1)
    for support, group in zip(shared.support, GROUPS, strict=True):
        assert np.array_equal(support, 2 * (SC[group] > 0).sum(axis=0) >= len(group))
    assert not shared.capped


def test_a_dense_support_keeps_its_strongest_edges_and_their_ties():
    shared = consensus(SC + 1, GROUPS[:1], density=0.2)
    assert shared.capped
    assert set(np.flatnonzero(shared.support[0])) == set(np.argsort(SC[:4].sum(axis=0))[-9:])
    assert consensus(np.ones((9, 45)), GROUPS).support.all()


def test_negative_weights_are_refused():
    with pytest.raises(Skip, match="negative"):
        consensus(-SC, GROUPS)


@pytest.mark.parametrize("block", [20, 2**22])
def test_sums_equal_those_of_the_matrices(block, monkeypatch):
    monkeypatch.setattr(module, "BLOCK_VALUES", block)
    masks = consensus(SC, GROUPS).support
    monkeypatch.setattr(module, "PEOPLE_AT_ONCE", min(block // 5, 256))
    monkeypatch.setattr("bidsconn.stats.blocks.BLOCK_VALUES", block)
    assert np.allclose(strengths(SC), [to_matrix(edges).sum(axis=0) for edges in SC])
    expected = [
        [to_matrix(np.abs(edges) * support).sum(axis=0) for edges in FC] for support in masks
    ]
    assert np.allclose(consensus_strengths(SC, FC, GROUPS), expected)
    assert not consensus_strengths(0 * SC, FC, GROUPS).any()


def test_a_curved_design_removes_a_parabola_and_leaves_indicators_alone():
    age, sex = RNG.uniform(20, 60, 9), np.arange(9) % 2
    design = Design(9, np.c_[age, sex]).with_squares()
    scaled = scaled_residuals(np.c_[1e6 + age**2, FC[:, 0]], design)
    assert design.dof == 5
    assert np.allclose(scaled.std(axis=0), [0, 1])


@pytest.mark.parametrize("times", [1, 10])  # few orders are summed pair by pair
def test_own_mask_sums_permute_the_residuals_before_masking(times):
    rng = np.random.default_rng(0)
    present, fc = rng.random((12, 5)) < 0.5, rng.normal(size=(12, 5))
    design, order = Design(12, rng.normal(size=12)), rng.permutation(12)
    residuals = design.residualize(np.abs(fc))
    permuted = np.abs(fc) - residuals + residuals[order]
    sums = own_mask_sums(present, fc, design, np.array([np.arange(12), order] * times))[-2:]
    np.testing.assert_allclose(sums, (present * np.array([np.abs(fc), permuted])).sum(axis=2))


def test_thinning_keeps_ties_and_if_asked_negative_weights():
    matrix = to_matrix(np.array([2.0, -1, -1, -3, 1, -4]))
    assert list(to_edges(strongest(matrix, 0.5))) == [2, 0, 0, 0, 1, 0]
    assert list(to_edges(strongest(matrix, 0.5, keep_negative=True))) == [2, -1, -1, 0, 1, 0]
