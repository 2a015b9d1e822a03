"""Networks of regions: means within and between them, and segregation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from bidsconn.base.edges import edge_indices

OTHER = "other"
# A ratio to a within-network mean that is under this share of the between-network one is noise.
_NEAR_ZERO = 0.01


@dataclass(frozen=True)
class Networks:
    """A partition of regions. A block is the edges within one network, or between two.

    Attributes
    ----------
    names : tuple of str
        In alphabetical order, with ``other`` last.
    codes : array of shape (n_regions,)
        Each region's position in `names`.

    Examples
    --------
    >>> networks = Networks.of(["Visual", "Visual", ""])
    >>> networks.pairs
    [('Visual', 'Visual'), ('Visual', 'other'), ('other', 'other')]
    >>> networks.blocks(np.array([[0.8, 0.1, 0.3]]))
    array([[0.8, 0.2, nan]])
    """

    names: tuple[str, ...]
    codes: np.ndarray

    @classmethod
    def of(cls, labels: Sequence[str] | np.ndarray) -> Networks:
        """Sort regions into networks.

        Parameters
        ----------
        labels : sequence of str, of shape (n_regions,)
            Such as `Regions.networks`. Regions with "" form the network ``other``.

        Returns
        -------
        Networks
        """
        own = [OTHER if label.lower() in ("", OTHER) else label for label in map(str, labels)]
        names = sorted(set(own), key=lambda name: (name == OTHER, name.casefold(), name))
        return cls(tuple(names), np.array([names.index(name) for name in own]))

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The two networks of each block: the upper triangle with its diagonal, row by row."""
        return list(combinations_with_replacement(self.names, 2))

    @property
    def block_names(self) -> tuple[str, ...]:
        """Each block in words, such as "within Visual" or "between Default and Visual"."""
        return tuple(f"within {a}" if a == b else f"between {a} and {b}" for a, b in self.pairs)

    @cached_property
    def block_numbers(self) -> np.ndarray:
        """The position in `pairs` of each two networks, of shape (n_networks, n_networks)."""
        first, second = np.triu_indices(len(self.names))
        numbers = np.empty((len(self.names),) * 2, int)
        numbers[first, second] = numbers[second, first] = np.arange(len(first))
        return numbers

    @cached_property
    def edge_blocks(self) -> np.ndarray:
        """Each edge's position in `pairs`, of shape (n_edges,)."""
        first, second = edge_indices(len(self.codes))
        return self.block_numbers[self.codes[first], self.codes[second]]

    def blocks(self, edges: np.ndarray) -> np.ndarray:
        """Each person's mean within and between networks.

        Parameters
        ----------
        edges : array of shape (n_people, n_edges)
            NaN is missing, as in `means_by`.

        Returns
        -------
        array of shape (n_people, n_blocks)
            NaN for a block with no edge, as within a network of one region.
        """
        return means_by(self.edge_blocks, edges, len(self.pairs))

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each person's mean over each network's regions.

        Parameters
        ----------
        values : array of shape (n_people, n_regions)
            NaN is missing, as in `means_by`.

        Returns
        -------
        array of shape (n_people, n_networks)
        """
        return means_by(self.codes, values, len(self.names))

    def within_and_between(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means over all edges within networks, and over all between them.

        ``other`` is no system, so its edges are in neither.

        Parameters
        ----------
        blocks : array of shape (n_people, n_blocks)

        Returns
        -------
        within, between : array of shape (n_people,)
            NaN where there are no such edges.
        """
        sizes = np.bincount(self.edge_blocks, minlength=len(self.pairs))
        kinds = [2 if OTHER in pair else int(pair[0] != pair[1]) for pair in self.pairs]
        weights = sizes[:, None] * np.eye(3)[kinds, :2]
        with np.errstate(invalid="ignore"):
            within, between = (np.where(sizes, blocks, 0) @ weights / weights.sum(axis=0)).T
        return within, between


def means_by(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Each person's mean over the columns that have each code.

    Where someone lacks a column, their mean is taken around the columns' own means. Lacking a
    column that is high in everyone then does not lower it.

    Parameters
    ----------
    codes : array of int, of shape (n_columns,)
    values : array of shape (n_people, n_columns)
        NaN is missing.
    count : int
        Codes run from 0 to below this.

    Returns
    -------
    array of shape (n_people, count)
        NaN where someone has no column with that code.

    Examples
    --------
    >>> means_by(np.array([0, 0]), np.array([[1.0, 9.0], [1.0, np.nan]]), 1)
    array([[5.],
           [5.]])
    """

    def means(row: np.ndarray) -> np.ndarray:
        known = np.isfinite(row)
        return np.bincount(codes[known], row[known], count) / np.bincount(codes[known], None, count)

    with np.errstate(invalid="ignore"):
        sums = np.array([np.bincount(codes, row, count) for row in values])
        if np.isfinite(sums).all():
            return sums / np.bincount(codes, minlength=count)
        totals, counts = np.zeros((2, values.shape[1]))
        for row in values:
            known = np.isfinite(row)
            totals += np.where(known, row, 0)
            counts += known
        centres = totals / counts
        return np.array([means(row - centres) for row in values]) + means(centres)


def segregation(within: np.ndarray, between: np.ndarray) -> np.ndarray:
    """System segregation: (within − between) / within.

    Parameters
    ----------
    within, between : array of shape (n_people,)
        Mean connectivity within networks and between them. For FC, Chan et al. take Fisher's z,
        with negative edges set to 0.

    Returns
    -------
    array of shape (n_people,)
        NaN where `within` is not above 1% of the size of `between`.

    References
    ----------
    Chan et al. (2014). Decreased segregation of brain systems across the healthy adult lifespan.
    PNAS 111, E4997-E5006.

    Examples
    --------
    >>> segregation(np.array([0.4, 0.0]), np.array([0.1, 0.1]))
    array([0.75,  nan])
    """
    return (within - between) / np.where(within > _NEAR_ZERO * np.abs(between), within, np.nan)
