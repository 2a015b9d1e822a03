"""What the scikit-learn estimators share. Only they import this module, as it is slow to load."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsconn.base.edges import to_matrix
from bidsconn.stats.design import Design
from bidsconn.stats.learning.crossvalidation import Problem
from bidsconn.stats.learning.features import FeatureSet, logarithms, tangent
from bidsconn.stats.learning.linear import LinearModel
from bidsconn.stats.learning.ridge import Tuning

FEATURES = ("edges", "zscored", "logcorr", "tangent")


class _Correlations(NamedTuple):
    edges: np.ndarray
    diagonals: np.ndarray


class RidgeEstimator(BaseEstimator):
    """A `LinearModel` of one feature set. Its subclasses document the parameters."""

    DTYPES = (np.float64, np.float32)

    def __init__(self, features: str = "edges", shrinkage: float = 0.5) -> None:
        self.features = features
        self.shrinkage = shrinkage

    def _fit(
        self, values: np.ndarray, outcomes: np.ndarray, design: Design | None, tuning: Tuning
    ) -> None:
        if self.features not in FEATURES or not 0 < self.shrinkage < 1:
            raise ValueError(f"features must be one of {FEATURES}, and shrinkage between 0 and 1")
        design, sets = design or Design(len(values)), {"x": self._feature_set(values)}
        problem = Problem(design, outcomes, 0, sets, n_outcomes=outcomes.shape[1], tuning=tuning)
        self.model_ = LinearModel.fit(problem)

    def _predict(self, X: ArrayLike, covariates: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """The baseline, and what imaging adds."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=self.DTYPES, reset=False)
        known = None if covariates is None else np.c_[covariates].astype(float)
        scores = self.model_.scores({"x": self._feature_set(values)}, known)
        return self.model_.baseline(known), scores

    def _feature_set(self, values: np.ndarray) -> FeatureSet:
        if self.features == "zscored":
            return FeatureSet.zscored(values)
        if self.features == "edges":
            return FeatureSet("edge", lambda _: {}, lambda _: values)
        people = _Correlations(values, np.ones((len(values), len(to_matrix(values[0])))))
        if self.features == "logcorr":
            return FeatureSet("edge", lambda _: {}, lambda _: logarithms(people, self.shrinkage))
        return FeatureSet(
            "edge",
            lambda train: {"mean": to_matrix(values[train].mean(axis=0), 1)},
            lambda own: tangent(people, own["mean"], self.shrinkage),
        )
