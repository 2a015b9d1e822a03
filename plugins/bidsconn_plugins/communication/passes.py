"""The two passes over people. Each keeps a few numbers per person and region, and no matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsconn import Context, Matrices, to_edges
from bidsconn_plugins.communication import harmonics
from bidsconn_plugins.communication.measures import Network
from bidsconn_plugins.communication.predictors import Predictors
from bidsconn_plugins.communication.regression import correlations, standardized

# People are shared among this many tasks, whatever the number of workers.
TASKS = 8
# People whose predictors are multiplied with everyone's FC at a time.
BATCH = 64


@dataclass(frozen=True)
class Survey:
    """What the first pass finds. `means` has the mean edges of every variable; the rest, people.

    Variables are the predictors and then FC, all `standardized`. `decoupling` holds the index
    and its null.
    """

    correlations: np.ndarray
    mode_weights: np.ndarray
    decoupling: np.ndarray
    means: np.ndarray


def survey(
    sc: Matrices, fc: Matrices, pearson: Matrices | None, predictors: Predictors, context: Context
) -> Survey:
    """Correlate each person's FC with every predictor, and express it in their eigenmodes."""
    names, size = predictors.names, sc.diagonals.shape[1]

    def work(people: np.ndarray) -> Survey:
        variables = np.empty((len(names) + 1, size, size))
        total = np.zeros_like(variables)
        related = np.empty((len(people), size + 1, len(variables), len(variables)), np.float32)
        weights, index = np.empty((len(people), size)), np.full((len(people), 2, size), np.nan)
        for row, person in enumerate(people):
            network = Network(sc[person])
            for column, name in enumerate(names):
                variables[column] = predictors.compute(name, network)
            variables[-1] = standardized(fc[person])
            total += variables
            related[row] = correlations(variables)
            modes = network.spectrum[1]
            weights[row] = harmonics.mode_weights(modes, variables[-1])
            if pearson is not None:
                correlation = pearson[person]
                np.fill_diagonal(correlation, 1)
                # An isolated region's mode may mix with others of the same eigenvalue.
                linked = network.weights.any(axis=1)
                index[row] = np.where(linked, harmonics.decoupling(modes, correlation), np.nan)
        return Survey(related, weights, index, to_edges(total) / len(sc))

    parts = context.map(work, _shares(len(sc)), "communication: predictors", threads=True)
    return Survey(
        np.concatenate([part.correlations for part in parts]),
        np.concatenate([part.mode_weights for part in parts]),
        np.concatenate([part.decoupling for part in parts]),
        np.sum([part.means for part in parts], axis=0),
    )


def compare(
    sc: Matrices,
    fc: Matrices,
    predictors: Predictors,
    chosen: str,
    mode_weights: np.ndarray,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
    context: Context,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compare each person's FC with what comes from other people.

    Returns the R² of the eigenmode mapping and of the training people's mean FC, both
    (people, 1 + regions); and the r of each row's `chosen` predictor with each column's FC.
    """
    fold_of = np.empty(len(sc), int)
    for fold, (_, test) in enumerate(folds):
        fold_of[test] = fold
    spreads = np.array([edges.std() for edges in fc.edges]) * np.sqrt(fc.edges.shape[1] / 2)

    def work(people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, own = [], []
        for person in people:
            network, (weights, mean) = Network(sc[person]), trained[fold_of[person]]
            mapped = harmonics.synthesize(network.spectrum[1], weights)
            variables = np.array([standardized(mapped), mean, standardized(fc[person])])
            scores.append(correlations(variables)[:, :2, 2] ** 2)
            own.append(to_edges(predictors.compute(chosen, network)))
        return np.array(scores), np.array(own) @ fc.edges.T / np.where(spreads > 0, spreads, 1)

    trained = [
        (mode_weights[train].mean(axis=0), standardized(fc.mean(train))) for train, _ in folds
    ]
    shares = _shares(len(sc), -(-len(sc) // BATCH))
    parts = context.map(work, shares, "communication: held-out people", threads=True)
    scores, matches = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return scores[..., 0], scores[..., 1], matches


def _shares(n_people: int, least: int = 1) -> list[np.ndarray]:
    return np.array_split(np.arange(n_people), min(n_people, max(TASKS, least)))
