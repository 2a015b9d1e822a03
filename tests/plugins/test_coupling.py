import io

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from benchmarks.cohorts import btc_arrays, btc_cohort
from bidsconn import (
    Cohort,
    Context,
    Regions,
    Simulation,
    Skip,
    answers,
    edge_indices,
    format_estimate,
    to_edges,
    to_matrix,
)
from bidsconn.simulate.unrelated import Unrelated
from bidsconn.stats import Design, matching
from bidsconn.stats.geometry import Geometry
from bidsconn.stats.wiring import OwnWiring
from bidsconn.testing.scenarios import brain_cohort
from bidsconn_plugins.coupling import across, within

TRUTH = Simulation(subjects=14, regions=24, volumes=150)
SC = np.array([TRUTH.sc(person) for person in range(14)])
FC = np.array([np.corrcoef(TRUTH.series(person).T) for person in range(14)])


def run(sc=SC, fc=FC, regions=TRUTH.atlas, accept=(), **options):
    cohort = Cohort.from_arrays(sc=list(sc), fc=list(fc), regions=regions, accept=accept, nprocs=1)
    return cohort.run("coupling", **{"permutations": 99} | options)


def draw_all(result):
    for figure in result.figures:
        figure.draw().savefig(io.BytesIO(), dpi=20)


@pytest.fixture(scope="module")
def result():
    return run()


def test_statistics_equal_scipy(result):
    structural, functional = SC.sum(axis=1), (np.abs(FC) * (SC > 0)).sum(axis=1)
    edges = [[stats.pearsonr(sc[sc > 0], fc[sc > 0])[0] for fc in FC] for sc in SC]
    left = TRUTH.atlas.hemispheres == "L"
    expected = {
        "edge_r": np.mean(np.diag(edges)),
        "edge_r_sd": np.std(np.diag(edges), ddof=1),
        "edge_r_mismatched": np.mean(np.array(edges)[~np.eye(14, dtype=bool)]),
        "roi_r": stats.pearsonr(structural, functional, axis=1)[0].mean(),
        "roi_r_left": stats.pearsonr(structural[:, left], functional[:, left], axis=1)[0].mean(),
        "across_roi_r": stats.pearsonr(structural, functional, axis=0)[0].mean(),
    }
    assert {key: result.summary[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    precision = np.linalg.inv(np.corrcoef([structural[0], functional[0], (SC[0] > 0).sum(axis=1)]))
    partial = -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    assert result.features["roi_r_adjusted"].values[0] == pytest.approx(partial, abs=1e-5)
    edge = result.tables["edges"].frame.iloc[0]
    i, j = (TRUTH.atlas.names.index(edge[end]) for end in ("first", "second"))
    assert edge["rho"] == pytest.approx(stats.spearmanr(SC[:, i, j], FC[:, i, j])[0])


def test_rank_coupling_is_spearman_over_each_regions_edges(result):
    expected = [
        stats.spearmanr(sc[sc > 0], fc[sc > 0])[0] if (sc > 0).sum() >= 5 else np.nan
        for sc, fc in zip(SC[3], FC[3], strict=True)
    ]
    np.testing.assert_allclose(result.features["regional"].values[3], expected, atol=1e-12)


def test_the_weights_that_the_null_works_on_give_the_statistics():
    sc, fc, geometry = to_edges(SC[0]), to_edges(FC[0]), Geometry.of(TRUTH.atlas)
    values, weights = within.statistics(within.Links(sc, 24), fc, TRUTH.atlas, geometry)
    summed = np.array([fc, fc - geometry.trend(fc), *[np.abs(fc)] * 4])
    sums = np.vecdot(weights, summed[:, sc != 0])
    np.testing.assert_allclose(sums, values)


def test_rank_coupling_shares_ranks_among_ties():
    sc, fc = np.ceil(4 * SC[0] / SC[0].max()), FC[0].round(1)
    sc[3] = sc[:, 3] = 0
    found = within.rank_coupling(within.Links(to_edges(sc), 24), [to_edges(fc)], 3)[0]
    expected = [
        stats.spearmanr(x[x > 0], y[x > 0])[0] if len(set(x[x > 0])) > 1 else np.nan
        for x, y in zip(sc, fc, strict=True)
    ]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_mismatches_leave_out_relatives_in_blocks_of_any_size(monkeypatch):
    monkeypatch.setattr(within, "PEOPLE_AT_ONCE", 5)
    monkeypatch.setattr(within, "EDGES_AT_ONCE", 100)
    families = np.arange(14) // 3
    found = within.coupling_within_people(FC, SC, design=Design(14, families=families)).people
    r = [[stats.pearsonr(sc[sc > 0], fc[sc > 0])[0] for fc in FC] for sc in SC]
    expected = np.mean(r, axis=1, where=families != families[:, None])
    np.testing.assert_allclose(found["edge_r_mismatched"], expected)


def test_subcohorts_agree_with_the_whole_cohort_and_are_named(monkeypatch):
    truth = Simulation(subjects=90, regions=12, volumes=100)
    whole = truth.cohort(nprocs=1).run("coupling", permutations=99, surrogates=19)
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 45)
    pooled = truth.cohort(nprocs=1).run("coupling", permutations=99, surrogates=19)
    for key in ("across_roi_r", "across_roi_r_null"):
        assert 0 < abs(pooled.summary[key] - whole.summary[key]) < 0.03
    assert pooled.summary["across_roi_r_p"] == whole.summary["across_roi_r_p"] == 0.01
    assert "over 2 subcohorts" in pooled.methods and "over 2" not in whole.methods


def test_a_subcohort_weighs_as_much_as_it_has_people(monkeypatch):
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 30)
    monkeypatch.setattr(matching, "LEAST_IN_SUBCOHORT", 10)
    sc, is_last = np.random.default_rng(0).uniform(1, 2, (40, 15)), np.arange(40) >= 30
    fc = np.where(is_last[:, None], 3 - sc, sc)
    sc[:, :5] = 0  # the first region has no edge
    found = across.coupling_across_people(
        fc, sc, design=Design(40, sites=is_last), permutations=19, wiring=OwnWiring()
    )
    is_linked = to_matrix(sc[0]).any(axis=0)
    assert found.region_r[is_linked] == pytest.approx((30 - 10) / 40, abs=1e-5)
    assert np.isnan(found.region_r[~is_linked]).tolist() == [True]


