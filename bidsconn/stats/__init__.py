"""Statistics that every analysis shares. This package and its modules are public.

The basics are here; modules that need compiled code or SciPy are imported by their own names.
"""

from bidsconn.stats.design import Design
from bidsconn.stats.pvalues import fdr, max_statistic_p, permutation_p, tail_p

__all__ = ["Design", "fdr", "max_statistic_p", "permutation_p", "tail_p"]
