import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neighbors import KNeighborsRegressor

from bidsconn import Cohort, Simulation, Skip
from bidsconn.stats import Design, fdr
from bidsconn_plugins.inference.prediction import draw_split, predict_strengths, regional_tests
from bidsconn_plugins.inference.regression import (
    NEIGHBOURS,
    PENALTIES,
    Splits,
    neighbours_r2,
    ridge_r2,
)
from bidsconn_plugins.inference.report import _as_prediction, _finding

QUICK = {"permutations": 99, "repeats": 10}
SIMULATION = Simulation(48, 12, 300)
SERIES = [SIMULATION.series(person) for person in range(48)]
SC = np.array([SIMULATION.sc(person) for person in range(48)])


def run(series=SERIES, sc=SC, nprocs=1, **options):
    cohort = Cohort.from_arrays(series, list(sc), nprocs=nprocs)
    return cohort.run("inference", **QUICK | options)


def grid_search(x, y, folds):
    """Test R² of ridge and of k-NN for one predictor."""
    train = folds < folds.max()
    x = ((x - x[train].mean()) / x[train].std())[:, None]
    most = train.sum() - np.bincount(folds[train]).max()
    models = (
        (Ridge(), {"alpha": PENALTIES}),
        (KNeighborsRegressor(), {"n_neighbors": [k for k in NEIGHBOURS if k <= most]}),
    )
    scores = []
    for model, grid in models:
        inner = PredefinedSplit(folds[train])
        search = GridSearchCV(model, grid, cv=inner, scoring="neg_mean_squared_error")
        scores.append(search.fit(x[train], y[train]).best_estimator_.score(x[~train], y[~train]))
    return scores


@pytest.mark.parametrize(("slope", "n"), [(0, 41), (1, 41), (0, 300)])
def test_both_models_equal_a_grid_search(slope, n):
    rng = np.random.default_rng(slope)
    x = rng.normal(size=(n, 2))
    y = slope * x[:, None] + rng.normal(size=(n, 3, 2))
    folds, z = draw_split(Design(n), 0.25, 5, rng).folds, y[:, 2].copy()
    for ridge, (a, b) in zip(ridge_r2(x, y, folds), ((x, z), (z, x)), strict=True):
        ours = ridge[2, 1], neighbours_r2(a, b, folds)[1]
        assert np.allclose(ours, grid_search(a[:, 1], b[:, 1], folds))


def test_sums_give_the_scores_of_adjusting_every_draw_in_every_split():
    rng = np.random.default_rng(3)
    sites = np.r_[np.arange(59) % 3, 3]  # the last site is absent from some training sets
    covariates = np.c_[rng.normal(size=60), rng.random(60) < 0.5, sites == 1]
    design = Design(60, covariates, sites=sites)
    drawn = [draw_split(design, 0.4, 5, rng) for _ in range(6)]
    assert any(59 not in split.train for split in drawn)
    splits = Splits(np.array([split.folds for split in drawn]), design)
    x, table = rng.normal(size=60), rng.normal(size=(6, 60)) + sites
    picks = design.permutations(300, rng).T.astype(np.uint32)
    found = splits.ridge_r2(splits.adjust(x), table, picks)
    for scores, y, (train, folds) in zip(found, table, drawn, strict=True):
        adjusted = design.adjust(x[:, None], train), design.adjust(y[picks, None], train)
        np.testing.assert_allclose(scores, ridge_r2(*adjusted, folds)[..., 0], atol=1e-10)


def test_rounding_error_chooses_no_neighbour():
    rng = np.random.default_rng(4)
    x, y = rng.poisson(3, (400, 20)) / 3, rng.normal(size=(400, 20))
    folds = draw_split(Design(400), 0.25, 5, rng).folds
    blurred = x + rng.normal(0, 1e-14, x.shape)
    np.testing.assert_array_equal(neighbours_r2(x, y, folds), neighbours_r2(blurred, y, folds))


