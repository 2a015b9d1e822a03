"""Refit a deconvolved network by its likelihood, where series are long and the filter fits.

Sampling noise is independent between pairs of eigenvectors, and sparsity holds between pairs of
regions. Vector approximate message passing (Rangan, Schniter and Fletcher 2019) alternates between
the two bases. It is a refit on the support, with each edge in the support by its probability.
"""

import numpy as np

from bidsconn import to_edges, to_matrix
from bidsconn_plugins.deconvolution.inversion import SAMPLES_PER_REGION, Inversion, box_cox
from bidsconn_plugins.deconvolution.shrinkage import Grid, posterior_curve

# The refit harms real data that the filter does not fit, and less data cannot show a misfit.
LEAST_DOF, LEAST_REGIONS = 1000, 21
GOOD_FIT, POOR_FIT = 1.15, 1.3

PASSES = 30
DAMPING = 0.5  # larger steps can diverge under steep filters
# Overlapping classes of edges, each with a prior of its own, and the fewest edges for a class.
CLASSES, EDGES_PER_CLASS = 6, 100


def refit_share(inversion: Inversion, dof: float) -> float:
    """How far to trust the refit, from 0 to 1. It has no jump, so like data give like networks."""
    least = least_dof(len(inversion.scales))
    if dof <= least:
        return 0
    fits = (POOR_FIT - inversion.misfit) / (POOR_FIT - GOOD_FIT)
    return float(min(dof / least - 1, 1) * np.clip(fits, 0, 1))


def least_dof(n_regions: int) -> float:
    """The number of independent volumes past which the refit is tried."""
    return max(LEAST_DOF, SAMPLES_PER_REGION * n_regions) if n_regions >= LEAST_REGIONS else np.inf


def refitted(inversion: Inversion, dof: float) -> np.ndarray:
    """The posterior means of the edges, with the regions' scales and the power fitted again."""
    likelihood = _Likelihood(inversion, dof)
    edges, variances = inversion.edges, likelihood.at_edges(likelihood.noise)
    members = np.ones((1, len(edges)))
    guess, doubt = np.zeros(len(edges)), 0.0
    for done in range(PASSES):
        means, slopes = _posterior(edges, variances, members)
        members = _classes(means / np.sqrt(np.median(variances)))
        # Only what the prior added goes back to the likelihood, or the data would count twice.
        echo = min(slopes.mean(), 0.9)
        step = DAMPING if done else 1
        guess += step * ((means - echo * edges) / (1 - echo) - guess)
        doubt += step * (np.mean(slopes * variances) / (1 - echo) - doubt)
        edges, variances = likelihood.given(guess, doubt)
    return _posterior(edges, variances, members)[0]


class _Likelihood:
    """The inverted filter in its eigenbasis, to first order in the noise, scales and power."""

    def __init__(self, inversion: Inversion, dof: float) -> None:
        logs, power, self.vectors = inversion.logs, inversion.power, inversion.vectors
        self.spectrum, self.by_power = box_cox(logs, power)
        # The transform's divided differences, times the geometric mean of the two eigenvalues.
        halves = np.maximum(np.abs(logs[:, None] - logs) / 2, 1e-8)
        rises = np.sinh(power * halves) / power if abs(power) > 1e-6 else halves
        gains = np.exp(power * (logs[:, None] + logs) / 2) * rises / np.sinh(halves)
        self.noise = gains**2 / min(dof, 1e12)
        self.by_scale = 2 * gains * np.cosh(halves)
        self.shifts = np.zeros(len(logs))

    def at_edges(self, variances: np.ndarray) -> np.ndarray:
        """Each edge's mean of a value per pair of eigenvectors."""
        squares = self.vectors**2
        return to_edges(squares @ variances @ squares.T)

    def given(self, guess: np.ndarray, doubt: float) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's estimate and variance, were the others `guess` with the variance `doubt`.

        Each call also takes a step of weighted least squares in the scales and the power.
        """
        vectors, squares, weights = self.vectors, self.vectors**2, 1 / (self.noise + doubt)
        residual = np.diag(self.spectrum) - vectors.T @ to_matrix(guess) @ vectors
        residual -= self.by_scale * (vectors.T * self.shifts @ vectors)
        along = self.by_power * weights.diagonal()
        change = along @ residual.diagonal() / (along @ self.by_power or 1)
        residual -= np.diag(change * self.by_power)

        pulls = (vectors @ (self.by_scale * weights * residual) * vectors).sum(axis=1)
        shifts = pulls / (squares @ (self.by_scale**2 * weights) * squares).sum(axis=1)
        self.shifts += shifts
        residual -= self.by_scale * (vectors.T * shifts @ vectors)

        precisions = self.at_edges(weights)
        edges = guess + to_edges(vectors @ (weights * residual) @ vectors.T) / precisions
        return edges, np.maximum(1 / precisions - doubt, 0.1 / precisions)


def _posterior(
    edges: np.ndarray, variances: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Posterior means, and their slopes by the `edges`. `members` is (n_classes, n_edges)."""
    grid = Grid(edges / np.sqrt(variances))
    means, slopes = np.zeros((2, len(edges)))
    for shares in members:
        fitted = posterior_curve(grid.knots, grid.shares(shares))
        means += shares * grid.at_scores(fitted)
        slopes += shares * grid.at_scores(np.gradient(fitted, grid.knots))
    return means * np.sqrt(variances), slopes


def _classes(scores: np.ndarray) -> np.ndarray:
    """Share each edge between classes, by the weight that the rest of the network predicts for it.

    In a connectome, regions that are strong or joined by short paths tend to be joined directly.
    That is learnt from these edges: where it does not hold, the classes get the same prior.
    """
    count = min(CLASSES, len(scores) // EDGES_PER_CLASS)
    logs = np.log1p(scores)
    network = to_matrix(logs)
    # No predictor uses the edge itself, or noise would confirm itself.
    strengths = network.sum(axis=0) - network
    two_steps = network @ network
    returns = two_steps.diagonal()
    three_steps = two_steps @ network - network * (returns[:, None] + returns - network**2)
    sums = [to_edges(paths) for paths in (strengths * strengths.T, two_steps, three_steps)]
    predictors = np.c_[np.ones(len(logs)), np.log(np.maximum(sums, 0).T + 0.01)]
    predicted = predictors @ np.linalg.lstsq(predictors, logs)[0]
    # Most edges are absent, so the classes are narrower among the likely ones.
    centres = np.quantile(predicted, np.sqrt(np.linspace(0, 1, count)))
    members = np.array([np.interp(predicted, centres, row) for row in np.eye(count)])
    return members[members.any(axis=1)]
