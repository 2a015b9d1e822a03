import numpy as np
import pytest
from sklearn.linear_model import Lasso, LassoCV
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

from bidsconn.stats.means import standard_error
from bidsconn_plugins.lasso.regression import (
    PATIENCE,
    PENALTIES,
    RATIO,
    cross_validated_lasso,
    r_squared,
    sparse_penalties,
    support_r_squared,
)
from bidsconn_plugins.lasso.samples import fold_grams
from bidsconn_plugins.lasso.scores import paired_difference
from bidsconn_plugins.lasso.variants import supports

EXACT = {"fit_intercept": False, "tol": 1e-12, "max_iter": 100_000}


def series(volumes, regions, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(volumes, regions)) + rng.normal(size=(volumes, 4)) @ rng.random(
        (4, regions)
    )
    return (x - x.mean(axis=0)) / x.std(axis=0)


def fit(x, weights=None, patience=PATIENCE):
    blocks, size = np.array_split(x, 5), x.shape[1]
    grams = fold_grams(np.array([b.T @ b for b in blocks]), np.array([len(b) for b in blocks]))
    weights = np.ones((size, size)) if weights is None else weights
    return cross_validated_lasso(grams, np.arange(size), weights, patience)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_fit_equals_scikit_learns(weighted):
    x, rng = series(400, 20), np.random.default_rng(1)
    weights = rng.choice([0, 0.2, 1], (20, 20)) if weighted else np.ones((20, 20))
    ours = fit(x, weights)
    for target in (0, 7, 19):
        scale = np.where(np.arange(20) == target, 0, weights[target])
        top = np.abs(scale * (x[:, target] @ x)).max() / len(x)
        model = LassoCV(alphas=np.geomspace(top, top / 1000, PENALTIES), cv=KFold(5), **EXACT)
        model.fit(x * scale, x[:, target])
        assert ours.penalties[target] == pytest.approx(model.alpha_)
        assert ours.errors[target] == pytest.approx(model.mse_path_.mean(axis=1).min())
        assert np.allclose(ours.coefficients[target], model.coef_ * scale, atol=1e-7)


@pytest.mark.parametrize("fault", ["wide", "duplicate", "low rank", "constant"])
def test_singular_problems_meet_the_optimality_conditions(fault):
    x = series(20 if fault == "wide" else 200, 40)
    if fault == "duplicate":
        x[:, 1], x[:, 2] = x[:, 0], -x[:, 0]
    if fault == "low rank":
        x = x[:, :6] @ np.random.default_rng(2).normal(size=(6, 40)) / 3
    if fault == "constant":
        x[:, 3] = 0
    beta, penalties, _ = fit(x, patience=PENALTIES)
    gradient = (np.eye(40) - beta) @ x.T @ x / len(x) * (1 - np.eye(40))
    assert (np.abs(gradient) <= penalties[:, None] + 1e-7).all()
    assert np.allclose(
        gradient[beta != 0], (np.sign(beta) * penalties[:, None])[beta != 0], atol=1e-7
    )


def test_the_tests_penalty_is_raised_to_leave_few_predictors_and_never_lowered():
    x = series(300, 30)
    found = sparse_penalties(x.T @ x / 300, np.array([0, 0]), np.array([1e-3, 2]), 5)
    fits = (Lasso(found[0] * step, **EXACT).fit(x[:, 1:], x[:, 0]) for step in (1, RATIO))
    assert [np.count_nonzero(fit.coef_) <= 5 for fit in fits] == [True, False]
    assert found[1] == 2


def test_a_fit_that_cannot_be_verified_is_an_error():
    x = series(100, 6)
    x[:, 1] *= 1e12
    with pytest.raises(ArithmeticError, match="converge"):
        fit(x)


def test_scores_equal_those_of_the_predictions():
    x, test = series(300, 12), series(80, 12, seed=3)
    beta = fit(x).coefficients
    expected = r2_score(test, test @ beta.T, multioutput="raw_values")
    assert np.allclose(r_squared(beta, test.T @ test / 80), expected)


def test_a_support_is_scored_as_scikit_learn_scores_it():
    x, test = series(300, 10), series(80, 10, seed=3)
    allowed = (np.random.default_rng(4).random(10) < 0.6) & (np.arange(10) != 2)
    expected = Lasso(0.05, **EXACT).fit(x[:, allowed], x[:, 2]).score(test[:, allowed], test[:, 2])
    grams = x.T @ x / 300, test.T @ test / 80
    score = support_r_squared(*grams, np.array([2]), np.array([0.05]), allowed[None, None])
    assert score[0, 0] == pytest.approx(expected)


def test_controls_match_the_structural_support_in_size():
    rng = np.random.default_rng(5)
    weight = rng.random((30, 30))
    structural, line = (weight > 0.6) & ~np.eye(30, dtype=bool), np.arange(30.0)
    masks = supports(structural, weight, np.abs(line - line[:, None]), [0.1], rng.random((30, 30)))
    degree = structural.sum(axis=1)
    assert all((masks[name].sum(axis=1) == degree).all() for name in ("random", "nearest"))
    assert not any(mask.diagonal().any() for mask in masks.values())
    assert masks["nearest"][0, 1 : 1 + degree[0]].all()
    assert np.array_equal(masks["reduced_0.1"].sum(axis=1), np.ceil(degree / 10))
    assert masks["reduced_0.1"][range(30), (weight * structural).argmax(axis=1)].all()


def test_intervals_count_families_and_not_people():
    from scipy.stats import sem, ttest_1samp

    values = np.random.default_rng(6).normal(size=6)
    interval = paired_difference(values, 0 * values, np.arange(6))
    assert np.allclose(interval[1:], ttest_1samp(values, 0).confidence_interval())
    assert standard_error(values.repeat(2, axis=0), np.arange(12) // 2) == pytest.approx(
        sem(values)
    )
