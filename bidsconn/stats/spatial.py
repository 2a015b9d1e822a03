"""Null models within a person: relabellings of regions, and the trend of edges with distance."""

from __future__ import annotations

import numpy as np

from bidsconn.model.regions import Regions

MOST_KNOTS = 24


def relabellings(regions: Regions, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw (count, regions) permutations; ``matrix[np.ix_(row, row)]`` is a relabelled matrix.

    Regions stay in their hemisphere. Where all have coordinates, neighbours stay neighbours: each
    hemisphere is made round and turned at random, as the mirror image of the other. This needs no
    surface or standard space, and deep regions stay deep.

    Each turn lists the regions in an order, and a relabelling maps one more such list onto it. The
    data's own labels are thus exchangeable with the draws, so the test is exact for values
    without spatial structure. Distances are kept only roughly: where values fall with distance,
    relabel what is left around their `DistanceTrend`.
    """
    sides = np.full(len(regions), "") if regions.hemispheres is None else regions.hemispheres
    centres = _mirrored(regions, sides)
    turns = _rotations(count + 1, rng)
    labels = np.empty((count, len(regions)), np.intp)
    for side in np.unique(sides):
        members = np.flatnonzero(sides == side)
        ball = None if centres is None else _rounded(centres[members])
        if ball is None:
            orders = rng.random((count + 1, len(members))).argsort(axis=1)
        else:
            orders = _tree_orders(turns @ ball.T)
        labels[:, members[orders[0]]] = members[orders[1:]]
    return labels


def _mirrored(regions: Regions, sides: np.ndarray) -> np.ndarray | None:
    """The centres, with the right hemisphere reflected to lie like the left."""
    if regions.coordinates is None or regions.distances is None:
        return None
    centres, left, right = regions.coordinates.copy(), sides == "L", sides == "R"
    if left.any() and right.any():
        across = centres[right].mean(axis=0) - centres[left].mean(axis=0)
        centres[right] -= 2 * np.outer(centres[right] @ across, across) / (across @ across or 1)
    return centres


def _rounded(points: np.ndarray) -> np.ndarray | None:
    """Points with equal spread in every direction; None if they lie on a line, and cannot turn."""
    scores, spreads, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    kept = spreads > 1e-6 * spreads[0]
    return scores[:, kept] @ axes[kept] if kept.sum() >= 2 else None


def _rotations(count: int, rng: np.random.Generator) -> np.ndarray:
    """Uniformly random orthogonal 3 x 3 matrices."""
    q, r = np.linalg.qr(rng.normal(size=(count, 3, 3)))
    return q * np.sign(r.diagonal(axis1=1, axis2=2))[:, None]


def _tree_orders(clouds: np.ndarray) -> np.ndarray:
    """List the points of each (3, points) cloud in the unit ball as the leaves of a k-d tree.

    Points at the same place in two lists lie at about the same place in their clouds.
    """
    count, _, size = clouds.shape
    rows, orders = np.arange(count)[:, None], np.tile(np.arange(size), (count, 1))
    for level in range((size - 1).bit_length()):
        cells = (np.arange(size) << level) // size
        orders = orders[rows, (4 * cells + clouds[rows, level % 3, orders]).argsort(axis=1)]
    return orders


class DistanceTrend:
    """Fits values on edges by a piecewise linear function of the edges' `distances`.

    Knots crowd at short distances, where connectivity changes fastest, and grow in number with
    the edges.
    """

    def __init__(self, distances: np.ndarray) -> None:
        size = int(np.clip(len(distances) ** (1 / 3), 2, MOST_KNOTS))
        places = np.linspace(0, 1, size) ** 2 * (len(distances) - 1)
        knots = np.unique(np.sort(distances)[places.astype(int)])
        position = np.interp(distances, knots, np.arange(len(knots)))
        self._size = len(knots) + 1
        self._knot = position.astype(np.intp)
        self._share = position - self._knot
        beside = self._sums(self._share * (1 - self._share))[:-1]
        gram = np.diag(beside, 1) + np.diag(beside, -1)
        gram += np.diag(self._spread(np.ones(len(distances))) - gram.sum(axis=0))
        # The longest edge needs a knot beyond it, which has no data.
        gram[-1, -1] = 1
        self._inverse = np.linalg.inv(gram)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The least-squares fit to one value per edge."""
        heights = self._inverse @ self._spread(values)
        return heights[self._knot] + self._share * np.diff(heights)[self._knot]

    def _spread(self, values: np.ndarray) -> np.ndarray:
        """Share each value between the knots on either side of it."""
        upper = self._sums(values * self._share)
        totals = self._sums(values) - upper
        totals[1:] += upper[:-1]
        return totals

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._knot, values, self._size)
