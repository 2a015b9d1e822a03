"""The measures deconvolved, templates and feizi, and their transformers."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm
from scipy.sparse.csgraph import connected_components
from scipy.stats import wishart
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bidsconn import Cohort, DataError, Regions, Simulation, Skip, to_edges
from bidsconn_plugins.deconvolution import inversion, singular, templates
from bidsconn_plugins.deconvolution.filters import deconvolve
from bidsconn_plugins.deconvolution.inversion import invert_filter
from bidsconn_plugins.deconvolution.priors import needs_ridge, ridge, spatial_prior
from bidsconn_plugins.deconvolution.shrinkage import posterior_means
from bidsconn_plugins.deconvolution.templates import spectral_templates
from bidsconn_plugins.deconvolution.transformers import Deconvolved, Feizi, SpectralTemplates

MEASURES = ["deconvolved", "templates", "feizi"]
SMALL = Simulation(subjects=1, regions=14, volumes=400)


def network(size=60):
    sc = Simulation(regions=size, seed=3).sc(0)
    return sc / np.linalg.eigvalsh(sc)[-1]


def sampled(gain, samples):
    return gain @ wishart.rvs(samples, np.eye(len(gain)), random_state=0) @ gain / samples


def correlation_of(covariance):
    return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


def solve(measure, covariance, dof, regions=None, **options):
    regions = regions or Regions.numbered(len(covariance))
    cohort = Cohort.from_arrays(sc=[np.ones_like(covariance)], regions=regions)
    return cohort.solver(measure, **options)({"covariance": covariance, "dof": dof})


def error(found, truth):
    return np.sin(np.arccos(np.sum(found * truth) / np.linalg.norm(found) / np.linalg.norm(truth)))


@pytest.mark.parametrize(
    ("gain", "power"),
    [(lambda a: expm(1.2 * a), 0), (lambda a: np.linalg.inv(np.eye(len(a)) - 0.85 * a), -0.5)],
)
def test_a_known_filter_is_found_and_undone(gain, power):
    truth = network()
    covariance = sampled(gain(truth), 20_000)
    fit = invert_filter(correlation_of(covariance), 20_000)
    assert fit.power == pytest.approx(power, abs=0.08)
    assert fit.misfit == pytest.approx(1, abs=0.2)
    assert error(solve("deconvolved", covariance, 20_000), truth) < 0.1
    assert error(solve("templates", covariance, 20_000, threshold=False), truth) < 0.25


def test_a_few_barely_negative_edges_do_not_hold_the_power_at_0():
    # The people's networks differ, so at a power of 0 hardly an edge of their mean is negative.
    for seed in range(4):
        fc = Simulation(subjects=60, regions=16, group_effect=0, seed=seed).cohort().fc
        for half in (np.arange(60) < 30, np.arange(60) >= 30, np.arange(60) % 2 == 0):
            assert invert_filter(fc.mean(half), 6000).power < -0.5


def test_a_filter_that_is_not_monotone_shows_as_misfit():
    truth = network()
    gain = np.eye(60) - 0.3 * truth + 1.5 * truth @ truth
    assert invert_filter(correlation_of(sampled(gain, 20_000)), 20_000).misfit > 2


def short_scan(volumes, shared=0):
    rng = np.random.default_rng(0)
    series = rng.normal(size=(volumes, 120)) + shared * rng.normal(size=(volumes, 1))
    return np.corrcoef(series.T)


@pytest.mark.parametrize(("volumes", "shared"), [(3, 0), (30, 0), (30, 3), (70, 1)])
def test_a_few_factors_give_what_eigendecompositions_give(monkeypatch, volumes, shared):
    correlation = short_scan(volumes, shared)
    edges, scales = singular.invert_singular(correlation, volumes - 1)
    monkeypatch.setattr(singular, "LEAST_REGIONS", 1000)
    exact = invert_filter(correlation, volumes - 1)
    np.testing.assert_allclose(edges, exact.edges, atol=1e-4 * exact.noise)
    assert len(exact.logs) == len(scales) == 120


def test_a_correlation_without_a_few_factors_takes_the_general_solver():
    for correlation in (short_scan(30).round(3), short_scan(200), np.ones((120, 120))):
        assert len(invert_filter(correlation, 29).logs) == 120


def test_a_ridge_is_ruled_out_only_where_it_is_0():
    cases = [(short_scan(volumes), volumes) for volumes in (100, 125, 150, 300, 2000)]
    needed = [ridge(np.linalg.eigvalsh(correlation), dof) > 0 for correlation, dof in cases]
    foreseen = [needs_ridge(*case) for case in cases]
    assert needed[0] and not foreseen[-1] and np.all(np.array(foreseen) >= needed)


def test_the_refit_gains_on_long_series_in_any_order():
    truth, order = network(), np.random.default_rng(0).permutation(60)
    covariance = sampled(np.linalg.inv(np.eye(60) - 0.95 * truth), 20_000)
    found = solve("deconvolved", covariance, 20_000)
    plain = solve("deconvolved", covariance, 20_000, refit=False)
    assert error(found, truth) < 0.95 * error(plain, truth) and to_edges(found).min() > 0
    moved = deconvolve(covariance[np.ix_(order, order)], 20_000).network
    np.testing.assert_allclose(moved, found[np.ix_(order, order)], atol=1e-5)


@pytest.mark.parametrize("covariance", [np.eye(30), sampled(np.eye(30), 5000), expm(network(30))])
def test_the_refit_takes_data_without_signal_or_without_noise(covariance):
    assert to_edges(deconvolve(covariance, 5000).network).min() > 0


@pytest.mark.parametrize(("slope", "samples"), [(0.8, 900), (-0.3, 20_000)])
def test_short_series_and_filters_that_do_not_fit_are_not_refitted(slope, samples):
    truth = network()
    covariance = sampled(np.eye(60) + slope * truth + 1.5 * truth @ truth, samples)
    plain = deconvolve(covariance, samples, refit=False).network
    np.testing.assert_array_equal(deconvolve(covariance, samples).network, plain)


def test_real_series_that_the_refit_would_harm_are_left_alone(btc):
    mean, dof = np.mean([person.covariance for person in btc], axis=0), 2000
    plain = deconvolve(mean, dof, refit=False).network
    np.testing.assert_array_equal(deconvolve(mean, dof).network, plain)


def test_shrinkage_keeps_the_order_and_beats_clipping():
    rng = np.random.default_rng(0)
    weights = rng.exponential(4, 5000) * (rng.random(5000) < 0.2)
    scores = weights + rng.normal(size=5000)
    means = posterior_means(scores)
    assert means.min() > 0
    assert (np.diff(means[scores.argsort()]) > 0).all()
    assert np.mean((means - weights) ** 2) < 0.7 * np.mean((scores.clip(0) - weights) ** 2)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("recipe", [{}, {"volumes": 12}, {"volumes": 60, "band_pass": True}])
def test_order_and_scale_do_not_matter_at_any_rank(measure, recipe):
    simulation = Simulation(subjects=1, regions=30, **recipe)
    series, order = simulation.series(0), np.random.default_rng(0).permutation(30)
    first = Cohort.from_arrays([series], regions=simulation.atlas)[0].matrix(measure)
    moved = Cohort.from_arrays([1e4 * series[:, order]], regions=simulation.atlas.take(order))
    second = moved[0].matrix(measure)
    assert to_edges(first).min() >= 0 and first.any() and not first.diagonal().any()
    np.testing.assert_allclose(second, first[np.ix_(order, order)], atol=1e-5)


def test_the_prior_is_a_factor_that_does_not_depend_on_units():
    person, atlas = SMALL.cohort()[0], SMALL.atlas
    ratio = to_edges(person.matrix("deconvolved")) / spatial_prior(atlas)
    assert np.corrcoef(ratio, to_edges(person.matrix("deconvolved", prior=False)))[0, 1] > 1 - 1e-9
    in_metres = Regions(atlas.names, coordinates=atlas.coordinates / 1000)
    np.testing.assert_allclose(spatial_prior(in_metres), spatial_prior(atlas))
    assert (spatial_prior(Regions.numbered(9)) == 1).all()


def test_feizi_matches_its_closed_form():
    correlation = SMALL.cohort()[0].fc
    observed = (correlation - correlation.min()) / np.ptp(correlation) - np.eye(14)
    values = np.linalg.eigvalsh(observed)
    observed /= max(values[-1] * 0.1 / 0.9, -values[0] * 1.9 / 0.9)
    direct = observed @ np.linalg.inv(np.eye(14) + observed)
    assert np.abs(np.linalg.eigvalsh(direct)).max() == pytest.approx(0.9)
    expected = (to_edges(direct) - to_edges(direct).min()) / np.ptp(to_edges(direct))
    np.testing.assert_allclose(to_edges(solve("feizi", correlation, 100)), expected, atol=1e-10)


def test_templates_solves_the_program_as_documented():
    person = SMALL.cohort()[0]
    vectors, ranks = np.linalg.eigh(person.covariance)[1], np.arange(14) - 6.5
    a, values = cp.Variable((14, 14), symmetric=True), cp.Variable(14)
    sides = person.regions.hemispheres
    rules = [a >= 0, cp.diag(a) == 0, values @ ranks == np.linalg.norm(ranks)]
    rules += [cp.sum_squares(a - vectors @ cp.diag(values) @ vectors.T) <= 0.5]
    cost = cp.sum(cp.multiply(np.where(sides == sides[:, None], 1, 3), a))
    cp.Problem(cp.Minimize(cost), rules).solve(cp.SCS, eps_abs=1e-8, eps_rel=1e-8)
    found = person.matrix("templates", epsilon=0.5, across=3, threshold=False)
    np.testing.assert_allclose(found, a.value / a.value.max(), atol=1e-5)


@pytest.mark.parametrize("volumes", [10, 400])
def test_both_solvers_agree(volumes):
    person = Simulation(subjects=1, regions=16, volumes=volumes).cohort()[0]
    fast = person.matrix("templates", threshold=False)
    general = person.matrix("templates", threshold=False, solver="cvxpy")
    np.testing.assert_allclose(fast, general, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "degree"},
        {"scale": "first"},
        {"criterion": "frobenius"},
        {"criterion": "max"},
        {"distance": "spectral"},
        {"distance": "l1"},
    ],
)
def test_other_programs_recover_a_network_from_its_exact_eigenvectors(options):
    truth = network(14)
    assert error(solve("templates", expm(truth), 1e12, threshold=False, **options), truth) < 0.05


@pytest.mark.parametrize(("scale", "holds"), [("degree", np.min), ("first", lambda d: d[0])])
def test_scale_rules_hold(scale, holds):
    person = SMALL.cohort()[0]
    fit = spectral_templates(
        person.covariance, person.dof, regions=person.regions, scale=scale, threshold=False
    )
    assert holds(fit.largest * fit.network.sum(axis=0)) == pytest.approx(1, abs=1e-4)


def test_thresholding_stops_just_before_a_region_is_cut_off():
    person = Simulation(subjects=1, regions=30, volumes=2000).cohort()[0]
    whole, cut = person.matrix("templates", threshold=False), person.matrix("templates")
    parts = connected_components(whole)[0]
    assert np.count_nonzero(cut) < np.count_nonzero(whole)
    assert connected_components(cut)[0] == parts
    assert connected_components(cut > cut[cut > 0].min())[0] > parts


def test_a_users_costs_are_joined_by_name(tmp_path):
    person, path = SMALL.cohort()[0], tmp_path / "costs.csv"
    sides, names = person.regions.hemispheres, list(person.regions)
    costs = pd.DataFrame(np.where(sides == sides[:, None], 2, 10), names, names)
    order = np.random.default_rng(0).permutation(14)
    costs.iloc[order, order].to_csv(path)
    expected = person.matrix("templates", across=5)
    np.testing.assert_allclose(person.matrix("templates", weights=str(path)), expected)
    (costs - 2).to_csv(path)
    with pytest.raises(DataError, match=r"costs\.csv.*not positive"):
        person.matrix("templates", weights=str(path))
    costs.iloc[1:, 1:].to_csv(path)
    with pytest.raises(DataError, match=f"lacks the region '{names[0]}'"):
        person.matrix("templates", weights=str(path))
    np.savetxt(path, np.ones((5, 5)))
    with pytest.raises(DataError, match="14 regions"):
        person.matrix("templates", weights=str(path))


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize(("epsilon", "cause"), [(1e-6, "the least is"), (2, "empty network")])
def test_an_unusable_epsilon_is_named(solver, epsilon, cause):
    with pytest.raises(Skip, match=cause):
        SMALL.cohort()[0].matrix("templates", epsilon=epsilon, solver=solver)


def test_uncorrelated_regions_have_no_templates():
    with pytest.raises(Skip, match="uncorrelated"):
        solve("templates", np.eye(6), 100)


@pytest.mark.parametrize(
    ("module", "measure"), [(templates, "templates"), (inversion, "deconvolved")]
)
def test_a_solver_that_runs_out_of_steps_says_so(monkeypatch, module, measure):
    monkeypatch.setattr(module, "MOST_STEPS", 1)
    with pytest.raises(Skip, match="in 1 steps"):
        SMALL.cohort()[0].matrix(measure)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(Deconvolved, {"prior": False}), (SpectralTemplates, {"across": 3}), (Feizi, {"beta": 0.5})],
)
def test_transformers_give_the_measures(kind, options):
    simulation = Simulation(subjects=3, regions=12)
    series = [simulation.series(person) for person in range(3)]
    expected = simulation.cohort(nprocs=1).matrices(kind.measure, **options)
    transformer = clone(kind(simulation.atlas, **options))
    np.testing.assert_array_equal(transformer.fit_transform(series), expected.edges)
    assert transformer.get_feature_names_out()[0] == "--".join(simulation.atlas[:2])
    matrices = transformer.set_params(vectorize=False).transform(series)
    np.testing.assert_array_equal(matrices[2], expected[2])


def test_a_pipeline_finds_a_planted_difference():
    simulation = Simulation(subjects=24, regions=12, group_effect=2)
    series = np.array([simulation.series(person) for person in range(24)])
    pipeline = make_pipeline(Deconvolved(), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, series, simulation.phenotypes["group"], cv=3).mean() > 0.8


def test_transformers_never_drop_a_person_or_region():
    series = np.random.default_rng(0).normal(size=(3, 50, 8))
    fitted = Deconvolved().fit(series)
    with pytest.raises(DataError, match="number of regions"):
        fitted.transform(series[:, :, :7])
    series[1, :, 2] = 0
    with pytest.raises(DataError, match="constant"):
        fitted.transform(series)
