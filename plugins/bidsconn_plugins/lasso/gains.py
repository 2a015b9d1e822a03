"""Tests how far structural predictors beat each control, against spatial surrogates of SC."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bidsconn import Context, Regions, to_edges, to_matrix
from bidsconn.stats import PermutationTest
from bidsconn.stats.descriptive import coarse, rank
from bidsconn.stats.geometry import Geometry
from bidsconn.stats.permutation import lone_tests
from bidsconn.stats.spatial import Surrogates, flips
from bidsconn_plugins.lasso import Options
from bidsconn_plugins.lasso.regression import sparse_penalties, support_r_squared
from bidsconn_plugins.lasso.variants import LassoFit, control_ranks, random_keys

TEST_PREDICTORS = 16  # at most, for the plain lasso at the penalty that the tests use
CENTRING_DRAWS = 19
DRAWS_PER_TASK = 25
# Regions that touch are nearer than their centres say, and are seldom non-structural. So a lead
# over that control's null under this may be due to their shapes.
SHAPE_MARGIN = 0.02


def gain_tests(
    fit: LassoFit,
    regions: Regions,
    *,
    permutations: int = Options.permutations,
    test_regions: int = Options.test_regions,
    context: Context | None = None,
) -> dict[str, PermutationTest]:
    """Test, one-sided, the structural lasso's gain in mean test R² over each control.

    The null refits on supports that have as many edges of each length as the real one, chosen by
    Moran spectral randomisation of SC's ranks.

    Parameters
    ----------
    fit : LassoFit
        From `variants.structural_lasso` or `variants.pooled_lasso`.
    regions : Regions
        Without their coordinates, the gains have no p-values.
    permutations : int
        The most surrogates to draw.
    test_regions : int
        The most regions, drawn at random, that a gain is averaged over.
    context : Context, optional
        The random seed and the workers.

    Returns
    -------
    dict of PermutationTest
        By control: ``nonstructural``, ``random`` and, given coordinates, ``nearest``.
    """
    context = context or Context()
    shuffled = context.rng("lasso", "regions").permutation(len(regions))
    varies = fit.test.diagonal()[shuffled] > 0
    targets = shuffled[varies][:test_regions]
    penalties = sparse_penalties(fit.train, targets, fit.penalties[targets], TEST_PREDICTORS)
    ranks = control_ranks(random_keys(len(regions), fit.tested, context), regions.distances)
    scorer = _Scorer(fit.train, fit.test, targets, penalties, ranks)
    controls = ["nonstructural", *ranks]

    support = fit.structure.support[0]
    real = to_matrix(support)[targets]
    observed = scorer.gains([real])[0]
    geometry = Geometry.of(regions)
    if geometry is None:
        return dict(zip(controls, map(PermutationTest.untested, observed), strict=True))

    surrogate = _surrogate_masks(support, fit.structure.weight[0], geometry, targets)
    rng = context.rng("lasso", "gains")
    null_signs = flips(len(regions), permutations, rng)
    centring_signs = flips(len(regions), CENTRING_DRAWS, rng)
    offsets = _null_offsets(scorer, real, [*map(surrogate, centring_signs)], geometry)

    def draw(some: slice) -> np.ndarray:
        signs = null_signs[some]
        tasks = np.split(signs, range(DRAWS_PER_TASK, len(signs), DRAWS_PER_TASK))
        parts = context.map(lambda rows: scorer.gains([*map(surrogate, rows)]), tasks, threads=True)
        return np.vstack(parts) + offsets

    margins = [SHAPE_MARGIN if control == "nonstructural" else 0.0 for control in controls]
    tests = lone_tests(observed, draw, permutations, tie=margins)
    return dict(zip(controls, tests, strict=True))


def _surrogate_masks(
    support: np.ndarray, weight: np.ndarray, geometry: Geometry, targets: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a row of `flips` to the (n_targets, n_regions) mask of a surrogate support.

    In each bin of lengths, it has as many edges as the real one: those that the surrogate ranks
    highest. Only bins that offer a choice, and touch a target, are drawn.
    """
    numbers = to_matrix(np.arange(len(support)), -1)[targets]
    touches = np.isin(np.arange(len(support)), numbers)
    groups = [
        bins[support[bins].any(axis=1) & ~support[bins].all(axis=1) & touches[bins].any(axis=1)]
        for bins in geometry.length_bins
    ]
    cuts = [(np.arange(len(bins)), -support[bins].sum(axis=1)) for bins in groups]
    # The support leads the ranks, so that the flip which changes nothing gives it back.
    ranks = rank(rank(coarse(weight)) + len(support) * support)
    surrogates = Surrogates(ranks, geometry, np.concatenate(groups, axis=None))

    def mask(signs: np.ndarray) -> np.ndarray:
        drawn = np.append(support, False)  # the last stands for the diagonal
        parts = np.split(surrogates.edges(signs), [groups[0].size])
        for bins, cut, part in zip(groups, cuts, parts, strict=True):
            keys = part.reshape(bins.shape)
            drawn[bins] = keys >= np.sort(keys)[cut][:, None]
        return drawn[numbers]

    return mask


@dataclass(frozen=True)
class _Scorer:
    """Scores supports on some `targets`, at penalties that owe nothing to SC."""

    train: np.ndarray
    test: np.ndarray
    targets: np.ndarray
    penalties: np.ndarray
    control_ranks: dict[str, np.ndarray]

    def gains(self, supports: list[np.ndarray]) -> np.ndarray:
        """The (n_supports, n_controls) gains of (n_targets, n_regions) masks."""
        masks = np.stack(supports, axis=1)
        degrees = masks.sum(axis=2, keepdims=True)
        matched = [ranks[self.targets, None] < degrees for ranks in self.control_ranks.values()]
        structural = self._mean_r2(masks)
        return np.transpose([structural - self._mean_r2(control) for control in (~masks, *matched)])

    def _mean_r2(self, masks: np.ndarray) -> np.ndarray:
        r2 = support_r_squared(self.train, self.test, self.targets, self.penalties, masks)
        return r2.mean(axis=0)


def _null_offsets(
    scorer: _Scorer, support: np.ndarray, surrogates: list[np.ndarray], geometry: Geometry
) -> np.ndarray:
    """What to add to the null distribution of each gain.

    Real SC favours a region's nearest neighbours more than their lengths say, and those predict
    well even in series that follow distance alone: that lead is added. A size-matched control
    must also really be beaten, so its null may not centre below 0.
    """
    by_distance = geometry.correlation(to_edges(scorer.train))
    gains = replace(scorer, train=by_distance, test=by_distance).gains([support, *surrogates])
    offsets = np.maximum(gains[0] - gains[1:].mean(axis=0), 0)
    centres = scorer.gains(surrogates).mean(axis=0)
    offsets[1:] = np.maximum(offsets[1:], -centres[1:])
    return offsets
