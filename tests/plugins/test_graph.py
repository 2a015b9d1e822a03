import pickle

import networkx as nx
import numpy as np
import pytest

from benchmarks.nulls import NULLS
from benchmarks.topology import poorer_patients
from bidsconn import Cohort, Context, Simulation, Skip, UsageError, to_edges, to_matrix
from bidsconn.base.parallel import Workers
from bidsconn.stats import strongest
from bidsconn.stats.controls import Controlled, without_global_signal
from bidsconn.testing import SCENARIOS
from bidsconn.testing.calibration import preset
from bidsconn_plugins.graph.topology import GLOBAL, REGIONAL, graph_metrics

METRICS = [*GLOBAL, *REGIONAL]
TABLES = "graphFcGlobal", "graphScGlobal"
RNG = np.random.default_rng(0)
FC = np.array([np.corrcoef(Simulation(regions=30).series(row).T) for row in range(4)])
COUNTS = np.array([to_matrix(RNG.poisson(0.7, 435)) for _ in range(4)])


def assert_same(one, other, people=slice(None), regions=slice(None)):
    for metric in METRICS:
        expected = one[metric][people]
        if metric in REGIONAL:
            expected = expected[:, regions]
        np.testing.assert_allclose(other[metric], expected, atol=1e-8, err_msg=metric)
    np.testing.assert_array_equal(other.modules, one.modules[regions])


def test_features_are_networkx_metrics_averaged_over_densities():
    cohort = Cohort.from_arrays(fc=FC, nprocs=1)
    result = cohort.run("graph", densities="0.15,0.3")
    peers = [nx.from_numpy_array(strongest(FC[1], density) > 0) for density in (0.15, 0.3)]
    for metric, function in {
        "global_efficiency": nx.global_efficiency,
        "assortativity": nx.degree_assortativity_coefficient,
        "betweenness": lambda peer: list(nx.betweenness_centrality(peer).values()),
        "clustering": lambda peer: list(nx.clustering(peer).values()),
        "local_efficiency": lambda g: [nx.global_efficiency(g.subgraph(g[node])) for node in g],
    }.items():
        expected = np.mean([function(peer) for peer in peers], axis=0)
        np.testing.assert_allclose(result.features[f"fc_{metric}"].values[1], expected)
    for metric in GLOBAL:
        values = result.features[f"fc_{metric}"].values
        assert result.summary[f"fc_{metric}"] == pytest.approx(values.mean())
    assert any("no graphs of SC" in note for note in result.notes)


def test_normalised_metrics_agree_with_networkx_rewiring():
    peer = nx.powerlaw_cluster_graph(60, 4, 0.8, seed=0)
    found = graph_metrics([nx.to_numpy_array(peer)], densities=[1], rewirings=200)
    least = sorted(dict(peer.degree).values())[-9]

    def metrics(graph):
        club = nx.rich_club_coefficient(graph, normalized=False)[least - 1]
        return [nx.average_clustering(graph), nx.average_shortest_path_length(graph), club]

    nulls = [nx.double_edge_swap(peer.copy(), 800, 10**5, seed) for seed in range(25)]
    clustering, length, club = metrics(peer) / np.mean([metrics(one) for one in nulls], axis=0)
    assert found["small_worldness"][0] == pytest.approx(clustering / length, rel=0.05)
    assert found["rich_club"][0] == pytest.approx(club, rel=0.05)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("people", [FC, COUNTS, np.sign(COUNTS)], ids=["fc", "counts", "binary"])
def test_scale_order_rounding_and_workers_change_nothing(people, weighted):
    rng = np.random.default_rng(1)
    rows, order = rng.permutation(4), rng.permutation(30)
    moved = people[rows][:, order][:, :, order] * rng.lognormal(0, 5, (4, 1, 1))
    moved *= to_matrix(1 + 1e-15 * rng.normal(size=435))
    options = {"weighted": weighted, "rewirings": 3}
    other = graph_metrics(moved, context=Context(workers=Workers(2)), **options)
    assert_same(graph_metrics(people, **options), other, rows, order)


