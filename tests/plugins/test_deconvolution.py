"""The deconvolution analysis."""

import numpy as np
import pytest
from scipy.linalg import expm
from sklearn.metrics import roc_auc_score

from bidsconn import Cohort, Regions, Simulation, UsageError, to_edges
from bidsconn.simulate.unrelated import Unrelated
from bidsconn.stats import Design
from bidsconn_plugins.deconvolution import analysis, comparison
from bidsconn_plugins.deconvolution.comparison import (
    DifferenceTests,
    Lobes,
    compare_groups,
    contrast_weights,
)
from bidsconn_plugins.deconvolution.filters import deconvolve
from bidsconn_plugins.deconvolution.recovery import recovery_scores

SMALL = Simulation(subjects=12, regions=16)


def cohort_of(simulation, **changes):
    people = range(simulation.subjects)
    arguments = {
        "series": [simulation.series(person) for person in people],
        "sc": [simulation.sc(person) for person in people],
        "regions": simulation.atlas,
        "phenotypes": simulation.phenotypes,
        "group_column": "group",
        "nprocs": 1,
    }
    return Cohort.from_arrays(**arguments | changes)


def run(simulation=SMALL, permutations=19, **changes):
    return cohort_of(simulation, **changes).run("deconvolution", permutations=permutations)


def test_scores_match_numpy_and_scikit_learn():
    rng = np.random.default_rng(0)
    sc = rng.exponential(size=200)
    estimates = np.array([sc + rng.normal(size=200), np.round(rng.random(200) + sc), np.ones(200)])
    scores, strong = recovery_scores(estimates, sc), sc >= np.sort(sc)[-30]
    for row in (0, 1):
        expected = np.corrcoef(estimates[row], sc)[0, 1], roc_auc_score(strong, estimates[row])
        np.testing.assert_allclose(scores[row], expected)
    assert np.isnan(scores[2]).all()
    binary = sc > 1
    auc = recovery_scores(estimates, binary.astype(float))[0, 1]
    assert auc == pytest.approx(roc_auc_score(binary, estimates[0]))


def test_coupled_series_recover_sc():
    result = run(permutations=99, group_column=None)
    summary = result.summary
    assert summary["sc_p"] == 0.01
    assert summary["sc_r_no_prior"] > summary["sc_r_pearsoncorrelation"] > summary["sc_r_null"]
    assert summary["eigenvector_share"] > 2 * summary["eigenvector_share_null"]
    assert summary["combos_significant"] is None
    assert any(note.startswith("Groups were not compared") for note in result.notes)


def test_the_prior_alone_wins_nothing_on_white_noise():
    simulation = Simulation(subjects=4, regions=24)
    sc = [np.exp(-simulation.atlas.distances / 30) * (simulation.sc(0) + 0.1)] * 4
    noise = np.random.default_rng(0).normal(size=(30, 4, 100, 24))
    summaries = [run(simulation, series=list(x), sc=sc, group_column=None).summary for x in noise]
    r, null, p = np.array([[s[key] for s in summaries] for key in ("sc_r", "sc_r_null", "sc_p")])
    assert r.mean() > 0.3
    assert r.mean() == pytest.approx(null.mean(), abs=0.05)
    assert (p <= 0.05).sum() <= 4


def test_real_sc_is_not_recovered_from_series_that_follow_distance_alone(btc):
    sc, found = [btc.sc[person] for person in range(6)], []
    for seed in range(8):
        series = Unrelated(seed, 6, btc.regions, 300, patterns="none").series()
        cohort = Cohort.from_arrays(series, sc, regions=btc.regions, nprocs=1)
        found.append(cohort.run("deconvolution", permutations=19).summary["sc_p"])
    assert (np.array(found) <= 0.05).sum() <= 1


def test_a_planted_difference_is_found_where_it_is():
    simulation = Simulation(subjects=60, regions=24, group_effect=1)
    result = run(simulation, permutations=199, sc=None)
    degree = result.tables["combos"].frame.query("metric == 'degree'")
    assert result.summary["combos_p"] <= 0.01
    assert ((degree["q"] < 0.05) & (degree["z"] > 0))[simulation.affected].sum() >= 2
    assert not ((degree["q"] < 0.05) & (degree["z"] > 0))[~simulation.affected].any()
    assert result.summary["sc_r"] is None
    assert result.features["local_efficiency"].values.shape == (60, 24)


