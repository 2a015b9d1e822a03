"""Graph metrics against igraph."""

import warnings

import igraph
import numpy as np

from benchmarks.timing import Row, show, timed
from bidsconn import Simulation
from bidsconn.stats import strongest
from bidsconn.stats.rewiring import FIRST_SWAPS, FURTHER_SWAPS
from bidsconn_plugins.graph import Options
from bidsconn_plugins.graph.topology import (
    CLUB_SHARE,
    LOUVAIN_RUNS,
    default_rewirings,
    graph_metrics,
)

REGIONS = 400
EXACT = (
    *("clustering", "local_efficiency", "betweenness", "eigenvector"),
    *("global_efficiency", "path_length", "assortativity"),
)


class Peer:
    """A graph in igraph, with its metrics as `graph` defines them."""

    def __init__(self, graph, weights=None):
        self.graph, self.size = graph, graph.vcount()
        self.weights = None if weights is None else weights.tolist()
        self.lengths = None if weights is None else (1 / weights).tolist()

    @classmethod
    def of(cls, matrix, weighted):
        ends = np.nonzero(np.triu(matrix))
        graph = igraph.Graph(len(matrix), np.transpose(ends).tolist())
        return cls(graph, matrix[ends] if weighted else None)

    def strength(self):
        return self.graph.strength(weights=self.weights)

    def clustering(self):
        """igraph's weighted clustering is Barrat's, so this is one product in NumPy."""
        if not self.weights:
            return np.array(self.graph.transitivity_local_undirected(mode="zero"))
        roots, degree = np.zeros((self.size, self.size)), np.array(self.graph.degree())
        roots[tuple(np.transpose(self.graph.get_edgelist()))] = np.cbrt(self.weights)
        roots += roots.T
        return (roots @ roots * roots).sum(axis=1) / np.maximum(degree * (degree - 1), 1)

    def local_efficiency(self):
        if self.weights:
            self.graph.es["length"] = np.cbrt(self.lengths).tolist()
        found = np.zeros(self.size)
        for node, near in enumerate(map(sorted, self.graph.get_adjlist())):
            if len(near) < 2:
                continue
            among = self.graph.induced_subgraph(near)
            if self.weights and among.ecount():
                own = self.graph.es[self.graph.get_eids([(node, other) for other in near])]
                roots = 1 / np.array(own["length"])
                distances = np.array(among.distances(weights="length"))
                np.fill_diagonal(distances, np.inf)
                found[node] = roots @ (1 / distances) @ roots / (len(near) * (len(near) - 1))
            else:
                found[node] = np.mean(among.harmonic_centrality())
        return found

    def betweenness(self):
        pairs = (self.size - 1) * (self.size - 2) / 2
        return np.array(self.graph.betweenness(weights=self.lengths)) / pairs

    def eigenvector(self):
        with warnings.catch_warnings(action="ignore"):  # of regions with no edge
            vector = np.array(self.graph.eigenvector_centrality(weights=self.weights))
        return vector / np.linalg.norm(vector)

    def global_efficiency(self):
        return np.mean(self.graph.harmonic_centrality(weights=self.lengths))

    def path_length(self):
        return self.graph.average_path_length(weights=self.lengths)

    def assortativity(self):
        if self.weights:
            return self.graph.assortativity(self.strength(), directed=False)
        return self.graph.assortativity_degree(directed=False)

    def modularity(self):
        runs = (self.graph.community_multilevel(self.weights) for _ in range(LOUVAIN_RUNS))
        return max(run.modularity for run in runs)

    def rewired(self, count):
        graph, rng = self.graph.copy(), np.random.default_rng(0)
        for number in range(count):
            graph.rewire(graph.ecount() * (FURTHER_SWAPS if number else FIRST_SWAPS))
            yield Peer(graph, self.weights and rng.permutation(self.weights))

    def normalised(self, count):
        degree = np.array(self.graph.degree())
        club = np.flatnonzero(degree >= np.sort(degree)[-int(np.ceil(CLUB_SHARE * self.size))])

        def raw(one):
            among = one.graph.es.select(_within=club.tolist()).indices
            weight = np.take(one.weights, among).sum() if one.weights else len(among)
            return np.array([one.clustering().mean(), one.path_length(), weight])

        ratios = raw(self) / np.mean([raw(null) for null in self.rewired(count)], axis=0)
        return {"small_worldness": ratios[0] / ratios[1], "rich_club": ratios[2]}


def igraph_metrics(fc, weighted):
    """Averaged over the densities. igraph has no participation or within-module z."""
    found = []
    for density in Options.densities:
        kept = strongest(fc, density)
        peer = Peer.of(kept / kept[kept > 0].mean(), weighted)
        own = {metric: getattr(peer, metric)() for metric in (*EXACT, "modularity")}
        found.append(own | peer.normalised(default_rewirings(len(fc))))
    return {metric: np.mean([one[metric] for one in found], axis=0) for metric in found[0]}


def row(fc, weighted):
    ours, seconds = timed(lambda: graph_metrics([fc], weighted=weighted), 3)
    theirs, peer_seconds = timed(lambda: igraph_metrics(fc, weighted), 2)
    for metric, expected in theirs.items():
        tolerance = {"atol": 1e-8, "rtol": 1e-8} if metric in EXACT else {"rtol": 0.05}
        np.testing.assert_allclose(ours[metric][0], expected, err_msg=metric, **tolerance)
    work = f"{'Weighted' if weighted else 'Binary'} graph metrics, one person, {len(fc)} regions"
    note = "three densities, as many rewirings and Louvain runs; equal to 1e-8, or 5% if random"
    return Row(work, seconds, "igraph", peer_seconds, note=note)


def rows():
    fc = np.corrcoef(Simulation(regions=REGIONS, volumes=4 * REGIONS).series(0).T)
    return (row(fc, weighted) for weighted in (False, True))


if __name__ == "__main__":
    show(rows())
