from itertools import combinations

import numpy as np
import pytest

from bidsconn import Cohort, Context, Simulation, Skip, to_edges
from bidsconn.stats import Design, blocks, matching
from bidsconn.stats.wiring import pooled_specificity, specificity_test
from bidsconn.testing.scenarios import brain_cohort
from bidsconn_plugins.communication import harmonics, measures, models, regression, walks

SIMULATION = Simulation(subjects=12, regions=24, volumes=400)
SC = [SIMULATION.sc(person) for person in range(12)]
SERIES = [SIMULATION.series(person) for person in range(12)]


def run(series=SERIES, sc=SC, regions=SIMULATION.atlas, nprocs=1, **given):
    cohort = Cohort.from_arrays(series, sc, regions=regions, nprocs=nprocs, **given)
    return cohort.run("communication", permutations=99, folds=12)


def r2(first, second):
    return np.corrcoef(first, second)[0, 1] ** 2


@pytest.fixture(scope="module")
def result():
    return run()


def test_it_finds_structure_and_the_person(result):
    summary = result.summary
    assert summary["r2_pair"] > summary["r2_best"] > 2 * summary["r2_distance"]
    assert summary["r2_template_p"] < 0.02
    assert summary["specificity_p"] < 0.02
    assert summary["specificity"] == pytest.approx(summary["r_own"] - summary["r_other"])


def test_scores_are_those_of_plain_correlations(result):
    fc = np.array([to_edges(np.corrcoef(series.T)) for series in SERIES])
    scaled = (fc - fc.mean(axis=1, keepdims=True)) / fc.std(axis=1, keepdims=True)
    modes = [walks.laplacian_spectrum(sc)[1] for sc in SC]
    weights = [
        np.diag(basis.T @ regression.standardized(np.corrcoef(series.T)) @ basis)
        for basis, series in zip(modes, SERIES, strict=True)
    ]
    mapped = modes[0] @ np.diag(np.mean(weights[1:], axis=0)) @ modes[0].T
    first = result.tables["participants"].frame.iloc[0]
    inverse = 1 / SC[0].sum(axis=0)
    expected = {
        "strength": to_edges(1 / np.add.outer(inverse, inverse)),
        "distance": to_edges(SIMULATION.atlas.distances),
        "communicability": to_edges(measures.communicability(SC[0])),
        "flowgraph": to_edges(walks.flow_graph(SC[0], 2.5)),
        "group_mean": fc[1:].mean(axis=0),
        "eigenmodes": to_edges(mapped),
    }
    for name, edges in expected.items():
        assert first[f"r2_{name}"] == pytest.approx(r2(edges, scaled[0]), rel=1e-5)


def test_regional_fits_are_least_squares_on_the_training_people():
    raw = np.random.default_rng(0).normal(size=(6, 4, 12, 12))
    raw += raw.transpose(0, 1, 3, 2)
    raw[:, 3] += raw[:, 0] - raw[:, 2]
    people = np.array(
        [regression.correlations(np.array([*map(regression.standardized, one)])) for one in raw]
    )
    folds = [(np.arange(1, 6), np.array([0])), (np.array([0]), np.arange(1, 6))]
    scores = regression.held_out_r2(
        regression.packed(people), list(combinations(range(3), 2)), folds
    )
    rows = raw[:, :, 0, 1:]
    rows = (rows - rows.mean(axis=2, keepdims=True)) / rows.std(axis=2, keepdims=True)
    train = np.hstack(rows[1:])
    slopes = np.linalg.lstsq(train[[0, 2]].T, train[3])[0]
    assert scores[0, 1] == pytest.approx(r2(slopes @ rows[0, [0, 2]], rows[0, 3]), rel=1e-5)


def test_decoupling_is_that_of_the_filtered_series(result):
    series, modes = SERIES[0], walks.laplacian_spectrum(SC[0])[1]
    spectrum = (series - series.mean(axis=0)) / series.std(axis=0) @ modes
    energy = (spectrum**2).sum(axis=0)
    smooth = np.array([np.trapezoid(energy[:k]) for k in range(24)]) < np.trapezoid(energy) / 2
    low, high = (np.linalg.norm(spectrum * half @ modes.T, axis=0) for half in (smooth, ~smooth))
    np.testing.assert_allclose(result.features["decoupling"].values[0], np.log2(high / low))


