"""Feature sets from each person's matrices. What people share is learnt in training."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from bidsconn.base.context import Context
from bidsconn.base.edges import to_edges, to_matrix
from bidsconn.stats.blocks import allocate, blocks
from bidsconn.stats.learning.kernels import kernel_if_cheaper
from bidsconn.stats.learning.ridge import eigh_single

Reference = Mapping[str, np.ndarray]


class People(Protocol):
    """A symmetric matrix per person, as a cohort's `Matrices` holds them."""

    @property
    def edges(self) -> np.ndarray: ...

    @property
    def diagonals(self) -> np.ndarray: ...


@dataclass(frozen=True)
class FeatureSet:
    """Features for ridge regression, as they are built in a training fold.

    Attributes
    ----------
    kind : str
        ``"edge"`` or ``"regional"`` if its columns can be traced to regions.
    learn : callable
        From the positions of the training people to a reference: arrays by name, such as a mean.
    transform : callable
        From that reference to everyone's (n_people, n_features) values.
    kernel : array of shape (n_people, n_people), optional
        Their inner products, where the values do not depend on who is trained on.
    is_shared : bool
        Whether folds may share a reference, learnt from people on whom they all train. That is for
        one that is costly to change, and hardly matters to the kernel.
    """

    kind: str
    learn: Callable[[np.ndarray], Reference]
    transform: Callable[[Reference], np.ndarray]
    kernel: np.ndarray | None = None
    is_shared: bool = False

    @classmethod
    def zscored(cls, values: ArrayLike, kind: str = "") -> FeatureSet:
        """Features that are z-scored, column by column, by each fold's training people.

        Parameters
        ----------
        values : array of shape (n_people, n_features)
        kind : str
            ``"edge"`` or ``"regional"`` if the columns can be traced to regions.

        Returns
        -------
        FeatureSet
        """
        table = np.asarray(values, float)
        return cls(kind, lambda train: scaling(table[train]), partial(scaled, table))

    @classmethod
    def unscaled(cls, values: np.ndarray, kind: str = "") -> FeatureSet:
        """Features that share one unit, as edges do, and keep their scales.

        Parameters
        ----------
        values : array of shape (n_people, n_features)
        kind : str
            ``"edge"`` or ``"regional"`` if the columns can be traced to regions.

        Returns
        -------
        FeatureSet
        """
        return cls(kind, lambda _: {}, lambda _: values, kernel_if_cheaper(values))

    def build(self, train: np.ndarray) -> np.ndarray:
        """Everyone's values, with the reference learnt from some people.

        Parameters
        ----------
        train : array of int
            Their positions.

        Returns
        -------
        array of shape (n_people, n_features)
        """
        return self.transform(self.learn(train))

    def fixed(self, train: np.ndarray) -> FeatureSet:
        """The set as it is built from some people, whoever is then trained on.

        Parameters
        ----------
        train : array of int
            Their positions.

        Returns
        -------
        FeatureSet
        """
        reference = self.learn(train)
        values = self.transform(reference)
        kernel = kernel_if_cheaper(values) if self.kernel is None else self.kernel
        return FeatureSet(self.kind, lambda _: reference, lambda _: values, kernel)


def as_feature_sets(features: Mapping[str, ArrayLike | FeatureSet]) -> dict[str, FeatureSet]:
    """Take each plain array as features to z-score."""
    return {
        name: one if isinstance(one, FeatureSet) else FeatureSet.zscored(one)
        for name, one in features.items()
    }


def scaling(values: np.ndarray, floor: float = 0) -> dict[str, np.ndarray]:
    """Each column's mean, and the inverse of its standard deviation: 0 if it is constant."""
    centre, spread = values.mean(axis=0), values.std(axis=0)
    varies = spread > 1e-9 * np.abs(centre) + floor
    return {"centre": centre, "gain": 1 / np.where(varies, spread, np.inf)}


def scaled(values: np.ndarray, reference: Reference) -> np.ndarray:
    """Z-scores by another sample's `scaling`."""
    return (values - reference["centre"]) * reference["gain"]


