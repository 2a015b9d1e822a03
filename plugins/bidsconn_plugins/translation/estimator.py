"""Translation as a scikit-learn estimator. The command line never imports this module."""

from __future__ import annotations

from math import isqrt
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsconn import Context, as_edges
from bidsconn.stats import Design
from bidsconn_plugins.translation.reduction import Data
from bidsconn_plugins.translation.regression import Fitted, Regression
from bidsconn_plugins.translation.scales import PEARSON, SC, Connectomes

_PLAIN = "plain"


class ConnectomeTranslator(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Predicts people's FC from their SC, or their SC from their FC.

    ``X`` and ``y`` are (n_people, n_regions, n_regions) or (n_people, n_edges), in their measures'
    own units, and predictions are edges in those of ``y``. Any other columns, such as regional
    features, are not transformed and get the reduced-rank ridge regression alone. Columns are taken
    for edges if both sides have as many as the edges of some atlas: 6, 10, 15, 21 and so on.

    Parameters
    ----------
    target : {"fc", "sc"}
        What ``y`` is.
    fc_measure : str
        What the FC is, which decides its transforms.
    random_state : int
        The seed of the folds in which the predictions' scale is fitted.

    Attributes
    ----------
    model_ : Fitted
        The model, as the analysis stores it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sc = rng.lognormal(size=(30, 190))
    >>> fc = np.tanh(0.1 * np.log(sc))
    >>> ConnectomeTranslator("fc").fit(sc[:25], fc[:25]).score(sc[25:], fc[25:]) > 0.5
    True
    """

    def __init__(
        self, target: Literal["fc", "sc"] = "fc", fc_measure: str = PEARSON, random_state: int = 0
    ) -> None:
        self.target = target
        self.fc_measure = fc_measure
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model on people who have both.

        Parameters
        ----------
        X, y : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_columns)

        Returns
        -------
        ConnectomeTranslator
        """
        if self.target not in ("fc", "sc"):
            raise ValueError(f"target must be 'fc' or 'sc', not {self.target!r}")
        checks = {"dtype": float, "multi_output": True, "y_numeric": True, "ensure_min_samples": 4}
        inputs, outputs = validate_data(self, _rows(X), _rows(y), **checks)
        self._shape, n_people = outputs.shape[1:], len(inputs)
        outputs, context = outputs.reshape(n_people, -1).astype(float), Context(self.random_state)
        if _are_edges(inputs) and outputs.shape == inputs.shape:
            sc, fc = (inputs, outputs) if self.target == "fc" else (outputs, inputs)
            sides = {"sc": Connectomes.of(sc, SC, context)}
            sides["fc"] = Connectomes.of(fc, self.fc_measure, context)
            problem, moments = (
                Regression.both_ways(**sides)[self.target],
                sides[self.target].moments,
            )
            self._kinds = sides["fc" if self.target == "sc" else "sc"].kind, sides[self.target].kind
        else:
            targets = Data(outputs)
            problem = Regression(Data(inputs), targets, targets, is_edgewise=False)
            moments, self._kinds = np.tile([0.0, 1.0], (n_people, 1)), (_PLAIN, _PLAIN)
        everyone = np.arange(n_people)
        self.model_ = Fitted.of(problem, moments, Design(n_people), everyone, context.rng("model"))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict other people's connectomes.

        Parameters
        ----------
        X : array of shape (n_people, n_regions, n_regions) or (n_people, n_columns)

        Returns
        -------
        array of shape (n_people, n_edges)
        """
        check_is_fitted(self)
        inputs, (source, target) = (
            validate_data(self, _rows(X), dtype=float, reset=False),
            self._kinds,
        )
        if source != _PLAIN:
            inputs = Connectomes.of(inputs, source, Context()).inputs
        predicted = self.model_.in_units(self.model_.departures(inputs), target)
        return predicted.astype(float).reshape(len(inputs), *self._shape)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The R² across people, averaged over the edges.

        Parameters
        ----------
        X, y : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_columns)
        sample_weight : array of shape (n_people,), optional

        Returns
        -------
        float
        """
        return float(super().score(X, _rows(y), sample_weight))


def _rows(values: ArrayLike) -> ArrayLike:
    """Matrices as edges. Anything else is left for scikit-learn to check."""
    is_stack = getattr(values, "ndim", 0) == 3
    is_list = isinstance(values, list | tuple) and len(values) and np.ndim(values[0]) == 2
    return as_edges(values) if is_stack or is_list else values


def _are_edges(values: np.ndarray) -> bool:
    """Whether the columns could be the edges of four regions or more."""
    width = values.shape[1]
    return width >= 6 and isqrt(1 + 8 * width) ** 2 == 1 + 8 * width