def test_subcohorts_find_nothing_in_sites_families_and_covariates(monkeypatch):
    monkeypatch.setattr(matching, "SUBCOHORT_PEOPLE", 40)
    families, p = np.arange(120) // 2, []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        age, sites = rng.normal(size=60)[families], families % 2
        inherited = rng.normal(size=(2, 60, 15))[:, families]
        sc, fc = 9 + (age + sites)[:, None] + inherited + rng.normal(size=(2, 120, 15))
        sc *= rng.random(sc.shape) < 0.7
        design = Design(120, age, sites=sites, families=families)
        found = across.coupling_across_people(
            fc, sc, design=design, permutations=39, wiring=OwnWiring(), context=Context(seed)
        )
        p.append(found.ungated.p)
    assert 0.35 < np.mean(p) < 0.65 and np.mean(np.less_equal(p, 0.05)) < 0.15


def test_fc_changes_hands_before_it_is_masked():
    order = np.roll(np.arange(14), 3)
    sc, fc = SC[:, 0, 1:], FC[:, 0, 1:]
    expected = stats.pearsonr(sc.sum(axis=1), (np.abs(fc[order]) * (sc > 0)).sum(axis=1))[0]
    found = across.region_correlations(sc, fc, Design(14), order[None])
    assert found[0] == pytest.approx(expected, abs=1e-5)


def test_planted_coupling_is_found_and_drawn(result):
    assert all(finding.significant for finding in result.findings)
    assert len(result.findings) == 3 and not result.notes
    # No edge is significant in so few people, so none is drawn.
    assert result.summary["edges_significant"] == 0
    assert [figure.name for figure in result.figures] == ["within", "regions", "weights"]
    r = result.features["edge_r"].values
    interval = stats.ttest_1samp(r, 0).confidence_interval()
    assert format_estimate("mean r", r.mean(), interval) in result.findings[0].statement
    draw_all(result)


def test_sc_and_fc_that_only_fall_with_distance_are_not_coupled():
    cohorts = (brain_cohort(seed, subjects=10, regions=30, patterns="none") for seed in range(20))
    summaries = [
        cohort.run("coupling", permutations=19, surrogates=19).summary for cohort in cohorts
    ]
    for name in ("edge_r", "roi_r"):
        assert min(summary[name] for summary in summaries) > 0.2
        assert sum(summary[f"{name}_p"] <= 0.05 for summary in summaries) <= 3


@pytest.mark.parametrize("test", ["hsic", "mi"])
def test_edge_options_find_what_ranks_miss(test):
    rng, design = np.random.default_rng(0), Design(80)
    x, y = rng.normal(size=(2, 80, 200))
    x[:, 0] = np.linspace(-2, 2, 80)
    y[:, 0] = x[:, 0] ** 2 + y[:, 0] / 10
    rho, p = across.edge_tests(test, x, y, design, design.permutations(199, rng))
    assert abs(rho[0]) < 0.1 and p[0] < 1e-3 and (p[1:] < 0.05).mean() < 0.09


