"""The two tests: SC against relabelled FC, and a person's own SC against other people's."""

from __future__ import annotations

import numpy as np

from bidsconn import Context, Regions, to_edges
from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.spatial import DistanceTrend, relabellings
from bidsconn.stats.surrogates import Surrogates

BATCH_EDGES = 2**21


def relabelling_test(
    predictors: np.ndarray, fc: np.ndarray, regions: Regions, count: int, context: Context
) -> PermutationTest:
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
    batches.insert(0, np.arange(len(regions))[None])
    return PermutationTest.of(np.concatenate(context.map(largest, batches, threads=True)))


def specificity_test(
    matches: np.ndarray, design: Design, count: int, rng: np.random.Generator
) -> PermutationTest | None:
    """How much better each row's SC fits its own column's FC than another's, after adjusting.

    `matches` is linear in both sides, so adjusting it adjusts them. None if too few people can
    trade places for a p-value under 0.05, or if they do not differ on both sides.
    """
    design = design.with_squares()
    if design.dof < 3:
        return None
    rotation, rows = design.exchangeable()
    adjusted = design.rotate(design.rotate(matches.T).T)
    people, orders = np.arange(rows.n), rows.permutations(count, rng)
    if np.linalg.norm(adjusted) <= 1e-9 * np.linalg.norm(matches):
        return None
    if (orders == people).all(axis=1).mean() >= 0.05:
        return None
    sums = adjusted[people, np.vstack([people, orders])].sum(axis=1)
    return PermutationTest.of(sums / np.linalg.norm(rotation) ** 2)
