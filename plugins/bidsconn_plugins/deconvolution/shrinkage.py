"""Empirical Bayes estimates of non-negative weights that are seen through Gaussian noise."""

import numpy as np

from bidsconn import jit

KNOTS = 48
ATOMS = 16
ROUNDS = 20


@jit
def posterior_means(scores: np.ndarray) -> np.ndarray:
    """Each weight's expectation, given `scores` that are weights plus noise of variance 1.

    The prior is fitted to the scores by EM: a mass at 0, and bumps on a logarithmic scale. Scores
    are shared between knots, so that the fit costs the same however many there are. The result is
    positive and keeps their order.
    """
    warped = np.arcsinh(scores / 3)
    low, high = warped.min(), warped.max() + 1e-9
    positions = (warped - low) * ((KNOTS - 1) / (high - low))
    knots = 3 * np.sinh(np.linspace(low, high, KNOTS))
    shares = np.zeros(KNOTS)
    for position in positions:
        knot = int(position)
        shares[knot] += (knot + 1 - position) / len(scores)
        shares[knot + 1] += (position - knot) / len(scores)

    spacing = np.log(max(knots[-1], 2.0) / 0.5) / (ATOMS - 2)
    likelihood, means = np.empty((KNOTS, ATOMS)), np.empty((KNOTS, ATOMS))
    for atom in range(ATOMS):
        centre = 0.5 * np.exp(spacing * (atom - 1)) if atom else 0.0
        variance = 1 + (0.6 * spacing * centre) ** 2
        for knot in range(KNOTS):
            gap = max(knots[knot], -20.0) - centre
            likelihood[knot, atom] = np.exp(-(gap**2) / (2 * variance)) / np.sqrt(variance)
            means[knot, atom] = max(centre + gap * (1 - 1 / variance), 0.0)

    prior, fitted = np.full(ATOMS, 1 / ATOMS), np.empty(KNOTS)
    prior[0] = 1
    for _ in range(ROUNDS):
        updated = np.full(ATOMS, 1e-9)
        for knot in range(KNOTS):
            total, moment = 0.0, 0.0
            for atom in range(ATOMS):
                total += prior[atom] * likelihood[knot, atom]
                moment += prior[atom] * likelihood[knot, atom] * means[knot, atom]
            for atom in range(ATOMS):
                updated[atom] += shares[knot] * prior[atom] * likelihood[knot, atom] / total
            fitted[knot] = moment / total
        prior = updated
    # Wide bumps reach below 0, where they would lift the most negative scores.
    for knot in range(KNOTS - 2, -1, -1):
        fitted[knot] = min(fitted[knot], 0.999 * fitted[knot + 1])
    return np.interp(scores, knots, fitted)