def test_group_networks_come_from_concatenated_series_whatever_their_scale(monkeypatch):
    monkeypatch.setattr(comparison, "SAMPLES_PER_REGION", np.inf)
    series = [10.0 ** (person % 3) * SMALL.series(person) for person in range(12)]
    cohort = cohort_of(SMALL, series=series)
    patients = cohort.take(cohort.groups.labels == 1)
    dof = 6 / np.mean([1 / person.dof for person in cohort])
    pooled = np.corrcoef(np.vstack([person.series for person in patients]).T)
    expected = cohort.solver("deconvolved")({"covariance": pooled, "dof": dof})
    found = cohort.run("deconvolution", permutations=19).matrices["other"]
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_the_function_on_arrays_gives_the_analysis():
    cohort = cohort_of(SMALL, sc=None)
    summary = cohort.run("deconvolution", permutations=19).summary
    found = compare_groups(
        np.array(list(cohort.fc)),
        cohort.groups.labels,
        np.array([person.dof for person in cohort]),
        regions=cohort.regions,
        design=cohort.design_for("group"),
        permutations=19,
    )
    assert found.tests.overall.p == summary["combos_p"]
    assert found.lobes.local.value == pytest.approx(summary["local_share"])


@pytest.mark.parametrize("effect", [0, 0.2])
def test_draws_from_the_fit_to_everyone_agree_with_fresh_fits(monkeypatch, effect):
    rng, labels, sc = np.random.default_rng(0), np.arange(40) % 2, Simulation(regions=30).sc(0)
    gains = [expm((1 + effect * label) * sc / np.linalg.norm(sc, 2)) for label in (0, 1)]
    people = np.array([np.corrcoef(gains[label] @ rng.normal(size=(30, 200))) for label in labels])
    options = {"density": 0.3, "permutations": 39, "stop_early": False}
    near = compare_groups(people, labels, 200, **options)
    monkeypatch.setattr(comparison, "SAMPLES_PER_REGION", np.inf)
    fresh = compare_groups(people, labels, 200, **options)
    np.testing.assert_allclose(near.networks, fresh.networks, atol=0.01)
    assert 0 < np.nanmean(np.abs(near.tests.z.value - fresh.tests.z.value)) < 0.1
    assert near.tests.overall.value == pytest.approx(fresh.tests.overall.value, rel=0.05)


def test_like_groups_get_like_networks():
    cohort = cohort_of(Simulation(subjects=60, regions=24, group_effect=0), sc=None)
    found = compare_groups(cohort.fc.edges, cohort.groups.labels, 200, permutations=19)
    reference, other = found.networks
    # Sampling gives a quarter. Fits that ended at powers of -0.9 and 0 would give 0.43.
    assert np.linalg.norm(other - reference) < 0.33 * np.linalg.norm(reference)


def test_group_networks_follow_the_choice_of_no_prior(monkeypatch):
    monkeypatch.setattr(comparison, "SAMPLES_PER_REGION", np.inf)
    cohort = cohort_of(SMALL, sc=None, deconvolved={"prior": False})
    dof = 6 / np.mean([1 / person.dof for person in cohort])
    expected = deconvolve(cohort.fc.mean(cohort.groups.labels == 1), dof, refit=False).network
    found = cohort.run("deconvolution", permutations=19).matrices["other"]
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_labels_that_are_not_0_and_1_are_refused():
    with pytest.raises(UsageError, match="0 and 1"):
        compare_groups(np.zeros((6, 10)), np.array([1, 2] * 3), 100)


def test_contrasts_are_least_squares_and_blind_to_the_design():
    rng = np.random.default_rng(0)
    sites, age, values = np.arange(30) % 3, *rng.normal(size=(2, 30))
    labels = (age + rng.normal(size=30) > 0.5) & (sites > 0)
    design = Design(30, age, sites=sites)
    weights = contrast_weights(labels, design, 50, rng)
    slope = np.linalg.lstsq(np.c_[labels, design.matrix], values)[0][0]
    assert weights[0] @ values == pytest.approx(slope)
    np.testing.assert_allclose(weights @ design.matrix, 0, atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(weights, axis=1), np.linalg.norm(weights[0]))


@pytest.mark.parametrize("kind", ["normal", "counts", "jumps"])
def test_fdr_holds_for_metrics_of_any_shape(kind):
    rng, shape = np.random.default_rng(1), (200, 100)
    draw = {
        "normal": lambda: rng.normal(size=shape),
        "counts": lambda: rng.poisson(0.05, shape).astype(float),
        "jumps": lambda: rng.normal(size=shape) * np.where(rng.random(shape) < 0.005, 30, 1),
    }[kind]
    assert np.mean([(DifferenceTests.of(draw()).z.q <= 0.05).any() for _ in range(200)]) < 0.08


def permuted(rows):
    families = [slice(-1), slice(-1, None)]
    return comparison.permuted_differences(lambda block: block, rows[0], rows[1:], families)


def test_permuting_stops_early_with_nothing_to_report():
    rng, lengths = np.random.default_rng(0), []
    for _ in range(60):
        rows = rng.normal(size=(501, 40))
        kept = permuted(rows)
        lengths.append(len(kept))
        np.testing.assert_array_equal(kept, rows[: len(kept)])
        for tests in map(DifferenceTests.of, (kept[:, :-1], kept[:, -1:])):
            assert len(kept) == 501 or min(tests.overall.p, tests.z.q.min()) > 0.05
    assert np.mean(lengths) < 200


