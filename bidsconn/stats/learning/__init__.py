"""Learning a phenotype from connectomes: what classification and prediction have in common.

- `features`, `gathering`: feature sets, from arrays and from a cohort
- `kernels`, `ridge`, `krylov`: ridge regression, by eigendecomposition and for large cohorts
- `crossvalidation`: stacked models, in nested cross-validation
- `nulls`: permuted outcomes, and the test for confounding that remains
- `patterns`: Haufe's weights, by edge, region and network
- `linear`, `transfer`: the model that is fitted on everyone, and its use on other people
- `estimator`: the base of the scikit-learn estimators

Import every other name from this package.
"""

from bidsconn.stats.learning.crossvalidation import (
    Fold,
    HeldOut,
    Problem,
    cross_validate,
    held_out_baseline,
)
from bidsconn.stats.learning.features import FeatureSet
from bidsconn.stats.learning.gathering import (
    Recipe,
    blind_design,
    check_learnable,
    further_confounds,
    learning_design,
)
from bidsconn.stats.learning.kernels import linear_kernel
from bidsconn.stats.learning.linear import LinearModel
from bidsconn.stats.learning.nulls import Confounding, permuted_outcomes, remaining_confounding
from bidsconn.stats.learning.patterns import Patterns, haufe_weights
from bidsconn.stats.learning.ridge import eigh_single
from bidsconn.stats.learning.transfer import Applied, apply_stored, stored_model

__all__ = [
    "Applied",
    "Confounding",
    "FeatureSet",
    "Fold",
    "HeldOut",
    "LinearModel",
    "Patterns",
    "Problem",
    "Recipe",
    "apply_stored",
    "blind_design",
    "check_learnable",
    "cross_validate",
    "eigh_single",
    "further_confounds",
    "haufe_weights",
    "held_out_baseline",
    "learning_design",
    "linear_kernel",
    "permuted_outcomes",
    "remaining_confounding",
    "stored_model",
]
