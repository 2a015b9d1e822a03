"""Cross-validated prediction of a quantity, beside chance and what confounds alone give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bidsconn import Context, UsageError
from bidsconn.stats import Design
from bidsconn.stats.learning import (
    Confounding,
    FeatureSet,
    Problem,
    cross_validate,
    held_out_baseline,
    permuted_outcomes,
    remaining_confounding,
)
from bidsconn_plugins.prediction import Options
from bidsconn_plugins.prediction.cpm import Cpm
from bidsconn_plugins.prediction.scoring import Score, Scorer, corrected_gap

MODEL, UNADJUSTED, NEW_SITE = "model", "unadjusted", "new_site"
CPM, COVARIATES = "cpm", "covariates"
# The log likelihood by which the logarithm must fit better: that of a test at 0.05.
LEAST_GAIN = 1.92


@dataclass(frozen=True)
class Prediction:
    """Held-out predictions and their performance, by model.

    The stacked model is ``"model"``, and each feature set has its own name. Where the data allow
    them, there are ``"cpm"``, ``"unadjusted"``, ``"new_site"`` and ``"covariates"`` (no imaging).

    Attributes
    ----------
    predicted : dict of arrays of shape (n_people,)
        From imaging, site and covariates together, in the outcome's unit.
    imaging : dict of arrays of shape (n_people,)
        The part of that which imaging adds.
    performance : dict of dicts of Score
        ``"r"``, ``"r_within_site"`` and ``"r2"`` of what imaging adds; ``"r_combined"`` and
        ``"mae"`` of the whole prediction. Each has ``value``, ``interval``, ``null`` and ``p``.
    gap : array of shape (n_people,)
        Predicted less observed, with its bias removed.
    is_log : bool
        Whether the outcome's logarithm was modelled.
    unit : float
        The standard deviation of what was modelled, by which the problem's targets are divided.
    feature_weights : dict of float
        The mean weight of each feature set in the stacked model.
    folds, repeats : int
    confounding : Confounding
        Whether the stacked model's scores still follow a confound.
    problem : Problem
        What to fit on everyone.
    methods : str
        Sentences on the forms for large data, if any was used.
    """

    predicted: dict[str, np.ndarray]
    imaging: dict[str, np.ndarray]
    performance: dict[str, dict[str, Score]]
    gap: np.ndarray
    is_log: bool
    unit: float
    feature_weights: dict[str, float]
    folds: int
    repeats: int
    confounding: Confounding
    problem: Problem = field(repr=False)
    methods: str = ""

    @property
    def r(self) -> Score:
        """The stacked model's correlation with the outcome, given site and covariates."""
        return self.performance[MODEL]["r"]


@dataclass(frozen=True)
class NewPeople:
    """A stored model's predictions, as in `Prediction`. An unknown outcome or gap is NaN.

    `performance` and `design` are of those who have the outcome, if they allow a test.
    """

    outcome: np.ndarray
    predicted: np.ndarray
    imaging: np.ndarray
    gap: np.ndarray
    performance: dict[str, Score] = field(default_factory=dict)
    design: Design | None = None

    def scored(self, design: Design, permutations: int, context: Context) -> NewPeople:
        """With the performance and the gap of those who have the outcome, given their design."""
        known = ~np.isnan(self.outcome)
        outcome, predicted, imaging = (
            own[known] for own in (self.outcome, self.predicted, self.imaging)
        )
        rng = context.rng("prediction", "outcome")
        targets = permuted_outcomes(design, outcome, permutations, rng)
        scorer = Scorer(targets, design, context.rng("prediction", "intervals"))
        fixed = np.broadcast_to(imaging[:, None], targets.shape)
        performance = performance_of(scorer, predicted - imaging, fixed, design)
        gap = self.gap.copy()
        gap[known] = corrected_gap(predicted, outcome, design)
        return replace(self, gap=gap, performance=performance, design=design)


