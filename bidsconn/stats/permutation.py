"""The permutation test: one record of a statistic beside its null, and one rule for stopping."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bidsconn.stats.missing import defined_mean
from bidsconn.stats.pvalues import ALPHA, FEW_EXCEEDANCES, fdr, permutation_p, tail_p

FIRST_DRAWS = 100


@dataclass(frozen=True)
class PermutationTest:
    """A statistic, its draws by chance, and its p-value; or a family of them, as arrays.

    Attributes
    ----------
    value
        A number, or one per test. It is NaN where the statistic is not defined.
    draws
        Shape (draws,) or (draws, tests). Where tests stopped early, the draws that all of them got.
    p
        None for a lone statistic that was not tested, and NaN for one of a family.
    """

    value: Any
    draws: np.ndarray
    p: Any

    @classmethod
    def of(cls, values: ArrayLike, tie: float = 0, *, two_sided: bool = False) -> PermutationTest:
        """Test the first row of `values` against the rest. Draws within `tie` of it reach it.

        A lone statistic's p-value is counted. Those of a family go on into the fitted tail, as
        the false discovery rate needs.
        """
        values = np.asarray(values, float)
        sizes = np.abs(values) if two_sided else values
        if values.ndim > 1:
            return cls(values[0], values[1:], tail_p(sizes[0] - tie, sizes[1:]))
        is_defined = len(values) > 1 and not np.isnan(values[0])
        p = float(permutation_p(sizes[0] - tie, sizes[1:])) if is_defined else None
        return cls(float(values[0]), values[1:], p)

    @classmethod
    def untested(cls, value: float = np.nan) -> PermutationTest:
        """A statistic that is only described."""
        return cls(value, np.empty(0), None)

    @property
    def null(self) -> Any:
        """The mean by chance; NaN without draws."""
        return defined_mean(self.draws, 0)[()]

    @property
    def q(self) -> np.ndarray:
        """The false discovery rate at which each test of a family is significant."""
        return fdr(self.p)


def permutation_test(
    observed: ArrayLike,
    draw: Callable[[slice, np.ndarray], np.ndarray],
    permutations: int,
    *,
    first: int = FIRST_DRAWS,
    tie: float = 0,
) -> PermutationTest:
    """Test a family of statistics, one-sided, drawing for each only until it `is_settled`.

    Parameters
    ----------
    observed
        The statistics, shape (tests,). Those that are NaN are not tested.
    draw
        Given a slice of the permutations and the positions of some tests, it returns their
        statistics in the shape (draws, tests).
    permutations, first
        The most draws, and those of the first round. Each further round doubles them.
    tie
        Draws within this of a statistic reach it.
    """
    values = np.asarray(observed, float)
    lowered, p = values - tie, np.full(len(values), np.nan)
    tested = pending = np.flatnonzero(~np.isnan(values))
    null = common = draw(slice(0, min(first, permutations)), pending)
    while True:
        settled = is_settled(lowered[pending], null, permutations)
        p[pending[settled]] = tail_p(lowered[pending[settled]], null[:, settled])
        pending, null = pending[~settled], null[:, ~settled]
        if not len(pending):
            break
        null = np.r_[null, draw(slice(len(null), min(2 * len(null), permutations)), pending)]
        if len(pending) == len(tested):
            common = null
    draws = np.full((len(common), len(values)), np.nan)
    draws[:, tested] = common
    return PermutationTest(values, draws, p)


def is_settled(observed: np.ndarray, null: np.ndarray, permutations: int) -> np.ndarray:
    """Which of (tests,) statistics would keep their answer if all `permutations` were drawn.

    Those that so many draws reach that a p-value of 0.05 is three standard errors away; and those
    so far out in the fitted tail that no remaining draw would reach them.
    """
    count = len(null)
    if count >= permutations:
        return np.ones(len(observed), bool)
    reached = np.rint(permutation_p(observed, null) * (count + 1)) - 1
    enough = max(FEW_EXCEEDANCES, ALPHA * count + 3 * np.sqrt(ALPHA * (1 - ALPHA) * count))
    settled, unreached = reached >= enough, reached == 0
    if count >= FIRST_DRAWS:
        settled[unreached] = tail_p(observed[unreached], null[:, unreached]) < 1e-3 / permutations
    return settled
