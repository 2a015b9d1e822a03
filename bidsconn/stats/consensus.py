"""Which edges count, in a graph or in a group, and each region's SC and FC summed over them.

Edges are (n_people, n_edges) arrays as in `Matrices.edges`. They may be memory-mapped, so they are
read in blocks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsconn.base.edges import to_edges, to_matrix
from bidsconn.base.errors import Skip
from bidsconn.stats.blocks import blocks
from bidsconn.stats.design import Design

BLOCK_VALUES = 2**22
PEOPLE_AT_ONCE = 256  # a file of edges is then read in its order, and products are still fast


def strongest(matrix: np.ndarray, density: float, *, keep_negative: bool = False) -> np.ndarray:
    """Proportional thresholding: keep the largest weights, and set the rest to 0.

    Edges that tie with the last are all kept, so that the order of the regions does not matter.
    A graph that is already sparser keeps all its edges.

    Parameters
    ----------
    matrix : array of shape (n_regions, n_regions)
        Symmetric.
    density : float
        The share of all pairs of regions to keep.
    keep_negative : bool
        Whether a negative weight stays if it is among the largest.

    Returns
    -------
    array of shape (n_regions, n_regions)
        With a diagonal of 0.

    Examples
    --------
    >>> strongest(np.array([[0.0, 3, 1], [3, 0, 2], [1, 2, 0]]), density=2 / 3)
    array([[0., 3., 0.],
           [3., 0., 2.],
           [0., 2., 0.]])
    """
    edges = to_edges(matrix)
    if density < 1:
        dropped = len(edges) - max(1, round(density * len(edges)))
        cutoff = np.partition(edges, dropped)[dropped]
        edges = np.where(edges >= cutoff, edges, 0)
    if not keep_negative:
        edges = np.where(edges > 0, edges, 0)
    return to_matrix(edges)


@dataclass(frozen=True)
class Consensus:
    """The consensus networks of several groups of people.

    Attributes
    ----------
    frequency, weight : arrays of shape (n_groups, n_edges)
        The share of the group who have each edge, and its mean weight in the group.
    support : array of bool, of shape (n_groups, n_edges)
        The edges that enough of the group have, less the weakest if they are too many.
    capped : bool
        Whether any group's support was thinned.
    """

    frequency: np.ndarray
    weight: np.ndarray
    support: np.ndarray
    capped: bool


def consensus(
    sc: np.ndarray, groups: Sequence[np.ndarray], prevalence: float = 0.5, density: float = 0.3
) -> Consensus:
    """Consensus thresholding: find the edges that enough of each group have.

    Parameters
    ----------
    sc : array of shape (n_people, n_edges)
    groups : sequence of arrays of int
        The positions of each group's people, such as the training people of each fold.
    prevalence : float
        The least share of a group who must have an edge.
    density : float
        The largest share of all pairs to keep, by mean weight. Edges that tie with the weakest one
        kept are kept too.

    Returns
    -------
    Consensus

    Raises
    ------
    Skip
        If SC has negative weights.

    Examples
    --------
    >>> sc = np.array([[2.0, 1, 0], [4, 0, 0], [3, 1, 5]])
    >>> consensus(sc, [np.arange(3)], prevalence=0.5, density=1).support
    array([[ True,  True, False]])
    """
    return _consensus(sc, np.arange(sc.shape[1]), groups, prevalence, density)


def _consensus(
    sc: np.ndarray,
    columns: np.ndarray,
    groups: Sequence[np.ndarray],
    prevalence: float,
    density: float,
) -> Consensus:
    """On some of the edges, if no others can be in a consensus."""
    members = np.zeros((len(groups), len(sc)))
    for member, group in zip(members, groups, strict=True):
        member[group] = 1
    frequency, weight = np.zeros((2, len(groups), len(columns)))
    for people in blocks(len(sc), sc.shape[1], least=PEOPLE_AT_ONCE):
        if sc[people].min() < 0:
            raise Skip("SC has negative weights", "Choose a measure without, with --sc-measure.")
        for edges in blocks(len(columns), people.stop - people.start):
            tile = sc[people].take(columns[edges], axis=1)
            frequency[:, edges] += members[:, people] @ (tile > 0)
            weight[:, edges] += members[:, people] @ tile
    frequency /= members.sum(axis=1, keepdims=True)
    weight /= members.sum(axis=1, keepdims=True)
    support = (frequency >= prevalence) & (frequency > 0)
    sizes, most = support.sum(axis=1), max(1, int(density * sc.shape[1]))
    for row in np.flatnonzero(sizes > most):
        weakest = np.partition(weight[row, support[row]], -most)[-most]
        support[row] &= weight[row] >= weakest * (1 - 1e-12)
    return Consensus(frequency, weight, support, bool((support.sum(axis=1) < sizes).any()))


def describe_support(prevalence: float, density: float) -> str:
    """Word the consensus mask for a methods paragraph.

    Parameters
    ----------
    prevalence, density : float
        As for `consensus`.

    Returns
    -------
    str
        A noun phrase: "the edges present in...".
    """
    text = f"the edges present in at least {prevalence:.0%} of the training participants"
    if density < 1:
        text += f", thinned by mean weight to at most {density:.0%} of region pairs"
    return text


def incident_edges(n_edges: int) -> np.ndarray:
    """The positions, in a vector of edges, of those that meet at each region.

    Parameters
    ----------
    n_edges : int
        The vector's length, n_regions * (n_regions - 1) / 2.

    Returns
    -------
    array of int, of shape (n_regions, n_regions - 1)
    """
    numbers = to_matrix(np.arange(n_edges))
    return numbers[~np.eye(len(numbers), dtype=bool)].reshape(len(numbers), -1)


def strengths(sc: np.ndarray) -> np.ndarray:
    """Node strength, or SC(ROI): the sum of each region's SC.

    Parameters
    ----------
    sc : array of shape (n_people, n_edges)

    Returns
    -------
    array of shape (n_people, n_regions)
    """
    return np.array([to_matrix(edges).sum(axis=1) for edges in sc])


def consensus_strengths(
    sc: np.ndarray,
    fc: np.ndarray,
    groups: Sequence[np.ndarray],
    prevalence: float = 0.5,
    density: float = 0.3,
) -> np.ndarray:
    """FC(ROI): the sum of each region's absolute FC over the edges of a consensus network.

    A person's own edges as the mask would carry their SC into their FC.

    Parameters
    ----------
    sc, fc : arrays of shape (n_people, n_edges)
    groups, prevalence, density
        As for `consensus`.

    Returns
    -------
    array of shape (n_groups, n_people, n_regions)
        Everyone's sums under each group's mask.
    """
    holders = sum(np.count_nonzero(sc[people] > 0, axis=0) for people in blocks(*sc.shape))
    fewest = min(len(np.unique(group)) for group in groups)
    columns = np.flatnonzero(holders / fewest >= prevalence)
    step = max(1, BLOCK_VALUES // max(len(columns), 1))
    supports = np.concatenate(
        [
            _consensus(sc, columns, groups[start : start + step], prevalence, density).support
            for start in range(0, len(groups), step)
        ]
    )
    is_used = supports.any(axis=0)
    columns, masks = columns[is_used], np.ascontiguousarray(supports.T[is_used])
    places = np.full(fc.shape[1], -1)
    places[columns] = np.arange(len(columns))
    incident = [own[own >= 0] for own in places[incident_edges(len(places))]]
    sums = np.empty((len(groups), len(fc), len(incident)))
    for people in blocks(len(fc), fc.shape[1], least=PEOPLE_AT_ONCE):
        sizes = np.abs(fc[people].take(columns, axis=1).T, order="C")
        sums[:, people] = np.array([sizes[own].T @ masks[own] for own in incident]).T
    return sums


def scaled_residuals(sums: np.ndarray, design: Design) -> np.ndarray:
    """Adjust regional sums for a design, and bring each to unit variance.

    These are what a Freedman-Lane test permutes. A model that goes on to adjust and scale within
    its training people gives the same predictions from them as from the sums.

    Parameters
    ----------
    sums : array of shape (n_people, ...)
    design : Design

    Returns
    -------
    array of shape (n_people, ...)
        0 where the design explains a sum in full.
    """
    residuals = design.residualize(sums)
    spread = np.sqrt((residuals**2).mean(axis=0))
    return residuals / np.where(spread > 1e-9 * np.abs(sums).max(axis=0), spread, np.inf)
