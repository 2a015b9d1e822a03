"""Every graph metric of every person, over a range of densities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bidsconn import Context, Skip, as_edges, to_edges, to_matrix
from bidsconn.stats import defined_mean
from bidsconn.stats.centrality import betweenness, eigenvector_centrality
from bidsconn.stats.communities import louvain, participation, within_module_z
from bidsconn.stats.controls import Degrade
from bidsconn.stats.graph import Graph
from bidsconn.stats.rewiring import rewired
from bidsconn_plugins.graph import Options
from bidsconn_plugins.graph.thresholds import (
    Canonical,
    dense_enough,
    own_densities,
    reachable,
    thresholded,
)

REGIONAL = {
    "degree": "degree",
    "strength": "strength",
    "clustering": "clustering",
    "local_efficiency": "local efficiency",
    "betweenness": "betweenness",
    "eigenvector": "eigenvector centrality",
    "participation": "participation coefficient",
    "within_module_z": "within-module degree z-score",
}
GLOBAL = {
    "global_efficiency": "global efficiency",
    "path_length": "path length",
    "modularity": "modularity",
    "small_worldness": "small-worldness",
    "assortativity": "assortativity",
    "rich_club": "rich-club coefficient",
}
# These help to read the global metrics, and are not tested by default.
FURTHER = {
    "normalised_clustering": "normalised clustering",
    "normalised_path_length": "normalised path length",
    "connected": "share of pairs that a path joins",
}
MOST_TASKS = 128
LOUVAIN_RUNS, COHORT_LOUVAIN_RUNS = 5, 50
CLUB_SHARE = 0.15
CONNECTOR = 0.3  # the participation coefficient above which a hub joins modules
FEWEST_REGIONS = 4


@dataclass(frozen=True)
class Topology:
    """A cohort's graph metrics. Index it by a metric's name for the mean over the densities.

    Attributes
    ----------
    densities : tuple of float
        Those that were used, in rising order.
    rewirings : int
        The number of random graphs for each.
    own_density : array of shape (n_people,)
        The share of pairs with a positive weight, before any threshold.
    included : array of bool, of shape (n_people,)
        False for those with too few edges, whose metrics are NaN.
    curves : dict of str to array of shape (n_people, n_densities)
        The global metrics. NaN is undefined.
    regional : dict of str to array of shape (n_people, n_regions)
        The regional metrics, averaged over the densities.
    kept : array of int, of shape (n_edges,)
        How often each edge was kept, over people and densities.
    seed : int
    """

    densities: tuple[float, ...]
    rewirings: int
    own_density: np.ndarray
    included: np.ndarray
    curves: dict[str, np.ndarray]
    regional: dict[str, np.ndarray]
    kept: np.ndarray
    seed: int

    def __getitem__(self, metric: str) -> np.ndarray:
        if metric in self.regional:
            return self.regional[metric]
        return defined_mean(self.curves[metric], 1)

    @cached_property
    def modules(self) -> np.ndarray:
        """Per region, its module in the graph that `kept` weights.

        They are numbered from 1 by falling size. A region that has no edge in anyone has 0.
        """
        rng, cohort = Context(self.seed).rng("graph", "modules"), Canonical(self.kept)
        (graph,) = thresholded(cohort.edges, [1], rng)
        modules, _ = louvain(graph, rng, COHORT_LOUVAIN_RUNS)
        by_size = np.argsort(-np.bincount(modules), kind="stable")
        numbers = np.argsort(by_size)[modules] + 1
        return np.where(graph.degree > 0, numbers, 0)[cohort.places]

    @property
    def hubs(self) -> np.ndarray:
        """Per region, ``connector``, ``provincial`` or ``none``.

        A hub's mean degree is over one standard deviation above the regions' mean. It is a
        connector if its mean participation coefficient is above 0.3.
        """
        degree, spread = (defined_mean(self[name], 0) for name in ("degree", "participation"))
        is_hub = degree > degree.mean() + degree.std() + 1e-9
        return np.where(is_hub, np.where(spread > CONNECTOR, "connector", "provincial"), "none")


def graph_metrics(
    people: ArrayLike,
    *,
    densities: Sequence[float] = Options.densities,
    weighted: bool = Options.weighted,
    rewirings: int | None = Options.rewirings,
    regional: bool = True,
    degrade: Degrade | None = None,
    context: Context | None = None,
) -> Topology:
    """Threshold each person's matrix to equal densities, and compute its graph metrics.

    Parameters
    ----------
    people : array of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
        Symmetric and finite, where more is stronger. A weight that is not positive is no edge.
    densities : sequence of float
        The shares of all pairs to keep. One that someone cannot reach is lowered to the highest
        that all can. With 1, each person keeps all their edges.
    weighted : bool
        Whether metrics use the weights, over the mean of those kept. Strength always does.
    rewirings : int, optional
        The number of degree-preserving random graphs, per person and density. By default from 40,
        up to 100 regions, down to 5, as large ones differ less from each other.
    regional : bool
        Whether to compute the regional metrics too.
    degrade : callable, optional
        ``(edges, rng) -> edges``, applied to each person before the threshold, as for a control.
    context : Context, optional
        The seed and the workers.

    Returns
    -------
    Topology

    Raises
    ------
    Skip
        If there are fewer than 4 regions, or no positive weights.

    References
    ----------
    Rubinov and Sporns (2010). Complex network measures of brain connectivity. NeuroImage 52,
    1059-1069.

    Examples
    --------
    >>> three_cliques = np.kron(np.eye(3), np.ones((5, 5)))
    >>> found = graph_metrics([three_cliques], densities=[1])
    >>> found["modularity"].round(2), found["clustering"].shape, found.modules.max().item()
    (array([0.67]), (1, 15), 3)
    """
    Options(densities=tuple(densities))  # checks them
    edges, context = as_edges(people), context or Context()
    size = len(to_matrix(edges[0]))
    if size < FEWEST_REGIONS:
        raise Skip(f"graph metrics need {FEWEST_REGIONS} regions, and there are {size}")
    if not all(np.isfinite(row).all() for row in edges):
        raise ValueError("some weights are not finite. Leave out the regions that lack values.")
    own = own_densities(edges)
    included, used = dense_enough(own, densities), reachable(own, densities)
    if not included.any():
        raise Skip("no one has a positive weight")
    nulls = rewirings or default_rewirings(size)

    curves = {name: np.full((len(edges), len(used)), np.nan) for name in GLOBAL | FURTHER}
    maps = {name: np.full((len(edges), size), np.nan) for name in REGIONAL if regional}

    def measure(some: list[np.ndarray]) -> tuple[list[dict[str, np.ndarray]], np.ndarray]:
        """Some people's curves and maps, and how often each edge is kept."""
        found, counts = [], np.zeros(size * size, np.int32)
        for person in map(Canonical, some):
            rng, by_density = context.rng("graph", person.key), []
            weights = degrade(person.edges, rng) if degrade else person.edges
            for graph in thresholded(weights, used, rng):
                first, second = person.order.take(graph.ends.T)
                counts[first * size + second] += 1
                draws = context.rng("graph", person.key, len(graph.ends))
                by_density.append(_metrics(graph, weighted, regional, nulls, draws))
            values = {name: np.array([one[name] for one in by_density]) for name in by_density[0]}
            found.append(
                {name: values[name] for name in GLOBAL | FURTHER}
                | {name: values[name].mean(0)[person.places] for name in REGIONAL if regional}
            )
        return found, counts.reshape(size, size)

    rows = np.flatnonzero(included)
    first, *others = (
        [edges[row] for row in some] for some in np.array_split(rows, min(len(rows), MOST_TASKS))
    )
    # The first task is done here, so that workers inherit the compiled code.
    found, counts = zip(measure(first), *context.map(measure, others, "graph metrics"), strict=True)
    for row, values in zip(rows, chain(*found), strict=True):
        for name, everyone in (curves | maps).items():
            everyone[row] = values[name]
    often = sum(counts[1:], start=counts[0])
    kept = to_edges(often + often.T)
    return Topology(used, nulls, own, included, curves, maps, kept, context.seed)


