"""A graph's modules, and each region's role in them."""

from __future__ import annotations

import numpy as np

from bidsconn.base.compiled import jit
from bidsconn.stats.graph import Graph

# A gain in modularity below this is rounding, and decides nothing.
_TIE = 1e-12
# Successive edges add to different copies of a sum, so that none waits for the one before.
_COPIES = 4


def louvain(graph: Graph, rng: np.random.Generator, runs: int = 1) -> tuple[np.ndarray, float]:
    """Divide a graph into modules of high modularity, by the Louvain method.

    Parameters
    ----------
    graph : Graph
    rng : numpy.random.Generator
        Draws the order in which each run visits the regions.
    runs : int
        The best of so many is kept.

    Returns
    -------
    modules : array of int, of shape (n_regions,)
        Numbered from 0. A region with no edge is a module of its own.
    modularity : float
        Newman's Q; NaN if there are no edges.

    References
    ----------
    Blondel et al. (2008). Fast unfolding of communities in large networks. Journal of Statistical
    Mechanics, P10008.

    Examples
    --------
    >>> two_triangles = Graph.of(np.kron(np.eye(2), np.ones((3, 3))))
    >>> modules, modularity = louvain(two_triangles, np.random.default_rng(0))
    >>> len(set(modules)), round(modularity, 3)
    (2, 0.5)
    """
    best, highest = np.arange(graph.size), np.nan
    for _ in range(runs if len(graph.ends) else 0):
        order = rng.permutation(graph.size)
        modules, modularity = _louvain(graph, order)
        if np.isnan(highest) or modularity > highest + _TIE:
            best, highest = modules, modularity
    return best, highest


def participation(graph: Graph, modules: np.ndarray) -> np.ndarray:
    """The participation coefficient: how evenly each region's edges spread over the modules.

    Parameters
    ----------
    graph : Graph
    modules : array of int, of shape (n_regions,)
        Numbered from 0.

    Returns
    -------
    array of shape (n_regions,)
        From 0, for a region with edges to one module or to none, towards 1.

    References
    ----------
    Guimerà and Amaral (2005). Functional cartography of complex metabolic networks. Nature 433,
    895-900.
    """
    links = _links(graph.adjacency, np.arange(graph.size), modules)
    total = links.sum(axis=1)
    return (total**2 - (links**2).sum(axis=1)) / np.where(total > 0, total**2, 1)


def within_module_z(graph: Graph, modules: np.ndarray) -> np.ndarray:
    """Each region's strength within its module, as a z-score among that module's regions.

    Parameters
    ----------
    graph : Graph
    modules : array of int, of shape (n_regions,)
        Numbered from 0.

    Returns
    -------
    array of shape (n_regions,)
        0 where a module's regions are all alike. The standard deviation divides by their number.
    """
    within = _links(graph.adjacency, np.arange(graph.size), modules)[np.arange(graph.size), modules]
    members = np.bincount(modules)[modules]
    mean = np.bincount(modules, within)[modules] / members
    spread = np.sqrt(np.bincount(modules, (within - mean) ** 2)[modules] / members)
    return np.divide(within - mean, spread, out=np.zeros(graph.size), where=spread > 1e-10 * mean)


def _louvain(graph: Graph, order: np.ndarray) -> tuple[np.ndarray, float]:
    """Move nodes, make each module one node of a smaller graph, and repeat until none moves."""
    adjacency, strength = graph.adjacency, graph.strength
    modules, total = np.arange(graph.size), strength.sum()
    links = np.empty((graph.size, graph.size))
    while True:
        size = len(strength)
        moved, held = np.arange(size, dtype=np.uint32), strength.copy()
        _move_nodes(*adjacency, strength, total, order, moved, held, moved.copy(), links)
        (used,) = np.bincount(moved).nonzero()
        if len(used) == size:
            return modules, float(1 - adjacency[2].sum() / total - strength @ strength / total**2)
        numbers, order = used.searchsorted(moved), np.arange(len(used))
        modules, strength = numbers[modules], np.bincount(numbers, strength)
        between = _links(adjacency, numbers, numbers)
        between.flat[:: len(used) + 1] = 0
        rows, columns = between.nonzero()
        starts = rows.searchsorted(np.arange(len(used) + 1))
        adjacency = starts.astype(np.uint32), columns.astype(np.uint32), between[rows, columns]


def _links(
    adjacency: tuple[np.ndarray, np.ndarray, np.ndarray], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The summed weights from each set of nodes that `rows` numbers to each set of `columns`."""
    links = np.zeros((rows.max() + 1, columns.max() + 1, _COPIES))
    _add_links(*adjacency, rows.astype(np.uint32), columns.astype(np.uint32), links)
    return links @ np.ones(_COPIES)


@jit
def _add_links(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    links: np.ndarray,
) -> None:
    for node in range(len(rows)):
        for at in range(starts[node], starts[node + 1]):
            links[rows[node], columns[neighbours[at]], at % _COPIES] += weights[at]


@jit
def _move_nodes(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    strength: np.ndarray,
    total: float,
    order: np.ndarray,
    modules: np.ndarray,
    held: np.ndarray,
    live: np.ndarray,
    links: np.ndarray,
) -> None:
    """Move nodes to the neighbouring module that gains most, while any does.

    Few nodes move and few modules last, so ``links[module, node]`` is kept up to date, and a node's
    turn looks at the `live` modules and not at its edges.
    """
    for node in range(len(order)):
        links[node, : len(order)] = 0
        for at in range(starts[node], starts[node + 1]):
            links[node, neighbours[at]] = weights[at]
    settled, count, tie = False, len(live), _TIE * total
    while not settled:
        settled = True
        for node in order:
            own, share = modules[node], strength[node] / total
            held[own] -= strength[node]
            best, most = own, links[own, node] - share * held[own]
            for module in live[:count]:
                gain = links[module, node] - share * held[module]
                if gain > most + tie and links[module, node] > tie:
                    best, most = module, gain
            held[best] += strength[node]
            if best == own:
                continue
            modules[node], settled = best, False
            for at in range(starts[node], starts[node + 1]):
                links[own, neighbours[at]] -= weights[at]
                links[best, neighbours[at]] += weights[at]
            if held[own] <= tie:
                kept = 0
                for module in live[:count]:
                    live[kept] = module
                    kept += module != own
                count = kept
