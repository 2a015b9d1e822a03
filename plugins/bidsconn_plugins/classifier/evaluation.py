"""Cross-validates a task, and scores every model and baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bidsconn import Context
from bidsconn.stats import Design
from bidsconn_plugins.classifier.fitting import fit_split
from bidsconn_plugins.classifier.nulls import covariate_scores
from bidsconn_plugins.classifier.scoring import Estimate, merits
from bidsconn_plugins.classifier.task import MANY_PEOPLE, MODEL, UNADJUSTED, Fit, Split, Task

COVARIATES, COMBINED, NEW_SITE = "covariates", "combined", "new_site"
FOLD_BUDGET = 4 * 2**30  # bytes, for all the folds that are fitted at once


@dataclass(frozen=True)
class Evaluation:
    """By model: the observed out-of-fold scores and the figures of merit. Then each fold's fit."""

    scores: dict[str, np.ndarray]
    figures: dict[str, dict[str, Estimate]]
    fits: list[Fit]


def default_schedule(design: Design, n_regions: int) -> tuple[int, int]:
    """As many folds and repeats as are quick; a fold's work is that of its eigendecompositions."""
    affordable = int(3e10 / (design.n * n_regions**3 + design.n**3))
    folds = min(10 if affordable >= 10 else 5, int(design.families.max()) + 1)
    return folds, min(max(affordable // 10, 1), 3)


def evaluate(
    task: Task, folds: int, repeats: int, context: Context, *, leave_sites_out: bool = False
) -> Evaluation:
    """Run the repeated cross-validation, with the baselines that the design allows."""
    design, observed = task.design, task.labels[:, 0]

    def draw(labels: np.ndarray | None) -> list[Split]:
        rngs = (context.rng("classifier", "folds", repeat) for repeat in range(repeats))
        return [split for rng in rngs for split in design.folds(folds, rng, labels)]

    # Folds that were balanced for the observed labels alone would set them apart from the rest.
    jobs = [(False, split) for split in draw(None)]
    by_site = site_splits(design) if leave_sites_out else []
    if all(0 < observed[train].sum() < len(train) for train, _ in by_site):
        jobs += [(True, split) for split in by_site]
    alone = replace(task, others={}, stepwise={}, unadjusted=False)
    done, step = [], folds_at_once(task)
    for start in range(0, len(jobs), step):
        done += context.map(
            lambda job: fit_split(alone if job[0] else task, job[1]),
            jobs[start : start + step],
            "classifier folds",
        )
    fits, site_fits = done[: folds * repeats], done[folds * repeats :]

    scores, figures = {}, {}

    def record(name: str, columns: np.ndarray) -> None:
        scores[name] = columns[:, 0].copy()
        figures[name] = merits(columns, task.labels[:, : columns.shape[1]], design)

    for name in fits[0].scores:
        record(name, mean_scores(fits, name, design.n))
    if site_fits:
        record(NEW_SITE, mean_scores(site_fits, MODEL, design.n))
        # Nothing says where an unseen site's scores are centred, so only their order counts.
        figures[NEW_SITE] = {"auc_within_site": figures[NEW_SITE]["auc_within_site"]}
    if design.dof < design.n - 1:
        record(COVARIATES, covariate_scores(design, observed, draw(observed))[:, None])
        record(COMBINED, (scores[COVARIATES] + scores[MODEL])[:, None])
    # Rows without permutations of their own take the precision that the model's showed.
    for name in figures.keys() & {UNADJUSTED, COVARIATES, COMBINED}:
        for key, figure in figures[MODEL].items():
            figures[name][key] = replace(figures[name][key], size=figure.size)
    return Evaluation(scores, figures, fits)


def folds_at_once(task: Task) -> int:
    """How many folds fit in memory together, however many workers there are."""
    (n, columns), sets = task.labels.shape, len(task.stacked)
    # Bytes at a fold's peak: for kernels and their eigenvectors, for edges, and per label column.
    kernels = (32 + 8 * sets) * n**2
    edges = (2 + 4 * sets * task.combat) * n * task.n_regions**2
    selection = max(
        (8 * (m.count + 6) * m.values.shape[1] for m in task.stepwise.values()), default=0
    )
    return max(1, FOLD_BUDGET // (kernels + edges + columns * (48 * n + selection)))


def mean_scores(fits: Sequence[Fit], name: str, n_people: int) -> np.ndarray:
    """Each person's mean score over the fits that held them out."""
    total = np.zeros((n_people, fits[0].scores[name].shape[1]))
    times = np.zeros((n_people, 1))
    for fit in fits:
        total[fit.test] += fit.scores[name]
        times[fit.test] += 1
    return total / times


def site_splits(design: Design) -> list[Split]:
    """Hold out each site, or sets of them if they are many, and train on no relative of theirs."""
    parts = design.sites % (10 if design.n < MANY_PEOPLE else 5)
    tests = [np.flatnonzero(parts == part) for part in np.unique(parts)]
    return [(np.flatnonzero(~np.isin(design.families, design.families[t])), t) for t in tests]
