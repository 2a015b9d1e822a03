"""The two tests: SC against relabelled FC, and a person's own SC against other people's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn import Context, Regions, to_edges
from bidsconn.stats import Design, permutation_p
from bidsconn.stats.spatial import DistanceTrend, relabellings
from bidsconn.stats.surrogates import Surrogates

BATCH_EDGES = 2**21


@dataclass(frozen=True)
class Test:
    """A statistic and its draws by chance."""

    observed: float
    draws: np.ndarray

    @property
    def null(self) -> float:
        """The mean by chance."""
        return float(self.draws.mean())

    @property
    def p(self) -> float:
        """The one-sided p-value."""
        return float(permutation_p(self.observed, self.draws))


def relabelling_test(
    predictors: np.ndarray, fc: np.ndarray, regions: Regions, count: int, context: Context
) -> Test:
    """The largest R² of centred (predictors, edges) with FC, choosing anew under each relabelling.

    FC keeps its trend with distance, so that only what SC adds to distance counts.
    """
    distances = regions.distances
    trend = None if distances is None else DistanceTrend(to_edges(distances))
    surrogates = Surrogates.of(fc, trend)
    norms = np.linalg.norm(predictors, axis=1, keepdims=True)
    units = predictors / np.where(norms > 0, norms, 1)

    def largest(orders: np.ndarray) -> np.ndarray:
        edges = np.array([surrogates.edges(labels) for labels in orders])
        edges -= edges.mean(axis=1, keepdims=True)
        squares = np.einsum("de,de->d", edges, edges)
        return ((edges @ units.T) ** 2).max(axis=1) / np.where(squares > 0, squares, 1)

    orders = relabellings(regions, count, context.rng("communication", "regions"))
    batches = np.array_split(orders, min(count, 1 + count * len(fc) // BATCH_EDGES))
    draws = np.concatenate(context.map(largest, batches, threads=True))
    return Test(float(largest(np.arange(len(regions))[None])[0]), draws)


def specificity_test(
    matches: np.ndarray, design: Design, count: int, rng: np.random.Generator
) -> Test | None:
    """How much better each row's SC fits its own column's FC than another's, after adjusting.

    `matches` is linear in both sides, so adjusting it adjusts them. None if too few people can
    trade places for a p-value under 0.05.
    """
    design = _with_squares(design)
    if design.dof < 3:
        return None
    rotation, rows = design.exchangeable()
    rank = (rotation**2).sum()
    adjusted = rotation.T @ matches @ rotation / rank
    orders = rows.permutations(count, rng)
    if (orders == np.arange(rows.n)).all(axis=1).mean() >= 0.05:
        return None
    return Test(float(adjusted.trace()), adjusted[np.arange(rows.n), orders].sum(axis=1))


def _with_squares(design: Design) -> Design:
    """People at either extreme of a covariate fit the common pattern less, in both SC and FC.

    That alone would make their own SC look the better one. An indicator's square adds nothing.
    """
    scores = design.matrix[:, len(design.site_names) :]
    covariates = np.c_[scores, scores**2]
    varying = np.ptp(covariates, axis=0) > 1e-9
    return Design(design.n, covariates[:, varying], sites=design.sites, families=design.families)
