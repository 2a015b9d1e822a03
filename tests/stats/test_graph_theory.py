import networkx as nx
import numpy as np
import pytest
from scipy.linalg import block_diag

from bidsconn import to_matrix
from bidsconn.stats import communities
from bidsconn.stats.centrality import betweenness, eigenvector_centrality
from bidsconn.stats.communities import louvain, participation, within_module_z
from bidsconn.stats.graph import Graph, node_metrics
from bidsconn.stats.rewiring import rewired

SHAPES = [(8, 0.5), (40, 0.04), (40, 0.3), (70, 0.1)]


@pytest.fixture(params=[False, True], ids=["binary", "weighted"])
def weighted(request):
    return request.param


@pytest.fixture(params=SHAPES, ids=str)
def both(request, weighted):
    """A random graph, in pieces where it is sparse; and the same for networkx."""
    size, density = request.param
    rng, pairs = np.random.default_rng(size), size * (size - 1) // 2
    # Powers of two, so that many paths tie exactly.
    weights = 2.0 ** rng.integers(0, 3, pairs) if weighted else 1.0
    matrix = to_matrix(weights * (rng.random(pairs) < density))
    peer = nx.from_numpy_array(matrix)
    nx.set_edge_attributes(peer, {edge: 1 / matrix[edge] for edge in peer.edges}, "length")
    return Graph.of(matrix, weighted=weighted), peer


def listed(by_node):
    return np.array(list(dict(by_node).values()))


def test_degree_clustering_and_assortativity(both):
    graph, peer = both
    np.testing.assert_array_equal(graph.degree, listed(peer.degree))
    np.testing.assert_allclose(graph.strength, listed(peer.degree(weight="weight")))
    clustering = listed(nx.clustering(peer, weight="weight")) * graph.edge_weights.max()
    np.testing.assert_allclose(graph.clustering, clustering)
    expected = nx.degree_pearson_correlation_coefficient(peer, weight="weight")
    assert graph.assortativity == pytest.approx(expected)


def test_node_metrics_are_the_graphs_and_ignore_negative_weights(both, weighted):
    graph, peer = both
    matrix = nx.to_numpy_array(peer)
    expected = [graph.strength, graph.clustering, graph.closeness, graph.local_efficiency]
    np.testing.assert_allclose(node_metrics(matrix - (matrix == 0), weighted=weighted), expected)


def test_paths(both):
    graph, peer = both
    distances = nx.floyd_warshall_numpy(peer, weight="length")[~np.eye(graph.size, dtype=bool)]
    assert graph.global_efficiency == pytest.approx(np.mean(1 / distances))
    assert graph.path_length == pytest.approx(distances[np.isfinite(distances)].mean())
    assert graph.connected_share == pytest.approx(np.isfinite(distances).mean())


def test_betweenness_shares_tied_paths_whatever_the_rounding(both, weighted):
    graph, peer = both
    expected = listed(nx.betweenness_centrality(peer, weight="length"))
    scaled = Graph(graph.size, graph.ends, 0.37 * graph.weights if weighted else None)
    np.testing.assert_allclose(betweenness(scaled), expected, atol=1e-12)


def test_betweenness_over_several_blocks_of_sources_and_long_paths():
    peer = nx.disjoint_union(nx.grid_2d_graph(8, 20), nx.gnp_random_graph(70, 0.3, seed=0))
    found = betweenness(Graph.of(nx.to_numpy_array(peer)))
    np.testing.assert_allclose(found, listed(nx.betweenness_centrality(peer)), atol=1e-12)


def test_eigenvector_centrality(both):
    graph, peer = both
    leading = np.abs(np.linalg.eigh(nx.to_numpy_array(peer))[1][:, -1])
    found = eigenvector_centrality(graph)
    np.testing.assert_allclose(found, leading, atol=1e-8)
    assert not found[leading < 1e-13].any()


def test_equal_components_share_eigenvector_centrality():
    star = nx.to_numpy_array(nx.star_graph(4))
    found = eigenvector_centrality(Graph.of(block_diag(star, star, 0)))
    np.testing.assert_allclose(found, [0.5, *[0.25] * 4] * 2 + [0])


