"""What people have in common: their pooled covariance, and how far their networks agree."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np

from bidsconn import to_edges, to_matrix
from bidsconn.stats.graph import eigenmodes
from bidsconn_plugins.deconvolution.filters import deconvolve

SIMULATED_PEOPLE = 8


@dataclass(frozen=True)
class Pool:
    """People's second moments, to be averaged or contrasted.

    Averaging correlations is concatenating z-scored series, and gives everyone the same say.
    Variances are averaged as logarithms around each person's mean, so scanner units drop out.

    Attributes
    ----------
    correlations : array of shape (n_people, n_edges)
    variances : array of shape (n_people, n_regions)
    dofs : array of shape (n_people,)
        Each person's effective number of independent volumes.
    """

    correlations: np.ndarray
    variances: np.ndarray
    dofs: np.ndarray

    def __len__(self) -> int:
        return len(self.dofs)

    @cached_property
    def _log_variances(self) -> np.ndarray:
        logs = np.log(self.variances)
        return logs - logs.mean(axis=1, keepdims=True)

    def dof(self, n_people: int) -> float:
        """The degrees of freedom of the mean of so many typical people."""
        return n_people / float(np.mean(1 / self.dofs))

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Weighted sums over people, one per row of weights: log variances, then correlations."""
        return np.concatenate([weights @ self._log_variances, weights @ self.correlations], axis=-1)

    @cached_property
    def mean(self) -> np.ndarray:
        """The combination that weighs everyone alike."""
        return self.combine(np.full(len(self), 1 / len(self)))

    @property
    def correlation(self) -> np.ndarray:
        """The mean correlation matrix."""
        return to_matrix(self.mean[self.variances.shape[1] :], 1)


def covariance_of(combined: np.ndarray) -> np.ndarray:
    """The covariance matrix of a `Pool.combine` whose weights sum to 1."""
    size = isqrt(2 * len(combined))
    deviations = np.exp(combined[:size] / 2)
    return to_matrix(combined[size:], 1) * np.outer(deviations, deviations)


def own_share(variance: float, pool: Pool, rng: np.random.Generator) -> float:
    """The share of the variance between people's networks that sampling does not explain.

    `variance` is the mean over edges, of networks without the prior and with a mean weight of 1.
    Sampling's part is the same among simulated people who all have the cohort's mean correlation.
    """
    if not variance > 0:
        return 1.0
    values, modes = eigenmodes(pool.correlation)
    root = modes * np.sqrt(np.maximum(values, 0))
    networks = []
    for dof in np.quantile(pool.dofs, (np.arange(SIMULATED_PEOPLE) + 0.5) / SIMULATED_PEOPLE):
        sample = root @ wishart_root(len(root), round(dof), rng)
        edges = to_edges(deconvolve(sample @ sample.T, dof).network)
        networks.append(edges / edges.mean())
    return max(0.0, float(1 - np.var(networks, axis=0, ddof=1).mean() / variance))


def wishart_root(size: int, volumes: int, rng: np.random.Generator) -> np.ndarray:
    """Bartlett's L, such that L Lᵀ is distributed as the scatter matrix of white noise."""
    # scipy.stats.wishart refuses fewer volumes than regions, which short scans have.
    columns = max(1, min(size, volumes))
    root = np.tril(rng.normal(size=(size, columns)), -1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(max(1, volumes) - np.arange(columns))))
    return root
