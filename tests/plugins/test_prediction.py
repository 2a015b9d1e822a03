import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.linalg import logm, null_space
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from bidsconn import Cohort, Simulation, Skip, UsageError, to_edges
from bidsconn.model.matrices import Matrices
from bidsconn.stats import Design
from bidsconn.stats.learning import (
    FeatureSet,
    Fold,
    LinearModel,
    Problem,
    permuted_outcomes,
    remaining_confounding,
)
from bidsconn.stats.learning.crossvalidation import fit_split
from bidsconn.stats.learning.features import logarithms
from bidsconn.stats.learning.kernels import linear_kernel
from bidsconn.stats.learning.ridge import PENALTIES, Ridge
from bidsconn_plugins.classifier.estimator import ConnectomeClassifier
from bidsconn_plugins.prediction.cpm import Cpm
from bidsconn_plugins.prediction.estimator import ConnectomeRegressor
from bidsconn_plugins.prediction.regression import predict, wants_logarithm
from bidsconn_plugins.prediction.scoring import Scorer

QUICK = {"permutations": 39, "folds": 4, "repeats": 1}
STUDY = Simulation(subjects=72, regions=16, volumes=150, confounding=1, group_effect=2, sites=3)
SERIES = [STUDY.series(person) for person in range(72)]
TABLE = STUDY.phenotypes
AGE = TABLE["age"].to_numpy()
TRAINING = np.flatnonzero(TABLE["site"] != "site3")
NEW = np.flatnonzero(TABLE["site"] == "site3")
ATLAS = STUDY.atlas.replace(networks=["a"] * 6 + ["b"] * 6 + [""] * 4)


