"""How good predictions of a quantity are: correlations, errors, their intervals, and the gap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from bidsconn.stats import Design, PermutationTest, unit_length

RESAMPLES = 1000


@dataclass(frozen=True)
class Score(PermutationTest):
    """A statistic with its test against permuted outcomes, if any, and its 95% `interval`."""

    interval: tuple[float, float]


class Scorer:
    """Scores predictions of some people's outcome, and of its permutations.

    Intervals come from resampling families, with the predictions held fixed. Cross-validated
    predictions depend on each other, so they vary more than that shows: `widen` allows for it.

    Parameters
    ----------
    targets : array of shape (n_people, n_draws)
        The outcome, and then its permutations.
    design : Design
    rng : numpy.random.Generator
    """

    def __init__(self, targets: np.ndarray, design: Design, rng: np.random.Generator) -> None:
        self.targets, self.design = targets, design
        n_families = design.families.max() + 1
        counts = rng.multinomial(n_families, np.full(n_families, 1 / n_families), RESAMPLES)
        weights = np.r_[np.ones((1, design.n)), counts[:, design.families]]
        self._weights = weights / weights.sum(axis=1, keepdims=True)
        # Resamples understate the spread in few people, as a z interval does beside a t interval.
        dof = max(min(design.dof, n_families) - 1, 1)
        self._small_sample = (
            stdtrit(dof, 0.975) / ndtri(0.975) * np.sqrt(design.n / max(design.dof - 1, 1))
        )
        self._stretch, self._bias, self._r2_reach = 1.0, 0.0, 0.0

    def widen(self, scores: np.ndarray) -> None:
        """Allow for cross-validation, by what it does to r under permutation.

        Intervals are stretched by as much as r varies more than among strangers. Its mean there is
        below 0, and it understates a real r by about as much, so its interval reaches further up.
        """
        draws = self._correlations(scores, self.design)[1:]
        self._stretch = max(1.0, float(draws.std() * np.sqrt(self.design.n)))
        self._bias = max(0.0, -float(draws.mean()))
        # Resampling shows no spread in R² where the model happens to predict next to nothing.
        targets = self.design.residualize(self.targets[:, 1 : scores.shape[1]])
        shares = 1 - ((targets - scores[:, 1:]) ** 2).sum(axis=0) / (targets**2).sum(axis=0)
        self._r2_reach = float(ndtri(0.975) * shares.std())

    def correlation(self, scores: np.ndarray, design: Design) -> Score:
        """The correlation of (n_people, n_draws) scores with the targets, given a design."""
        x, y = design.residualize(np.c_[scores[:, 0], self.targets[:, 0]]).T
        mean_x, mean_y, xy, xx, yy = (self._weights @ np.c_[x, y, x * y, x * x, y * y]).T
        xy, xx, yy = xy - mean_x * mean_y, xx - mean_x**2, yy - mean_y**2
        values = self._correlations(scores, design)
        resampled = xy / np.sqrt(np.maximum(xx * yy, 1e-300)) if values[0] else np.zeros(len(xy))
        low, high = self._interval(np.arctanh(resampled.clip(-1 + 1e-12, 1 - 1e-12)))
        test = PermutationTest.of(values, tie=1e-9)
        return Score(test.value, test.draws, test.p, (np.tanh(low), np.tanh(high + self._bias)))

    def mean_error(self, predicted: np.ndarray) -> Score:
        """The mean absolute error of predictions of the outcome."""
        errors = self._weights @ np.abs(predicted - self.targets[:, 0])
        low, high = self._interval(errors)
        return Score(errors[0], np.empty(0), None, (max(low, 0), high))

    def explained(self, predicted: np.ndarray, baseline: np.ndarray) -> Score:
        """The share of the baseline's squared error that the predictions remove."""
        own, base = (
            self._weights @ (one - self.targets[:, 0]) ** 2 for one in (predicted, baseline)
        )
        shares = 1 - own / np.maximum(base, 1e-300)
        below, above = np.hypot(np.subtract(self._interval(shares), shares[0]), self._r2_reach)
        low, high = shares[0] - below, shares[0] + above
        return Score(shares[0], np.empty(0), None, (low, min(high, 1)))

    def _correlations(self, scores: np.ndarray, design: Design) -> np.ndarray:
        """By draw. Scores that do not vary predict nothing, which is 0."""
        targets = design.residualize(self.targets[:, : scores.shape[1]])
        floor = 1e-9 * np.linalg.norm(targets, axis=0)
        x = unit_length(design.residualize(scores), 0, floor=floor, undefined="zero")
        return (x * unit_length(targets, 0, undefined="zero")).sum(axis=0)

    def _interval(self, values: np.ndarray) -> tuple[float, float]:
        """From the observed value followed by the resampled ones."""
        low, high = values[0] + self._stretch * self._small_sample * (
            np.quantile(values[1:], [0.025, 0.975]) - values[0]
        )
        return float(low), float(high)


def corrected_gap(predicted: np.ndarray, outcome: np.ndarray, design: Design) -> np.ndarray:
    """Predicted less observed, without what the outcome, its square and the design explain.

    Predictions are drawn to the mean, so the plain gap is positive in the young and negative in the
    old, and goes with everything that age goes with.
    """
    curve = Design(design.n, outcome).with_squares().covariates
    return design.with_covariates(curve).residualize(predicted - outcome)