@pytest.mark.parametrize(("columns", "z"), [([3], 5), (range(39), 1.35), ([39], 3)])
def test_a_modest_difference_gets_every_permutation(columns, z):
    for rows in np.random.default_rng(0).normal(size=(5, 501, 40)):
        rows[0, columns] = z
        assert len(permuted(rows)) == 501


def test_groups_that_plainly_differ_stop_early_and_keep_the_false_discovery_rate():
    shares = []
    for rows in np.random.default_rng(0).normal(size=(40, 501, 40)):
        rows[0, :15] = rows[0, -1] = 15
        kept = permuted(rows)
        found = DifferenceTests.of(kept[:, :-1]).z.q <= 0.05
        assert len(kept) == 161 and found[:15].all()
        shares.append(found[15:].sum() / found.sum())
    assert np.mean(shares) < 0.05


def test_the_comparison_does_not_depend_on_the_workers():
    one, two = (run(permutations=999, sc=None, nprocs=nprocs) for nprocs in (1, 2))
    assert one.summary == two.summary and one.summary["group_permutations"] < 999
    assert f"by {one.summary['group_permutations']} permutations" in one.methods


def test_every_permutation_is_drawn_on_request_and_coded_groups_are_named():
    cohort = cohort_of(SMALL, sc=None, phenotypes={"group": [0, 1] * 6})
    result = cohort.run("deconvolution", permutations=99, stop_early=False)
    assert result.summary["group_permutations"] == 99
    assert "group 1 minus group 0" in result.findings[-1].label


def test_metrics_that_never_change_have_no_p_value():
    result = cohort_of(SMALL).run("deconvolution", permutations=19, density=1, weighted=False)
    assert result.summary["combos_p"] is None


def test_fmri_alone_gives_the_mean_network_and_features():
    cohort = cohort_of(SMALL, sc=None, group_column=None)
    result = cohort.run("deconvolution", weighted=False)
    mean = np.mean([person.matrix("deconvolved") for person in cohort], axis=0)
    np.testing.assert_allclose(result.matrices["meanInferred"], mean)
    degree = (mean >= np.sort(to_edges(mean))[-18]).sum(axis=0)
    np.testing.assert_array_equal(result.tables["meanMetrics"].frame["degree"], degree)
    assert cohort.feature("deconvolution.closeness").values.shape == (12, 16)
    assert [bool(figure.draw().axes) for figure in result.figures] == [True]


def test_the_score_without_the_prior_is_that_of_the_measure_without_it():
    cohort = cohort_of(SMALL, group_column=None)
    free = cohort.matrices("deconvolved", prior=False).edges
    r = np.mean([np.corrcoef(*pair)[0, 1] for pair in zip(free, cohort.sc.edges, strict=True)])
    summary = cohort.run("deconvolution", permutations=19, pool=False).summary
    assert summary["sc_r_no_prior"] == pytest.approx(r)


def test_pooling_mixes_in_the_mean_network_and_changes_no_test_or_feature():
    cohort = cohort_of(SMALL)
    pooled, alone = (cohort.run("deconvolution", permutations=19, pool=on) for on in (True, False))
    share, own = pooled.summary["own_share"], cohort.matrices("deconvolved").edges
    mixed = share * own + (1 - share) * to_edges(pooled.matrices["meanInferred"])
    for key, edges in {"": mixed, "_alone": own, "_cohort": own.sum(axis=0) - own}.items():
        r = np.corrcoef(edges, cohort.sc.edges).diagonal(12).mean()
        assert pooled.summary[f"sc_r{key}"] == pytest.approx(r)
    assert pooled.findings[1].value == pooled.summary["sc_r_alone"]
    assert 0 < share < alone.summary["own_share"] == 1
    for key in ("sc_match", "sc_p", "combos_p", "local_share_p"):
        assert pooled.summary[key] == alone.summary[key]
    np.testing.assert_array_equal(*(one.features["degree"].values for one in (pooled, alone)))
    blind = run(sc=[SMALL.sc(0)] * 12, group_column=None)
    assert blind.summary["own_share"] == share


@pytest.mark.parametrize(("volumes", "is_one_brain"), [(200, True), (3000, False)])
def test_people_keep_as_much_of_their_own_as_is_not_noise(volumes, is_one_brain):
    rng = np.random.default_rng(0)
    brains = [SMALL.sc(0 if is_one_brain else person) for person in range(12)]
    series = [rng.normal(size=(volumes, 16)) @ expm(sc / np.linalg.norm(sc, 2)) for sc in brains]
    share = run(series=series, group_column=None).summary["own_share"]
    assert share < 0.25 if is_one_brain else share > 0.8