def cohort_of(rows=range(72), table=TABLE, regions=range(16), **settings):
    series = [SERIES[row][:, list(regions)] for row in rows]
    return Cohort.from_arrays(
        **{"series": series} | settings,
        regions=ATLAS.take(list(regions)),
        phenotypes=table.iloc[list(rows)],
        nprocs=1,
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def result():
    return cohort_of().run("prediction", phenotype="age", **QUICK)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, cohort = tmp_path_factory.mktemp("trained"), cohort_of(TRAINING, group_column="group")
    cohort.run("prediction", phenotype="age", **QUICK).save(folder / "prediction", figures=False)
    model = "tangent,fc,amplitude,frequency"
    found = cohort.run("classifier", model=model, measure="fc", comparisons=False, **QUICK)
    found.save(folder / "classifier", figures=False)
    return {name: str(folder / name) for name in ("prediction", "classifier")}


def predictions(result, column="predicted"):
    return result.tables["predictions"].frame[column].to_numpy()


# The analysis


def test_a_real_effect_is_found_and_answers_the_question(result):
    summary = result.summary
    (answer,) = (finding for finding in result.findings if finding.topic == "phenotype")
    assert (answer.value, answer.p) == (summary["r"], summary["p"]) and summary["p"] == 0.025
    assert min(summary["r_interval"][0], summary["r_cpm"], summary["r_new_site"]) > 0.6
    assert summary["mae"] < summary["mae_covariates"] / 2
    assert all(figure.draw().axes for figure in result.figures)


def test_the_summary_follows_from_the_predictions(result):
    table, summary = result.tables["predictions"].frame, result.summary
    sites = pd.get_dummies(TABLE["site"]).to_numpy(float)
    for key, given in {"r_within_site": sites, "r": np.c_[sites, TABLE["sex"] == "M"]}.items():
        left = [sm.OLS(values, given).fit().resid for values in (table["imaging"], AGE)]
        assert summary[key] == pytest.approx(np.corrcoef(*left)[0, 1])
    errors, baseline = table["predicted"] - AGE, table["predicted"] - table["imaging"]
    assert summary["mae"] == pytest.approx(errors.abs().mean())
    assert summary["r2"] == pytest.approx(1 - (errors**2).sum() / ((baseline - AGE) ** 2).sum())
    assert summary["mae_covariates"] == pytest.approx((baseline - AGE).abs().mean())
    assert summary["r_combined"] == pytest.approx(
        np.corrcoef(table["predicted"], AGE)[0, 1], abs=0.02
    )


def test_the_gap_has_no_bias_and_keeps_each_persons_own_error(result):
    gap, errors = result.features["gap"].values, predictions(result) - AGE
    assert np.corrcoef(errors, AGE)[0, 1] < -0.2
    assert np.corrcoef(gap, AGE)[0, 1] == pytest.approx(0, abs=1e-9)
    assert np.corrcoef(gap, errors)[0, 1] > 0.6


def test_weights_are_the_slopes_of_fc_on_the_predictions(result):
    cohort = cohort_of()
    given = np.c_[predictions(result, "imaging"), cohort.design_for("age").matrix]
    slopes = LinearRegression().fit(given, cohort.fc.edges).coef_[:, 0]
    weights = result.matrices["weights_fc"]
    np.testing.assert_allclose(to_edges(weights), slopes, atol=1e-9)
    blocks = result.tables["networks"].frame.set_index(["first", "second"])["weight"]
    assert blocks["a", "other"] == pytest.approx(weights[:6, 12:].mean())
    np.testing.assert_allclose(result.tables["weights"].frame["fc"], np.nanmean(weights, axis=0))


def test_the_unit_of_the_phenotype_does_not_matter(result):
    tiny = cohort_of(table=TABLE.assign(age=AGE * 1e-9)).run("prediction", phenotype="age", **QUICK)
    np.testing.assert_allclose(predictions(tiny) * 1e9, predictions(result), rtol=1e-4)


def test_sc_predicts_alone_and_with_fc():
    sc = [STUDY.sc(person) for person in range(72)]
    alone = cohort_of(series=None, sc=sc).run("prediction", phenotype="age", **QUICK).summary
    assert list(alone["feature_weights"]) == ["sc"] and min(alone["r"], alone["r_cpm"]) > 0.5
    cohort = cohort_of(sc=[None, *sc[1:]])
    both = cohort.run("prediction", phenotype="age", features="logcorr,sc", **QUICK)
    assert both.summary["n_participants"] == 71 and both.summary["r"] > 0.8
    assert set(both.matrices) == {"weights_fc", "weights_sc"}


def test_a_missing_covariate_does_not_let_the_phenotype_predict_itself(rng):
    score = AGE + rng.normal(0, 10, 72)
    table = TABLE.assign(score=score, age=np.where(np.arange(72) % 2, AGE, np.nan))
    found = cohort_of(table=table).run("prediction", phenotype="score", **QUICK)
    baseline = predictions(found) - predictions(found, "imaging")
    assert np.corrcoef(baseline[::2], score[::2])[0, 1] < 0.3


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.ones(72), "same for everyone"),
        (np.r_[1.0, 2.0, np.full(70, 1.5)], "same for all but 2"),
        (np.where(np.arange(72) < 12, AGE, np.nan), r"there are 12 \(60 others have no value"),
        (np.arange(72) % 2, "only two values"),
        (["low", "middle", "high", "top"] * 18, "no quantity"),
    ],
)
def test_a_phenotype_that_cannot_be_predicted_is_named(values, cause):
    with pytest.raises(Skip, match=cause):
        cohort_of(table=TABLE.assign(score=values)).run("prediction", phenotype="score")


def test_it_says_how_to_name_a_phenotype_and_features():
    with pytest.raises(Skip, match=r"--set prediction\.phenotype=COLUMN"):
        cohort_of().run("prediction")
    with pytest.raises(UsageError, match="there are tangent"):
        cohort_of().run("prediction", phenotype="age", features="tangnet")


# The method


