import numpy as np
import pytest
from scipy.optimize import brentq

from bidsconn import Cohort, Context, Simulation, Skip
from bidsconn.stats import Design
from bidsconn_plugins.cca import validation
from bidsconn_plugins.cca.solvers import canonical_pairs, classical_weights, sparse_weights
from bidsconn_plugins.cca.training import Permuted, Training
from bidsconn_plugins.cca.validation import (
    cross_validated_cca,
    left_out,
    nested_heldout,
    pooled_correlation,
    score_products,
    sparse_pairs,
)

QUICK = {"permutations": 99, "repeats": 1, "folds": 4, "halves": 4}
SIMULATION = Simulation(60, 10, 300)
SERIES = [SIMULATION.series(person) for person in range(60)]
SC = np.array([SIMULATION.sc(person) for person in range(60)])


def run(series=SERIES, sc=SC, nprocs=1, **options):
    return Cohort.from_arrays(series, list(sc), nprocs=nprocs).run("cca", **QUICK | options)


def planted(people, features, seed=0):
    """Two centred sets whose first three features share one factor."""
    rng = np.random.default_rng(seed)
    sides = rng.normal(size=(2, people, features))
    sides[..., :3] += 2 * rng.normal(size=(people, 1))
    return sides - sides.mean(axis=1, keepdims=True)


def thresholded(z, bound):
    def unit(cut):
        soft = np.sign(z) * np.maximum(np.abs(z) - cut, 0)
        return soft / np.linalg.norm(soft)

    return unit(brentq(lambda cut: np.abs(unit(cut)).sum() - bound, 0, np.sort(np.abs(z))[-2]))


@pytest.mark.parametrize("people", [25, 90])
def test_sparse_weights_are_singular_vectors_or_their_best_within_the_bound(people):
    x, y = planted(people, 40)
    u, v = sparse_weights(x, y, np.array([1, 0.25]), 1e-14)
    left, _, right = np.linalg.svd(x.T @ y)
    assert np.allclose(np.outer(u[0], v[0]), np.outer(left[:, 0], right[0]), atol=1e-6)
    assert np.allclose(u[1], thresholded(x.T @ y @ v[1], 0.25 * 40**0.5), atol=1e-5)
    assert np.allclose(v[1], thresholded(y.T @ x @ u[1], 0.25 * 40**0.5), atol=1e-5)
    assert list(np.flatnonzero(u[1])) == [0, 1, 2]


def test_tied_features_share_the_weight():
    x, y = planted(30, 1).repeat(8, axis=2)
    assert np.allclose(np.abs(sparse_weights(x, y, np.array([0.5]), 1e-8)), 8**-0.5)


def test_classical_pairs_equal_statsmodels():
    from statsmodels.multivariate.cancorr import CanCorr

    x, y = planted(80, 6)
    _, scores = canonical_pairs(x, y, np.arange(80), classical_weights, 3)
    assert np.allclose(pooled_correlation(score_products(scores)), CanCorr(y, x).cancorr[:3])
    assert np.allclose(np.corrcoef(scores[:, 0]), np.eye(3))


def test_shared_inner_fits_equal_a_plain_nested_cross_validation():
    (x, y), rng = planted(32, 12), np.random.default_rng(1)
    design, bounds, order = (
        Design(32, rng.normal(size=32)),
        np.array([0.9, 0.4]),
        rng.permutation(32),
    )
    folds = np.array_split(np.arange(32), 4)

    def without(*omitted):
        return Training(np.delete(np.arange(32), [folds[f] for f in omitted]), x, y, design)

    def sums(step, tested, *omitted):
        scores = sparse_pairs(without(tested, *omitted), bounds[: step + 1], 1, order=order)[1]
        return score_products(scores[0][:, folds[tested]])

    total = 0
    for outer in range(4):
        inner = [sum(sums(step, f, outer) for f in range(4) if f != outer) for step in range(2)]
        total += sums(pooled_correlation(np.array(inner)).argmax(), outer)
    ours = nested_heldout(
        [without(*omitted) for omitted in left_out(4)], folds, order[None], bounds, Context()
    )[0]
    assert ours[0] == pytest.approx(pooled_correlation(total))


