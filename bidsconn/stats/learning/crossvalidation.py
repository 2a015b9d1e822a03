"""Nested cross-validation of stacked ridge models, for many targets at once.

Scaling, adjusting, harmonising, tuning and selecting are all fitted inside the training fold. The
targets are the observed outcomes and their permutations.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from bidsconn.base.edges import edge_indices
from bidsconn.base.errors import Skip
from bidsconn.base.progress import track
from bidsconn.stats.combat import combat
from bidsconn.stats.design import Design, TrainTest
from bidsconn.stats.learning.features import FeatureSet, as_feature_sets
from bidsconn.stats.learning.kernels import FoldKernel, is_large, kernel_if_cheaper
from bidsconn.stats.learning.krylov import krylov_ridge
from bidsconn.stats.learning.ridge import Fit, Ridge, Tuning, average

if TYPE_CHECKING:
    from bidsconn.base.context import Context

MODEL, UNADJUSTED, NEW_SITE = "model", "unadjusted", "new_site"
MANY_PEOPLE = 1000  # from here on, sites are left out in fewer sets
FEWEST_FOR_REFERENCE = 20
FOLD_BUDGET = 4 * 2**30  # bytes, for all the folds that are fitted at once


class Selector(Protocol):
    """A model that chooses some features in each training fold."""

    @property
    def bytes_per_target(self) -> int: ...

    def fit(self, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """Test scores for the first targets or all, and the features that the first chose."""


@dataclass(frozen=True)
class Problem:
    """What to fit in each fold.

    Attributes
    ----------
    design : Design
        Covariates and sites to adjust for, and families to keep whole.
    targets : array of shape (n_people, n_draws * n_outcomes)
        The observed outcomes, and then each permutation of them.
    n_regions : int
        Those of the feature sets that can be traced to regions.
    stacked : dict of FeatureSet, or of arrays of shape (n_people, n_features)
        What the model stacks. An array is z-scored in each training fold.
    others : dict of FeatureSet
        Sets that are only scored alone, as the stacked ones also are.
    selectors : dict
        Models to compare with. The ``fit(fold)`` of each returns its test scores and the features
        that it chose; its ``bytes_per_target`` bounds its memory.
    combat : bool
        Whether to harmonise sites.
    comparisons : bool
        Whether to also fit the model with no regard to the covariates, and to leave each site out.
    n_outcomes : int
        The columns of one draw.
    tuning : {"likelihood", "gcv"}
        What weighs penalties and feature sets: restricted likelihood or generalised
        cross-validation.
    is_traced : bool
        Whether to sum the regions' contributions.
    """

    design: Design
    targets: np.ndarray
    n_regions: int
    stacked: Mapping[str, FeatureSet | np.ndarray]
    others: Mapping[str, FeatureSet] = field(default_factory=dict)
    selectors: Mapping[str, Selector] = field(default_factory=dict)
    combat: bool = False
    comparisons: bool = False
    n_outcomes: int = 1
    tuning: Tuning = "likelihood"
    is_traced: bool = True

    @cached_property
    def sets(self) -> dict[str, FeatureSet]:
        """The stacked feature sets."""
        return as_feature_sets(self.stacked)

    @property
    def observed(self) -> np.ndarray:
        """The outcomes, of shape (n_people, n_outcomes)."""
        return self.targets[:, : self.n_outcomes]


@dataclass(frozen=True)
class HeldOut:
    """What `cross_validate` found. All but `scores` are of the observed outcomes.

    Attributes
    ----------
    scores : dict of arrays of shape (n_people, n_columns)
        Each person's mean out-of-fold score, for the first targets or all. 0 is what site and
        covariates predict. The stacked model is ``"model"``, and the rest have their own names.
        Where the design allows them, there are ``"unadjusted"`` and ``"new_site"``.
    feature_weights : dict of float
        The mean weight of each feature set in the stacked model.
    contributions : array of shape (n_regions,)
        Each region's part in the slope of the scores on the adjusted outcomes.
    selected : dict of dicts
        By selector, the share of the folds that chose each feature, the commonest first.
    folds, repeats : int
    splits, site_splits : list of (train, test)
        Those of all repeats, and those that leave sites out.
    methods : str
        Sentences for a manuscript on the forms for large data, if any was used.
    """

    scores: dict[str, np.ndarray]
    feature_weights: dict[str, float]
    contributions: np.ndarray
    selected: dict[str, dict[int, float]]
    folds: int
    repeats: int
    splits: list[TrainTest]
    site_splits: list[TrainTest]
    methods: str


class FoldFit(NamedTuple):
    """What came of one split: `HeldOut` for its test people, before averaging."""

    test: np.ndarray
    scores: dict[str, np.ndarray]
    feature_weights: np.ndarray
    contributions: np.ndarray
    chosen: dict[str, np.ndarray]


def cross_validate(
    problem: Problem,
    context: Context,
    name: str,
    folds: int | None = None,
    repeats: int | None = None,
) -> HeldOut:
    """Score everyone by models that never saw them, for the outcomes and for each permutation.

    Parameters
    ----------
    problem : Problem
    context : Context
        The seed and the workers.
    name : str
        Keys the random folds, and titles the progress bar.
    folds, repeats : int, optional
        By default 10 and 3, and fewer for large data.

    Returns
    -------
    HeldOut

    Examples
    --------
    >>> from bidsconn import Context
    >>> values = np.random.default_rng(0).normal(size=(60, 5))
    >>> problem = Problem(Design(60), values[:, :1], 0, {"values": values})
    >>> scores = cross_validate(problem, Context(), "example").scores["model"]
    >>> print(np.corrcoef(scores[:, 0], values[:, 0])[0, 1] > 0.95)
    True
    """
    if not problem.stacked:
        raise Skip("these data allow none of the model's feature sets", "Name others, such as fc.")
    design = problem.design
    default_folds, default_repeats = default_schedule(problem)
    folds, repeats = folds or default_folds, repeats or default_repeats
    # Folds that were stratified by the observed outcome would set it apart from the permuted.
    rngs = (context.rng(name, "folds", repeat) for repeat in range(repeats))
    partitions = [design.folds(folds, rng) for rng in rngs]
    by_site = site_splits(design) if problem.comparisons else []
    if not all(_can_train(problem, train) for train, _ in by_site):
        by_site = []
    stacked_only = replace(problem, others={}, selectors={}, comparisons=False, is_traced=False)

    sums, site_sums = _Sums(design.n), _Sums(design.n)
    work = [(stacked_only, site_sums, *group) for group in reference_groups(problem, [by_site])]
    work += [(problem, sums, *group) for group in reference_groups(problem, partitions)]
    fits = (
        (total, fit)
        for whole, total, splits, common in work
        for fit in _fit_splits(_sharing(whole, common), splits, context)
    )
    n_splits = len(by_site) + sum(map(len, partitions))
    at_once = min(context.workers.nprocs, folds_at_once(problem))
    for total, fit in track(fits, n_splits, f"{name} folds", at_once):
        total.add(fit)

    scores = sums.mean_scores()
    if by_site:
        scores[NEW_SITE] = site_sums.mean_scores()[MODEL]
    weights = np.mean([fit.feature_weights for fit in sums.fits], axis=0)
    variation = (design.residualize(problem.observed.astype(float)) ** 2).sum()
    return HeldOut(
        scores,
        dict(zip(problem.sets, weights, strict=True)),
        np.sum([fit.contributions for fit in sums.fits], axis=0) / (repeats * variation),
        {selector: _selection_shares(sums.fits, selector) for selector in problem.selectors},
        folds,
        repeats,
        [split for partition in partitions for split in partition],
        by_site,
        _methods(design, any(common is not None for *_, common in work)),
    )


def _sharing(problem: Problem, common: np.ndarray | None) -> Problem:
    """With the feature sets that folds may share built from these people, if any."""
    if common is None:
        return problem
    shared = {name: one.fixed(common) for name, one in problem.sets.items() if one.is_shared}
    return replace(problem, stacked=problem.sets | shared)


def _fit_splits(problem: Problem, splits: list[TrainTest], context: Context) -> Iterator[FoldFit]:
    # Forked workers inherit everyone's features. A cluster's would each be sent a copy.
    threads, step = bool(context.workers.scheduler), folds_at_once(problem)
    for start in range(0, len(splits), step):
        some = splits[start : start + step]
        yield from context.workers.imap(partial(fit_split, problem), some, threads=threads)


def _methods(design: Design, is_shared: bool) -> str:
    shared = (
        "Each half of the folds shared one tangent space, at the mean of the participants who were "
        "tested in none of them."
    )
    large = (
        "As the cohort was large, the ridge equations were solved by Lanczos iteration, and the "
        "spectrum that weighs penalties was estimated from random probes."
    )
    return " ".join([shared] * is_shared + [large] * is_large(design.n))


def held_out_baseline(
    design: Design, targets: np.ndarray, splits: Sequence[TrainTest]
) -> np.ndarray:
    """Predict from site and covariates alone, by least squares in each training fold.

    Parameters
    ----------
    design : Design
    targets : array of shape (n_people, ...)
    splits : sequence of (train, test)

    Returns
    -------
    array of the shape of `targets`
        Each person's mean over the splits that hold them out.
    """
    values = targets.astype(float)
    total, times = np.zeros(values.shape), np.zeros(design.n)
    for train, test in splits:
        total[test] += values[test] - design.adjust(values, train)[test]
        times[test] += 1
    return (total.T / np.maximum(times, 1)).T


class _Sums:
    """Adds up the scores of the folds as they come, which would take much memory to keep."""

    def __init__(self, n_people: int) -> None:
        self.fits: list[FoldFit] = []
        self._totals: dict[str, np.ndarray] = {}
        self._times = np.zeros((n_people, 1))

    def add(self, fit: FoldFit) -> None:
        for name, scores in fit.scores.items():
            if name not in self._totals:
                self._totals[name] = np.zeros((len(self._times), scores.shape[1]), scores.dtype)
            self._totals[name][fit.test] += scores
        self._times[fit.test] += 1
        self.fits.append(fit._replace(scores={}))

    def mean_scores(self) -> dict[str, np.ndarray]:
        return {name: np.divide(own, self._times, out=own) for name, own in self._totals.items()}


def _selection_shares(fits: list[FoldFit], name: str) -> dict[int, float]:
    counts = Counter(int(column) for fit in fits for column in fit.chosen[name])
    return {column: count / len(fits) for column, count in counts.most_common()}


# Splitting


def default_schedule(problem: Problem) -> tuple[int, int]:
    """As many folds and repeats as are quick; a fold's work is that of its eigendecompositions."""
    design = problem.design
    sets = [*problem.sets.values(), *problem.others.values()]
    is_rebuilt = any(one.kernel is None for one in sets)
    per_person = problem.n_regions**3 if is_rebuilt else problem.n_regions**2
    affordable = int(3e10 / (design.n * per_person + design.n**3))
    n_families = int(design.families.max()) + 1
    folds = min(10 if affordable >= 10 else 5, n_families)
    repeats = min(max(affordable // 10, 1), 3)
    return folds, repeats


def site_splits(design: Design) -> list[TrainTest]:
    """Hold out each site, or sets of them if they are many, and train on no relative of theirs."""
    parts = design.sites % (10 if design.n < MANY_PEOPLE else 5)
    tests = [np.flatnonzero(parts == part) for part in np.unique(parts)]
    return [(np.flatnonzero(~np.isin(design.families, design.families[t])), t) for t in tests]


def reference_groups(
    problem: Problem, partitions: list[list[TrainTest]]
) -> list[tuple[list[TrainTest], np.ndarray | None]]:
    """Splits, with the people from whom they learn the references that they share, or None.

    Each half of a partition's folds learns from those on whom all of that half train.
    """
    groups: list[tuple[list[TrainTest], np.ndarray | None]] = []
    alone = []
    fewest = max(FEWEST_FOR_REFERENCE, problem.design.n / 4)
    can_share = any(one.is_shared for one in problem.sets.values())
    for splits in partitions:
        middle = (len(splits) + 1) // 2
        for half in (splits[:middle], splits[middle:]):
            common = np.arange(problem.design.n)
            for train, _ in half:
                common = np.intersect1d(common, train)
            if can_share and len(half) > 1 and len(common) >= fewest:
                groups.append((half, common))
            else:
                alone += half
    return [(alone, None), *groups] if alone else groups


def _can_train(problem: Problem, train: np.ndarray) -> bool:
    """Whether these people differ in every outcome, with degrees of freedom left to learn from."""
    observed = problem.observed[train]
    return bool((observed != observed[:1]).any(axis=0).all()) and problem.design.take(train).dof > 1


def folds_at_once(problem: Problem) -> int:
    """How many folds fit in memory together, however many workers there are."""
    n_people, n_columns = problem.targets.shape
    n_sets = len(problem.stacked)
    # Bytes at a fold's peak: for kernels and their eigenvectors, for edges, and per target.
    kernels = (12 if is_large(n_people) else 24 + 4 * n_sets) * n_people**2
    harmonised = 4 * n_sets if problem.combat else 0
    edges = (2 + harmonised) * n_people * problem.n_regions**2
    selections = [one.bytes_per_target for one in problem.selectors.values()]
    per_target = 48 * n_people + max(selections, default=0)
    return max(1, FOLD_BUDGET // (kernels + edges + n_columns * per_target))


# Fitting one split


def fit_split(problem: Problem, split: TrainTest) -> FoldFit:
    """Fit on the training people and score the test people, whose targets no score depends on."""
    fold = Fold(problem, split)
    built = {name: build(fold, one) for name, one in problem.sets.items()}
    scores, feature_weights, duals = stack(fold, built)
    contributions = np.zeros(problem.n_regions)
    if problem.is_traced:
        contributions += _contributions(fold, built, duals)
    for name, one in problem.others.items():
        scores[name] = stack(fold, {name: build(fold, one)}).scores[name]
    chosen = {}
    for name, selector in problem.selectors.items():
        scores[name], chosen[name] = selector.fit(fold)
    if problem.comparisons and problem.design.covariates.size:
        sites_only = Design(problem.design.n, sites=problem.design.sites)
        unadjusted = Fold(replace(problem, design=sites_only, targets=problem.observed), split)
        scores[UNADJUSTED] = stack(unadjusted, built).scores[MODEL]
    return FoldFit(fold.test, scores, feature_weights, contributions, chosen)


def _contributions(fold: Fold, built: Mapping[str, Built], duals: list[np.ndarray]) -> np.ndarray:
    """By region, each feature's weight times its product with the test outcomes, both adjusted."""
    problem, (terms, regress) = fold.problem, fold.design.training_fit(fold.train)
    tested = fold.design.adjust(problem.observed.astype(float), fold.train)[fold.test].T
    outcomes = -tested @ terms[fold.test] @ regress
    outcomes[:, fold.test] += tested
    parts = []
    for (name, one), dual in zip(problem.sets.items(), duals, strict=True):
        people, values = np.zeros_like(outcomes), built[name].values
        people[:, fold.train] = (dual - dual.mean(axis=0)).T
        weights, products = np.split(np.r_[people, outcomes].astype(values.dtype) @ values, 2)
        parts.append(by_region(one.kind, (weights * products).sum(axis=0), problem.n_regions))
    return np.sum(parts, axis=0)


def by_region(kind: str, parts: np.ndarray, n_regions: int) -> np.ndarray:
    """Sum the features' values by region. An edge gives half to each end."""
    if kind == "edge" and n_regions:
        first, second = edge_indices(n_regions)
        return (np.bincount(first, parts, n_regions) + np.bincount(second, parts, n_regions)) / 2
    return parts if kind == "regional" and n_regions else np.zeros(n_regions)


class Fold:
    """One split, with the targets adjusted for the design as its training people have it.

    Attributes
    ----------
    problem : Problem
    design : Design
    train, test : arrays of int
    residuals : array of shape (n_train, n_columns)
        The training people's adjusted targets.
    training : Design
        Their design.
    dof : int
        Their degrees of freedom.
    """

    def __init__(self, problem: Problem, split: TrainTest) -> None:
        self.problem, self.design = problem, problem.design
        self.train, self.test = split
        adjusted = self.design.adjust(problem.targets.astype(float), self.train)
        self.residuals = adjusted[self.train].round(12)
        self.training = self.design.take(self.train)
        self.dof = self.training.dof

    def harmonised(self, values: np.ndarray) -> np.ndarray:
        """Apply ComBat, fitted on the training people, if the problem asks for it.

        Parameters
        ----------
        values : array of shape (n_people, n_features)

        Returns
        -------
        array of the same shape
        """
        return combat(values, self.design, self.train) if self.problem.combat else values


class Built(NamedTuple):
    values: np.ndarray
    kernel: np.ndarray | None


class Stack(NamedTuple):
    """Test scores by model; by feature set, its weight and the observed outcomes' dual weights."""

    scores: dict[str, np.ndarray]
    feature_weights: np.ndarray
    duals: list[np.ndarray]


def build(fold: Fold, features: FeatureSet) -> Built:
    """A feature set's values as a fold sees them, with their kernel."""
    values = fold.harmonised(features.build(fold.train))
    if features.kernel is None or fold.problem.combat:
        return Built(values, kernel_if_cheaper(values))
    return Built(values, features.kernel)


def stack(fold: Fold, sets: Mapping[str, Built]) -> Stack:
    """Average, by their evidence, each feature set alone and all of them together.

    All together have half of the prior. Each set is also scored by itself.
    """
    observed, count = slice(fold.problem.n_outcomes), len(sets)
    scores, duals, scales, evidence = [], [], [], []

    def fit(kernel: FoldKernel, prior: int) -> None:
        found = _ridge(fold, kernel)
        scores.append(kernel.test(found.duals))
        duals.append(found.duals[:, observed].copy())
        evidence.append(found.evidence + np.log(prior))

    for number, one in enumerate(sets.values(), 1):
        kernel = FoldKernel.adjusted(*one, fold.design, (fold.train, fold.test))
        fit(kernel, 1)
        scales.append(kernel.scale)
        if number == 1:
            together = kernel
        else:
            together.blend(kernel, 1 / number)
    if count == 1:
        return Stack(dict.fromkeys([MODEL, *sets], scores[0]), np.ones(1), [duals[0] / scales[0]])
    fit(together, count)

    weights = average(np.array(evidence))[0]
    model = np.einsum("mc,mpc->pc", weights.astype(np.float32), scores)
    shares = weights[:, observed]
    common = shares[-1] * duals[-1] / count
    return Stack(
        {MODEL: model, **dict(zip(sets, scores, strict=False))},
        (shares[:-1] + shares[-1] / count).mean(axis=1),
        [(shares[place] * duals[place] + common) / scale for place, scale in enumerate(scales)],
    )


def _ridge(fold: Fold, kernel: FoldKernel) -> Fit:
    tuning = fold.problem.tuning
    if is_large(fold.design.n) or kernel.matrix is None:
        return krylov_ridge(kernel, fold.residuals, fold.training, tuning)
    return Ridge(kernel.matrix[: kernel.n_train], fold.residuals, fold.dof, tuning).averaged()
