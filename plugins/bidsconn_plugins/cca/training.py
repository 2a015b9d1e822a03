"""One training set, and the first canonical pair fitted on it for many permutations of FC at once.

Adjusted SC is orthogonal to the design among the training people, so its products with FC need no
adjusted, centred or permuted copy of FC. Only people's scores are moved, and all permutations
share each matrix product.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from bidsconn import jit
from bidsconn.stats import Design, zscore
from bidsconn_plugins.cca.solvers import first_guess, leading_pair, sparse_paths, whitener

TOLERANCE = 1e-4  # of the objective, within folds
CONSTANT = 1e-9  # a standard deviation that is only rounding, for values of about unit scale


@dataclass(frozen=True)
class Training:
    """Some people to fit on, and everyone's (people, regions) FC and SC at about unit scale."""

    people: np.ndarray
    fc: np.ndarray
    sc: np.ndarray
    design: Design

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Remove the covariates and sites and z-score, both as fitted on the training people."""
        plain = self.design.dof == self.design.n - 1
        adjusted = values if plain else self.design.adjust(values, self.people)
        return zscore(adjusted, self.people, floor=CONSTANT)

    def features(self, order: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """FC, with people in the given order, and SC: `standardised`."""
        return self.standardised(self.fc[order]), self.standardised(self.sc)


class Permuted:
    """A training set under each of (orders, people) orders of FC."""

    def __init__(self, training: Training, orders: np.ndarray) -> None:
        self._training, self._orders = training, orders
        self._y, size = training.standardised(training.sc), len(training.people)
        # Whose FC each training person gets; and where each person's goes, or `size` if unused.
        self._donors = orders.take(training.people, axis=1)
        self._places = np.full(orders.shape, size)
        np.put_along_axis(self._places, self._donors, np.arange(size), axis=1)
        self._basis = orth(training.design.matrix[training.people], 1e-9)
        squares = (self._places < size).astype(float) @ training.fc**2
        left = squares - sum(
            (np.append(column, 0)[self._places] @ training.fc) ** 2 for column in self._basis.T
        )
        varies = left > 1e-12 * squares + size * CONSTANT**2
        self._scales = np.sqrt(size / np.where(varies, left, np.inf))

    def sparse_scores(self, bounds: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
        """Everyone's (orders, bounds, 2, people) scores. The fits are in the precision `dtype`."""
        fc, scales = self._training.fc.astype(dtype), self._scales.astype(dtype)
        y = self._y[self._training.people].astype(dtype)
        y_or_none = np.vstack([y, np.zeros_like(y[0])])

        def moved(scores: np.ndarray, sources: np.ndarray, some: np.ndarray) -> np.ndarray:
            taken: np.ndarray = np.empty((len(some), sources.shape[1]), dtype)
            _take(scores, sources, some, taken)
            return taken

        def times_v(v: np.ndarray, some: np.ndarray) -> np.ndarray:
            return (moved(v @ y_or_none.T, self._places, some) @ fc) * scales.take(some, axis=0)

        def times_u(u: np.ndarray, some: np.ndarray) -> np.ndarray:
            return moved((u * scales.take(some, axis=0)) @ fc.T, self._donors, some) @ y

        start = first_guess(len(scales), fc.shape[1], dtype)
        return self._scores(*sparse_paths(times_v, times_u, start, bounds, TOLERANCE))

    def classical_scores(self) -> np.ndarray:
        """Everyone's (orders, 2, people) scores."""
        fc, y = self._training.fc, self._y[self._training.people]
        whole, second = fc.T @ fc, whitener(y.T @ y)
        weights = []
        for donors, places, scale in zip(self._donors, self._places, self._scales, strict=True):
            used, unused = fc[donors], fc[places == len(y)]
            explained = self._basis.T @ used
            gram = whole - unused.T @ unused - explained.T @ explained
            first = whitener(gram * np.outer(scale, scale))
            weights.append(leading_pair(scale[:, None] * (used.T @ y), first, second))
        return self._scores(*np.stack(weights, axis=1)[:, None])[:, 0]

    def _scores(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """From (fits, orders, regions) weights, scores of unit variance among those who train."""
        fc = np.take_along_axis((u * self._scales) @ self._training.fc.T, self._orders[None], 2)
        scores = np.array([fc, v @ self._y.T])
        return self._training.standardised(scores.transpose(3, 2, 1, 0)).transpose(1, 2, 3, 0)


@jit
def _take(values: np.ndarray, sources: np.ndarray, some: np.ndarray, out: np.ndarray) -> None:
    """``np.take_along_axis(values, sources[some], 1)``, which would cost more than the products."""
    for row in range(len(some)):
        source = np.uintp(some[row])
        for k in range(out.shape[1]):
            out[row, k] = values[row, np.uintp(sources[source, k])]
