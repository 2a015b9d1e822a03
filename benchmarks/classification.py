"""The classifier's speed; with the argument ``accuracy``, its figures on ADHD-200."""

import sys

import numpy as np
import pandas as pd

from benchmarks.adhd200 import adhd200_cohort
from benchmarks.timing import Row, show, timed
from bidsconn import Context
from bidsconn.stats import auc, zscore
from bidsconn.stats.learning import Problem, permuted_outcomes
from bidsconn.stats.learning.crossvalidation import MODEL, UNADJUSTED, fit_split
from bidsconn.stats.learning.ridge import PENALTIES
from bidsconn_plugins.classifier import Options
from bidsconn_plugins.classifier.classification import auc_estimate, classify, covariate_scores
from bidsconn_plugins.classifier.features import gather_features
from bidsconn_plugins.classifier.stepwise import forward_selection, mann_whitney_screen

POSTER_SIZES = (30, 29)
DRAWS = 10


def everyone(**settings):
    return adhd200_cohort("all", nprocs=1, **settings).having("fc", "groups")


def problem_of(cohort, options, seed=0):
    """What the analysis fits in each fold."""
    design, context = cohort.design_for(cohort.groups.column), Context(seed)
    rng = context.rng("classifier", "labels")
    targets = permuted_outcomes(design, cohort.groups.labels == 1, options.permutations, rng)
    models = gather_features(cohort, options, context, [])
    return Problem(design, targets, len(cohort.regions), *models, comparisons=options.comparisons)


def held_out_third(cohort):
    """Train on the development people, and score the rest."""
    problem = problem_of(cohort, Options())
    held = (cohort.phenotypes["part"] == "held_out").to_numpy()
    split = np.flatnonzero(~held), np.flatnonzero(held)
    scores = fit_split(problem, split).scores
    scores["covariates"] = covariate_scores(problem.design, problem.targets[:, 0], [split])[
        held, None
    ]
    scores["combined"] = scores["covariates"] + scores[MODEL][:, :1]
    table, design = {}, problem.design.take(held)
    for name in (MODEL, UNADJUSTED, "covariates", "combined"):
        labels = problem.targets[held, : scores[name].shape[1]]
        for key, within in (("auc", False), ("auc_within_site", True)):
            found = auc_estimate(scores[name], labels, design, within_sites=within)
            table[name, key] = [found.value, *found.interval, found.null, found.p]
    return pd.DataFrame(table, ["value", "low", "high", "null", "p"], dtype=float).T


def selected_on_everyone(problem):
    """Accuracy and AUC when the metrics are chosen before the cross-validation: a leak."""
    model, design = problem.selectors["combos"], problem.design
    values = zscore(model.values, np.arange(design.n))
    residuals = design.residualize(problem.targets.astype(float))
    allowed = mann_whitney_screen(values, residuals, design.dof)
    chosen = forward_selection(values, values, residuals, model.count, allowed)[1]
    kept = np.zeros_like(allowed)
    kept[np.nonzero(chosen >= 0)[1], chosen[chosen >= 0]] = True
    scores = np.empty(problem.targets.shape)
    for train, test in design.folds(10, np.random.default_rng(0)):
        x, y = design.adjust(values, train), design.adjust(residuals, train)
        scores[test] = forward_selection(x[train], x[test], y[train], model.count, kept)[0]
    accuracy, area = ((scores > 0) == problem.targets).mean(axis=0), auc(scores, problem.targets)
    return {
        "accuracy": accuracy[0],
        "accuracy_null": accuracy[1:].mean(),
        "auc": area[0],
        "auc_null": area[1:].mean(),
    }


def poster_size(cohort, measure):
    """Means over random draws of 30 controls and 29 patients, with nothing adjusted for."""
    options, found = Options(measure=measure, permutations=99), []
    for seed in range(DRAWS):
        rng, labels = np.random.default_rng(seed), cohort.groups.labels
        drawn = [
            rng.choice(np.flatnonzero(labels == group), size, replace=False)
            for group, size in enumerate(POSTER_SIZES)
        ]
        problem = problem_of(cohort.take(np.sort(np.concatenate(drawn))), options, seed)
        fitted = classify(
            problem.stacked,
            problem.targets[:, 0],
            design=problem.design,
            others=problem.others,
            stepwise=problem.selectors,
            n_regions=problem.n_regions,
            permutations=options.permutations,
            folds=10,
            repeats=1,
            context=Context(seed),
        )
        for name, figures in fitted.performance.items():
            nulls = {f"{key}_null": figures[key].null for key in ("accuracy", "auc")}
            found.append({"model": name} | {k: f.value for k, f in figures.items()} | nulls)
        found.append({"model": "combos, leaky"} | selected_on_everyone(problem))
    models = pd.DataFrame(found).drop(columns="auc_within_site").groupby("model", sort=False)
    return models.mean().assign(auc_sd=models["auc"].std())


def accuracy():
    cohort = everyone()
    yield "Held-out third", held_out_third(cohort)
    result = cohort.run("classifier")
    yield "Everyone, cross-validated", result.tables["models"].frame.drop(columns="description")
    yield "By site", result.tables["sites"].frame
    unadjusted = everyone(site_column="none", covariates="none")
    yield "The poster's size, templates", poster_size(unadjusted, "templates")


def rows():
    """One fold of the tangent model under 999 permutations, against nilearn and scikit-learn."""
    from nilearn.connectome import ConnectivityMeasure
    from sklearn.covariance import ShrunkCovariance
    from sklearn.linear_model import RidgeCV

    cohort = adhd200_cohort(nprocs=1, site_column="none", covariates="none").having("fc", "groups")
    problem = problem_of(cohort, Options(model=("tangent",), comparisons=False))
    train, test = split = problem.design.folds(5, np.random.default_rng(0))[0]
    fit, seconds = timed(lambda: fit_split(problem, split))
    series = [person.series for person in cohort]

    def peer():
        embed = ConnectivityMeasure(
            ShrunkCovariance(shrinkage=0.5), kind="tangent", vectorize=True, discard_diagonal=True
        )
        known = embed.fit_transform([series[row] for row in train])
        penalties = known.var(axis=0).sum() * PENALTIES
        ridge = RidgeCV(penalties, alpha_per_target=True).fit(known, problem.targets[train])
        return ridge.predict(embed.transform([series[row] for row in test]))

    theirs, peer_seconds = timed(peer)
    agreement = np.corrcoef(fit.scores[MODEL][:, 0], theirs[:, 0])[0, 1]
    note = f"nilearn iterates to a geometric mean, and we do not; scores correlate {agreement:.2f}"
    work = f"Tangent classifier on ADHD-200, {len(cohort)} people, one fold, 999 permutations"
    yield Row(work, seconds, "nilearn and scikit-learn", peer_seconds, note=note)


if __name__ == "__main__":
    if sys.argv[1:] == ["accuracy"]:
        for title, table in accuracy():
            print(f"\n{title}\n{table.round(3).to_string()}", flush=True)
    else:
        show(rows())
