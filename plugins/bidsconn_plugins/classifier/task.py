"""What is to be fitted, and what comes of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from bidsconn.stats import Design

Split = tuple[np.ndarray, np.ndarray]
MODEL, UNADJUSTED = "model", "unadjusted"
MANY_PEOPLE = 1000  # from here on, a fold's work is that of its kernels' eigendecompositions


@dataclass(frozen=True)
class Features:
    """A feature set for ridge regression.

    Attributes
    ----------
    kind
        ``"edge"`` or ``"regional"`` if its columns can be traced to regions.
    build
        From the positions of the training people to everyone's (people, features) values.
    kernel
        Their `linear_kernel`, where the values do not depend on who is trained on.
    """

    kind: str
    build: Callable[[np.ndarray], np.ndarray]
    kernel: np.ndarray | None = None


@dataclass(frozen=True)
class Stepwise:
    """Values for forward selection of `count`; if `screened`, among the significant ones."""

    values: np.ndarray
    count: int
    screened: bool = False


@dataclass(frozen=True)
class Task:
    """What to fit. The first column of `labels` is the observed one.

    The model stacks the feature sets in `stacked`. Those, `others` and `stepwise` are also each
    scored alone. With `unadjusted`, the model is also fitted with no regard to the covariates.
    """

    design: Design
    labels: np.ndarray
    n_regions: int
    stacked: Mapping[str, Features]
    others: Mapping[str, Features] = field(default_factory=dict)
    stepwise: Mapping[str, Stepwise] = field(default_factory=dict)
    combat: bool = False
    unadjusted: bool = False


@dataclass(frozen=True)
class Fit:
    """What came of one split. All but `scores` are for the observed labels.

    Attributes
    ----------
    scores
        By model, of shape (test people, label columns). 0 is what site and covariates predict.
    shares
        The weight of each stacked feature set in the model.
    contributions
        Each region's part in the sum of score times residual label over the test people.
    chosen
        By stepwise model, the positions of the features that it kept.
    """

    test: np.ndarray
    scores: dict[str, np.ndarray]
    shares: np.ndarray
    contributions: np.ndarray
    chosen: dict[str, np.ndarray]