def predict(
    features: Mapping[str, np.ndarray | FeatureSet],
    outcome: np.ndarray,
    *,
    design: Design | None = None,
    baseline_design: Design | None = None,
    cpm: np.ndarray | None = None,
    confounds: Mapping[str, np.ndarray] | None = None,
    n_regions: int = 0,
    scale: str = Options.scale,
    comparisons: bool = Options.comparisons,
    permutations: int = Options.permutations,
    folds: int | None = Options.folds,
    repeats: int | None = Options.repeats,
    combat: bool = Options.combat,
    context: Context | None = None,
) -> Prediction:
    """Predict a quantity by stacked ridge regression, in nested cross-validation.

    Everything is fitted again for each permutation of the outcome.

    Parameters
    ----------
    features : dict of arrays of shape (n_people, n_features), or of FeatureSet
        The feature sets that the model stacks. An array is z-scored in each training fold.
    outcome : array of shape (n_people,)
    design : Design, optional
        Covariates and sites to adjust for, and families to keep whole.
    baseline_design : Design, optional
        That of the model without imaging, if it differs.
    cpm : array of shape (n_people, n_edges), optional
        Edges on which to fit connectome-based predictive modelling too.
    confounds : dict of arrays of shape (n_people,), optional
        What to look for in the predictions, besides the design.
    n_regions : int
        That of the matrices behind the features, which sets how many folds are affordable.
    scale : {"auto", "linear", "log"}
        Whether to model the outcome or its logarithm.
    comparisons : bool
        Whether to also fit the model without the covariates, and to leave each site out.
    permutations : int
    folds, repeats : int, optional
        By default 10 and 3, and fewer for large data.
    combat : bool
        Whether to harmonise sites by ComBat in each training fold.
    context : Context, optional
        The seed and the workers.

    Returns
    -------
    Prediction

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(60, 10))
    >>> found = predict({"values": values}, values.sum(axis=1), permutations=99)
    >>> found.r.value > 0.9, found.r.p
    (True, 0.01)
    """
    outcome = np.asarray(outcome, float)
    if outcome.ndim != 1 or not np.isfinite(outcome).all() or not np.ptp(outcome):
        raise UsageError("the outcome must be a number for each person, and vary")
    design, context = design or Design(len(outcome)), context or Context()
    is_log = wants_logarithm(outcome, design, scale)
    targets = permuted_outcomes(design, outcome, permutations, context.rng("prediction", "outcome"))
    # In standard deviations, so that no unit is too small or too large for single precision.
    modelled = np.log(targets) if is_log else targets
    unit = float(modelled[:, 0].std())
    selectors = {} if cpm is None else {CPM: Cpm(cpm)}
    problem = Problem(
        design,
        modelled / unit,
        n_regions,
        features,
        {},
        selectors,
        combat,
        comparisons,
        tuning="gcv",
        is_traced=False,
    )
    held = cross_validate(problem, context, "prediction", folds, repeats)

    blind = baseline_design or design
    usual = held_out_baseline(blind, modelled, held.splits)
    sites_only = Design(design.n, sites=design.sites)
    baselines = {
        UNADJUSTED: held_out_baseline(sites_only, modelled[:, :1], held.splits),
        NEW_SITE: held_out_baseline(blind, modelled, held.site_splits),
    }
    scorer = Scorer(targets, design, context.rng("prediction", "intervals"))

    def pooled_r(whole: np.ndarray, splits: list[tuple[np.ndarray, np.ndarray]]) -> Score:
        # A training mean is low where the test fold's is high, which would pull r far below 0.
        level = whole - held_out_baseline(Design(design.n), modelled[:, :1], splits)
        return scorer.correlation(np.exp(level) if is_log else level, Design(design.n))

    predicted, imaging, performance = {}, {}, {}
    for name, single in held.scores.items():
        scores = single.astype(float)
        own = baselines.get(name, usual)[:, : scores.shape[1]]
        baseline, added = in_units(own, unit * scores, is_log)
        if name == MODEL:
            scorer.widen(added)
        predicted[name], imaging[name] = baseline[:, 0] + added[:, 0], added[:, 0].copy()
        given = sites_only if name == UNADJUSTED else design
        performance[name] = performance_of(scorer, baseline[:, 0], added, given)
        splits = held.site_splits if name == NEW_SITE else held.splits
        performance[name]["r_combined"] = pooled_r(own[:, :1] + unit * scores[:, :1], splits)
    if design.dof < design.n - 1:
        predicted[COVARIATES] = predicted[MODEL] - imaging[MODEL]
        error = scorer.mean_error(predicted[COVARIATES])
        performance[COVARIATES] = {"r_combined": pooled_r(usual[:, :1], held.splits), "mae": error}

    rng = context.rng("prediction", "confounding")
    return Prediction(
        predicted,
        imaging,
        performance,
        corrected_gap(predicted[MODEL], outcome, design),
        is_log,
        unit,
        held.feature_weights,
        held.folds,
        held.repeats,
        remaining_confounding(held.scores[MODEL][:, 0], modelled[:, 0], design, rng, confounds),
        problem,
        held.methods,
    )


def performance_of(
    scorer: Scorer, baseline: np.ndarray, added: np.ndarray, design: Design
) -> dict[str, Score]:
    """Score what imaging adds, of shape (n_people, n_draws), to the observed outcome's baseline."""
    predicted = baseline + added[:, 0]
    return {
        "r": scorer.correlation(added, design),
        "r_within_site": scorer.correlation(added, Design(design.n, sites=design.sites)),
        "r2": scorer.explained(predicted, baseline),
        "r_combined": scorer.correlation(predicted[:, None], Design(design.n)),
        "mae": scorer.mean_error(predicted),
    }


def wants_logarithm(outcome: np.ndarray, design: Design, scale: str) -> bool:
    """Whether to model the logarithm: if asked, or if Box and Cox's likelihood clearly prefers it.

    That compares models of site and covariates alone. No image is seen, so none is flattered.
    """
    if scale not in ("auto", "linear", "log"):
        raise UsageError(f"the scale cannot be '{scale}'", "Give auto, linear or log.")
    if scale == "log" and outcome.min() <= 0:
        raise UsageError("only positive values have a logarithm", "Leave the scale at auto.")
    if scale != "auto" or outcome.min() <= 0:
        return scale == "log"
    logs = np.log(outcome)
    squares = (design.residualize(np.c_[outcome, logs * np.exp(logs.mean())]) ** 2).sum(axis=0)
    return bool(squares[0] > squares[1] * np.exp(2 * LEAST_GAIN / max(design.dof, 1)))


def in_units(
    baseline: np.ndarray, scores: np.ndarray, is_log: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A baseline, and what imaging adds to it, from the model's scale to the outcome's own."""
    if not is_log:
        return baseline, scores
    return np.exp(baseline), np.exp(baseline) * np.expm1(scores)
