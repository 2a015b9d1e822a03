"""Permutation tests of all edges, beside nilearn."""

import numpy as np
from nilearn.mass_univariate import permuted_ols

from benchmarks.timing import Row, show, timed
from bidsconn_plugins.association.effects import associate

PEOPLE, REGIONS, PERMUTATIONS = 56, 400, 999


def rows():
    # In groups of one size, Welch's t is Student's. With an effect, no draw is spared.
    groups = np.arange(PEOPLE) % 2.0
    edges = np.random.default_rng(0).normal(size=(PEOPLE, REGIONS * (REGIONS - 1) // 2))
    edges[:, :50] += 2 * groups[:, None]
    associate(edges[:, :3], groups)
    ours, seconds = timed(lambda: associate(edges, groups, kind="edge", permutations=PERMUTATIONS))
    theirs, peer_seconds = timed(
        lambda: permuted_ols(groups[:, None], edges, n_perm=PERMUTATIONS, random_state=0)
    )
    assert ours.tests.maxima.shape[1] == theirs["h0_max_t"].size
    np.testing.assert_allclose(ours.tests["t"], theirs["t"], atol=1e-8)
    yield Row(
        f"Group difference in all edges, {PEOPLE} people, {REGIONS} regions",
        seconds,
        "nilearn",
        peer_seconds,
        note="`permuted_ols`; 999 permutations of the maximum t; equal t. Ours adds 999 sign "
        "flips, intervals and NBS",
    )


if __name__ == "__main__":
    show(rows())