def test_permutations_fitted_together_equal_fits_to_permuted_copies():
    (x, y), rng = planted(60, 7), np.random.default_rng(2)
    x[:, 5], x[:-1, 6] = x[:, 4], 1  # a copy, and a region that is constant in some training sets
    design = Design(60, rng.normal(size=(60, 2)), sites=np.arange(60) // 25)
    training, bounds = Training(np.arange(45), x, y, design), np.array([0.9, 0.5])
    orders = np.array([np.arange(60), *(rng.permutation(60) for _ in range(5))])
    permuted = Permuted(training, orders)

    def agree(ours, fit, tolerance):
        expected = score_products(np.array([fit(order)[1][0] for order in orders]))
        return np.allclose(score_products(ours), expected, rtol=tolerance)

    def classical(order):
        return canonical_pairs(*training.features(order), training.people, classical_weights, 1)

    assert agree(permuted.classical_scores(), classical, 1e-8)
    for dtype, tolerance in ((np.float64, 1e-8), (np.float32, 1e-4)):
        ours = permuted.sparse_scores(bounds, dtype)[:, -1]
        assert agree(ours, lambda order: sparse_pairs(training, bounds, 1, order=order), tolerance)


def test_a_large_cohort_stops_once_settled_and_sums_its_edges_in_several_passes(monkeypatch):
    fc, sc = np.random.default_rng(3).lognormal(size=(2, 30, 45))
    options = QUICK | {"permutations": 199, "pairs": 1}
    whole = cross_validated_cca(fc, sc, **options).sparse
    monkeypatch.setattr(validation, "FEW_VALUES", 0)
    monkeypatch.setattr(validation, "SUMS_AT_ONCE", 1000)
    stopped = cross_validated_cca(fc, sc, **options).sparse
    assert (len(whole.tests[0].draws), len(stopped.tests[0].draws)) == (199, 100)
    assert np.allclose(stopped.tests[0].draws, whole.tests[0].draws[:100], atol=0.01)
    assert min(stopped.tests[0].p, whole.tests[0].p) > 0.05
    assert np.allclose(stopped.similarity, whole.similarity)


def test_planted_dependence_is_found_whatever_the_workers():
    result = run()
    summary = result.summary
    assert summary["heldout_r"] > 0.4
    assert summary["p"] == summary["classical_p"] == 0.01
    assert result.tables["pairs"].frame["p"].is_monotonic_increasing
    assert run(nprocs=2).summary == summary
    assert all(figure.draw().axes for figure in result.figures)


def test_plain_matrices_give_the_numbers_of_the_analysis():
    found = cross_validated_cca([np.corrcoef(series.T) for series in SERIES], SC, **QUICK)
    assert found.sparse.tests[0].value == pytest.approx(run().summary["heldout_r"])


def test_with_more_regions_than_people_noise_fits_but_does_not_hold_out():
    result = Simulation(20, 40, coupling=0).cohort().run("cca", **QUICK)
    assert result.summary["fitted_r"] > 0.8
    assert result.summary["p"] > 0.05
    assert result.summary["classical_p"] is None
    assert "too few" in result.notes[0]


def test_a_disconnected_region_has_no_weight():
    sc = SC.copy()
    sc[:, 3] = sc[:, :, 3] = 0
    result = run(sc=sc)
    assert list(np.flatnonzero(result.tables["weights"].frame["sc_weight_1"].isna())) == [3]
    assert result.summary["p"] < 0.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"series": SERIES[:1], "sc": SC[:1]}, "needs 12 people"),
        ({"series": SERIES[:12], "sc": SC[:12], "folds": 3}, "degrees of freedom"),
        ({"sc": SC[[0] * 60]}, "across people"),
        ({"sc": -SC}, "negative"),
    ],
)
def test_unusable_data_are_skipped(given, message):
    with pytest.raises(Skip, match=message):
        run(**given)