def default_rewirings(regions: int) -> int:
    """Large random graphs differ less from each other, so fewer do."""
    return min(max(4000 // regions, 5), 40)


def _metrics(
    kept: Graph, weighted: bool, regional: bool, rewirings: int, rng: np.random.Generator
) -> dict[str, Any]:
    graph = kept if weighted else replace(kept, weights=None)
    modules, modularity = louvain(graph, rng, LOUVAIN_RUNS)
    members = max(2, ceil(CLUB_SHARE * graph.size))
    club = graph.degree >= np.sort(graph.degree)[-members]

    def to_normalise(one: Graph) -> list[float]:
        return [one.clustering.sum(), one.path_length, one.weight_among(club)]

    chance = np.mean([to_normalise(null) for null in rewired(graph, rewirings, rng)], axis=0)
    clustering, path_length, rich_club = to_normalise(graph) / np.where(chance, chance, np.nan)
    overall = {
        "global_efficiency": graph.global_efficiency,
        "path_length": graph.path_length,
        "modularity": modularity,
        "small_worldness": clustering / path_length,
        "assortativity": graph.assortativity,
        "rich_club": rich_club,
        "normalised_clustering": clustering,
        "normalised_path_length": path_length,
        "connected": graph.connected_share,
    }
    if not regional:
        return overall
    return overall | {
        "degree": graph.degree,
        "strength": kept.strength,
        "clustering": graph.clustering,
        "local_efficiency": graph.local_efficiency,
        "betweenness": betweenness(graph),
        "eigenvector": eigenvector_centrality(graph),
        "participation": participation(graph, modules),
        "within_module_z": within_module_z(graph, modules),
    }