def test_controls_do_not_follow_the_order_of_regions_or_people():
    order = np.random.default_rng(1).permutation(30)
    fc, sc = (people[::-1][:, order][:, :, order] for people in (FC, COUNTS))
    one = Cohort.from_arrays(fc=FC, sc=COUNTS, nprocs=1).run("graph", rewirings=2)
    other = Cohort.from_arrays(fc=fc, sc=sc, nprocs=1).run("graph", rewirings=2)
    for name in ("fc_global", "sc_global"):
        for condition, values in one.features[name].controls.items():
            np.testing.assert_allclose(other.features[name].controls[condition][::-1], values)


def test_a_control_is_computed_once_it_is_read_and_is_pickled_as_its_values():
    calls = []
    controls = Controlled({"weak": lambda: calls.append(1) or np.ones(2)})
    assert (list(controls), controls.get("other"), calls) == (["weak"], None, [])
    assert controls["weak"] is controls["weak"]
    assert pickle.loads(pickle.dumps(controls))["weak"].tolist() == [1, 1]
    assert calls == [1]


def test_global_metrics_are_the_same_without_the_regional_ones():
    full, part = (graph_metrics(FC, rewirings=2, regional=regional) for regional in (True, False))
    np.testing.assert_equal(part.curves, full.curves)
    assert not part.regional


def test_negative_weights_are_no_edges_and_ties_leave_densities_equal():
    assert_same(
        graph_metrics(COUNTS, rewirings=2), graph_metrics(COUNTS - (COUNTS == 0), rewirings=2)
    )
    assert (graph_metrics(COUNTS, densities=[0.2])["degree"].sum(axis=1) == 2 * 87).all()


def test_densities_fall_to_what_everyone_reaches_but_not_for_an_outlier():
    sc = [strongest(fc + 1, own) for fc, own in zip(FC, (0.3, 0.12, 0.3, 0.02), strict=True)]
    result = Cohort.from_arrays(sc=sc, nprocs=1).run("graph", rewirings=2)
    assert result.summary["sc_densities"] == [0.1, 52 / 435]
    np.testing.assert_allclose(result.features["sc_degree"].values.sum(axis=1), [96] * 3 + [np.nan])
    assert result.left_out == {"sub-004": "too few edges for a graph"}
    assert any("lowered to 10%, 12%" in note for note in result.notes)


def test_sessions_share_their_densities():
    cohort = SCENARIOS["two sessions"].make(0, subjects=8)
    later = cohort.other_sessions()["2"]
    options = {"measures": "fc", "densities": 0.99, "rewirings": 1}
    (density,) = cohort.run("graph", **options).summary["fc_densities"]
    assert later.run("graph", **options).summary["fc_densities"] == [density]
    assert density == min((one.fc.edges > 0).mean(axis=1).min() for one in (cohort, later))


def test_planted_modules_and_a_hub_are_found_beside_an_isolated_region():
    rng, truth = np.random.default_rng(0), np.repeat([1, 2, 3, 0], [16, 13, 10, 1])
    chance = np.where(truth[:, None] == truth, 0.6, 0.02)
    chance[0] = 0.8
    chance[:, -1] = 0
    sc = [to_matrix(1.0 * (rng.random(780) < to_edges(chance))) for _ in range(10)]
    found = graph_metrics(sc, rewirings=5)
    np.testing.assert_array_equal(found.modules[1:], truth[1:])
    assert found.hubs.tolist() == ["connector"] + ["none"] * 39
    assert all(not found[metric][:, -1].any() for metric in REGIONAL)
    assert (found["small_worldness"] > 1.3).all()


def test_the_global_signal_is_regressed_out_as_from_series():
    series = Simulation(regions=30).series(0)
    series = (series - series.mean(axis=0)) / series.std(axis=0)
    signal = series.mean(axis=1, keepdims=True)
    left = series - signal @ np.linalg.lstsq(signal, series)[0]
    found = without_global_signal(to_edges(FC[0]))
    np.testing.assert_allclose(found, to_edges(np.corrcoef(left.T)), atol=1e-10)


