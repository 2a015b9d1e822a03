"""Covariances of groups of people, whose series may be on any scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn import Cohort, Context, Participant, to_matrix


@dataclass(frozen=True)
class Pool:
    """Per person: correlations as edges, log variances around their mean, and degrees of freedom.

    Averaging correlations is concatenating z-scored series, and gives everyone the same say.
    """

    correlations: np.ndarray
    log_variances: np.ndarray
    dofs: np.ndarray

    @classmethod
    def of(cls, cohort: Cohort, context: Context) -> Pool:
        """Gather a cohort."""
        # A participant keeps their series, so each is made only when it is their turn.
        moments = context.map(lambda row: _moments(cohort[row]), range(len(cohort)), "variances")
        variances, dofs = zip(*moments, strict=True)
        logs = np.log(variances)
        correlations = cohort.matrices("pearsoncorrelation").edges
        return cls(correlations, logs - logs.mean(axis=1, keepdims=True), np.array(dofs))

    def dof(self, people: int) -> float:
        """The degrees of freedom of the mean of so many typical people."""
        return people / float(np.mean(1 / self.dofs))

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Weighted sums over people, one per row of weights, for `covariance` to read."""
        return np.concatenate([weights @ self.log_variances, weights @ self.correlations], axis=-1)

    def mean(self) -> np.ndarray:
        """The mean of everyone, for `covariance` to read."""
        return self.combine(np.full(len(self.dofs), 1 / len(self.dofs)))

    def covariance(self, combined: np.ndarray) -> dict[str, np.ndarray]:
        """The ``correlation`` and ``covariance`` of a combination whose weights sum to 1."""
        size = self.log_variances.shape[1]
        correlation, scales = to_matrix(combined[size:], 1), np.exp(combined[:size] / 2)
        return {"correlation": correlation, "covariance": correlation * scales * scales[:, None]}


def _moments(participant: Participant) -> tuple[np.ndarray, float]:
    return participant.covariance.diagonal().copy(), participant.dof
