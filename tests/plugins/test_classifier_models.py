import numpy as np
import pytest
from scipy.linalg import logm, null_space, sqrtm
from scipy.stats import binomtest, mannwhitneyu, multivariate_normal
from sklearn.linear_model import LinearRegression
from sklearn.linear_model import Ridge as SklearnRidge
from sklearn.metrics import roc_auc_score, roc_curve

from bidsconn import to_edges
from bidsconn.model.matrices import Matrices
from bidsconn.stats import Design, auc, roc
from bidsconn.stats.learning import Problem, permuted_outcomes
from bidsconn.stats.learning.crossvalidation import folds_at_once, site_splits
from bidsconn.stats.learning.features import frequency_energies, graph_frequencies, tangent
from bidsconn.stats.learning.kernels import linear_kernel
from bidsconn.stats.learning.ridge import PENALTIES, Ridge
from bidsconn_plugins.classifier.classification import Estimate, covariate_scores
from bidsconn_plugins.classifier.stepwise import forward_selection, mann_whitney_screen


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def centred(values):
    return values - values.mean(axis=0)


def matrices_of(stack):
    return Matrices(to_edges(stack), stack.diagonal(axis1=1, axis2=2))


def test_tangent_of_singular_correlations_is_the_whitened_logarithm(rng):
    stack = np.array([np.corrcoef(rng.normal(size=(12, 6))) for _ in range(8)])
    shrunk = 0.7 * stack + 0.3 * np.eye(12)
    whiten = np.linalg.inv(sqrtm(shrunk[:5].mean(axis=0)))
    expected = [to_edges(logm(whiten @ matrix @ whiten)) for matrix in shrunk]
    found = tangent(matrices_of(stack), stack[:5].mean(axis=0), 0.3)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_smooth_signals_have_their_energy_at_low_frequencies():
    chain = np.eye(12, k=1) + np.eye(12, k=-1)
    smooth = 0.9 ** np.abs(np.subtract.outer(range(12), range(12)))
    modes = graph_frequencies(chain)
    energies = np.exp(frequency_energies(matrices_of(smooth[None]), modes)[0])
    np.testing.assert_allclose(energies, (modes.T @ smooth @ modes).diagonal(), rtol=1e-4)
    assert (np.diff(energies[:8]) < 0).all()


def test_ridge_agrees_with_sklearn_at_every_penalty(rng):
    features, labels = centred(rng.normal(size=(20, 50))) / 7, centred(rng.normal(size=(20, 3)))
    fit = Ridge(linear_kernel(features + 100), labels, 19)
    for place, penalty in enumerate(PENALTIES):
        duals = fit.duals(np.tile(np.eye(len(PENALTIES))[:, [place]], 3))
        expected = SklearnRidge(penalty).fit(features, labels).coef_
        np.testing.assert_allclose(duals.T @ features, expected, atol=1e-4)


def test_the_evidence_is_the_likelihood_of_the_residual_subspace(rng):
    features, labels = centred(rng.normal(size=(15, 8))) / 3, centred(rng.normal(size=(15, 1)))
    basis = null_space(np.ones((1, 15)))
    y, expected = basis.T @ labels[:, 0], []
    for penalty in PENALTIES:
        shape = basis.T @ features @ features.T @ basis + penalty * np.eye(14)
        expected.append(multivariate_normal.logpdf(y, cov=shape * (y @ np.linalg.solve(shape, y))))
    evidence = Ridge(linear_kernel(features), labels, 14).evidence[:, 0]
    np.testing.assert_allclose(centred(evidence), centred(np.array(expected)), atol=1e-3)


def test_forward_selection_agrees_with_refitting_every_candidate(rng):
    train, test = centred(rng.normal(size=(30, 12))), rng.normal(size=(5, 12))
    train[:, 1], test[:, 1] = 0, 0
    labels, allowed = centred(rng.normal(size=(30, 3))), rng.random((3, 12)) < 0.7
    scores, chosen = forward_selection(train, test, labels, 4, allowed)
    for column, y in enumerate(labels.T):
        kept = []
        for _ in range(4):
            sets = [[*kept, new] for new in np.flatnonzero(allowed[column]) if new not in kept]
            kept = max(
                sets, key=lambda s: LinearRegression().fit(train[:, s], y).score(train[:, s], y)
            )
        assert list(chosen[:, column]) == kept
        expected = LinearRegression().fit(train[:, kept], y).predict(test[:, kept])
        np.testing.assert_allclose(scores[:, column], expected, atol=1e-10)


