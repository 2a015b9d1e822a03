"""The forms that `classifier` and `prediction` take for large data, beside the exact ones."""

from dataclasses import replace

import numpy as np
import pytest

from bidsconn import Context, Simulation, Skip
from bidsconn.stats import Design, blocks
from bidsconn.stats.learning import FeatureSet, LinearModel, Problem, gathering, kernels, krylov
from bidsconn.stats.learning.crossvalidation import cross_validate, fit_split, reference_groups
from bidsconn.stats.learning.ridge import PENALTIES
from bidsconn_plugins.prediction.regression import predict

N = 300
SPLIT = np.arange(240), np.arange(240, N)


@pytest.fixture
def make_large(monkeypatch):
    def lower():
        monkeypatch.setattr(kernels, "LARGE_COHORT", 0)
        monkeypatch.setattr(kernels, "TILE", 128)
        monkeypatch.setattr(blocks, "IN_MEMORY_BYTES", 10_000)

    return lower


def problem_of(tuning="likelihood", strangers=0):
    """Most of the signal lies past the leading components. The last people may be replaced."""
    rng = np.random.default_rng(0)
    design = Design(N, rng.normal(size=N), sites=np.arange(N) % 3)
    wide = rng.normal(size=(N, 500)) / np.sqrt(np.arange(1, 501))
    few = rng.normal(size=(N, 20)) + design.sites[:, None]
    outcome = wide[:, 20:].sum(axis=1) + few[:, 0] / 2 + rng.normal(size=N) / 2
    targets = np.transpose([outcome, *(rng.permutation(outcome) for _ in range(9))])
    for values in (wide, few, targets):
        values[N - strangers :] = 3 * rng.normal(size=(strangers, values.shape[1]))
    sets = {
        "wide": FeatureSet.unscaled(wide, "regional"),
        "few": FeatureSet.zscored(few),
        "flat": FeatureSet.unscaled(np.full((N, 4), 0.1)),
    }
    return Problem(design, targets, 500, sets, tuning=tuning)


def relative_errors(found, expected):
    return np.linalg.norm(found - expected, axis=0) / np.linalg.norm(expected, axis=0)


@pytest.mark.parametrize("tuning", ["likelihood", "gcv"])
def test_iteration_gives_the_exact_scores_and_stored_model(make_large, tuning):
    expected, model = fit_split(problem_of(tuning), SPLIT), LinearModel.fit(problem_of(tuning))
    make_large()
    found = fit_split(problem_of(tuning), SPLIT)
    for name in ("model", "wide", "few"):
        assert relative_errors(found.scores[name], expected.scores[name]).max() < 0.05
    assert not found.scores["flat"].any()
    assert relative_errors(found.contributions, expected.contributions) < 0.05
    weights = LinearModel.fit(problem_of(tuning)).weights
    assert relative_errors(weights["wide"], model.weights["wide"]) < 0.05


def least_penalised(values, outcome):
    """Test scores by iteration, and by the normal equations at the least penalty."""
    train, test = np.arange(100, len(values)), np.arange(100)
    problem = Problem(Design(len(values)), outcome[:, None], 0, {"x": FeatureSet.unscaled(values)})
    x = values.astype(float) - values[train].mean(axis=0, dtype=float)
    gram = x[train].T @ x[train]
    gram += PENALTIES[0] * np.trace(gram) / len(train) * np.eye(len(gram))
    expected = x[test] @ np.linalg.solve(gram, x[train].T @ outcome[train])
    return fit_split(problem, (train, test)).scores["model"][:, 0], expected


def test_an_ill_conditioned_kernel_is_solved_or_refused(monkeypatch):
    monkeypatch.setattr(krylov, "MODES", 4)
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(6000, 100))
    values = (sources * np.logspace(0, -2.7, 100)).astype(np.float32)
    outcome = sources.sum(axis=1) + 3 * rng.normal(size=6000)
    assert relative_errors(*least_penalised(values, outcome)) < 0.02
    monkeypatch.setattr(krylov, "MOST_STEPS", 64)
    with pytest.raises(Skip, match="not solved in 64 steps"):
        least_penalised(values, outcome)


