"""The measures as scikit-learn transformers, from each person's series to their network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from bidsconn import Cohort, DataError, Regions, edge_indices
from bidsconn_plugins.deconvolution import DeconvolvedOptions, FeiziOptions, TemplatesOptions


class _MeasureTransformer(TransformerMixin, BaseEstimator):
    """Each person is treated alone, so nothing is learnt in `fit` and nothing can leak."""

    measure: ClassVar[str]
    regions: Regions | None
    vectorize: bool

    def fit(self, X: Sequence[Any], y: Any = None) -> Self:
        """Note the regions. `X` holds, per person, a (volumes, regions) array or a list of runs."""
        self.regions_ = self._cohort(X, self.regions).regions
        return self

    def transform(self, X: Sequence[Any]) -> np.ndarray:
        """Give (people, edges), or (people, regions, regions) if `vectorize` is off."""
        cohort = self._cohort(X, getattr(self, "regions_", self.regions))
        options = self.get_params()
        del options["regions"], options["vectorize"]
        networks = cohort.matrices(self.measure, **options)
        return np.array(networks.edges if self.vectorize else list(networks))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each edge by its two regions."""
        names, pairs = self.regions_.names, zip(*edge_indices(len(self.regions_)), strict=True)
        return np.array([f"{names[first]}--{names[second]}" for first, second in pairs], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    @staticmethod
    def _cohort(series: Sequence[Any], regions: Regions | None) -> Cohort:
        people = list(series)
        # Each row is transformed alone, and a resampled cohort holds people twice.
        accept = ("duplicates", "region-order")
        cohort = Cohort.from_arrays(people, regions=regions, accept=accept, nprocs=1)
        cohort = cohort.having("series")
        run = people[0][0] if isinstance(people[0], list | tuple) else people[0]
        if len(cohort) < len(people) or len(cohort.regions) < np.shape(run)[-1]:
            raise DataError(
                "someone has no series, or a region that is constant or has missing values",
                "Drop those people or regions: every row must have the same edges.",
            )
        return cohort


class Deconvolved(_MeasureTransformer):
    """The measure ``deconvolved``. Its prior needs `regions` with coordinates or hemispheres."""

    measure = "deconvolved"

    def __init__(
        self,
        regions: Regions | None = None,
        *,
        vectorize: bool = True,
        prior: bool = DeconvolvedOptions.prior,
    ) -> None:
        self.regions, self.vectorize, self.prior = regions, vectorize, prior


class SpectralTemplates(_MeasureTransformer):
    """The measure ``templates``, with its options."""

    measure = "templates"

    def __init__(
        self,
        regions: Regions | None = None,
        *,
        vectorize: bool = True,
        across: float = TemplatesOptions.across,
        weights: str | None = TemplatesOptions.weights,
        epsilon: float | None = TemplatesOptions.epsilon,
        slack: float | None = TemplatesOptions.slack,
        scale: str = TemplatesOptions.scale,
        criterion: str = TemplatesOptions.criterion,
        distance: str = TemplatesOptions.distance,
        solver: str = TemplatesOptions.solver,
        threshold: bool = TemplatesOptions.threshold,
    ) -> None:
        self.regions, self.vectorize, self.across, self.weights = (
            regions,
            vectorize,
            across,
            weights,
        )
        self.epsilon, self.slack, self.scale, self.criterion = epsilon, slack, scale, criterion
        self.distance, self.solver, self.threshold = distance, solver, threshold


class Feizi(_MeasureTransformer):
    """The measure ``feizi``."""

    measure = "feizi"

    def __init__(
        self,
        regions: Regions | None = None,
        *,
        vectorize: bool = True,
        beta: float = FeiziOptions.beta,
    ) -> None:
        self.regions, self.vectorize, self.beta = regions, vectorize, beta