def test_logarithms_agree_with_scipy_in_any_unit(rng):
    covariance = np.cov(rng.normal(size=(8, 5)) * np.arange(1, 9)[:, None])
    expected = logm(0.6 * covariance / covariance.diagonal().mean() + 0.4 * np.eye(8))
    person = Matrices(1e6 * to_edges(covariance[None]), 1e6 * covariance.diagonal()[None])
    np.testing.assert_allclose(logarithms(person, 0.4)[0], to_edges(expected), atol=1e-5)


def test_tuning_is_generalised_cross_validation_in_the_residual_subspace(rng):
    features, basis = rng.normal(size=(15, 30)) / 5, null_space(np.ones((1, 15)))
    y, kernel = rng.normal(size=14), linear_kernel(features)
    expected = []
    for penalty in PENALTIES:
        to_residuals = penalty * np.linalg.inv(basis.T @ kernel @ basis + penalty * np.eye(14))
        expected.append(-7 * np.log(((to_residuals @ y) ** 2).sum() / to_residuals.trace() ** 2))
    evidence = Ridge(kernel, basis @ y[:, None], 14, tuning="gcv").evidence[:, 0]
    np.testing.assert_allclose(evidence, expected, atol=1e-2)


def test_cpm_agrees_with_a_regression_for_each_edge(rng):
    edges, age = rng.normal(size=(60, 40)), rng.normal(size=60)
    outcome = edges[:, :2].sum(axis=1) - edges[:, 2] + age + rng.normal(size=60) / 3
    design, train, test = Design(60, age), np.arange(50), np.arange(50, 60)
    fits = [sm.OLS(outcome[train], np.c_[edge, design.matrix][train]).fit() for edge in edges.T]
    signs = np.array([np.sign(fit.params[0]) * (fit.pvalues[0] < 0.01) for fit in fits])
    terms = np.c_[edges @ (signs > 0), edges @ (signs < 0), age]
    whole, alone = (
        LinearRegression().fit(own[train], outcome[train]).predict(own[test])
        for own in (terms, age[:, None])
    )
    scores, _ = Cpm(edges).fit(Fold(Problem(design, outcome[:, None], 0, {}), (train, test)))
    assert {-1, 1} <= set(signs)
    np.testing.assert_allclose(scores[:, 0], whole - alone, atol=1e-9)


def test_the_logarithm_is_taken_only_of_what_is_skewed(rng):
    normal, design = rng.normal(size=200), Design(200)
    outcomes = np.exp(normal), normal + 5, np.exp(normal) - 1
    assert [wants_logarithm(one, design, "auto") for one in outcomes] == [True, False, False]
    found = predict({"x": normal[:, None]}, np.exp(normal), **QUICK)
    np.testing.assert_allclose(found.predicted["model"], np.exp(normal), rtol=0.15)


def test_permutations_keep_sites_families_and_a_curved_tie_to_a_covariate(rng):
    families = np.arange(200) // 2
    age, sites = rng.normal(size=100)[families], families % 2
    outcome = age**2 + 100 * sites + rng.normal(size=100)[families]
    drawn = permuted_outcomes(Design(200, age, sites=sites, families=families), outcome, 50, rng)
    assert (drawn[::2] == drawn[1::2]).all() and (drawn[sites == 1] > 50).all()
    assert np.corrcoef(age**2, (drawn.T - 100 * sites).mean(axis=0))[0, 1] > 0.7
    assert (drawn != drawn[:, :1]).mean() > 0.7


def test_a_site_and_a_covariate_that_drive_both_sides_give_imaging_no_credit():
    found = []
    for rng in map(np.random.default_rng, range(12)):
        sites, motion = np.arange(80) % 2, rng.normal(size=80)
        values = np.c_[sites, motion] @ rng.normal(size=(2, 50)) + rng.normal(size=(80, 50))
        outcome, design = 3 * sites + motion + rng.normal(size=80), Design(80, motion, sites=sites)
        found.append(predict({"x": values}, outcome, design=design, **QUICK))

    def mean(model, key):
        return np.mean([one.performance[model][key].value for one in found])

    assert min(mean("covariates", "r_combined"), mean("unadjusted", "r")) > 0.5
    assert max(abs(mean("model", key)) for key in ("r", "r_within_site", "r2")) < 0.12
    assert sum(one.r.p <= 0.05 for one in found) <= 2