def test_paired_tests_rank_the_models_and_find_that_routes_beat_distance(result):
    table, people = result.tables["comparisons"].frame, result.tables["participants"].frame
    best = result.summary["best_predictor"]
    row = table.set_index(["better", "worse"]).loc[best, "distance"]
    assert row["lead"] == pytest.approx((people[f"r2_{best}"] - people["r2_distance"]).mean())
    assert row["q"] < 0.05 and (table["lead"] >= 0).all() and len(table) == 45


def test_a_lead_that_everyone_shows_through_distance_alone_is_not_significant():
    cohort = brain_cohort(0, subjects=16, regions=30, patterns="none")
    result = cohort.run("communication", permutations=199)
    assert (result.tables["comparisons"].frame["share"] == 1).sum() > 10
    assert result.summary["comparisons_significant"] == 0


def test_unit_and_workers_change_nothing(result):
    other = run(sc=[sc * 10.0**power for power, sc in enumerate(SC)], nprocs=2).summary
    for key in ("r2_best", "r2_pair", "r2_eigenmodes", "r2_template_p", "specificity_p"):
        assert other[key] == pytest.approx(result.summary[key], rel=1e-5)


def test_a_curved_effect_of_a_covariate_is_not_taken_for_specificity():
    rng, p = np.random.default_rng(0), []
    for _ in range(20):
        age = rng.normal(size=30)
        sc, fc = age[:, None] ** 2 + rng.normal(size=(2, 30, 40))
        p.append(specificity_test(sc @ fc.T, Design(30, age), 99, Context()).p)
    assert 0.3 < np.mean(p) < 0.7


def test_subcohorts_are_not_taken_for_specificity():
    rng, p = np.random.default_rng(0), []
    families = np.arange(40) // 2
    for _ in range(20):
        ages, sites = rng.normal(size=(2, 40)), families % 2
        inherited = rng.normal(size=(2, 2, 20, 30))[:, :, families]
        sc, fc = (ages**2 + sites)[..., None] + inherited + rng.normal(size=(2, 2, 40, 30))
        designs = [Design(40, age, sites=sites, families=families) for age in ages]
        p.append(pooled_specificity(sc @ fc.transpose(0, 2, 1), designs, 99, Context()).p)
    assert 0.3 < np.mean(p) < 0.7


def test_a_large_cohort_gives_the_same_scores_and_finds_the_person(result, monkeypatch):
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 6)
    monkeypatch.setattr(models, "KEPT_MODES_BYTES", 5 * 4 * 24**2)
    monkeypatch.setattr(models, "EDGES_AT_ONCE", 20)
    monkeypatch.setattr(blocks, "IN_MEMORY_BYTES", 0)
    large = run()
    found, expected = (one.tables["participants"].frame.iloc[:, 1:] for one in (large, result))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert large.summary["specificity"] == pytest.approx(result.summary["specificity"], rel=0.1)
    assert large.summary["specificity_p"] < 0.02
    assert "pooled 2 subcohorts" in large.methods and "pooled" not in result.methods


def test_own_and_other_matches_are_plain_correlations(result):
    predictors, name = regression.Predictors(None, 2.5), result.summary["specificity_predictor"]
    sc = [to_edges(predictors.compute(name, measures.Network(matrix))) for matrix in SC]
    r = np.corrcoef(sc, [to_edges(np.corrcoef(series.T)) for series in SERIES])[:12, 12:]
    table = result.tables["participants"].frame
    np.testing.assert_allclose(table["r_own"], r.diagonal(), atol=1e-6)
    np.testing.assert_allclose(table["r_other"], (r.sum(axis=0) - r.diagonal()) / 11, atol=1e-6)


