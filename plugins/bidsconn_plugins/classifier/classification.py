"""Cross-validated classification of groups, beside chance and what confounds alone give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bidsconn import Context, UsageError, level_name
from bidsconn.stats import Design, PermutationTest, auc
from bidsconn.stats.learning import (
    Confounding,
    FeatureSet,
    Problem,
    cross_validate,
    held_out_baseline,
    permuted_outcomes,
    remaining_confounding,
)
from bidsconn_plugins.classifier import Options
from bidsconn_plugins.classifier.stepwise import Z_SIGNIFICANT, Stepwise

MODEL, UNADJUSTED, NEW_SITE = "model", "unadjusted", "new_site"
COVARIATES, COMBINED = "covariates", "combined"


@dataclass(frozen=True)
class Classes:
    """The groups of a column: their names, and each person's place among those; -1 for none."""

    column: str
    names: list[str]
    labels: np.ndarray

    @property
    def are_two(self) -> bool:
        """Whether there is just a reference group and another."""
        return len(self.names) == 2

    @property
    def titles(self) -> list[str]:
        """The groups as a sentence or an axis names them."""
        return [level_name(self.column, name) for name in self.names]

    @property
    def shares(self) -> np.ndarray:
        """Each group's share of the people."""
        return np.bincount(self.labels) / len(self.labels)

    def pure_sites(self, design: Design) -> np.ndarray:
        """A mask of the sites that have only one group."""
        sites = range(len(design.site_names))
        return np.array([np.ptp(self.labels[design.sites == site]) == 0 for site in sites])


def indicators(labels: np.ndarray) -> np.ndarray:
    """A mask for each group, as columns. Of two groups, only the second needs one."""
    masks = labels[:, None] == np.arange(labels.max() + 1)
    return masks[:, 1:] if masks.shape[1] == 2 else masks


