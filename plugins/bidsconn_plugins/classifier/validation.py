"""Fits every model in each training fold, for the labels and all their permutations together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bidsconn import edge_indices
from bidsconn.stats import Design
from bidsconn.stats.combat import combat
from bidsconn_plugins.classifier.features import standardized
from bidsconn_plugins.classifier.ridge import Ridge, linear_kernel, posterior
from bidsconn_plugins.classifier.stepwise import forward_selection, significant

Split = tuple[np.ndarray, np.ndarray]
MODEL = "model"


@dataclass(frozen=True)
class Features:
    """A feature set for ridge regression.

    Attributes
    ----------
    kind
        ``"edge"`` or ``"regional"`` if its columns can be traced to regions.
    build
        From the positions of the training people to everyone's (people, features) values.
    kernel
        Their `linear_kernel`, where the values do not depend on who is trained on.
    """

    kind: str
    build: Callable[[np.ndarray], np.ndarray]
    kernel: np.ndarray | None = None


@dataclass(frozen=True)
class Stepwise:
    """Values for forward selection of `count`; if `screened`, among the significant ones."""

    values: np.ndarray
    count: int
    screened: bool = False


@dataclass(frozen=True)
class Task:
    """What to fit. The first column of `labels` is the observed one.

    The model stacks the feature sets in `stacked`. Those, `others` and `stepwise` are also each
    scored alone.
    """

    design: Design
    labels: np.ndarray
    n_regions: int
    stacked: Mapping[str, Features]
    others: Mapping[str, Features] = field(default_factory=dict)
    stepwise: Mapping[str, Stepwise] = field(default_factory=dict)
    combat: bool = False


@dataclass(frozen=True)
class Fit:
    """What came of one split. All but `scores` are for the observed labels.

    Attributes
    ----------
    scores
        By model, of shape (test people, label columns). 0 is what site and covariates predict.
    shares
        The weight of each stacked feature set in the model.
    contributions
        Each region's part in the sum of score times residual label over the test people.
    chosen
        By stepwise model, the positions of the features that it kept.
    """

    test: np.ndarray
    scores: dict[str, np.ndarray]
    shares: np.ndarray
    contributions: np.ndarray
    chosen: dict[str, np.ndarray]


class _Kernel(NamedTuple):
    """Features, and their adjusted kernel against the training people once divided by `scale`."""

    values: np.ndarray
    columns: np.ndarray
    scale: float


def fit_split(task: Task, split: Split) -> Fit:
    """Fit on the training people and score the test people, whose labels are not looked at."""
    fold = _Fold(task, *split)
    kernels = {name: fold.kernel(features) for name, features in task.stacked.items()}
    fits = {name: fold.ridge(kernel.columns) for name, kernel in kernels.items()}
    scores = {name: fold.predict(kernels[name].columns, fit) for name, fit in fits.items()}
    duals, shares = fold.stack(list(kernels.values()), list(fits.values()))
    scores[MODEL] = np.zeros_like(scores[next(iter(scores))])
    contributions = np.zeros(task.n_regions)
    for (name, kernel), dual in zip(kernels.items(), duals, strict=True):
        scores[MODEL] += kernel.columns[fold.test] @ dual
        contributions += fold.contributions(task.stacked[name].kind, kernel, dual[:, 0])
    del kernels, fits
    for name, features in task.others.items():
        columns = fold.kernel(features).columns
        scores[name] = fold.predict(columns, fold.ridge(columns))
    chosen = {}
    for name, model in task.stepwise.items():
        scores[name], chosen[name] = fold.select(model)
    return Fit(fold.test, scores, shares, contributions, chosen)


def mean_scores(fits: Sequence[Fit], name: str, n_people: int) -> np.ndarray:
    """Each person's mean score over the fits that held them out; 0 if none did."""
    total = np.zeros((n_people, fits[0].scores[name].shape[1]))
    times = np.zeros((n_people, 1))
    for fit in fits:
        total[fit.test] += fit.scores[name]
        times[fit.test] += 1
    return total / np.maximum(times, 1)


