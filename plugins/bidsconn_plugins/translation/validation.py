"""Cross-validated translation between SC and FC, its scores and their tests."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from bidsconn import Context, Skip, as_edges
from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.blocks import allocate, blocks, map_rows
from bidsconn.stats.matching import influential, sampled, with_squares_of
from bidsconn_plugins.translation.baseline import Baseline
from bidsconn_plugins.translation.reduction import is_large
from bidsconn_plugins.translation.regression import Fitted, Regression
from bidsconn_plugins.translation.scales import PEARSON, SC, Connectomes
from bidsconn_plugins.translation.scores import Scores, whole_correlations

LEAST_DOF, LEAST_IN_FOLD = 8, 3
# In a large cohort, a prediction is compared with those of about so many people.
SET_SIZE = 200


@dataclass(frozen=True)
class Translation:
    """One modality predicted from the other, in people whom the model had not seen.

    Attributes
    ----------
    r, r_mean : arrays of shape (n_people,)
        The correlation of measured edges with those, and with the training people's mean.
    adjusted : Scores
        With sites and covariates regressed out of both modalities.
    unadjusted, covariates : Scores
        Of imaging alone, and of sites and covariates alone. The latter is None without any.
    test : PermutationTest
        Of the adjusted rank.
    predicted : array of shape (n_people, n_edges)
        From imaging alone, in the measure's own units.
    """

    r: np.ndarray
    r_mean: np.ndarray
    adjusted: Scores
    unadjusted: Scores
    covariates: Scores | None
    test: PermutationTest
    predicted: np.ndarray


def translate(
    sc: ArrayLike,
    fc: ArrayLike,
    *,
    design: Design | None = None,
    fc_measure: str = PEARSON,
    folds: int = 5,
    permutations: int = 999,
    context: Context | None = None,
) -> dict[str, tuple[Translation, Fitted]]:
    """Predict each held-out person's FC from their SC, and their SC from their FC.

    Parameters
    ----------
    sc, fc : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
    design : Design, optional
        The covariates, sites and families.
    fc_measure : str
        What `fc` holds, which decides its transforms.
    folds : int
        Fewer are used if they would hold under three people.
    permutations : int
    context : Context, optional
        The seed and the workers.

    Returns
    -------
    dict
        For ``fc`` and for ``sc``: its held-out `Translation`, and a model `Fitted` on everyone.
        The test does not rule out regions' sizes: gate it by `bidsconn.stats.wiring.wiring_test`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sc = rng.lognormal(size=(30, 190))
    >>> fc = np.tanh(0.05 * np.log(sc) + 0.1 * rng.normal(size=sc.shape))
    >>> held_out, model = translate(sc, fc)["fc"]
    >>> held_out.adjusted.rank > 0.9, held_out.test.p
    (True, 0.001)
    """
    structure, context = as_edges(sc), context or Context()
    function, design = as_edges(fc, like=structure), design or Design(len(structure))
    if design.dof < LEAST_DOF:
        cause = f"{design.n} people are too few beside their sites and covariates"
        raise Skip(cause, "Adjust for less, with --covariates or --site-column.")
    sides = {"sc": Connectomes.of(structure, SC, context)}
    sides["fc"] = Connectomes.of(function, fc_measure, context)
    problems = Regression.both_ways(sides["sc"], sides["fc"])
    for name, problem in problems.items():
        values = problem.outputs.values
        if all(np.allclose(values[rows], values[0], 0, 1e-5) for rows in blocks(*values.shape)):
            raise Skip(f"everyone has the same pattern of {name.upper()}")
    design = _with_curves(design, sides["sc"])
    splits = design.folds(min(folds, design.n // LEAST_IN_FOLD), context.rng("folds"))

    def run(name: str) -> tuple[Translation, Fitted]:
        problem, target, everyone = problems[name], sides[name], np.arange(design.n)
        held_out = _cross_validate(problem, target, design, splits, permutations, context)
        return held_out, Fitted.of(problem, target.moments, design, everyone, context.rng("model"))

    return {name: run(name) for name in problems}


def _cross_validate(
    problem: Regression,
    target: Connectomes,
    design: Design,
    splits: list[tuple[np.ndarray, np.ndarray]],
    permutations: int,
    context: Context,
) -> Translation:
    shape, is_adjusted = target.scores.shape, design.dof < design.n - 1
    predicted, (r, r_mean) = allocate(shape, np.float32), np.empty((2, design.n))
    by_fold = [_sets(design, test, context) for _, test in splits]
    sets = [people for own in by_fold for people in own]
    unadjusted = Scores.empty(sets, len(splits), 0 if is_adjusted else shape[1])
    adjusted, covariates = (Scores.empty(sets, len(splits), n_edges) for n_edges in (shape[1], 0))
    inputs = problem.inputs.values
    for fold, (train, _) in enumerate(context.track(splits, "translation: folds")):
        model = Fitted.of(problem, target.moments, design, train, context.rng("gain", fold))
        fit = problem.fit(design, train, context.rng("gain", fold)) if is_adjusted else None
        for test in by_fold[fold]:
            departures, measured = model.departures(inputs[test]), target.scores[test]
            r[test], r_mean[test] = whole_correlations(departures, model.output_mean, measured)
            for rows in blocks(*departures.shape):
                predicted[test[rows]] = model.in_units(departures[rows], target.kind)
            measured -= model.output_mean
            unadjusted.add(test, departures, measured)
            if fit:
                expected = fit.baseline.fitted(fit.of_outputs, test)
                expected -= model.output_mean
                covariates.add(test, expected, measured)
                departures = fit.translator(fit.baseline.departures(inputs, test, fit.of_inputs))
                measured = fit.baseline.departures(target.scores, test, fit.of_outputs)
                adjusted.add(test, departures, measured)
    scores = adjusted if is_adjusted else unadjusted
    test_of_rank = scores.test(design, permutations, context)
    return Translation(
        r, r_mean, scores, unadjusted, covariates if is_adjusted else None, test_of_rank, predicted
    )


def evaluate(
    model: Fitted,
    source: Connectomes,
    target: Connectomes,
    design: Design,
    permutations: int,
    context: Context,
) -> Translation:
    """Score a model in another study, which is one fold.

    Departures are from that study's own mean, as what sets a new scanner apart is no one's own.
    """
    measured, everyone = target.scores, np.arange(design.n)
    departures = map_rows(model.departures, source.inputs, least=SET_SIZE)
    r, r_mean = whole_correlations(departures, model.output_mean, measured)
    design = _with_curves(design, source)
    sets = _sets(design, everyone, context)
    unadjusted, adjusted = Scores.empty(sets, 1), Scores.empty(sets, 1, measured.shape[1])
    for scores, terms in ((unadjusted, Design(design.n)), (adjusted, design)):
        baseline = Baseline(terms, everyone)
        sides = [(values, baseline.coefficients(values)) for values in (departures, measured)]
        for people in sets:
            scores.add(people, *(baseline.departures(one, people, fit) for one, fit in sides))
    test = adjusted.test(design, permutations, context)
    predicted = map_rows(lambda rows: model.in_units(rows, target.kind), departures)
    return Translation(r, r_mean, adjusted, unadjusted, None, test, predicted)


def _sets(design: Design, fold: np.ndarray, context: Context) -> list[np.ndarray]:
    """The people of a fold whose predictions are compared with each other. Families stay whole."""
    own = design.take(fold)
    count = min(ceil(len(fold) / SET_SIZE), own.families.max() + 1) if is_large(design.n) else 1
    return [fold[held] for _, held in own.folds(count, context.rng("sets", fold[0]))]


def _with_curves(design: Design, guide: Connectomes) -> Design:
    """Also adjust for the squares of the covariates that matter, if there is room."""
    curved = with_squares_of(design, influential(design, sampled(guide.scores).astype(float)))
    return curved if curved.dof >= 2 * LEAST_DOF else design
