"""The tests within people: the best predictor against spatial surrogates, and each two of them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bidsconn import Regions, to_edges, to_matrix
from bidsconn.stats import PermutationTest, fdr, unit_length
from bidsconn.stats.geometry import Geometry
from bidsconn.stats.spatial import (
    MARGIN,
    PEOPLE_TO_AVERAGE,
    chance_shifts,
    most_cautious,
    rests_on_hubs,
)
from bidsconn_plugins.communication.measures import Network
from bidsconn_plugins.communication.regression import Predictors


class Comparison(NamedTuple):
    """Two predictors: the `better` one's mean lead in R², and the share of people who show it."""

    better: str
    worse: str
    lead: float
    share: float
    p: float
    q: float


class TemplateTests(NamedTuple):
    """Tests on the cohort's mean matrices, its template.

    Attributes
    ----------
    best
        The largest R² of mean FC with a mean predictor from SC.
    rests_on_hubs
        Whether that is significant, but not once each region keeps its level.
    comparisons
        Every two predictors, baselines included.
    """

    best: PermutationTest
    rests_on_hubs: bool
    comparisons: list[Comparison]


def template_tests(
    means: np.ndarray,
    mean_sc: np.ndarray,
    r2: Mapping[str, np.ndarray],
    predictors: Predictors,
    regions: Regions,
    families: np.ndarray,
    permutations: int,
    rng: np.random.Generator,
) -> TemplateTests:
    """Test the predictors against chance, and against each other.

    `means` has the centred mean edges of every predictor, and then of FC. `r2` has each person's
    score by predictor. Without geometry nothing has a p-value.
    """
    units = unit_length(means, undefined="zero")
    patterns, fc = units[:-1], units[-1]
    observed = patterns @ fc
    structural = slice(len(predictors.structural))
    geometry = Geometry.of(regions)
    if geometry is None:
        best = PermutationTest.untested(float((observed[structural] ** 2).max()))
        return TemplateTests(best, False, _compare(r2, None, families, rng))

    # Routes and walks favour central regions in any graph, so the null keeps in place what each
    # predictor would be if SC followed distance alone.
    by_distance = Network(to_matrix(np.maximum(geometry.trend(mean_sc), 0)))
    controls = [to_edges(predictors.compute(name, by_distance)) for name in predictors.structural]

    def draw(hubs: bool, some: slice = slice(None)) -> np.ndarray:
        """|r| of some predictors with FC, as (n_nulls, 1 + n_draws, n_predictors)."""
        shifts = chance_shifts(
            patterns[some], fc, geometry, permutations, rng, controls=controls, hubs=hubs
        )
        return np.abs(observed[some] + shifts)

    def test_best(nulls: np.ndarray) -> PermutationTest:
        """The max-statistic test: the best predictor is chosen anew in every draw."""
        largest = nulls[..., structural].max(axis=2)
        return most_cautious(largest**2, 2 * largest[0, 0] * MARGIN)

    nulls = draw(hubs=len(families) < PEOPLE_TO_AVERAGE)
    best = test_best(nulls)
    comparisons = _compare(r2, nulls, families, rng)
    on_hubs = rests_on_hubs(best, lambda: test_best(draw(hubs=True, some=structural)))
    return TemplateTests(best, on_hubs, comparisons)


def _compare(
    r2: Mapping[str, np.ndarray],
    nulls: np.ndarray | None,
    families: np.ndarray,
    rng: np.random.Generator,
) -> list[Comparison]:
    """Compare every two predictors, two-sided.

    People share most of their SC and FC, so all of them repeat a lead that is due to chance or to
    distance. A lead must therefore hold both in a sign-flip test across families and against the
    spatial surrogates.
    """
    names = list(r2)
    scores = np.transpose(list(r2.values()))
    ranked = np.argsort(-scores.mean(axis=0), kind="stable")
    better, worse = np.transpose(list(combinations(ranked, 2)))
    leads = scores[:, better] - scores[:, worse]
    p = np.full(len(better), np.nan)
    if nulls is not None:
        n_draws = nulls.shape[1] - 1
        signs = rng.choice([-1, 1], (n_draws, families.max() + 1))[:, families]
        unflipped_first = np.vstack([np.ones(len(leads)), signs])
        tests = [PermutationTest.of(unflipped_first @ leads, 1e-12)]
        tests += [PermutationTest.of(r[:, better] - r[:, worse], MARGIN) for r in nulls]
        p = np.minimum(2 * np.max([test.p for test in tests], axis=0), 1)
    rows = zip(better, worse, leads.mean(axis=0), (leads > 0).mean(axis=0), p, fdr(p), strict=True)
    return [Comparison(names[first], names[second], *rest) for first, second, *rest in rows]
