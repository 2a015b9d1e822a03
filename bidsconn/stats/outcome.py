"""A statistic beside its null distribution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn.stats.missing import defined_mean
from bidsconn.stats.pvalues import permutation_p


@dataclass(frozen=True)
class Outcome:
    """A statistic, its draws by chance, and its p-value: NaN and None if it is not defined."""

    value: float
    draws: np.ndarray
    p: float | None

    @classmethod
    def of(cls, values: np.ndarray, tie: float = 0) -> Outcome:
        """The one-sided test of the first value against the rest. Draws within `tie` reach it."""
        value, draws = float(values[0]), values[1:]
        p = None if np.isnan(value) else float(permutation_p(value - tie, draws))
        return cls(value, draws, p)

    @property
    def null(self) -> float:
        """The mean by chance."""
        return float(defined_mean(self.draws, 0))
