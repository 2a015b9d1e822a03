import numpy as np
import pytest
from scipy.linalg import expm
from scipy.sparse.csgraph import dijkstra

from bidsconn import Cohort, Simulation, Skip
from bidsconn.stats.graph import shortest_paths
from bidsconn_plugins.communication import routes, walks

MEASURES = [
    "communicability",
    "shortestpath",
    "searchinformation",
    "navigation",
    "firstpassage",
    "flowgraph",
]
SIMULATION = Simulation(subjects=3, regions=24)
WEIGHTS, REGIONS = SIMULATION.sc(0), SIMULATION.atlas
STEPS = WEIGHTS / WEIGHTS.sum(axis=1, keepdims=True)


def measure(name, sc, regions=REGIONS):
    return Cohort.from_arrays(sc=[sc], regions=regions)[0].matrix(name)


def bits(weights):
    costs = routes.edge_costs(weights)
    return routes.search_information(weights, costs, shortest_paths(costs))


def test_communicability_is_the_exponential():
    scale = np.diag(WEIGHTS.sum(axis=1) ** -0.5)
    expected = expm(scale @ WEIGHTS @ scale)
    np.fill_diagonal(expected, 0)
    np.testing.assert_allclose(walks.communicability(WEIGHTS), expected, atol=1e-8)


@pytest.mark.parametrize("time", [0.01, 2.5, 40])
def test_the_flow_graph_is_the_walk_in_continuous_time(time):
    expected = expm(-time * (np.eye(24) - STEPS.T)) * WEIGHTS.sum(axis=1)
    np.testing.assert_allclose(walks.flow_graph(WEIGHTS, time), expected, atol=1e-7)


def test_a_first_passage_is_one_step_and_the_rest():
    times = walks.first_passage_times(WEIGHTS)
    expected = 1 + STEPS @ times
    np.fill_diagonal(expected, 0)
    np.testing.assert_allclose(times, expected, atol=1e-9)


def test_search_information_follows_the_shortest_path():
    before = dijkstra(routes.edge_costs(WEIGHTS), return_predecessors=True)[1]
    expected = np.zeros((24, 24))
    for source, target in np.ndindex(24, 24):
        node = target
        while node != source:
            expected[source, target] -= np.log2(STEPS[before[source, node], node])
            node = before[source, node]
    np.testing.assert_allclose(bits(WEIGHTS), expected)


def test_shortest_paths_that_tie_all_count():
    ring = np.roll(np.eye(4), 1, axis=0)
    np.testing.assert_allclose(bits(ring + ring.T)[0], [0, 1, 1, 1])


def test_search_information_sums_over_the_tied_paths_of_whole_numbers():
    weights = np.ceil(2 * WEIGHTS / WEIGHTS.max())
    costs, steps = routes.edge_costs(weights), weights / weights.sum(axis=1, keepdims=True)
    lengths = dijkstra(costs)
    for target, found in enumerate(bits(weights).T):
        onward = steps * np.isclose(costs + lengths[target], lengths[target, :, None])
        chances = np.linalg.solve(np.eye(24) - onward, np.eye(24)[target])
        np.testing.assert_allclose(2**-found, chances)


def test_navigation_is_the_greedy_walk():
    costs, expected = routes.edge_costs(WEIGHTS), np.zeros((24, 24))
    for source, target in np.ndindex(24, 24):
        path = [source]
        while path[-1] != target and len(path) <= 24:
            near = np.flatnonzero(WEIGHTS[path[-1]])
            path.append(near[REGIONS.distances[near, target].argmin()])
        arrived = path[-1] == target
        expected[source, target] = costs[path[:-1], path[1:]].sum() if arrived else np.inf
    assert np.isinf(expected).any()
    np.testing.assert_allclose(routes.navigation_lengths(costs, REGIONS.distances), expected)


@pytest.mark.parametrize("name", MEASURES)
def test_a_measure_is_a_strength_free_of_unit_and_order(name):
    matrix, order = measure(name, WEIGHTS), np.random.default_rng(0).permutation(24)
    assert matrix.min() >= 0
    assert matrix[WEIGHTS > 0].mean() > matrix[WEIGHTS == 0].mean() > 0
    np.testing.assert_allclose(measure(name, 1e-6 * WEIGHTS), matrix)
    if name != "navigation":  # mirrored regions tie in distance
        np.testing.assert_allclose(measure(name, WEIGHTS[order][:, order]), matrix[order][:, order])


@pytest.mark.parametrize("name", MEASURES)
def test_what_is_cut_off_gets_zero(name):
    parts = np.r_[0, 1, 1, np.full(21, 2)]
    joined = parts[:, None] == parts
    matrix = measure(name, (WEIGHTS + 0.01) * joined)
    assert not matrix[~joined].any()
    assert matrix[1, 2] > 0
    assert not measure(name, np.zeros((24, 24))).any()


@pytest.mark.parametrize("name", MEASURES)
def test_negative_weights_are_refused(name):
    with pytest.raises(Skip, match="negative weights"):
        measure(name, WEIGHTS - 0.01)


def test_navigation_asks_for_coordinates():
    with pytest.raises(Skip, match="coordinates"):
        measure("navigation", WEIGHTS, None)


def test_a_measure_serves_as_the_sc_of_analyses():
    cohort = SIMULATION.cohort(sc_measure="firstpassage", nprocs=1)
    np.testing.assert_allclose(cohort.sc[0], measure("firstpassage", WEIGHTS))