def test_planted_dependence_is_found_whatever_the_workers():
    result = run()
    summary = result.summary
    assert summary["r2_fc_from_sc"] > 0 > summary["r2_fc_from_sc_null"]
    assert summary["r2_fc_from_sc_p"] == summary["r2_sc_from_fc_p"] == 0.01
    assert summary["regions_significant"] >= summary["regions_predicted"] > 6
    assert run(nprocs=2).summary == summary
    assert all(figure.draw().axes for figure in result.figures)


def test_plain_matrices_give_the_numbers_of_the_analysis():
    fc = [np.corrcoef(series.T) for series in SERIES]
    found = predict_strengths(fc, SC, **QUICK)
    assert found.tests["fc_from_sc"].value == pytest.approx(run().summary["r2_fc_from_sc"])
    with pytest.raises(ValueError, match="people"):
        predict_strengths(fc[1:], SC)


def test_own_edges_predict_white_noise_and_so_does_their_null():
    summary = run(list(np.random.default_rng(0).normal(size=(48, 300, 12))), SC > 0).summary
    assert summary["r2_fc_from_sc"] < 0 < summary["r2_fc_from_sc_paper_null"]
    assert summary["r2_fc_from_sc_paper"] == pytest.approx(
        summary["r2_fc_from_sc_paper_null"], abs=0.15
    )
    assert summary["r2_fc_from_sc_paper_p"] > 0.05


def test_a_covariate_that_drives_both_is_adjusted_away():
    rng, age = np.random.default_rng(2), np.linspace(0, 1, 48)
    series = [rng.normal(size=(300, 12)) + years * rng.normal(size=(300, 1)) for years in age]
    given = {"series": series, "sc": list(SC * (1 + 3 * age**2)[:, None, None])}
    assert "may reflect regions' sizes" in run(**given).findings[0].detail
    cohort = Cohort.from_arrays(**given, phenotypes={"age": age}, covariates=["age"])
    summary = cohort.run("inference", **QUICK).summary
    assert summary["r2_fc_from_sc"] < 0
    assert min(summary["r2_sc_from_fc_p"], summary["r2_fc_from_sc_p"]) > 0.05


def test_regional_p_values_are_fine_and_keep_the_error_rate():
    rng = np.random.default_rng(1)
    shape = 200, 100, 2, 25
    draws = (rng.exponential(size=shape) - rng.exponential(size=shape) ** 2) / 20
    assert np.mean([fdr(regional_tests(null)).min() < 0.05 for null in draws]) < 0.08
    draws[0, 0, 0, 0] = 0.9
    assert fdr(regional_tests(draws[0]))[0, 0] < 0.05


def test_a_small_cohort_holds_out_enough_people_for_a_steady_r2():
    result = run(SERIES[:12], SC[:12])
    assert "held out 42%" in result.methods
    assert result.summary["r2_fc_from_sc_null"] > -5


def test_a_negative_r2_is_never_a_significant_finding():
    summary = {"r2_fc_from_sc": -0.1, "r2_fc_from_sc_null": -0.3}
    finding = _as_prediction(_finding(summary, "fc_from_sc", 0.005, 0))
    assert not finding.significant
    assert "below 0" in finding.detail
    assert "no better than their mean does (R² = −0.10, chance = −0.30)" in finding.statement


def test_a_disconnected_region_is_missing():
    sc = SC.copy()
    sc[:, 3] = sc[:, :, 3] = 0
    result = run(sc=sc)
    missing = result.tables["regions"].frame.drop(columns="region").isna()
    assert missing.iloc[3].all()
    assert not missing.drop(3)["p_fc_from_sc"].any()
    assert result.summary["r2_fc_from_sc_p"] == 0.01


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"series": SERIES[:1], "sc": SC[:1]}, "needs 12 people"),
        ({"test_share": 0.9}, "to train on"),
        ({"sc": SC[[0] * 48]}, "vary across people"),
        ({"sc": -SC}, "negative"),
    ],
)
def test_unusable_data_are_skipped(given, message):
    with pytest.raises(Skip, match=message):
        run(**given)