def site_splits(design: Design, most: int = 10) -> list[Split]:
    """Hold out each site, or `most` sets of sites. Relatives of its people are not trained on."""
    parts = design.sites % most
    tests = [np.flatnonzero(parts == part) for part in np.unique(parts)]
    return [(np.flatnonzero(~np.isin(design.families, design.families[t])), t) for t in tests]


class _Fold:
    """One split, with the labels adjusted as its training people have it."""

    def __init__(self, task: Task, train: np.ndarray, test: np.ndarray) -> None:
        self.task, self.design, self.train, self.test = task, task.design, train, test
        adjusted = task.design.adjust(task.labels.astype(float), train)
        self.residuals = adjusted[train].round(12)
        self.dof = task.design.take(train).dof
        self._outcomes = adjusted[test, 0]

    def harmonised(self, values: np.ndarray) -> np.ndarray:
        return combat(values, self.design, self.train) if self.task.combat else values

    def kernel(self, features: Features) -> _Kernel:
        values = self.harmonised(features.build(self.train))
        raw = (
            linear_kernel(values)
            if features.kernel is None or self.task.combat
            else features.kernel
        )
        # Adjusting is linear in the people, so it is applied to the kernel, once on each side.
        columns = self.design.adjust(self.design.adjust(raw, self.train)[self.train].T, self.train)
        scale = float(columns[self.train, np.arange(len(self.train))].mean())
        if scale <= 1e-5 * raw.diagonal()[self.train].mean():
            scale = np.inf  # nothing but rounding is left
        return _Kernel(values, (columns / scale).astype(np.float32), scale)

    def ridge(self, columns: np.ndarray) -> Ridge:
        return Ridge(columns[self.train], self.residuals, self.dof)

    def predict(self, columns: np.ndarray, fit: Ridge) -> np.ndarray:
        return columns[self.test] @ fit.duals(posterior([fit])[0])

    def stack(
        self, kernels: list[_Kernel], fits: list[Ridge]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Average, by their evidence, each feature set alone and all of them together.

        Returns the duals and the share of each set. All together have half of the prior.
        """
        count = len(fits)
        together = (
            fits[0] if count == 1 else self.ridge(np.mean([k.columns for k in kernels], axis=0))
        )
        weights = posterior([*fits, together], [1] * count + [count])
        common = together.duals(weights[-1]) / count
        duals = [fit.duals(own) + common for fit, own in zip(fits, weights, strict=False)]
        totals = weights[:, :, 0].sum(axis=1)
        return duals, totals[:-1] + totals[-1] / count

    def contributions(self, kind: str, kernel: _Kernel, dual: np.ndarray) -> np.ndarray:
        """Each feature's weight times its covariance with the test people's labels, by region."""
        size = self.task.n_regions
        if kind not in ("edge", "regional"):
            return np.zeros(size)
        people = np.zeros((2, self.design.n))
        people[0, self.train] = dual / kernel.scale
        people[1] = self._contrast
        weights, covariances = people.astype(kernel.values.dtype) @ kernel.values
        parts = weights * covariances
        if kind == "regional":
            return parts
        first, second = edge_indices(size)
        return (np.bincount(first, parts, size) + np.bincount(second, parts, size)) / 2

    @cached_property
    def _contrast(self) -> np.ndarray:
        """Weights on people that adjust a feature and take its product with the test labels."""
        return self._outcomes @ self.design.adjust(np.eye(self.design.n), self.train)[self.test]

    def select(self, model: Stepwise) -> tuple[np.ndarray, np.ndarray]:
        adjusted = self.design.adjust(self.harmonised(model.values), self.train)
        values = standardized(adjusted, self.train, 1e-9 * np.abs(model.values).max(axis=0))
        train, allowed = values[self.train], np.array(True)
        if model.screened:
            allowed = significant(train.round(9), self.residuals, self.dof)
        count = max(1, min(model.count, self.dof // 2))
        scores, chosen = forward_selection(train, values[self.test], self.residuals, count, allowed)
        return scores.astype(np.float32), chosen[chosen[:, 0] >= 0, 0]