@pytest.mark.parametrize("time", [1e-6, 2.5, 1000])
@pytest.mark.parametrize("bridge", [1, 1e-7, 0])
def test_walks_from_a_rounded_spectrum_are_those_without_one(time, bridge):
    halves = np.arange(24) < 12
    sc = SC[0] * np.where(halves == halves[:, None], 1, bridge)
    sc[3], sc[:, 3] = 1e-4 * sc[3], 1e-4 * sc[:, 3]
    network = measures.Network(sc)
    rounded = tuple(part.astype(np.float32) for part in network.spectrum)
    for walk in (network.first_passage, lambda modes=None: network.flow_graph(time, modes)):
        np.testing.assert_allclose(walk(rounded), walk(), atol=1e-4 * walk().max())


def test_without_coordinates_or_enough_people_parts_are_null():
    result = run(SERIES[:3], SC[:3], None)
    summary = result.summary
    assert summary["r2_distance"] is summary["r2_navigation"] is summary["specificity_p"] is None
    assert summary["r2_best"] > 0
    assert summary["r2_template_p"] is summary["comparisons_significant"] is None
    assert len(result.notes) == 3 and result.findings[1].untestable


def test_a_disconnected_region_is_named_and_has_no_index():
    cut = SC[1].copy()
    cut[5] = cut[:, 5] = 0
    result = run(sc=[SC[0], cut, *SC[2:]])
    assert np.argwhere(np.isnan(result.features["decoupling"].values)).tolist() == [[1, 5]]
    assert "sub-002" in result.notes[0]
    assert result.tables["regions"].frame.notna().all(axis=None)


def test_a_region_that_no_one_reaches_has_no_r2():
    linked = np.arange(len(SC[0])) != 5
    result = run(sc=[sc * np.outer(linked, linked) for sc in SC])
    for name in ("r2_direct", "r2_best"):
        assert result.tables["regions"].frame[name].notna().tolist() == linked.tolist()


@pytest.mark.parametrize(("factor", "words"), [(-1, "negative weights"), (0, "no edge")])
def test_unusable_sc_is_refused_by_name(factor, words):
    with pytest.raises(Skip, match=f"sub-001 has {words}"):
        run(sc=[factor * SC[0], *SC[1:]], accept=["negative-sc", "scale", "region-order"])


def test_figures_draw(result):
    assert all(figure.draw().axes for figure in result.figures)


def test_on_real_data_structure_beats_distance_but_not_other_people(btc):
    summary = btc.run("communication", permutations=99).summary
    assert summary["r2_distance"] < summary["r2_best"] < summary["r2_group_mean"]


def test_a_template_sc_has_no_test_of_specificity():
    truth = Simulation(subjects=10, regions=12, volumes=60)
    series = [truth.series(person) for person in range(10)]
    cohort = Cohort.from_arrays(series, [truth.sc(0)] * 10, regions=truth.atlas, nprocs=1)
    summary = cohort.run("communication", permutations=19).summary
    assert summary["specificity_p"] is None and summary["r2_template_p"] is not None


def test_an_isolated_region_has_no_index_where_eigenvalues_tie():
    truth, linked = Simulation(subjects=10, regions=12, volumes=60), np.arange(12) != 1
    sc = [truth.sc(person) * np.outer(linked, linked) for person in range(10)]
    cohort = Cohort.from_arrays([truth.series(person) for person in range(10)], sc, nprocs=1)
    table = cohort.run("communication", permutations=19).tables["regions"].frame
    assert table.loc[1, ["best_predictor", "decoupling"]].isna().all()


def test_the_functions_on_matrices_give_what_the_analysis_does(result):
    fc = [np.corrcoef(series.T) for series in SERIES]
    fit = models.communication_models(fc, SC, regions=SIMULATION.atlas, permutations=99, folds=12)
    assert fit.r2["pair"][:, 0].mean() == pytest.approx(result.summary["r2_pair"])
    assert fit.template.best.p == result.summary["r2_template_p"]
    assert fit.specificity.test.p == result.summary["specificity_p"]
    index = harmonics.structural_decoupling(fc[0], SC[0]).observed
    np.testing.assert_allclose(index, result.features["decoupling"].values[0])