def test_people_are_compared_by_least_squares_past_a_size(monkeypatch):
    monkeypatch.setattr(analysis, "MOST_REGIONS_BY_GROUP", 15)
    cohort = cohort_of(Simulation(subjects=30, regions=16, group_effect=2), sc=None)
    result = cohort.run("deconvolution", permutations=199)
    amounts = np.log([person.dof for person in cohort])
    model = np.c_[cohort.groups.labels, amounts, cohort.design_for("group").matrix]
    slopes = np.linalg.lstsq(model, result.features["degree"].values)[0][0]
    degree = result.tables["combos"].frame.query("metric == 'degree'")
    np.testing.assert_allclose(degree["other"] - degree["reference"], slopes, atol=1e-8)
    assert result.summary["combos_p"] == 0.005 and "participants' own networks" in result.methods
    assert all(result.figure(name).axes for name in ("groupNetworks", "metricMaps"))


def test_shorter_scans_in_one_group_are_not_taken_for_a_difference(monkeypatch):
    monkeypatch.setattr(analysis, "MOST_REGIONS_BY_GROUP", 15)
    series = [SMALL.series(person)[: 60 if person % 2 else None] for person in range(12)]
    cohort = cohort_of(SMALL, sc=None, series=series, phenotypes={"group": [0, 1] * 6})
    assert "both networks inferred again" in cohort.run("deconvolution", permutations=19).methods
    forced = cohort.run("deconvolution", permutations=19, compare="people")
    assert forced.summary["combos_p"] is None and "amounts of data" in " ".join(forced.notes)


@pytest.mark.parametrize("volumes", [200, 3000])
def test_the_methods_name_the_refit_only_where_it_ran(volumes):
    series = np.random.default_rng(0).normal(size=(3, volumes, 24))
    result = Cohort.from_arrays(list(series), nprocs=1).run("deconvolution")
    assert ("refitted" in result.methods) == (volumes > 1000) == (len(result.references) == 2)


def test_lobes_share_out_the_weight():
    lobes = np.array(["b", "a", "", "a", "b", "b"])
    weights = np.random.default_rng(0).random((6, 6))
    weights = np.triu(weights, 1) + np.triu(weights, 1).T
    shares = Lobes(Regions(list("uvwxyz"), lobes=lobes)).shares(to_edges(weights))
    local = [weights[lobes == name][:, lobes == name].sum() / 2 for name in "ab"]
    far = [weights[lobes == name][:, lobes != name].sum() for name in "ab"]
    np.testing.assert_allclose(shares * weights.sum() / 2, [*local, *far, sum(local)])


@pytest.mark.parametrize(
    ("group", "settings", "cause"),
    [
        (["a"] * 10 + ["b"] * 2, {}, "one has 2"),
        (["a", "b"] * 6, {"site_column": "place"}, "determine the groups"),
    ],
)
def test_groups_that_cannot_be_compared_are_named(group, settings, cause):
    changes = {"phenotypes": {"group": group, "place": ["x", "y"] * 6}, **settings}
    result = run(**changes)
    assert result.summary["combos_significant"] is None and result.summary["sc_r"] > 0
    assert any(cause in note for note in result.notes)


def test_parts_keep_their_own_people_and_regions():
    sc = [SMALL.sc(person) if person else None for person in range(12)]
    for matrix in sc[1:]:
        matrix[3] = matrix[:, 3] = np.nan
    result = run(sc=sc, regions=None)
    assert result.summary["n_with_sc"] == 11 and result.summary["n_participants"] == 12
    assert np.isfinite(result.matrices["meanInferred"]).all()
    assert np.isfinite(result.matrices["reference"]).all()
    assert result.summary["sc_r_prior"] is None and result.summary["local_share_p"] is None
    assert all(figure.draw().axes for figure in result.figures)


def test_other_measures_serve_if_they_come_from_fmri():
    cohort = cohort_of(SMALL)
    options = {"permutations": 19, "measure": "templates", "baselines": ["feizi"]}
    result = cohort.run("deconvolution", weighted=False, density=0.9, **options)
    assert result.summary["sc_r_feizi"] > 0.3 and result.matrices["other"].max() == 1
    degrees = result.tables["combos"].frame.query("metric == 'degree'")
    assert degrees["reference"].sum() == degrees["other"].sum()
    with pytest.raises(UsageError, match="'weight' is not"):
        cohort.run("deconvolution", measure="weight")


def test_real_sc_is_recovered_better_than_by_the_baselines(btc):
    summary = btc.run("deconvolution", permutations=99).summary
    assert summary["sc_r"] > 0.58 > summary["sc_r_prior"]
    assert summary["sc_r_no_prior"] > 0.40 > summary["sc_r_pearsoncorrelation"]
    assert summary["sc_p"] == 0.01