@pytest.mark.filterwarnings("error")
def test_fc_that_is_all_global_signal_leaves_an_empty_control():
    flat = [to_matrix(0.5 + 0.001 * RNG.normal(size=66), 1) for _ in range(3)]
    feature = Cohort.from_arrays(fc=flat, nprocs=1).run("graph").features["fc_modularity"]
    assert np.isfinite(feature.values).all()
    assert np.isnan(feature.controls["without the global signal"]).all()


@pytest.mark.parametrize("densities", ["10,20", "0", "-0.1", "nan", "", "0.1;0.2"])
def test_bad_densities_are_refused(densities):
    with pytest.raises(UsageError, match="densities"):
        Cohort.from_arrays(fc=FC).run("graph", densities=densities)


def test_other_measures_and_their_limits():
    cohort = Simulation(subjects=3, regions=12).cohort(nprocs=1)
    result = cohort.run("graph", measures="partialcorrelation,covariance", weighted=True)
    assert list(result.features["partialcorrelation_degree"].controls) == [
        "at equal strength of FC"
    ]
    assert any("covariance have no control" in note for note in result.notes)
    assert all(figure.draw().axes for figure in result.figures)
    with pytest.raises(UsageError, match="no measure is named 'fcc'"):
        cohort.run("graph", measures="fcc")
    with pytest.raises(Skip, match="need 4 regions"):
        Cohort.from_arrays(fc=FC[:, :3, :3]).run("graph")
    with pytest.raises(Skip, match="no one has a positive weight"):
        graph_metrics(-np.ones((2, 5, 5)))


def compared(cohort, **options):
    """Association's tables of the global metrics of FC and SC, by group."""
    quick = preset(cohort, {"graph": {"densities": (0.15,), "rewirings": 2}})
    features = "graph.fc_global,graph.sc_global"
    return quick.run("association", features=features, permutations=99, **options)


@pytest.mark.parametrize("title", [title for title in NULLS if title.startswith("graph")])
def test_poorer_data_are_no_other_topology(title):
    results = [compared(NULLS[title].scenario.make(seed, subjects=24)) for seed in range(4)]
    tables = [result.tables[name].frame for result in results for name in TABLES]
    assert sum(table["p_max"].min() <= 0.05 for table in tables) <= 1
    assert sum(table["p_uncontrolled"].min() <= 0.05 for table in tables) >= 3


@pytest.mark.parametrize("model", ["", "group"])
def test_another_topology_is_found_and_named(model):
    result = compared(poorer_patients(0, fc=["modules"], sc=["moved"]), model=model)
    assert [finding.p <= 0.05 for finding in result.findings] == [True, True]
    (sc,) = [finding for finding in result.findings if "of SC" in finding.label]
    assert "Global efficiency is higher in patient than in control" in sc.statement


def test_an_f_test_needs_its_control_to_point_the_same_way():
    """The control overshoots, and so has an effect of its own in the other direction."""
    cohort = poorer_patients(0, fc=["noise"], subjects=48)
    weak = np.std(cohort.fc.edges, axis=1) < np.median(np.std(cohort.fc.edges, axis=1))
    levels = np.where(weak, "weak", np.resize(["a", "b"], 48))
    three = Cohort.from_arrays(fc=list(cohort.fc), sc=list(cohort.sc), phenotypes={"kind": levels})
    table = compared(three, model="kind").tables[TABLES[0]].frame
    assert table["p_uncontrolled"].min() <= 0.05 < table["p_max"].min()


def test_association_tests_graphs_by_default_and_in_sessions():
    cohort = preset(SCENARIOS["two sessions"].make(0, subjects=20), {"graph": {"rewirings": 1}})
    comparisons = cohort.run("association", permutations=19).summary["comparisons"]
    tested = {(one["feature"], one["question"]) for one in comparisons}
    assert {("graph.fc_global", "phenotype"), ("graph.sc_global", "change")} <= tested
