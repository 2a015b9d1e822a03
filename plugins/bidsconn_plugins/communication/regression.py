"""The predictors of FC, and cross-validated regressions on them, from their correlations alone.

A person's `correlations` have the shape (1 + n_regions, n_variables, n_variables): first over all
edges, then over each region's. FC is the last variable. Every model is fitted and scored on
these, so no matrix of a predictor has to be kept. They are kept `packed`, as one triangle.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np

from bidsconn.stats.descriptive import FLAT
from bidsconn_plugins.communication.measures import Network
from bidsconn_plugins.communication.routes import Nearness

# Lets predictors that are constant, or equal to each other, be solved for.
RIDGE = 1e-6

LABELS = {
    "direct": "direct SC",
    "communicability": "communicability",
    "shortestpath": "shortest paths",
    "searchinformation": "search information",
    "firstpassage": "first-passage time",
    "flowgraph": "the flow graph",
    "navigation": "navigation",
    "strength": "regional strengths",
    "distance": "distance",
    "proximity": "inverse distance",
    "best": "the best predictor",
    "pair": "the best pair",
    "multilinear": "the multilinear model",
    "eigenmodes": "the eigenmode mapping",
    "group_mean": "others' mean FC",
}
BASELINES = ("strength", "distance", "proximity", "group_mean")


@dataclass(frozen=True)
class Predictors:
    """The matrices that FC is regressed on. Without `distances`, none that needs them."""

    distances: np.ndarray | None
    flow_time: float

    @property
    def structural(self) -> list[str]:
        """The names of those that come from a person's SC."""
        names = ["direct", "communicability", "shortestpath", "searchinformation", "firstpassage"]
        names.append("flowgraph")
        if self.distances is not None:
            names.append("navigation")
        return names

    @property
    def names(self) -> list[str]:
        """The structural ones, and then the baselines: node strengths, and geometry."""
        return [*self.structural, "strength", *self.geometry]

    def compute(self, name: str, network: Network, out: np.ndarray | None = None) -> np.ndarray:
        """One predictor from SC, `standardized`."""
        methods = {
            "direct": lambda: network.weights,
            "strength": network.joint_strength,
            "communicability": lambda: network.communicability(network.spectrum),
            "shortestpath": network.shortest_path,
            "searchinformation": network.search_information,
            "firstpassage": lambda: network.first_passage(network.spectrum),
            "flowgraph": lambda: network.flow_graph(self.flow_time, network.spectrum),
            "navigation": lambda: network.navigation(self._nearness),
        }
        return standardized(methods[name](), out)

    @cached_property
    def _nearness(self) -> Nearness:
        return Nearness.of(np.asarray(self.distances))

    @cached_property
    def geometry(self) -> dict[str, np.ndarray]:
        """The baselines that are the same for everyone, `standardized`."""
        if self.distances is None:
            return {}
        least = self.distances.min(where=self.distances > 0, initial=np.inf)
        return {
            "distance": standardized(self.distances),
            "proximity": standardized(1 / np.maximum(self.distances, least)),
        }


def standardized(matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Centre the entries off the diagonal and scale them to a norm of 1; 0 if they are constant."""
    size = len(matrix)
    mean = np.float64(matrix.sum() - matrix.trace()) / (size * (size - 1))
    centred = np.subtract(matrix, mean, out=out)
    np.fill_diagonal(centred, 0)
    norm = np.linalg.norm(centred)
    centred *= 1 / norm if norm > FLAT * size * abs(mean) else 0
    return centred


def correlations(variables: np.ndarray) -> np.ndarray:
    """Correlate (n_variables, n_regions, n_regions) `standardized` matrices. A constant gives 0."""
    rows = variables.transpose(1, 0, 2)
    products = rows @ rows.transpose(0, 2, 1)
    sums = (variables @ np.ones(len(rows))).T
    centred = products - sums[:, :, None] * sums[:, None] / (len(rows) - 1)
    squares = centred.diagonal(axis1=1, axis2=2)
    varies = squares > 1e-12 * products.diagonal(axis1=1, axis2=2)
    scale = np.where(varies, squares, np.inf) ** -0.5
    by_region = centred * scale[:, :, None] * scale[:, None]
    over_all_edges = products.sum(axis=0)
    return np.concatenate([over_all_edges[None], by_region])


def packed(matrices: np.ndarray) -> np.ndarray:
    """The lower triangles of (..., n_variables, n_variables) correlations, in single precision."""
    return matrices[..., *np.tril_indices(matrices.shape[-1])].astype(np.float32)


def held_out_r2(
    people: np.ndarray,
    candidates: Sequence[Sequence[int]],
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Per person, over all edges and then per region, the squared correlation of FC and a fit.

    `people` stacks their `packed` correlations, and each candidate lists as many predictors. Which
    candidate is used, and its coefficients, come from the other folds alone.
    """
    scores = np.empty(people.shape[:2])
    total = people.sum(axis=0, dtype=float)
    for train, test in folds:
        held_out = sum((people[person] for person in test), np.zeros(total.shape))
        _, slopes = best_fit((total - held_out) / len(train), candidates)
        first, second = np.tril_indices(slopes.shape[1])
        with_fc = slopes[:, second] * (first == first[-1])
        with_itself = slopes[:, first] * slopes[:, second] * np.where(first == second, 1, 2)
        weights = np.array([with_fc, with_itself])
        for person in test:
            covariance, variance = np.vecdot(weights, people[person])
            scores[person] = covariance**2 / np.where(variance > 0, variance, np.inf)
    return np.minimum(scores, 1)


def best_fit(
    triangles: np.ndarray, candidates: Sequence[Sequence[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """From people's mean `packed` correlations, the best candidate and each variable's slope."""
    first, second = np.tril_indices(size := isqrt(2 * triangles.shape[1]))
    mean = np.empty((len(triangles), size, size))
    mean[:, first, second] = mean[:, second, first] = triangles
    columns = np.array(candidates)
    scopes = np.arange(len(mean))  # all edges, then each region
    gram = mean[:, columns[:, :, None], columns[:, None]] + RIDGE * np.eye(columns.shape[1])
    target = mean[:, columns, -1]
    fitted = np.linalg.solve(gram, target[..., None])[..., 0]
    explained = (fitted * target).sum(axis=2)
    best = explained.argmax(axis=1)
    slopes = np.zeros(mean.shape[:2])
    slopes[scopes[:, None], columns[best]] = fitted[scopes, best]
    return best, slopes