def test_eigenvector_centrality_converges_on_a_long_chain():
    wave = np.sin(np.pi * np.arange(1, 201) / 201)
    found = eigenvector_centrality(Graph.of(nx.to_numpy_array(nx.path_graph(200))))
    np.testing.assert_allclose(found, wave / np.linalg.norm(wave), atol=1e-7)


def test_modules_and_roles(both):
    graph, peer = both
    modules, modularity = louvain(graph, np.random.default_rng(0), 5)
    members = [np.flatnonzero(modules == module) for module in set(modules)]
    assert modularity == pytest.approx(nx.community.modularity(peer, map(set, members)))
    theirs = nx.community.louvain_communities(peer, seed=0)
    assert modularity > nx.community.modularity(peer, theirs) - 0.01

    matrix, z = nx.to_numpy_array(peer), np.zeros(graph.size)
    for own in members:
        within = matrix[np.ix_(own, own)].sum(axis=1)
        z[own] = (within - within.mean()) / (within.std() or 1)
    np.testing.assert_allclose(within_module_z(graph, modules), z, atol=1e-12)
    expected = [
        1 - sum((row[own].sum() / row.sum()) ** 2 for own in members) if row.any() else 0
        for row in matrix
    ]
    np.testing.assert_allclose(participation(graph, modules), expected, atol=1e-12)


def test_no_node_that_was_passed_over_would_gain_by_moving(both, monkeypatch):
    move_nodes, regrets = communities._move_nodes, []

    def checked(starts, neighbours, weights, strength, total, order, modules, held, *room):
        move_nodes(starts, neighbours, weights, strength, total, order, modules, held, *room)
        for node, own in enumerate(modules):
            row = slice(starts[node], starts[node + 1])
            links = np.bincount(modules[neighbours[row]], weights[row], len(held))
            others = held - strength[node] * (np.arange(len(held)) == own)
            gains = links - strength[node] * others / total
            regrets.append(gains[links > 0].max(initial=gains[own]) - gains[own])

    monkeypatch.setattr(communities, "_move_nodes", checked)
    louvain(both[0], np.random.default_rng(0), 5)
    assert max(regrets) < 1e-8


def test_a_graph_with_no_edges_or_equal_degrees_has_undefined_metrics():
    empty, rng = Graph.of(np.zeros((5, 5))), np.random.default_rng(0)
    assert np.isnan([empty.path_length, empty.assortativity, louvain(empty, rng)[1]]).all()
    assert empty.global_efficiency == betweenness(empty).max() == empty.clustering.max() == 0
    assert not eigenvector_centrality(empty).any()
    assert np.isnan(Graph.of(np.full((7, 7), 0.1), weighted=True).assortativity)


def test_rewiring_keeps_degrees_and_weights(both):
    graph, _ = both
    for null in rewired(graph, 3, np.random.default_rng(0)):
        np.testing.assert_array_equal(null.degree, graph.degree)
        np.testing.assert_array_equal(np.sort(null.edge_weights), np.sort(graph.edge_weights))
        edges = {frozenset(edge) for edge in null.ends.tolist()}
        assert len(edges) == len(graph.ends)
        assert {len(edge) for edge in edges} == {2}


def test_rewired_graphs_are_equally_likely():
    """Of the 70 graphs on six regions of degree 2, ten are two triangles."""
    ring = Graph.of(nx.to_numpy_array(nx.cycle_graph(6)))
    nulls = rewired(ring, 5000, np.random.default_rng(0))
    assert np.mean([null.clustering[0] for null in nulls]) == pytest.approx(1 / 7, abs=0.02)


def test_the_first_rewired_graph_has_forgotten_a_lattice():
    lattice = Graph.of(nx.to_numpy_array(nx.watts_strogatz_graph(200, 30, 0)))
    first, *_, last = rewired(lattice, 50, np.random.default_rng(0))
    assert first.clustering.mean() == pytest.approx(last.clustering.mean(), rel=0.03)
