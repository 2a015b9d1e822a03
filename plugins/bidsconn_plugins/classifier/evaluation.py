"""Cross-validates a task, and scores every model and baseline."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bidsconn import Context
from bidsconn.stats import Design
from bidsconn_plugins.classifier.nulls import covariate_scores
from bidsconn_plugins.classifier.scoring import Estimate, auc_estimate, rates
from bidsconn_plugins.classifier.validation import (
    MODEL,
    Fit,
    Task,
    fit_split,
    mean_scores,
    site_splits,
)

COVARIATES, COMBINED, NEW_SITE = "covariates", "combined", "new_site"


@dataclass(frozen=True)
class Evaluation:
    """By model: the observed out-of-fold scores and the figures of merit. Then each fold's fit."""

    scores: dict[str, np.ndarray]
    figures: dict[str, dict[str, Estimate]]
    fits: list[Fit]


def default_repeats(n_people: int, n_regions: int) -> int:
    """As many as are quick: the work of a fold is that of its eigendecompositions."""
    return int(np.clip(3e9 // (n_people * n_regions**3 + n_people**3), 1, 5))


def evaluate(
    task: Task, folds: int, repeats: int, context: Context, *, leave_sites_out: bool = False
) -> Evaluation:
    """Run the repeated cross-validation, with the baselines that the design allows."""
    design, observed = task.design, task.labels[:, 0]

    def draw(labels: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray]]:
        rngs = (context.rng("classifier", "folds", repeat) for repeat in range(repeats))
        return [split for rng in rngs for split in design.folds(folds, rng, labels)]

    # Folds that were balanced for the observed labels alone would set them apart from the rest.
    jobs = [partial(fit_split, task, split) for split in draw(None)]
    if leave_sites_out and len(design.site_names) > 1:
        alone = replace(task, others={}, stepwise={})
        by_site = site_splits(design)
        if all(0 < observed[train].sum() < len(train) for train, _ in by_site):
            jobs += [partial(fit_split, alone, split) for split in by_site]
    done = context.map(lambda job: job(), jobs, "classifier folds")
    fits, site_fits = done[: folds * repeats], done[folds * repeats :]

    scores, figures = {}, {}
    sources = {name: (fits, name) for name in (MODEL, *fits[0].scores)}
    for name, (among, key) in (
        sources | ({NEW_SITE: (site_fits, MODEL)} if site_fits else {})
    ).items():
        columns = mean_scores(among, key, design.n)
        scores[name], figures[name] = columns[:, 0].copy(), merits(columns, task.labels, design)
    if site_fits:
        # Nothing says where an unseen site's scores are centred, so only their order counts.
        figures[NEW_SITE] = {"auc_within_site": figures[NEW_SITE]["auc_within_site"]}
    if design.dof < design.n - 1:
        scores[COVARIATES] = covariate_scores(design, observed, draw(observed))
        scores[COMBINED] = scores[COVARIATES] + scores[MODEL]
        for name in (COVARIATES, COMBINED):
            own = merits(scores[name][:, None], observed[:, None], design)
            figures[name] = {
                key: replace(figure, size=figures[MODEL][key].size) for key, figure in own.items()
            }
    return Evaluation(scores, figures, fits)


def merits(scores: np.ndarray, labels: np.ndarray, design: Design) -> dict[str, Estimate]:
    """Every figure of one model, from (people, columns) scores and labels."""
    overall = within = auc_estimate(scores, labels, design)
    if len(design.site_names) > 1:
        within = auc_estimate(scores, labels, design, within_sites=True)
    return {"auc": overall, "auc_within_site": within, **rates(scores, labels, design)}