def test_one_feature_of_very_many_people_keeps_its_slope():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(10_000, 1)).astype(np.float32)
    outcome = values[:, 0] + 0.01 * rng.normal(size=10_000)
    assert relative_errors(*least_penalised(values, outcome)) < 1e-3


def test_an_iterated_score_owes_nothing_to_other_columns_or_test_people(make_large):
    make_large()
    problem = problem_of()
    expected = fit_split(problem, SPLIT).scores["model"]
    alone = fit_split(replace(problem, targets=problem.targets[:, [7]]), SPLIT).scores["model"]
    np.testing.assert_allclose(alone[:, 0], expected[:, 7], atol=1e-4)
    changed = fit_split(problem_of(strangers=59), SPLIT).scores["model"]
    np.testing.assert_allclose(changed[0], expected[0], atol=1e-4)


def test_iteration_finds_nothing_in_sites_families_and_covariates(make_large):
    def found(seed):
        rng, families = np.random.default_rng(seed), np.arange(120) // 2
        age, sites = rng.normal(size=60)[families], families % 2
        values = np.c_[age, sites] @ rng.normal(size=(2, 90)) + rng.normal(size=(60, 90))[families]
        outcome = age + sites + rng.normal(size=60)[families]
        design = Design(120, age, sites=sites, families=families)
        options = {"permutations": 39, "folds": 3, "repeats": 1, "comparisons": False}
        return predict(
            {"x": values + rng.normal(size=(120, 90))}, outcome, design=design, **options
        )

    exact = [found(seed).r.p for seed in range(20)]
    make_large()
    iterated = [found(seed) for seed in range(20)]
    assert "Lanczos" in iterated[0].methods
    np.testing.assert_allclose([one.r.p for one in iterated], exact, atol=0.051)
    assert sum(one.r.p <= 0.05 for one in iterated) <= 3


def test_a_shared_reference_is_learnt_from_no_one_whom_it_scores():
    rng = np.random.default_rng(0)
    design, values = Design(80, sites=np.arange(80) % 4, families=np.arange(80) // 2), np.eye(80)

    def transform(reference):  # constant, and so useless, in those who taught the reference
        return outcome * ~np.isin(np.arange(80), reference["people"])[:, None]

    outcome = rng.normal(size=(80, 1))
    shared = FeatureSet("", lambda train: {"people": train}, transform, is_shared=True)
    problem = Problem(design, outcome, 0, {"shared": shared, "plain": values})
    groups = reference_groups(problem, [design.folds(5, rng)])
    assert [len(splits) for splits, _ in groups] == [3, 2]
    for splits, common in groups:
        assert all(np.isin(common, train).all() for train, _ in splits)
    scores = cross_validate(problem, Context(), "test", 5, 2).scores["shared"]
    assert np.corrcoef(scores[:, 0], outcome[:, 0])[0, 1] > 0.9


def test_shared_tangent_spaces_give_the_scores_of_separate_ones(monkeypatch):
    def run(**settings):
        study = Simulation(subjects=60, regions=16, volumes=100, group_effect=0.5, sites=4)
        options = {"model": "tangent", "permutations": 19, "repeats": 1, "comparisons": False}
        return study.cohort(group_column="group", **settings).run("classifier", **options)

    expected = run(nprocs=1)
    monkeypatch.setattr(gathering, "COSTLY_TANGENT", 0)
    found = run(nprocs=1)
    assert "shared one tangent space" in found.methods and "shared one" not in expected.methods
    assert relative_errors(found.features["score"].values, expected.features["score"].values) < 0.02
    assert run(nprocs=2).summary == found.summary
    for name, values in expected.model.arrays.items():  # its reference is everyone's mean
        np.testing.assert_array_equal(found.model.arrays[name], values)