def called(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The group whose probability the scores raise by the largest factor, along the last axis."""
    return (
        (scores[..., 0] > 0).astype(np.int8) if len(shares) == 2 else (scores / shares).argmax(-1)
    )


@dataclass(frozen=True)
class Estimate(PermutationTest):
    """An AUC or a rate, with its test against the permuted labels, if any, and its 95% interval.

    `size` is the effective sample size: the independent trials that make a proportion as precise.
    """

    size: float

    @classmethod
    def sized(cls, values: np.ndarray, size: float, chance: float = 0.5) -> Estimate:
        """From the observed value followed by its draws.

        Cross-validated predictions depend on each other, so they vary more than their number
        suggests. Where the draws show that, they set the size.
        """
        test = PermutationTest.of(values)
        variance = float(test.draws.var()) if len(test.draws) else 0
        if variance > 0:
            size = min(size, chance * (1 - chance) / variance)
        return cls(test.value, test.draws, test.p, size)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's score interval."""
        # SciPy's binomtest takes only whole numbers of trials.
        pull = Z_SIGNIFICANT**2 / self.size
        centre = (self.value + pull / 2) / (1 + pull)
        half = float(np.sqrt(pull * self.value * (1 - self.value) + pull**2 / 4)) / (1 + pull)
        return max(centre - half, 0), min(centre + half, 1)


@dataclass(frozen=True)
class Classification:
    """Held-out scores and performance, by model.

    The stacked model is ``"model"``, and each feature set has its own name. Where the design allows
    them, there are ``"covariates"`` (no imaging), ``"combined"``, ``"unadjusted"`` and
    ``"new_site"``.

    Attributes
    ----------
    scores : dict of arrays of shape (n_people,)
        Out-of-fold scores, positive for those who are called cases. With more than two groups,
        they have a column for each.
    performance : dict of dicts of Estimate
        ``"auc"``, ``"auc_within_site"``, ``"accuracy"``, ``"tpr"`` and ``"tnr"``. With more than
        two groups, the AUCs are means over each group against the rest, and the last two give way
        to ``"balanced_accuracy"``.
    feature_weights : dict of float
        The mean weight of each feature set in the stacked model.
    contributions : array of shape (n_regions,)
        They sum to the adjusted difference between the groups' scores.
    selected : dict of dicts
        By stepwise model, the share of the folds that chose each feature, the commonest first.
    folds, repeats : int
    confounding : Confounding
        Whether the stacked model's scores still follow a confound.
    problem : Problem
        What to fit on everyone.
    methods : str
        Sentences on the forms for large data, if any was used.
    """

    scores: dict[str, np.ndarray]
    performance: dict[str, dict[str, Estimate]]
    feature_weights: dict[str, float]
    contributions: np.ndarray
    selected: dict[str, dict[int, float]]
    folds: int
    repeats: int
    confounding: Confounding
    problem: Problem = field(repr=False)
    methods: str = ""

    @property
    def auc(self) -> Estimate:
        """The stacked model's AUC: its ``value``, ``interval``, ``null`` and ``p``."""
        return self.performance[MODEL]["auc"]


def classify(
    features: Mapping[str, np.ndarray | FeatureSet],
    labels: np.ndarray,
    *,
    design: Design | None = None,
    baseline_design: Design | None = None,
    others: Mapping[str, FeatureSet] | None = None,
    stepwise: Mapping[str, Stepwise] | None = None,
    confounds: Mapping[str, np.ndarray] | None = None,
    n_regions: int = 0,
    comparisons: bool = Options.comparisons,
    permutations: int = Options.permutations,
    folds: int | None = Options.folds,
    repeats: int | None = Options.repeats,
    combat: bool = Options.combat,
    context: Context | None = None,
) -> Classification:
    """Tell groups apart by stacked ridge regression, in nested cross-validation.

    Everything is fitted again for each permutation of the labels.

    Parameters
    ----------
    features : dict of arrays of shape (n_people, n_features), or of FeatureSet
        The feature sets that the model stacks. An array is z-scored in each training fold.
    labels : array of shape (n_people,)
        0 for the reference group, and 1 for cases; or 0, 1, 2 and on for more groups.
    design : Design, optional
        Covariates and sites to adjust for, and families to keep whole.
    baseline_design : Design, optional
        That of the model without imaging, if it differs.
    others : dict of FeatureSet, optional
        Feature sets that are only scored alone.
    stepwise : dict of Stepwise, optional
        Forward-selection models to score too.
    confounds : dict of arrays of shape (n_people,), optional
        What to look for in the scores, besides the design.
    n_regions : int
        Needed if a feature set is of the kind "edge" or "regional", to sum contributions by region.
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
    Classification

    Examples
    --------
    >>> labels = np.arange(40) % 2
    >>> values = np.random.default_rng(0).normal(size=(40, 30)) + labels[:, None]
    >>> found = classify({"values": values}, labels, permutations=99)
    >>> found.auc.value > 0.9, found.auc.p
    (True, 0.01)
    """
    labels = np.asarray(labels)
    n_groups = len(set(labels.tolist()))
    if n_groups < 2 or set(labels.tolist()) != set(range(n_groups)):
        remedy = "Compare them with the name of the cases, or number more groups from 0."
        raise UsageError("labels must be 0 and 1, and so on for more groups", remedy)
    labels = labels.astype(int)
    design, context = design or Design(len(labels)), context or Context()
    observed, shares = indicators(labels), np.bincount(labels) / len(labels)
    width = observed.shape[1]
    targets = permuted_outcomes(design, observed, permutations, context.rng("classifier", "labels"))
    problem = Problem(
        design,
        targets,
        n_regions,
        features,
        others or {},
        stepwise or {},
        combat,
        comparisons,
        width,
    )
    held = cross_validate(problem, context, "classifier", folds, repeats)

    columns = dict(held.scores)
    if design.dof < design.n - 1:
        rngs = (context.rng("classifier", "folds", repeat) for repeat in range(held.repeats))
        splits = [split for rng in rngs for split in design.folds(held.folds, rng, labels)]
        columns[COVARIATES] = covariate_scores(baseline_design or design, observed, splits)
        columns[COMBINED] = columns[COVARIATES] + columns[MODEL][:, :width]
    performance = {
        name: _performance(own, targets[:, : own.shape[1]], shares, design)
        for name, own in columns.items()
    }
    if NEW_SITE in performance:
        # Nothing says where an unseen site's scores are centred, so only their order counts.
        performance[NEW_SITE] = {"auc_within_site": performance[NEW_SITE]["auc_within_site"]}
    # Models without permutations of their own take the precision that the stacked model's showed.
    for name in performance.keys() & {UNADJUSTED, COVARIATES, COMBINED}:
        for key, estimate in performance[MODEL].items():
            performance[name][key] = replace(performance[name][key], size=estimate.size)

    first = 0 if width == 1 else slice(width)
    scores = {name: own[:, first].astype(float) for name, own in columns.items()}
    rng = context.rng("classifier", "confounding")
    return Classification(
        scores,
        performance,
        held.feature_weights,
        held.contributions,
        held.selected,
        held.folds,
        held.repeats,
        remaining_confounding(scores[MODEL], observed, design, rng, confounds),
        problem,
        held.methods,
    )


def covariate_scores(
    design: Design, labels: np.ndarray, splits: Sequence[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Out-of-fold least-squares predictions from site and covariates, less the share of cases.

    Give splits that spread the labels evenly: otherwise a fold that holds more of a site's cases
    leaves fewer to train on, and the predictions point the wrong way.
    """
    shares = held_out_baseline(Design(design.n), labels, splits)
    return (held_out_baseline(design, labels, splits) - shares).round(12)


def score_fixed(
    scores: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    design: Design,
    permutations: int,
    rng: np.random.Generator,
) -> dict[str, Estimate]:
    """The performance of scores that owe nothing to these people's labels.

    The AUCs are of the scores adjusted for these people's design, as in cross-validation: another
    study's adjustment leaves in this one's sites. The rates are of the calls as they were made.
    """
    targets = permuted_outcomes(design, indicators(labels), permutations, rng)
    raw, adjusted = (
        _performance(np.tile(own, permutations + 1), targets, shares, design)
        for own in (scores, design.residualize(scores))
    )
    return raw | {key: adjusted[key] for key in ("auc", "auc_within_site")}


# Performance. Scores and labels have the shape (n_people, n_draws * n_outcomes), observed first.


def auc_estimate(
    scores: np.ndarray,
    labels: np.ndarray,
    design: Design,
    *,
    within_sites: bool = False,
    n_outcomes: int = 1,
) -> Estimate:
    """`auc` with its interval. The size follows from its variance at chance, family by family."""
    sites = design.sites if within_sites else np.zeros(design.n, int)
    people = np.bincount(sites)
    cases = np.array([np.bincount(sites, own) for own in labels.T[:n_outcomes]])
    pairs = cases * (people - cases)
    size = np.mean(3 * pairs.sum(axis=1) ** 2 / (pairs * (people + 1)).sum(axis=1))
    n_families = design.families.max() + 1
    # Ranking takes many times the memory of what is ranked.
    parts = (np.array_split(own, 1 + scores.size // 2**20, axis=1) for own in (scores, labels))
    areas = np.concatenate([auc(own, truth, sites) for own, truth in zip(*parts, strict=True)])
    areas = areas.reshape(-1, n_outcomes).mean(axis=1)
    return Estimate.sized(areas, size * n_families / design.n)


def _performance(
    scores: np.ndarray, labels: np.ndarray, shares: np.ndarray, design: Design
) -> dict[str, Estimate]:
    """The AUCs of one model, and how often the groups are called correctly."""
    width = 1 if len(shares) == 2 else len(shares)
    overall = within = auc_estimate(scores, labels, design, n_outcomes=width)
    if len(design.site_names) > 1:
        within = auc_estimate(scores, labels, design, within_sites=True, n_outcomes=width)
    # scikit-learn's metrics take one column at a time, and there is one per permutation.
    calls, truth = (called(own.reshape(design.n, -1, width), shares) for own in (scores, labels))

    def rate(among: np.ndarray) -> tuple[np.ndarray, int]:
        rates = ((calls == truth) & among).sum(axis=0) / np.maximum(among.sum(axis=0), 1)
        return rates, len(np.unique(design.families[among[:, 0]]))

    performance = {"auc": overall, "auc_within_site": within}
    performance["accuracy"] = Estimate.sized(*rate(truth >= 0), 1 / len(shares))
    recalls = [rate(truth == group) for group in range(len(shares))]
    if width == 1:
        return performance | {
            "tpr": Estimate.sized(*recalls[1]),
            "tnr": Estimate.sized(*recalls[0]),
        }
    rates, sizes = zip(*recalls, strict=True)
    size = width**2 / sum(1 / own for own in sizes)
    return performance | {
        "balanced_accuracy": Estimate.sized(np.mean(rates, axis=0), size, 1 / width)
    }
