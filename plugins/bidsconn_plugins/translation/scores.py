"""How well predicted connectomes fit the measured ones, and whether they pick out their person."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bidsconn import ALPHA, Context, to_matrix
from bidsconn.stats import Design, PermutationTest, defined_mean, unit_centred
from bidsconn.stats.blocks import blocks

# Two people who are alike on both sides raise each other's score from their two folds. A sum over
# folds thus has twice the variance that it would have if the folds were independent.
FOLD_DEPENDENCE = np.sqrt(2)


@dataclass(frozen=True)
class Scores:
    """How well predicted departures from the mean fit the measured ones.

    Attributes
    ----------
    matches : array of shape (n_compared, n_people)
        The correlation of each column's measured departure with the predictions of all who are in
        their set; NaN past its size. A set is a fold, or in a large cohort a part of one.
    sets, places : arrays of shape (n_people,)
        Each person's set, by its first member, and the row that has their own prediction.
    regional : array of shape (3, n_people, n_regions)
        Over each region's edges: the sums of predicted × measured, predicted² and measured².
    n_folds : int
    """

    matches: np.ndarray
    sets: np.ndarray
    places: np.ndarray
    regional: np.ndarray
    n_folds: int

    @classmethod
    def empty(cls, sets: Sequence[np.ndarray], n_folds: int, n_edges: int = 0) -> Scores:
        """Scores that `add` fills in, for each of these sets. With `n_edges`, by region too."""
        n_people = sum(map(len, sets))
        firsts, places = np.empty((2, n_people), int)
        for people in sets:
            firsts[people], places[people] = people[0], np.arange(len(people))
        n_regions = n_edges and len(to_matrix(np.zeros(n_edges, bool)))
        matches = np.full((places.max() + 1, n_people), np.nan)
        return cls(matches, firsts, places, np.zeros((3, n_people, n_regions)), n_folds)

    def add(self, people: np.ndarray, predicted: np.ndarray, measured: np.ndarray) -> None:
        """Score one set's (n_people, n_edges) departures, which are overwritten."""
        for rows in (predicted, measured):
            _to_unit_centred(rows)
        self.matches[: len(people), people] = predicted @ measured.T
        if self.regional.size:
            for person, own, true in zip(people, predicted, measured, strict=True):
                products = own * true, own**2, true**2
                self.regional[:, person] = [to_matrix(edges).sum(axis=0) for edges in products]

    def placed(self, positions: np.ndarray, n_regions: int) -> Scores:
        """The same scores, with the regions at these positions among more."""
        regional = np.zeros((*self.regional.shape[:2], n_regions))
        regional[..., positions] = self.regional
        return replace(self, regional=regional)

    @property
    def demeaned_r(self) -> np.ndarray:
        """Each person's correlation of predicted with measured departures."""
        return self.matches[self.places, np.arange(len(self.places))]

    @property
    def own_ranks(self) -> np.ndarray:
        """Each person's `ranks` of their own prediction."""
        return self.ranks[self.places, np.arange(len(self.places))]

    @cached_property
    def ranks(self) -> np.ndarray:
        """The share of each column's other `matches` that are lower. Ties count half."""
        places = pd.DataFrame(self.matches).rank().to_numpy() - 1
        others = np.isfinite(self.matches).sum(axis=0) - 1
        return places / np.where(others > 0, others, np.nan)

    @property
    def rank(self) -> float:
        """The mean share of other people's predictions that fit someone worse than their own."""
        return float(defined_mean(self.own_ranks, 0))

    @property
    def top1(self) -> float:
        """The share of people whom their own prediction fits best."""
        return float(np.mean(self.own_ranks == 1))

    @property
    def top1_chance(self) -> float:
        """That share by chance."""
        return float(np.mean(1 / np.isfinite(self.matches).sum(axis=0)))

    def test(self, design: Design, permutations: int, context: Context) -> PermutationTest:
        """Test `rank` by exchanging predictions within sets and sites, with families whole."""
        sites = self.sets * len(design.site_names) + design.sites
        strata = Design(design.n, sites=sites, families=design.families)
        ranks, people = np.nan_to_num(self.ranks, nan=0.5), np.arange(design.n)
        orders = strata.permutations(permutations, context.rng("held-out people"))
        if (orders == people).all(axis=1).mean() > ALPHA:  # too few can move for it ever to pass
            return PermutationTest.untested(self.rank)
        draws = np.array([ranks[self.places[order], people].mean() for order in orders])
        # One fold is adjusted within itself. Both sides then lie in one subspace, which a
        # permutation leaves, so the draws vary too little.
        adjustment = np.sqrt((design.n - len(set(design.sites))) / design.dof)
        widening = FOLD_DEPENDENCE if self.n_folds > 1 else adjustment
        draws = draws.mean() + widening * (draws - draws.mean())
        return PermutationTest.of(np.r_[ranks[self.places, people].mean(), draws], tie=1e-9)

    def by_region(self, members: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """The demeaned r over the edges of each of some (n_sets, n_regions) sets, and its p."""
        products, predicted, measured = self.regional @ members.T
        sizes = np.sqrt(predicted.sum(axis=0) * measured.sum(axis=0))
        families = np.array([np.bincount(design.families, column) for column in products.T])
        count = families.shape[1]
        errors = FOLD_DEPENDENCE * families.std(axis=1) * count / np.sqrt(max(count - 1, 1))
        totals = np.where((sizes > 0) & (errors > 0), products.sum(axis=0), np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            return totals / sizes, stdtr(count - 1, -totals / errors)


def whole_correlations(
    departures: np.ndarray, mean: np.ndarray, measured: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each person's correlation of measured edges with predicted ones, and with the mean alone."""
    found, usual = np.empty((2, len(measured))), unit_centred(mean)
    for rows in blocks(*measured.shape):
        true = unit_centred(measured[rows])
        found[:, rows] = np.vecdot(unit_centred(mean + departures[rows]), true), true @ usual
    return found[0], found[1]


def _to_unit_centred(values: np.ndarray) -> None:
    """Rows that are constant become 0."""
    for rows in blocks(*values.shape):
        unit = unit_centred(values[rows])
        unit[np.isnan(unit[:, 0])] = 0
        values[rows] = unit