def test_forward_selection_stops_when_nothing_is_allowed(rng):
    train, labels = centred(rng.normal(size=(20, 4))), centred(rng.normal(size=(20, 2)))
    allowed = np.array([[False] * 4, [False, True, False, False]])
    scores, chosen = forward_selection(train, train, labels, 2, allowed)
    assert chosen.tolist() == [[-1, 1], [-1, -1]]
    assert not scores[:, 0].any()


def test_screening_is_the_mann_whitney_test(rng):
    labels = np.arange(40) < 15
    features = np.round(2 * rng.normal(size=(40, 300)) + labels[:, None])
    p = mannwhitneyu(features[labels], features[~labels], use_continuity=False).pvalue
    np.testing.assert_array_equal(
        mann_whitney_screen(features, centred(labels[:, None]), 39)[0], p < 0.05
    )


def test_auc_and_roc_agree_with_sklearn_despite_ties(rng):
    scores, labels = rng.integers(6, size=(50, 4)), rng.random((50, 4)) < 0.3
    expected = [roc_auc_score(y, score) for y, score in zip(labels.T, scores.T, strict=True)]
    np.testing.assert_allclose(auc(scores, labels), expected)
    curve = roc_curve(labels[:, 0], scores[:, 0], drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc(scores[:, 0], labels[:, 0]), curve)


def test_auc_within_sites_counts_only_pairs_from_one_site(rng):
    sites = np.repeat([0, 1, 2], [20, 10, 5])
    scores, labels = rng.normal(size=35) + sites, rng.random(35) < (sites + 1) / 3
    pairs = np.outer(labels, ~labels) & (sites[:, None] == sites)
    expected = (scores[:, None] > scores)[pairs].mean()
    assert auc(scores[:, None], labels[:, None], sites)[0] == pytest.approx(expected)


def test_intervals_are_wilsons_and_widen_to_the_spread_of_chance():
    expected = binomtest(30, 40).proportion_ci(method="wilson")
    assert Estimate.sized(np.array([0.75]), 40).interval == pytest.approx(expected, abs=1e-6)
    assert Estimate.sized(np.array([0.75, 0.4, 0.6]), 40).size == pytest.approx(25)


def test_relabelling_keeps_sites_families_and_the_tie_to_a_covariate(rng):
    families = np.arange(200) // 2
    age, sites = rng.normal(size=100)[families], families % 2
    labels = (age + rng.normal(size=100)[families] > sites).astype(int)
    drawn = permuted_outcomes(
        Design(200, age, sites=sites, families=families), labels == 1, 200, rng
    )
    assert (drawn[:, 0] == labels).all()
    assert (drawn[::2] == drawn[1::2]).all()
    assert (drawn[sites == 1].sum(axis=0) == labels[sites == 1].sum()).all()
    assert (age @ drawn).mean() == pytest.approx(age @ labels, rel=0.15)
    assert (drawn != drawn[:, :1]).mean() > 0.15


def test_covariate_scores_are_held_out_least_squares(rng):
    design = Design(40, rng.normal(size=(40, 2)), sites=np.arange(40) % 3)
    labels = rng.integers(2, size=40)
    splits = design.folds(4, rng, labels)
    scores = covariate_scores(design, labels, splits)
    for train, test in splits:
        expected = (
            LinearRegression().fit(design.matrix[train], labels[train]).predict(design.matrix)
        )
        np.testing.assert_allclose(scores[test], expected[test] - labels[train].mean(), atol=1e-9)


def test_relatives_of_a_held_out_site_are_not_trained_on():
    (train, test), _ = site_splits(Design(6, sites=[0, 0, 0, 1, 1, 1], families=[0, 1, 2, 2, 3, 4]))
    assert (train.tolist(), test.tolist()) == ([4, 5], [0, 1, 2])


def test_large_cohorts_fit_few_folds_at_once():
    def at_once(people):
        sets = dict.fromkeys("abcd", np.zeros((people, 1)))
        return folds_at_once(Problem(Design(people), np.zeros((people, 1000), bool), 116, sets))

    assert at_once(100) >= 40
    assert 2 <= at_once(5000) <= 6
    assert at_once(20_000) == 1
