"""A linear map from how a person departs from the mean in one modality to the same in the other.

It has two parts. A reduced-rank ridge regression finds patterns that span the connectome, and is
solved in few coordinates, as edges far outnumber people. It cannot learn from a few hundred people
that each edge goes with itself, so that is a second term, with one correlation for all edges.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bidsconn.stats import Design
from bidsconn.stats.blocks import blocks
from bidsconn_plugins.translation.baseline import Baseline
from bidsconn_plugins.translation.reduction import Data, Reduced, principal
from bidsconn_plugins.translation.scales import Connectomes, from_score

# In units of a person's mean squared departure. They are fixed: tuning them on a study's few people
# adds more noise than it removes.
PENALTY, DAMPING = 3.0, 1.0
PASSES = {"fc": 2, "sc": 1}  # of smoothing, by what is predicted
MOST_COMPONENTS, MOST_FACTOR_VALUES, INNER_FOLDS = 100, 2**26, 4
# A part that shows no skill keeps a trace of it, so that predictions can still be ranked.
LEAST_GAIN = 1e-3


@dataclass(frozen=True)
class Translator:
    """The fitted map. None of its arrays has a row for a person.

    Attributes
    ----------
    encoder, decoder : arrays of shape (n_components, n_inputs) and (n_components, n_outputs)
        The two factors of the regression's coefficients.
    slopes : array of shape (n_edges,)
        Of each edge on itself. It is empty if inputs and outputs are not the same edges.
    """

    encoder: np.ndarray
    decoder: np.ndarray
    slopes: np.ndarray

    def __call__(self, departures: np.ndarray) -> np.ndarray:
        """Predict (n_people, n_outputs) departures from the mean."""
        predicted = departures @ self.encoder.T @ self.decoder
        if self.slopes.size:
            for own, given in zip(predicted, departures, strict=True):
                own += self.slopes * given
        return predicted


@dataclass(frozen=True)
class Regression:
    """A problem of predicting `outputs` from `inputs`.

    Attributes
    ----------
    guide
        The outputs on another scale, on which people's lasting differences stand out more.
    passes
        How often predictions are smoothed over the training people who are alike in `guide`.
    is_edgewise
        Whether inputs and outputs are the same edges.
    """

    inputs: Data
    outputs: Data
    guide: Data
    passes: int = 1
    is_edgewise: bool = True

    @classmethod
    def both_ways(cls, sc: Connectomes, fc: Connectomes) -> dict[str, Regression]:
        """The problems of predicting ``fc`` and ``sc``, which share their reductions."""
        structure, function = Data(sc.inputs), Data(fc.inputs)
        return {
            "fc": cls(structure, Data(fc.scores), function, PASSES["fc"]),
            "sc": cls(function, Data(sc.scores), structure, PASSES["sc"]),
        }

    def fit(self, design: Design, train: np.ndarray, rng: np.random.Generator) -> Fit:
        """Fit the departures from a design's baseline, in the people in `train`."""
        sides = [data.reduced(train) for data in (self.inputs, self.outputs, self.guide)]
        baseline = Baseline(design, train, sides[1].coordinates)
        encoding, decoding, mean_square = self._components(sides, baseline)
        decoding *= self._gain(sides, design, train, rng)
        inputs, outputs = self.inputs.values, self.outputs.values
        of_inputs, of_outputs = baseline.coefficients(inputs), baseline.coefficients(outputs)
        width = inputs.shape[1]
        # The floor keeps an edge that hardly anyone has from getting a huge slope.
        floor = mean_square * len(train) / width / 2 + 1e-30
        encoder, decoder = (
            np.empty((len(encoding), a.shape[1]), a.dtype) for a in (inputs, outputs)
        )
        ratios = np.empty(width if self.is_edgewise else 0, inputs.dtype)
        products, squares = np.zeros(len(train)), 0.0
        for part in blocks(width, len(train), least=256) if self.is_edgewise else [slice(None)]:
            x = baseline.departures(inputs[:, part], train, of_inputs[:, part])
            y = baseline.departures(outputs[:, part], train, of_outputs[:, part])
            np.matmul(encoding, x, out=encoder[:, part])
            np.matmul(decoding, y, out=decoder[:, part])
            if self.is_edgewise:
                # Each edge's slope on itself, if all edges have one correlation across people.
                of_x, of_y = (np.einsum("ij,ij->j", side, side) for side in (x, y))
                ratios[part] = np.sqrt(of_x) * np.sqrt(of_y) / (of_x + floor)
                products += np.multiply(x, y, out=y) @ ratios[part]
                squares += float(ratios[part] ** 2 @ of_x)
        correlation = _shrunken_sum(products, design.families[train]) / (squares or np.inf)
        return Fit(
            Translator(encoder, decoder, ratios * correlation), baseline, of_inputs, of_outputs
        )

    def _components(
        self, sides: list[Reduced], baseline: Baseline
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The encoder and the decoder, as (n_components, n_train) weights of training people.

        The third is a person's mean squared departure in the inputs.
        """
        inputs, outputs, guide = (_Kernel(side, baseline) for side in sides)
        # The directions among people that stand out on either side.
        directions = principal(np.hstack([inputs.factor(), guide.factor()]))[1]
        most = min(MOST_COMPONENTS, MOST_FACTOR_VALUES // self.outputs.values.shape[1])
        kept = directions[:, -max(min(most, len(directions) // 2), 1) :].T
        smoothed = guide.times(kept, guide.shares**self.passes)
        # The outputs' largest modes, such as global FC, are mostly noise of the day.
        damped = outputs.times(smoothed, outputs.mean_square * outputs.inverse(DAMPING))
        return inputs.times(kept, inputs.inverse(PENALTY)), damped, inputs.mean_square

    def _gain(
        self, sides: list[Reduced], design: Design, train: np.ndarray, rng: np.random.Generator
    ) -> float:
        """The factor that fits the regression's predictions to people whom it has not seen."""
        inner, everyone = design.take(train), np.arange(design.n)
        products, squares = np.zeros(inner.n), 0.0
        for fitted, held in inner.folds(min(INNER_FOLDS, inner.families.max() + 1), rng):
            known, test = train[fitted], train[held]
            baseline = Baseline(design, known, sides[1].coordinates)
            encoding, decoding, _ = self._components(sides, baseline)
            x, y = (baseline.departures(side.coordinates, everyone) for side in sides[:2])
            predicted = x[test] @ (encoding @ x[known]).T @ (decoding @ y[known])
            products[held] = np.vecdot(predicted, y[test])
            squares += float(np.vdot(predicted, predicted))
        return max(_shrunken_sum(products, inner.families) / (squares or np.inf), LEAST_GAIN)


@dataclass(frozen=True)
class Fit:
    """A map between departures from a baseline, and that baseline's coefficients on both sides."""

    translator: Translator
    baseline: Baseline
    of_inputs: np.ndarray
    of_outputs: np.ndarray


class _Kernel:
    """The products of the training people's departures, by their eigenvalues and eigenvectors.

    The first eigenvalue stands for all directions beyond those. Where the coordinates leave some
    out it is the least of the others, so that no direction is penalised too little.
    """

    def __init__(self, side: Reduced, baseline: Baseline) -> None:
        departures = baseline.departures(side.coordinates, baseline.train)
        values, self._axes = principal(departures)
        self.mean_square = max(float(values.sum()) / len(departures) + side.rest, 1e-30)
        self._values = np.insert(values, 0, values[0] if side.rest else 0)
        # What a ridge regression keeps of each direction.
        self.shares = self._values * self.inverse(PENALTY)

    def inverse(self, penalty: float) -> np.ndarray:
        """The eigenvalues of the penalised kernel's inverse."""
        return 1 / (self._values + penalty * self.mean_square)

    def times(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The rows times the matrix that has these eigenvalues instead."""
        return values[0] * rows + rows @ self._axes * (values[1:] - values[0]) @ self._axes.T

    def factor(self) -> np.ndarray:
        """A root of the matrix of `shares`, less what all directions have."""
        return self._axes * np.sqrt(np.maximum(self.shares[1:] - self.shares[0], 0))


@dataclass(frozen=True)
class Fitted:
    """A model from one modality's edges to the other's, fitted on imaging alone.

    Attributes
    ----------
    translator : Translator
        The map between departures from the two means.
    input_mean, output_mean : arrays of shape (n_edges,)
        The training people's.
    moments : array of shape (2,)
        Their usual mean and spread of the output, which give predictions their units.
    """

    translator: Translator
    input_mean: np.ndarray
    output_mean: np.ndarray
    moments: np.ndarray

    @classmethod
    def of(
        cls,
        regression: Regression,
        moments: np.ndarray,
        design: Design,
        train: np.ndarray,
        rng: np.random.Generator,
    ) -> Fitted:
        """Fit on the people in `train`.

        Parameters
        ----------
        regression : Regression
        moments : array of shape (n_people, 2)
            Each person's mean and spread of the output.
        design : Design
            Only its families matter.
        train : array of int
        rng : numpy.random.Generator

        Returns
        -------
        Fitted
        """
        fit = regression.fit(Design(design.n, families=design.families), train, rng)
        return cls(fit.translator, fit.of_inputs[0], fit.of_outputs[0], moments[train].mean(axis=0))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Fitted:
        """The model whose `arrays` these are.

        Parameters
        ----------
        arrays : dict of str to array

        Returns
        -------
        Fitted
        """
        translator = Translator(arrays["encoder"], arrays["decoder"], arrays["slopes"])
        return cls(translator, arrays["input_mean"], arrays["output_mean"], arrays["moments"])

    def arrays(self) -> dict[str, np.ndarray]:
        """All that the model is, by name."""
        own = {key: values for key, values in vars(self).items() if key != "translator"}
        return vars(self.translator) | own

    def over(self, is_present: np.ndarray) -> Fitted:
        """The model of some edges. It takes the others to be as they usually are.

        Parameters
        ----------
        is_present : array of bool, of shape (n_edges,)

        Returns
        -------
        Fitted
        """
        if is_present.all():
            return self
        arrays = {key: a[..., is_present] for key, a in self.arrays().items() if key != "moments"}
        return self.from_arrays(arrays | {"moments": self.moments})

    def departures(self, inputs: np.ndarray) -> np.ndarray:
        """Predict departures from `output_mean`.

        Parameters
        ----------
        inputs : array of shape (n_people, n_edges)
            On the model's input scale.

        Returns
        -------
        array of shape (n_people, n_edges)
        """
        return self.translator(inputs - self.input_mean)

    def in_units(self, departures: np.ndarray, kind: str) -> np.ndarray:
        """The whole connectomes that have these departures, in the measure's own units.

        Parameters
        ----------
        departures : array of shape (n_people, n_edges)
        kind : str
            ``"sc"``, or the name of the FC measure.

        Returns
        -------
        array of shape (n_people, n_edges)
        """
        return from_score(self.output_mean + departures, *self.moments.tolist(), kind=kind)


def _shrunken_sum(products: np.ndarray, families: np.ndarray) -> float:
    """The sum of people's products, shrunk to 0 unless it is a standard error above that."""
    sums = np.bincount(np.unique(families, return_inverse=True)[1], products)
    total, variance = sums.sum(), len(sums) * sums.var()
    return float(total - variance / total) if total > np.sqrt(variance) else 0.0