def tangent(
    correlations: People, mean: np.ndarray, shrinkage: float, context: Context | None = None
) -> np.ndarray:
    """The edges of log(M^-½ R M^-½), for each shrunk correlation R and their shrunk `mean` M."""
    # nilearn's ConnectivityMeasure starts from series, and whitens by the geometric mean, which
    # costs an eigendecomposition per person and iteration and gives other numbers.
    values, vectors = np.linalg.eigh(mean)
    values = (1 - shrinkage) * np.maximum(values, 0) + shrinkage
    whiten = (vectors * np.sqrt((1 - shrinkage) / values) @ vectors.T).astype(np.float32)
    identity = (vectors * (shrinkage / values) @ vectors.T).astype(np.float32)
    # No correlation matrix goes below this; an imported one that was thresholded may.
    floor = float(shrinkage / values.max())
    return _log_edges(correlations, lambda one: whiten @ one @ whiten + identity, floor, context)


def logarithms(covariances: People, shrinkage: float, context: Context | None = None) -> np.ndarray:
    """The edges of each shrunk matrix's logarithm, once its mean variance is 1.

    That is the tangent space at the identity. It is the same in every fold, so is computed once.
    """
    identity = shrinkage * np.eye(covariances.diagonals.shape[1], dtype=np.float32)
    return _log_edges(covariances, lambda one: (1 - shrinkage) * one + identity, shrinkage, context)


def _log_edges(
    people: People,
    shrink: Callable[[np.ndarray], np.ndarray],
    floor: float,
    context: Context | None,
) -> np.ndarray:
    """The edges of log(shrink(A)), for each person's matrix A at a mean variance of 1."""

    def logarithm(edges: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        unit = diagonal.mean()
        matrix = to_matrix((edges / unit).astype(np.float32), diagonal / unit)
        gains, modes = eigh_single(shrink(matrix))
        # Dividing by the floor changes only the diagonal, and leaves a square, at half the work.
        modes *= np.sqrt(np.log(np.maximum(gains / floor, 1)))
        return to_edges(modes @ modes.T)

    def block(some: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
        return list(map(logarithm, *some))

    found = allocate(people.edges.shape, np.float32)
    parts = blocks(len(found), found.shape[1], least=4)
    tasks = [(people.edges[rows], people.diagonals[rows]) for rows in parts]
    done = (context or Context()).workers.imap(block, tasks, "matrix logarithms")
    for rows, values in zip(parts, done, strict=True):
        found[rows] = values
    return found


def graph_frequencies(graph: np.ndarray) -> np.ndarray:
    """The modes of a graph's normalised Laplacian, as columns, from the smoothest."""
    from bidsconn.stats.graph import eigenmodes

    weights = np.abs(graph)
    np.fill_diagonal(weights, 0)
    strength = weights.sum(axis=0)
    scale = np.where(strength > 0, strength, 1) ** -0.5
    return eigenmodes(-weights * np.outer(scale, scale))[1].astype(np.float32)


def frequency_energies(correlations: People, modes: np.ndarray) -> np.ndarray:
    """Each person's log energy in each mode, whose rows may be only some of the regions."""
    energies, start = (correlations.diagonals @ modes**2).astype(np.float32), 0
    # uᵀRu, from everyone's edges of one region with the later ones at a time.
    for region, entries in enumerate(2 * modes[:-1], 1):
        stop = start + len(modes) - region
        energies += correlations.edges[:, start:stop].astype(np.float32) @ modes[region:] * entries
        start = stop
    lengths = np.maximum((modes**2).sum(axis=0), 1e-6)
    return np.log(np.maximum(energies / lengths, 1e-4), dtype=float)


def amplitudes(variances: np.ndarray) -> np.ndarray:
    """Each region's log variance less the person's mean, so that scanner units drop out."""
    logs = np.log(variances)
    return logs - logs.mean(axis=1, keepdims=True)
