"""The stacked ridge model fitted on everyone, as one weight per feature."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bidsconn.stats.blocks import blocks
from bidsconn.stats.design import Design
from bidsconn.stats.learning.crossvalidation import Fold, Problem, build, stack
from bidsconn.stats.learning.features import FeatureSet, Reference, scaled, scaling

_BY_SET = ("weights", "means", "shares")


@dataclass(frozen=True)
class LinearModel:
    """A fitted model that holds no person's data, and scores each new person on their own.

    Everyone is taken to be of an average site: one person cannot tell their site's offset from
    their own, and a site's name need not mean the same in two studies.

    Attributes
    ----------
    weights : dict of arrays of shape (n_features, n_outcomes)
        By feature set.
    means : dict of arrays of shape (n_features,)
        The training people's, which stand in for a missing feature.
    shares : dict of scalar arrays
        The weight of each feature set in the model.
    references : dict of dicts of arrays
        What each feature set learnt.
    adjustment : dict of arrays
        The outcomes' mean; the covariates' scaling; their slopes, within sites, on the outcomes
        and on the scores.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = LinearModel.fit(Problem(Design(200), values[:, :1] + 5, 0, {"x": values}))
    >>> scores = model.scores({"x": FeatureSet.zscored([[2.0, 0, 0]])})
    >>> (model.baseline() + scores).round(1)
    array([[7.]])
    """

    weights: dict[str, np.ndarray]
    means: dict[str, np.ndarray]
    shares: dict[str, np.ndarray]
    references: dict[str, Reference]
    adjustment: dict[str, np.ndarray]

    @classmethod
    def fit(cls, problem: Problem) -> LinearModel:
        """Fit the stacked model to the observed outcomes of everyone.

        Parameters
        ----------
        problem : Problem

        Returns
        -------
        LinearModel
        """
        design, sets, everyone = problem.design, problem.sets, np.arange(problem.design.n)
        fold = Fold(replace(problem, targets=problem.observed), (everyone, everyone[:0]))
        sets = {name: one.fixed(everyone) for name, one in sets.items()}
        references = {name: one.learn(everyone) for name, one in sets.items()}
        built = {name: build(fold, one) for name, one in sets.items()}
        _, shares, duals = stack(fold, built)

        weights, means, scores = {}, {}, 0.0
        for (name, (values, _)), dual in zip(built.items(), duals, strict=True):
            adjusted = design.residualize(dual.astype(float))
            people = np.c_[adjusted, np.full(design.n, 1 / design.n)].astype(values.dtype)
            sums = people.T @ values
            weights[name], means[name] = sums[:-1].T, sums[-1]
            scores = scores + values @ weights[name]

        adjustment = scaling(design.covariates)
        within = Design(design.n, sites=design.sites).residualize(
            scaled(design.covariates, adjustment)
        )
        # Z-scores that vary only between sites leave rounding, which has no slope.
        regress = np.linalg.pinv(within.round(9), rcond=1e-7)
        outcomes = problem.observed.astype(float)
        adjustment |= {"mean": outcomes.mean(axis=0)}
        adjustment |= {"outcome_slopes": regress @ outcomes, "score_slopes": regress @ scores}
        shared = dict(zip(sets, map(np.asarray, shares), strict=True))
        return cls(weights, means, shared, references, adjustment)

    def scores(
        self, sets: Mapping[str, FeatureSet], covariates: np.ndarray | None = None
    ) -> np.ndarray:
        """What imaging adds to the `baseline`.

        Parameters
        ----------
        sets : dict of FeatureSet
            Of the new people. A set that is absent, or a value that is NaN, counts as average.
        covariates : array of shape (n_people, n_covariates), optional
            Likewise.

        Returns
        -------
        array of shape (n_people, n_outcomes)
        """
        total = -self._covariate_part(covariates, "score_slopes")
        for name, one in sets.items():
            values = one.transform(self.references[name])
            departures = (values[rows] - self.means[name] for rows in blocks(*values.shape))
            parts = [np.nan_to_num(own, copy=False) @ self.weights[name] for own in departures]
            total = total + np.vstack(parts)
        return total

    def baseline(self, covariates: np.ndarray | None = None) -> np.ndarray:
        """What the covariates alone predict.

        Parameters
        ----------
        covariates : array of shape (n_people, n_covariates), optional
            NaN counts as average.

        Returns
        -------
        array of shape (n_people, n_outcomes), or (1, n_outcomes) without covariates
        """
        return self.adjustment["mean"] + self._covariate_part(covariates, "outcome_slopes")

    def _covariate_part(self, covariates: np.ndarray | None, slopes: str) -> np.ndarray:
        if covariates is None:
            return np.zeros((1, len(self.adjustment["mean"])))
        return np.nan_to_num(scaled(covariates, self.adjustment)) @ self.adjustment[slopes]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """All its numbers, under names that `from_arrays` reads. Sets go by their position."""
        arrays = {f"adjustment_{key}": values for key, values in self.adjustment.items()}
        for place, name in enumerate(self.weights):
            arrays |= {f"{part}_{place}": getattr(self, part)[name] for part in _BY_SET}
            arrays |= {f"reference{place}_{key}": own for key, own in self.references[name].items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], names: list[str]) -> LinearModel:
        """Undo `to_arrays`.

        Parameters
        ----------
        arrays : dict of arrays
        names : list of str
            Those of the feature sets, in order.

        Returns
        -------
        LinearModel
        """

        def under(prefix: str) -> dict[str, np.ndarray]:
            keys = [key for key in arrays if key.startswith(prefix)]
            return {key.removeprefix(prefix): arrays[key] for key in keys}

        weights, means, shares = (
            {name: arrays[f"{part}_{place}"] for place, name in enumerate(names)}
            for part in _BY_SET
        )
        references = {name: under(f"reference{place}_") for place, name in enumerate(names)}
        return cls(weights, means, shares, dict(references), under("adjustment_"))