def test_intervals_allow_for_the_bias_of_cross_validation(rng):
    targets = permuted_outcomes(Design(20), rng.normal(size=20), 999, rng)
    scores = rng.normal(size=targets.shape) - 0.3 * targets
    scores[:, 0] = 1e-6 * rng.normal(size=20)
    scorer = Scorer(targets, Design(20), rng)
    before = scorer.correlation(scores, Design(20))
    scorer.widen(scores)
    after = scorer.correlation(scores, Design(20))
    shift = np.arctanh(after.interval) - np.arctanh(before.interval)
    np.testing.assert_allclose(shift, [0, -after.null], atol=0.05)
    low, high = scorer.explained(scores[:, 0], np.zeros(20)).interval
    assert low < -0.1 and high > 0.1


def test_folds_do_not_pull_useless_covariates_below_chance():
    found = []
    for rng in map(np.random.default_rng, range(20)):
        design, values = Design(40, rng.normal(size=(40, 3))), rng.normal(size=(40, 2))
        fitted = predict(
            {"x": values}, rng.normal(size=40), design=design, comparisons=False, **QUICK
        )
        found.append(fitted.performance["covariates"]["r_combined"].value)
    assert abs(np.mean(found)) < 0.1


def test_a_confound_that_the_linear_adjustment_misses_is_reported(rng):
    motion = rng.normal(size=200)
    outcome, noise = motion**2 + rng.normal(size=200), rng.normal(size=(200, 20))
    design = Design(200, motion, covariate_names=["motion"])
    found = predict({"x": noise + motion[:, None] ** 2}, outcome, design=design, **QUICK)
    assert found.confounding.p < 0.01 and "motion" in found.confounding.caveat
    honest = design.residualize(outcome + noise[:, 0])
    assert remaining_confounding(honest, outcome, design, rng).p > 0.05


# Stored models


def test_the_stored_weights_give_what_the_kernels_do(rng):
    age, outcome = rng.normal(size=(2, 50))
    values = rng.normal(size=(50, 30)) + (age + outcome)[:, None]

    def sets(rows):
        return {
            "a": FeatureSet.unscaled(values[rows, :20]),
            "b": FeatureSet.zscored(values[rows, 20:]),
        }

    train, test = np.arange(40), np.arange(40, 50)
    everyone = Problem(Design(50, age), outcome[:, None], 0, sets(slice(None)))
    fitted = LinearModel.fit(Problem(Design(40, age[train]), outcome[train, None], 0, sets(train)))
    model = LinearModel.from_arrays(fitted.to_arrays(), ["a", "b"])
    expected = fit_split(everyone, (train, test)).scores["model"]
    np.testing.assert_allclose(model.scores(sets(test), age[test, None]), expected, atol=1e-4)
    assert not any(40 in array.shape for array in fitted.to_arrays().values())


@pytest.mark.parametrize(
    ("analysis", "key", "column"),
    [("prediction", "r", "predicted"), ("classifier", "auc", "score")],
)
def test_a_stored_model_serves_a_new_site_one_person_and_other_regions(
    trained, analysis, key, column
):
    def apply(rows=NEW, table=TABLE, **changes):
        return cohort_of(rows, table, **changes).run(analysis, trained=trained[analysis])

    found = apply()
    assert found.summary[key] > 0.8 and found.summary["p"] < 0.01
    expected = predictions(found, column)
    alone = apply(NEW[:1])
    assert alone.summary["p"] is None
    np.testing.assert_allclose(predictions(alone, column), expected[:1], atol=1e-3)
    reversed_ = apply(regions=range(15, -1, -1))
    np.testing.assert_allclose(predictions(reversed_, column), expected, atol=1e-3)
    fewer = apply(regions=range(14))
    assert np.corrcoef(predictions(fewer, column), expected)[0, 1] > 0.8
    bare = apply(table=TABLE[["site"]])
    assert bare.summary[key] is None and not bare.findings
    assert any("count as average" in note for note in bare.notes)


