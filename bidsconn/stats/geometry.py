"""What regions' positions alone say about edges: distance trends and Moran eigenvectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from bidsconn.base.edges import edge_indices, to_edges, to_matrix
from bidsconn.stats.descriptive import coarse

LEAST_REGIONS = 8
MOST_KNOTS = 24
# The reach of spatial kernels, as a share of the mean distance: about 20 mm in a human brain.
REACH = 0.27
# Keeps a fitted spread positive, as a share of its mean.
LEAST_SPREAD = 0.2
LEAST_EIGENVALUE = 0.01
# Edges count as equally long within bins of this many.
BIN_EDGES = 20
# The width of a correlogram's classes, as a share of the mean distance: about 10 mm.
LAG = 1 / 8
CORE_SHARES = np.linspace(0.02, 0.5, 25)


class LocatedRegions(Protocol):
    """What spatial statistics need to know of regions. `bidsconn.Regions` has all of it."""

    def __len__(self) -> int: ...

    @property
    def coordinates(self) -> np.ndarray | None:
        """The centres, of shape (n_regions, 3)."""

    @property
    def hemispheres(self) -> np.ndarray | None:
        """For each region, "L", "R" or ""."""

    @property
    def distances(self) -> np.ndarray | None:
        """Between the centres, of shape (n_regions, n_regions); None unless all have one."""


def why_untestable(regions: LocatedRegions) -> str:
    """Why no test within a person is possible on some regions.

    Parameters
    ----------
    regions : Regions

    Returns
    -------
    str
        Sentences for a report; "" if a test is possible.
    """
    if regions.distances is None or not regions.distances.any():
        return (
            "Not every region has coordinates, so a shared fall with distance cannot be ruled out. "
            "Add x, y and z to the region table."
        )
    if len(regions) < LEAST_REGIONS:
        return f"Telling a relation from a shared fall with distance needs {LEAST_REGIONS} regions."
    return ""


class Geometry:
    """The distances between regions, as they lie and with one hemisphere mirrored on the other.

    Get one with `Geometry.of`.

    Parameters
    ----------
    centres : array of shape (n_regions, 3)
    sides : array of str, of shape (n_regions,)
        "L", "R" or "".

    Attributes
    ----------
    size : int
        The number of regions.
    distances : array of shape (n_edges,)
        Each edge's Euclidean length.
    reach : float
        The length scale of spatial kernels.
    """

    def __init__(self, centres: np.ndarray, sides: np.ndarray) -> None:
        folded, sides = _folded(centres, sides)
        self.size, self._centres, self._sides = len(centres), centres, sides
        self._apart, self._folded = _distances(centres), _distances(folded)
        self.distances = to_edges(self._apart)
        self.reach = REACH * self.distances.mean()

    @classmethod
    def of(cls, regions: LocatedRegions) -> Geometry | None:
        """The geometry of some regions. The latest is cached, and shared by all who ask.

        Parameters
        ----------
        regions : Regions

        Returns
        -------
        Geometry or None
            None where `why_untestable` gives a reason.
        """
        if regions.coordinates is None or why_untestable(regions):
            return None
        sides = [""] * len(regions) if regions.hemispheres is None else regions.hemispheres
        return _shared(regions.coordinates.tobytes(), tuple(sides))

    @cached_property
    def trend(self) -> DistanceTrend:
        """Fits a curve in the edges' lengths."""
        return DistanceTrend(self.distances)

    @cached_property
    def lags(self) -> np.ndarray:
        """Each edge's class in a correlogram, of shape (n_edges,).

        Edges are classed by their length with the hemispheres folded together, and by whether they
        stay on one side, cross near the midline, or cross far from it.
        """
        steps = coarse(to_edges(self._folded) / (LAG * self.distances.mean())).astype(np.intp)
        crosses = to_edges(self._sides[:, None] != self._sides)
        is_long = coarse(self.distances / self.reach) > 2
        return 3 * steps + np.where(crosses, 1 + is_long, 0)

    @cached_property
    def cores(self) -> np.ndarray:
        """Sets of regions that may be the subcortex, as a mask of shape (n_sets, n_regions).

        They are balls of growing size about the brain's centre, and about two points below it,
        which take in the cerebellum.
        """
        points = self._centres.mean(axis=0) - np.outer([0, 1, 2], [0, 0, self.reach])
        depths = coarse(np.linalg.norm(self._centres - points[:, None], axis=2))
        radii = np.quantile(depths, CORE_SHARES, axis=1, method="lower")
        return (depths <= radii[..., None]).reshape(-1, self.size)

    @cached_property
    def eigenvectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Moran eigenvectors for patterns with homotopic symmetry, and for those without.

        Each has the shape (n_regions, n_regions). Its first columns are the constant vector and
        the regions' `_places`. Residuals have lost those, and would otherwise be correlated over
        all the other columns.
        """
        near, mirrored = (np.exp(-apart / self.reach) for apart in (self._apart, self._folded))
        fixed = np.linalg.qr(np.c_[np.ones(self.size), self._places.T])[0]
        return _moran(near + mirrored, fixed), _moran(near, fixed)

    def residuals(
        self, edges: np.ndarray, controls: Sequence[np.ndarray] = (), *, hubs: bool = False
    ) -> np.ndarray:
        """Regress out of edges all that geometry explains.

        That is a curve in distance, the hemispheres, homotopic pairs, and how central and how
        crowded each region is.

        Parameters
        ----------
        edges : array of shape (..., n_edges)
        controls : sequence of arrays of shape (n_edges,)
            Further patterns to regress out.
        hubs : bool
            Also remove an additive effect of every region, as `without_levels` does.

        Returns
        -------
        array of shape (..., n_edges)
        """
        given = np.reshape(controls, (-1, len(self.distances)))
        if hubs:
            edges, given = without_levels(edges), without_levels(given)
        inverse = self._inverse_gram_without_hubs if hubs else self._inverse_gram

        def unexplained(values: np.ndarray) -> np.ndarray:
            fitted = values @ self._terms.T @ inverse @ self._terms
            return values - (without_levels(fitted) if hubs else fitted)

        left = unexplained(edges)
        if len(given):
            extra = unexplained(given)
            left -= left @ extra.T @ _inverse(extra @ extra.T, np.vecdot(given, given)) @ extra
        return left

    def spread(self, residuals: np.ndarray) -> np.ndarray:
        """Heteroscedasticity: the size to expect of each residual, by its length and its ends.

        Parameters
        ----------
        residuals : array of shape (n_edges,)

        Returns
        -------
        array of shape (n_edges,)
            Positive.
        """
        sizes = np.abs(residuals)
        if not sizes.any():
            return np.ones(len(sizes))
        by_length = np.maximum(self.trend(sizes), LEAST_SPREAD * sizes.mean())
        power = self._smoother @ to_matrix((residuals / by_length) ** 2).sum(axis=1)
        by_place = np.maximum(np.sqrt(power / power.mean()), LEAST_SPREAD)
        first, second = edge_indices(self.size)
        return by_length * by_place[first] * by_place[second]

    def correlation(self, edges: np.ndarray) -> np.ndarray:
        """A correlation matrix that falls with distance as some edges do, and in no other way.

        Parameters
        ----------
        edges : array of shape (n_edges,)

        Returns
        -------
        array of shape (n_regions, n_regions)
            Positive definite.
        """
        values, vectors = np.linalg.eigh(to_matrix(self.trend(edges), 1))
        covariance = vectors * np.maximum(values, LEAST_EIGENVALUE) @ vectors.T
        scale = np.sqrt(covariance.diagonal())
        return covariance / np.outer(scale, scale)

    def by_length(self, edges: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Reorder values within bins of edges of similar length.

        Parameters
        ----------
        edges, keys : arrays of shape (n_edges,)
            In each bin, the edge with the largest key gets the largest value, and so on.

        Returns
        -------
        array of shape (n_edges,)
        """
        dealt = np.empty_like(edges)
        for bins in self.length_bins:
            places = np.take_along_axis(bins, keys[bins].argsort(axis=1), axis=1)
            dealt[places] = np.sort(edges[bins], axis=1)
        return dealt

    def shuffled(self, edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a distance-preserving null: permute values among edges of similar length.

        Parameters
        ----------
        edges : array of shape (n_edges,)
        rng : numpy.random.Generator

        Returns
        -------
        array of shape (n_edges,)
        """
        return self.by_length(edges, rng.random(len(edges)))

    @cached_property
    def length_bins(self) -> list[np.ndarray]:
        """The edges by length, as (bins, edges) arrays: full bins, then one of the rest."""
        order, rest = np.argsort(self.distances, kind="stable"), len(self.distances) % BIN_EDGES
        full = len(order) - rest
        return [order[:full].reshape(-1, BIN_EDGES), order[full:][None]]

    @cached_property
    def _smoother(self) -> np.ndarray:
        weights = np.exp(-0.5 * (self._folded / self.reach) ** 2)
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def _places(self) -> np.ndarray:
        """How central each region is, and how crowded, around the means."""
        places = np.array([self._apart.mean(axis=1), np.exp(-self._apart / self.reach).sum(axis=1)])
        return places - places.mean(axis=1, keepdims=True)

    @cached_property
    def _terms(self) -> np.ndarray:
        first, second = edge_indices(self.size)
        short = np.exp(-self.distances / (1.5 * self.reach))
        crossing = 1.0 * (self._sides[first] != self._sides[second])
        mirrored = np.exp(-to_edges(self._folded) / (0.75 * self.reach))
        terms = [*self.trend.terms(), crossing, crossing * short, crossing * mirrored]
        for place in self._places:
            ends = place[first] + place[second]
            terms += [ends, ends * short]
        return np.array(terms)

    @cached_property
    def _gram(self) -> np.ndarray:
        return self._terms @ self._terms.T

    @cached_property
    def _inverse_gram(self) -> np.ndarray:
        return _inverse(self._gram, self._gram.diagonal())

    @cached_property
    def _inverse_gram_without_hubs(self) -> np.ndarray:
        sums = np.array([to_matrix(term).sum(axis=1) for term in self._terms])
        return _inverse(self._gram - sums @ _levels(sums).T, self._gram.diagonal())


@lru_cache(maxsize=1)
def _shared(centres: bytes, sides: tuple[str, ...]) -> Geometry:
    return Geometry(np.frombuffer(centres).reshape(-1, 3), np.array(sides))


def without_levels(edges: np.ndarray) -> np.ndarray:
    """Remove additive region effects: the least-squares fit of aᵢ + aⱼ to the edges ij.

    Parameters
    ----------
    edges : array of shape (n_edges,) or (n_patterns, n_edges)

    Returns
    -------
    array of the same shape
    """
    left = np.array(edges, float)
    for row in np.atleast_2d(left):
        levels = _levels(to_matrix(row).sum(axis=1))
        row -= to_edges(np.add.outer(levels, levels))
    return left


def _levels(sums: np.ndarray) -> np.ndarray:
    """The additive region effects of edges that have these (..., n_regions) sums."""
    size = sums.shape[-1]
    return (sums - sums.sum(axis=-1, keepdims=True) / (2 * size - 2)) / (size - 2)


def _inverse(gram: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Invert some terms' Gram matrix, but for what is rounding beside their first `squares`."""
    scale = np.where(squares > 0, squares, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    kept = values > 1e-10
    root = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return root @ root.T


def _distances(points: np.ndarray) -> np.ndarray:
    return np.sqrt(sum(np.subtract.outer(axis, axis) ** 2 for axis in points.T))


def _moran(kernel: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The orthonormal `fixed` columns, and then the kernel's eigenvectors in what they leave."""
    rest = np.eye(len(kernel)) - fixed @ fixed.T
    # With negative eigenvalues they come first, in their order.
    first = fixed * np.arange(-fixed.shape[1], 0) @ fixed.T
    return np.linalg.eigh(rest @ kernel @ rest + first)[1].astype(np.float32)


def _folded(centres: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres with one hemisphere reflected onto the other, and each region's side.

    Without both hemispheres' labels, the mirror is the middle of the first axis.
    """
    left, right = centres[sides == "L"], centres[sides == "R"]
    if len(left) and len(right):
        across = right.mean(axis=0) - left.mean(axis=0)
        middle = (right.mean(axis=0) + left.mean(axis=0)) / 2
    elif len(left) or len(right):
        return centres, np.zeros(len(centres), bool)
    else:
        across, middle = np.eye(3)[0], centres.mean(axis=0)
    across = across / (np.linalg.norm(across) or 1)
    offsets = (centres - middle) @ across
    is_right = np.where(sides == "", offsets > 0, sides == "R")
    return centres + np.outer(np.abs(offsets) - offsets, across), is_right


class DistanceTrend:
    """Fits values on edges by a linear spline in the edges' lengths.

    Knots crowd at short distances, where connectivity changes fastest, and grow in number with
    the edges.

    Parameters
    ----------
    distances : array of shape (n_edges,)

    Examples
    --------
    >>> distances = np.linspace(5, 150, 100)
    >>> values = 1 - distances / 200
    >>> np.allclose(DistanceTrend(distances)(values), values)
    True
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
        """The least-squares fit to (n_edges,) values, in the same shape."""
        heights = self._inverse @ self._spread(values)
        return heights[self._knot] + self._share * np.diff(heights)[self._knot]

    def terms(self) -> np.ndarray:
        """The basis functions, of shape (n_knots, n_edges)."""
        edges = np.arange(len(self._knot))
        terms = np.zeros((self._size, len(edges)))
        terms[self._knot, edges] = 1 - self._share
        terms[self._knot + 1, edges] = self._share
        return terms

    def _spread(self, values: np.ndarray) -> np.ndarray:
        """Share each value between the knots on either side of it."""
        upper = self._sums(values * self._share)
        totals = self._sums(values) - upper
        totals[1:] += upper[:-1]
        return totals

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._knot, values, self._size)
