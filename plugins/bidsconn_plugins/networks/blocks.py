"""One measure's means within and between networks, and their segregation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bidsconn.stats import fisher_z
from bidsconn.stats.controls import POOREST, Control
from bidsconn.stats.networks import Networks, segregation


@dataclass(frozen=True)
class NetworkConnectivity:
    """What `network_connectivity` finds.

    Attributes
    ----------
    networks : bidsconn.stats.networks.Networks
        Its ``pairs`` name the blocks.
    blocks : array of shape (n_people, n_blocks)
        The mean of each block's edges. NaN within a network of one region.
    within, between, segregation : array of shape (n_people,)
        With negative edges set to 0, and without the network ``other``.
    """

    networks: Networks
    blocks: np.ndarray
    within: np.ndarray
    between: np.ndarray
    segregation: np.ndarray


def network_connectivity(
    edges: Iterable[np.ndarray], labels: Sequence[str] | np.ndarray, *, correlations: bool = True
) -> NetworkConnectivity:
    """Average each person's edges within and between networks, and measure their segregation.

    Parameters
    ----------
    edges : array of shape (n_people, n_edges), or an iterable of its rows
    labels : sequence of str, of shape (n_regions,)
        Each region's network; "" for none.
    correlations : bool
        Whether the edges are correlations, which are averaged as Fisher's z.

    Returns
    -------
    NetworkConnectivity

    References
    ----------
    Chan et al. (2014), for segregation.

    Examples
    --------
    >>> found = network_connectivity(np.array([[4.0, 1, 1, 1, 1, 4]]), "AABB", correlations=False)
    >>> found.blocks, found.segregation
    (array([[4., 1., 4.]]), array([0.75]))
    """
    networks = Networks.of(labels)

    def means(row: np.ndarray) -> np.ndarray:
        weights = fisher_z(row) if correlations else row
        return networks.blocks(np.array([weights, np.maximum(weights, 0)]))

    blocks, positive = np.stack([means(row) for row in edges], axis=1)
    within, between = networks.within_and_between(positive)
    return NetworkConnectivity(networks, blocks, within, between, segregation(within, between))


def _strongest(edges: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Without the weakest edges; ties are drawn by lot."""
    present = rng.permutation(np.flatnonzero(edges > 0))
    weights, count = edges[present], round(share * len(present))
    kept = edges.copy()
    if count < len(present):
        cutoff = np.partition(weights, -count - 1)[-count - 1]  # the strongest that goes
        kept[present[weights < cutoff]] = 0
        kept[present[weights == cutoff][count - np.count_nonzero(weights > cutoff) :]] = 0
    return kept


# The edges that sparser SC lacks are weak, and mostly between networks. Removing edges at random,
# as the control of graph metrics does, would leave segregation as it is.
EQUAL_DENSITY = Control(
    "at equal density",
    f"those above the {100 * POOREST:.0f}th percentile of density were brought down to it by "
    "removing their weakest edges",
    lambda edges: float(np.mean(edges > 0)),
    _strongest,
)