def test_edge_mutual_information_equals_sklearn():
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(45) + 0.5, (2, 1)), axis=1)
    x, y = (across._bin_indicators(values[:, None]) for values in ranks)
    found = across._table_statistic("mi", x, y, [0], np.arange(45)[None])
    assert found[0, 0] == pytest.approx(mutual_info_score(*(ranks // 15).astype(int)), abs=1e-6)


def test_one_person_without_geometry():
    result = run(SC[:1], FC[:1], Regions.numbered(24))
    assert result.summary["edge_r"] > 0.3 and all(one.untestable for one in result.findings)
    assert result.summary["edge_r_p"] is result.summary["roi_r_p"] is None
    for key in ("across_roi_r_p", "edges_significant", "edge_r_adjusted", "edge_r_mismatched"):
        assert result.summary[key] is None
    assert len(result.notes) == 3
    draw_all(result)


def test_binary_sc_has_no_edge_correlation():
    result = run(sc=(SC > 0).astype(float))
    assert result.summary["edge_r_p"] is result.summary["roi_r_adjusted"] is None
    assert result.summary["roi_r_p"] is not None and "over edges is not defined" in result.notes[0]
    draw_all(result)


def test_one_sc_for_everyone_is_not_tested_across_people():
    summary = run(sc=[SC[0]] * 14).summary
    assert summary["across_roi_r_p"] is summary["edges_significant"] is None
    assert summary["edge_r"] > 0


def test_dense_negative_disconnected_and_empty_sc():
    first, second = edge_indices(24)
    dense = run(sc=[to_matrix(to_edges(sc) - 1e-3) for sc in SC]).summary
    assert dense["roi_r_adjusted"] == pytest.approx(dense["roi_r"])
    cut = [to_matrix(to_edges(sc) * (first * second > 0)) for sc in SC]
    cut[1] = to_matrix(np.eye(len(first))[30])
    result = run(sc=cut, accept=["scale", "region-order"])
    assert result.tables["regions"].frame.loc[0, ["rank_coupling", "p"]].isna().all()
    assert np.isnan(result.features["edge_r"].values).tolist() == (np.arange(14) == 1).tolist()
    with pytest.raises(Skip, match="vary"):
        run(sc=[1 - np.eye(24)] * 14)


def test_workers_do_not_change_the_numbers():
    results = [TRUTH.cohort(nprocs=n).run("coupling", permutations=49) for n in (1, 2)]
    assert results[0].summary == results[1].summary


def test_reference_values(data):
    summary = btc_cohort(data, covariates="none").run("coupling", permutations=99).summary
    assert summary["edge_r_p"] < 0.01
    found = [summary[key] for key in ("edge_r", "roi_r", "across_roi_r")]
    assert found == pytest.approx([0.2213, 0.6867, 0.2019], abs=5e-5)


def test_white_noise_claims_nothing(data):
    arrays = btc_arrays(data) | {
        "series": list(np.random.default_rng(0).normal(size=(36, 180, 68)))
    }
    result = Cohort.from_arrays(**arrays, nprocs=1).run("coupling", permutations=199)
    assert result.summary["roi_r"] == pytest.approx(result.summary["roi_r_null"], abs=0.02)
    assert result.summary["roi_r"] > 0.5
    assert not any(finding.significant for finding in result.findings)
    assert result.summary["edges_significant"] == result.summary["regions_significant"] == 0


def test_a_yes_from_regions_of_unequal_size_names_that_cause():
    people, rng = Unrelated(subjects=12, regions=40, patterns="none"), np.random.default_rng(0)
    sizes = rng.lognormal(0, 0.5, 40)
    sc = [matrix * np.outer(sizes, sizes) for matrix in people.sc()]
    series = [values + 2 * rng.normal(size=values.shape) / sizes for values in people.series()]
    result = Cohort.from_arrays(series, sc, regions=people.atlas, nprocs=1).run("coupling")
    answer = answers({"coupling": result.findings})["dependence"]
    assert answer.verdict == "yes" and "sizes could also explain" in answer.text


def test_the_functions_on_matrices_give_what_the_analysis_does(result):
    test = within.coupling_within_people(FC, SC, regions=TRUTH.atlas).tests["roi_r"]
    assert [test.value, test.p] == pytest.approx([result.summary[k] for k in ("roi_r", "roi_r_p")])
    found = across.coupling_across_people(FC, SC, permutations=99)
    assert found.test.p == result.summary["across_roi_r_p"]
    np.testing.assert_allclose(found.edge_q, to_edges(result.matrices["q"]))


@pytest.mark.parametrize(
    ("fc", "sc", "message"),
    [(FC[0], SC[0], "For one person"), (FC, SC[:9], "is both"), (FC[:3], SC[:3], "freedom")],
)
def test_arrays_that_do_not_fit_are_refused(fc, sc, message):
    with pytest.raises(ValueError, match=message):
        across.coupling_across_people(fc, sc)
