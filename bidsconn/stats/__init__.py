"""Statistics that every analysis shares. This package and its modules are public.

The basics are here; modules that need compiled code or SciPy are imported by their own names.
"""

from bidsconn.stats.design import Design
from bidsconn.stats.permutation import PermutationTest, permutation_test
from bidsconn.stats.pvalues import fdr, holm, max_statistic_p, permutation_p, significant, tail_p

__all__ = [
    "Design",
    "PermutationTest",
    "fdr",
    "holm",
    "max_statistic_p",
    "permutation_p",
    "permutation_test",
    "significant",
    "tail_p",
]
