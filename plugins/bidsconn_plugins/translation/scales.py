"""The scales on which connectomes are scored, and on which they go into the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import spstrf

from bidsconn import Context, to_edges, to_matrix
from bidsconn.stats.blocks import allocate
from bidsconn.stats.learning import eigh_single

SC, PEARSON = "sc", "pearsoncorrelation"
CORRELATIONS = (PEARSON, "partialcorrelation")
# Added to FC's eigenvalues before their logarithm, as filtered series leave many at 0.
EIGENVALUE_FLOOR = 0.03
# A factor of FC stands in for it if it gives every correlation to within this.
_ROUNDING = 1e-5
_LARGEST_R = 0.999


@dataclass(frozen=True)
class Connectomes:
    """People's connectivity in one modality, on both scales.

    Attributes
    ----------
    inputs, scores : arrays of shape (n_people, n_edges)
        See `as_input` and `as_score`. Each person's edges are z-scored.
    moments : array of shape (n_people, 2)
        The mean and the standard deviation that were taken out of `scores`.
    kind : str
        ``"sc"``, or the name of the FC measure.
    """

    inputs: np.ndarray
    scores: np.ndarray
    moments: np.ndarray
    kind: str

    @classmethod
    def of(
        cls, edges: np.ndarray, kind: str, context: Context, kept: np.ndarray | slice = slice(None)
    ) -> Connectomes:
        """Transform (n_people, n_edges) edges, or the `kept` ones, one person at a time."""
        shape = len(edges), len(edges[0, kept])
        inputs, scores = allocate(shape, np.float32), allocate(shape, np.float32)
        moments = np.empty((len(edges), 2))

        def transform(people: np.ndarray) -> None:
            for person in people:
                raw = edges[person, kept].astype(np.float32)
                scores[person], *moments[person] = _standardized(as_score(raw, kind))
                inputs[person] = _standardized(as_input(raw, kind))[0]

        context.map_chunks(transform, len(edges))
        return cls(inputs, scores, moments, kind)


def as_score(edges: np.ndarray, kind: str) -> np.ndarray:
    """log(1 + SC), or Fisher's z of correlations. Any other FC stays as it is."""
    if kind == SC:
        return np.copysign(np.log1p(np.abs(edges)), edges)
    if kind in CORRELATIONS:
        return np.arctanh(np.clip(edges, -_LARGEST_R, _LARGEST_R))
    return edges


def from_score(scores: np.ndarray, mean: float, spread: float, *, kind: str) -> np.ndarray:
    """Z-scored edges in the measure's own units, for a person of this mean and spread."""
    values = mean + spread * scores
    if kind == SC:
        return np.expm1(np.maximum(values, 0))
    return np.tanh(values) if kind in CORRELATIONS else values


def as_input(edges: np.ndarray, kind: str) -> np.ndarray:
    """One person's edges, without what drowns the differences between people.

    SC is divided by its regions' strengths, and its square root taken. The matrix logarithm of
    Pearson's r shrinks the few global modes that hold most of its variance.
    """
    if kind == SC:
        sizes = np.abs(edges)
        strengths = to_matrix(sizes).sum(axis=0)
        factors = np.where(strengths > 0, strengths, 1) ** -0.25
        return np.copysign(np.sqrt(sizes), edges) * to_edges(factors[:, None] * factors)
    return to_edges(_logarithm(to_matrix(edges, 1))) if kind == PEARSON else edges


def _logarithm(correlations: np.ndarray) -> np.ndarray:
    """The matrix logarithm of R + floor × I, but for its diagonal.

    With fewer volumes than regions, a pivoted Cholesky factor leaves a smaller eigenproblem.
    """
    upper, order, rank, _ = spstrf(correlations, tol=_ROUNDING)
    if rank < 0.8 * len(order):
        factor = np.triu(upper[:rank]).take(order.argsort(), axis=1)
        if np.abs(factor.T @ factor - correlations).max() <= _ROUNDING:
            values, vectors = eigh_single(factor @ factor.T)
            values = np.maximum(values, 1e-12)
            root = (vectors * np.sqrt(np.log1p(values / EIGENVALUE_FLOOR) / values)).T @ factor
            return root.T @ root
    values, vectors = eigh_single(correlations)
    root = vectors * np.sqrt(np.log1p(values.clip(0) / EIGENVALUE_FLOOR))
    return root @ root.T


def _standardized(edges: np.ndarray) -> tuple[np.ndarray, float, float]:
    """One person's z-scores, and the mean and the standard deviation that were taken out."""
    mean = float(edges.mean(dtype=float))
    centred = edges - mean
    spread = float(np.sqrt(np.square(centred, dtype=float).mean()))
    return centred / (spread or 1), mean, spread