def test_a_covariate_in_other_codes_is_not_guessed(trained):
    def predicted(table):
        return predictions(cohort_of(NEW, table).run("prediction", trained=trained["prediction"]))

    without = predicted(TABLE.drop(columns="sex"))
    np.testing.assert_allclose(predicted(TABLE.assign(sex=(TABLE["sex"] == "M") + 1)), without)
    assert np.abs(predicted(TABLE) - without).max() > 0.01


def test_a_study_without_amplitudes_gets_the_model_that_needs_none(trained, tmp_path):
    series = [SERIES[row] / SERIES[row].std(axis=0) for row in NEW]
    standardised = cohort_of(NEW, series=series)
    matrices = cohort_of(NEW, series=None, fc=[np.corrcoef(own.T) for own in series])
    for name in ("logcorr", "logcov"):
        fitted = cohort_of(TRAINING).run("prediction", phenotype="age", features=name, **QUICK)
        fitted.save(tmp_path / name, figures=False)
    expected = predictions(standardised.run("prediction", trained=str(tmp_path / "logcorr")))
    for cohort in (standardised, matrices):
        found = cohort.run("prediction", trained=trained["prediction"])
        np.testing.assert_allclose(predictions(found), expected, atol=1e-3)
        assert "covariances" not in found.methods and "without signal" in " ".join(found.notes)
    assert standardised.run("classifier", trained=trained["classifier"]).summary["auc"] > 0.8
    with pytest.raises(Skip, match=r"rests on 'logcov'.*standardised"):
        standardised.run("prediction", trained=str(tmp_path / "logcov"))


def test_a_new_phenotype_is_found_in_any_case_and_tested_only_if_it_varies(trained):
    for analysis, folder in trained.items():
        found = cohort_of(NEW, TABLE.rename(columns=str.upper)).run(analysis, trained=folder)
        assert found.summary["p"] < 0.01 and found.figure(found.findings[0].figure).axes
    table = TABLE.assign(age=30.0 + (np.arange(72) == NEW[0]))
    found = cohort_of(NEW, table).run("prediction", trained=trained["prediction"])
    assert found.summary["p"] is None and "all but 1 of 24" in " ".join(found.notes)


def test_a_failed_prediction_draws_no_weights_and_claims_no_inverse_relation(rng):
    table = TABLE.assign(noise=rng.normal(size=72))
    found = cohort_of(table=table).run("prediction", phenotype="noise", **QUICK)
    assert found.summary["r"] < 0 and "failure to predict" in found.findings[0].statement
    assert [figure.name for figure in found.figures] == ["performance", "models"]


def test_held_out_scores_are_not_tested_against_the_groups_that_they_were_fitted_to():
    options = {"classifier": QUICK | {"model": "fc", "comparisons": False}}
    cohort = cohort_of(group_column="group", options=options)
    with pytest.raises(Skip, match="collinear"):
        cohort.run("association", features="classifier.score")


def test_held_out_scores_get_no_credit_for_what_goes_with_their_groups(rng):
    options = {"classifier": QUICK | {"model": "fc", "comparisons": False}}
    table = TABLE.assign(symptoms=3 * (TABLE["group"] == "patient") + rng.normal(size=72))
    cohort = cohort_of(table=table, group_column="group", options=options)
    found = cohort.run("prediction", phenotype="symptoms", features="classifier.score", **QUICK)
    assert found.summary["r_within_site_unadjusted"] > 0.5 and found.summary["p"] > 0.05
    assert "adjusted for group, to which" in found.methods


