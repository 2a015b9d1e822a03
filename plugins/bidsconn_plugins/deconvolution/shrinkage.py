"""Empirical Bayes estimates of a network's non-negative weights, from noisy edges."""

import numpy as np

from bidsconn import to_edges, to_matrix
from bidsconn_plugins.deconvolution.inversion import Inversion

# The share of the edges' mean square that is noise, from which strengths are borrowed in full.
NOISY_SHARE = 0.4
# The exponent of an edge's own weight at that point.
OWN_EXPONENT = 0.4
# The empirical Bayes prior: bins of the edges, components of the mixture, and iterations of EM.
KNOTS, ATOMS, ROUNDS = 48, 16, 19


def shrink(inversion: Inversion) -> np.ndarray:
    """The expected weights. Where they are noisy, they lean on the strengths of their two regions.

    A strength sums many edges, so it is known far better than any one of them.
    """
    edges, noise = inversion.edges, inversion.noise
    weights = posterior_means(edges / noise)
    noise_share = noise**2 / max(edges @ edges / len(edges), noise**2)
    borrowed = min(1, noise_share / NOISY_SHARE) ** 2
    factors = to_matrix(weights).sum(axis=0) ** borrowed
    weights **= 1 - borrowed * (1 - OWN_EXPONENT)
    return weights * to_edges(np.outer(factors, factors))


def posterior_means(scores: np.ndarray) -> np.ndarray:
    """Empirical Bayes estimates of non-negative weights, from `scores` with noise of variance 1.

    They are positive, and keep the order of the scores.
    """
    grid = Grid(scores)
    return grid.at_scores(posterior_curve(grid.knots, grid.shares()))


class Grid:
    """Knots that span some scores, so that a fit costs the same however many those are."""

    def __init__(self, scores: np.ndarray) -> None:
        positions = np.arcsinh(scores / 3)
        low, high = positions.min(), positions.max() + 1e-9
        self.knots = 3 * np.sinh(low + (high - low) / (KNOTS - 1) * np.arange(KNOTS))
        positions -= low
        positions *= (KNOTS - 1) / (high - low)
        self._below = positions.astype(np.intp)
        self._nearness = positions - self._below
        self._beyond = np.maximum(scores - self.knots[self._below], 0)

    def shares(self, counts: np.ndarray | None = None) -> np.ndarray:
        """The share of the scores at each knot, by linear binning. `counts` weigh the scores."""
        passed_up = self._nearness if counts is None else self._nearness * counts
        above = np.bincount(self._below, passed_up, KNOTS)
        totals = np.bincount(self._below, counts, KNOTS) - above
        totals[1:] += above[:-1]
        return totals / totals.sum()

    def at_scores(self, curve: np.ndarray) -> np.ndarray:
        """Interpolate values at the knots. `numpy.interp` would search for each score's again."""
        slopes = np.diff(curve) / np.diff(self.knots)
        return curve[self._below] + slopes[self._below] * self._beyond


def posterior_curve(knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The posterior mean at each knot, given the share of the scores that lie there.

    The prior is a mixture that is fitted by EM: a point mass at 0, and Gaussians spaced on a log
    scale.
    """
    spacing = np.log(max(knots[-1], 2.0) / 0.5) / (ATOMS - 2)
    centres = 0.5 * np.exp(spacing * np.arange(-1, ATOMS - 1))
    centres[0] = 0
    variances = 1 + (0.6 * spacing * centres) ** 2
    gaps = np.maximum(knots, -20)[:, None] - centres
    likelihood = np.exp(-(gaps**2) / (2 * variances)) / np.sqrt(variances)
    means = np.maximum(centres + gaps * (1 - 1 / variances), 0)

    prior = np.full(ATOMS, 1 / ATOMS)
    prior[0] = 1
    for _ in range(ROUNDS):
        prior = prior * (shares / (likelihood @ prior) @ likelihood) + 1e-9
    fitted = (likelihood * means) @ prior / (likelihood @ prior)
    # Wide components reach below 0, where they would lift the most negative scores.
    rise = 0.999 ** np.arange(KNOTS)
    return np.minimum.accumulate((fitted * rise)[::-1])[::-1] / rise
