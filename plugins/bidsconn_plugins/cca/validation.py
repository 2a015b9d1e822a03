"""Held-out canonical correlations, tuned within the folds, and the stability of the weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from bidsconn import jit
from bidsconn.stats import Design
from bidsconn_plugins.cca.solvers import (
    canonical_pairs,
    classical_weights,
    sparse_weights,
    standardized,
)

TOLERANCE = 1e-4  # of the objective, within folds
FINAL_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Training:
    """Some people to fit on, and everyone's (people, regions) FC and SC at about unit scale."""

    people: np.ndarray
    fc: np.ndarray
    sc: np.ndarray
    design: Design

    def adjusted(self, values: np.ndarray) -> np.ndarray:
        """Remove the covariates and sites as fitted on the training people."""
        plain = self.design.dof == self.design.n - 1
        return np.ascontiguousarray(values if plain else self.design.adjust(values, self.people))

    def features(self, order: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """FC, with people in the given order, and SC: adjusted and z-scored."""
        x, y = self.adjusted(self.fc[order]), self.adjusted(self.sc)
        return standardized(x, self.people), standardized(y, self.people)


def left_out(folds: int) -> list[tuple[int, ...]]:
    """The folds that each fit of a nested cross-validation omits: one, then two.

    The fit without folds a and b, scored on b, tunes the fit without a; and the other way round.
    """
    return [*combinations(range(folds), 1), *combinations(range(folds), 2)]


def nested(
    trainings: Sequence[Training],
    folds: Sequence[np.ndarray],
    orders: np.ndarray,
    bounds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cross-validate the first sparse pair, once for each order of FC.

    `trainings` follow `left_out`. Returns the held-out correlation (orders,), the bound chosen for
    each fold (folds, orders), and the correlation at each fixed bound (orders, bounds).
    """
    sums = np.zeros((len(folds), len(folds), len(orders), len(bounds), 3))
    for training, omitted in zip(trainings, left_out(len(folds)), strict=True):
        x, y = training.adjusted(training.fc[orders.T]), training.adjusted(training.sc)
        scores = _sparse_scores(x.transpose(1, 0, 2).copy(), y, training.people, bounds)
        for outer, inner in {(omitted[0], omitted[-1]), (omitted[-1], omitted[0])}:
            sums[outer, inner] = products(scores[..., folds[inner]])
    tested = sums[np.diag_indices(len(folds))]
    sums[np.diag_indices(len(folds))] = 0
    chosen = correlation(sums.sum(axis=1)).argmax(axis=-1)
    kept = np.take_along_axis(tested, chosen[..., None, None], axis=2)[:, :, 0]
    return correlation(kept.sum(axis=0)), chosen, correlation(tested.sum(axis=0))


def classical(
    trainings: Sequence[Training], folds: Sequence[np.ndarray], orders: np.ndarray
) -> np.ndarray:
    """The held-out correlation of the first classical pair, for each order of FC."""
    sums = np.zeros((len(orders), 3))
    for training, fold in zip(trainings, folds, strict=False):
        for row, order in zip(sums, orders, strict=True):
            _, scores = canonical_pairs(
                *training.features(order), training.people, classical_weights, 1
            )
            row += products(scores[0][:, fold])
    return correlation(sums)


def sparse_pairs(
    training: Training,
    bounds: np.ndarray,
    count: int,
    tolerance: float = TOLERANCE,
    order: np.ndarray | slice = slice(None),
) -> tuple[np.ndarray, np.ndarray]:
    """`canonical_pairs` at the last of `bounds`, each signed so that its FC weights sum above 0."""

    def solver(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        weights = sparse_weights(x, y, bounds, tolerance)[:, -1]
        return weights if weights[0].sum() >= 0 else -weights

    return canonical_pairs(*training.features(order), training.people, solver, count)


def stability(
    halves: Sequence[Training], orders: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refit the first pair on halves of the people, given one after the other in twos.

    Returns how often each weight is non-zero (2, regions), and the mean |cosine| between the two
    halves' weights (2, 2): as observed and with FC permuted, each for FC and for SC.
    """
    fit = partial(sparse_pairs, bounds=bounds, count=1)
    observed = np.array([fit(half)[0][0] for half in halves])
    permuted = [fit(h, order=orders[i // 2 % len(orders)])[0][0] for i, h in enumerate(halves)]
    weights = np.array([observed, permuted])
    cosines = np.abs((weights[:, ::2] * weights[:, 1::2]).sum(axis=-1))
    return (observed != 0).mean(axis=0), cosines.mean(axis=1)


def products(scores: np.ndarray) -> np.ndarray:
    """From (..., 2, people) scores t and s, the sums of ts, t² and s² as (..., 3)."""
    return (scores[..., [0, 0, 1], :] * scores[..., [1, 0, 1], :]).sum(axis=-1)


def correlation(sums: np.ndarray) -> np.ndarray:
    """The correlation about the training means, which no fold's choice of sign can change."""
    scale = np.sqrt(sums[..., 1] * sums[..., 2])
    return sums[..., 0] / np.where(scale > 0, scale, np.inf)


@jit
def _sparse_scores(
    fc: np.ndarray, sc: np.ndarray, train: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Everyone's scores (orders, bounds, 2, people), of unit variance among those who train."""
    draws, n, size = fc.shape
    scores, y = np.zeros((draws, len(bounds), 2, n)), standardized(sc, train)
    y_train = y[train]
    for draw in range(draws):
        x = standardized(fc[draw], train)
        weights = sparse_weights(x[train], y_train, bounds, TOLERANCE)
        for step in range(len(bounds)):
            for side, values in enumerate((x, y)):
                for i in range(n):
                    total = 0.0
                    for k in range(size):
                        total += values[i, k] * weights[side, step, k]
                    scores[draw, step, side, i] = total
                squares = 0.0
                for i in train:
                    squares += scores[draw, step, side, i] ** 2
                for i in range(n):
                    scores[draw, step, side, i] *= np.sqrt(len(train) / squares) if squares else 0
    return scores