def test_two_sites_train_and_the_third_is_predicted_by_the_command_line(tmp_path, cli):
    for row, id in enumerate(TABLE.index):
        np.save(tmp_path / f"{id}.npy", SERIES[row])
    TABLE.to_csv(tmp_path / "people.tsv", sep="\t")
    study, out = tmp_path / "study", tmp_path / "out"
    inputs = (
        "--timeseries",
        tmp_path / "sub-{subject}.npy",
        "--participants",
        tmp_path / "people.tsv",
    )
    assert cli("import", study, "--atlas", "Lab", "--layout", "time-by-region", *inputs)[0] == 0
    group = study, out, "group", "--analyses", "prediction", "--no-reports", "--nprocs", 1
    assert cli(study, out, "participant", "--no-reports", "--nprocs", 1)[0] == 0
    options = "prediction.phenotype=age", "prediction.permutations=19", "prediction.repeats=1"
    assert cli(*group, "--where", "site != 'site3'", "--set", *options)[0] == 0
    new = "--where", "site == 'site3'", "--label", "new", "--set", f"prediction.trained={out}"
    assert cli(*group, *new)[0] == 0
    summary = json.loads(next(out.rglob("*desc-new*_summary.json")).read_text())
    assert (summary["n_trained"], summary["n_participants"]) == (48, 24) and summary["r"] > 0.8
    answers = json.loads(next(out.rglob("*desc-new*_answers.json")).read_text())
    assert answers["phenotype"]["verdict"] == "yes"


# The classifier's other groups and modalities


def test_three_groups_are_told_apart_and_their_model_is_stored(tmp_path):
    names = np.array(["a young", "b middle", "c old"])
    stage = names[np.digitize(AGE, np.quantile(AGE, [1 / 3, 2 / 3]))]
    table, options = TABLE[["site"]].assign(stage=stage), QUICK | {"phenotype": "stage"}
    found = cohort_of(TRAINING, table).run("classifier", **options)
    frame, summary = found.tables["predictions"].frame, found.summary
    areas = [roc_auc_score(frame["group"] == name, frame[f"score_{name}"]) for name in names]
    assert summary["auc"] == pytest.approx(np.mean(areas)) and summary["p"] == 0.025
    right = frame["group"] == frame["predicted"]
    assert summary["balanced_accuracy"] == pytest.approx(
        right.groupby(frame["group"]).mean().mean()
    )
    assert summary["balanced_accuracy_null"] == pytest.approx(1 / 3, abs=0.07)
    assert found.tables["groups"].frame.filter(like="called").to_numpy().trace() == right.sum()
    assert found.figure("performance").axes
    found.save(tmp_path, figures=False)
    assert cohort_of(NEW, table).run("classifier", trained=str(tmp_path)).summary["auc"] > 0.7


@pytest.mark.parametrize("options", [{"measure": "weight"}, {"model": "sc"}])
def test_the_classifier_needs_no_fc_for_sc(options):
    sc = [STUDY.sc(person) for person in range(72)]
    cohort = cohort_of(series=None, sc=sc, group_column="group")
    assert cohort.run("classifier", **QUICK, **options).summary["auc"] > 0.8


# scikit-learn


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [ConnectomeRegressor(), ConnectomeClassifier()])
def test_the_estimators_pass_scikit_learns_checks(estimator):
    check_estimator(estimator)


def test_the_estimator_gives_the_stored_models_predictions(tmp_path):
    table, options = TABLE[["age"]], QUICK | {"phenotype": "age", "features": "tangent"}
    old, new = cohort_of(TRAINING, table), cohort_of(NEW, table)
    old.run("prediction", **options).save(tmp_path, figures=False)
    expected = predictions(new.run("prediction", trained=str(tmp_path)))
    model = ConnectomeRegressor("tangent").fit(old.fc.edges, AGE[TRAINING])
    np.testing.assert_allclose(model.predict(new.fc.edges), expected, atol=1e-2)
