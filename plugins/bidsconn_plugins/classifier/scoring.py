"""How well scores separate two groups. Scores and labels have the shape (people, columns)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.ranks import rank
from bidsconn_plugins.classifier.stepwise import Z_SIGNIFICANT


@dataclass(frozen=True)
class Estimate(PermutationTest):
    """A figure's test against the relabellings, if any, with its 95% interval.

    `size` is the number of independent trials that would make a proportion as precise.
    """

    size: float

    @classmethod
    def sized(cls, values: np.ndarray, size: float) -> Estimate:
        """From the observed value followed by its draws.

        Cross-validated predictions depend on each other, so they vary more than their number
        suggests. Where the draws show that, they set the size.
        """
        test = PermutationTest.of(values)
        if len(test.draws) and (variance := float(test.draws.var())) > 0:
            size = min(size, 0.25 / variance)
        return cls(test.value, test.draws, test.p, size)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's score interval."""
        pull = Z_SIGNIFICANT**2 / self.size
        centre = (self.value + pull / 2) / (1 + pull)
        half = float(np.sqrt(pull * self.value * (1 - self.value) + pull**2 / 4)) / (1 + pull)
        return max(centre - half, 0), min(centre + half, 1)


def auc(scores: np.ndarray, labels: np.ndarray, sites: np.ndarray | None = None) -> np.ndarray:
    """The share of pairs from different groups, and one site, that are in the right order.

    Ties count half. It is NaN where there is no such pair.
    """
    codes = np.zeros(len(scores), int) if sites is None else sites
    wins, pairs = np.zeros((2, scores.shape[1]))
    for site in np.unique(codes):
        here = labels[codes == site]
        cases = here.sum(axis=0)
        wins += (rank(scores[codes == site], axis=0) * here).sum(axis=0) - cases * (cases + 1) / 2
        pairs += cases * (len(here) - cases)
    return wins / np.where(pairs > 0, pairs, np.nan)


def auc_estimate(
    scores: np.ndarray, labels: np.ndarray, design: Design, *, within_sites: bool = False
) -> Estimate:
    """`auc` with its interval. The size follows from its variance at chance, family by family."""
    sites = design.sites if within_sites else np.zeros(design.n, int)
    people, cases = np.bincount(sites), np.bincount(sites, labels[:, 0])
    pairs = cases * (people - cases)
    size = 3 * pairs.sum() ** 2 / (pairs * (people + 1)).sum()
    return Estimate.sized(auc(scores, labels, sites), size * (design.families.max() + 1) / design.n)


def rates(scores: np.ndarray, labels: np.ndarray, design: Design) -> dict[str, Estimate]:
    """Accuracy, TPR and TNR when a positive score is called a case."""
    correct = (scores > 0) == labels
    among = {"accuracy": np.ones_like(labels), "tpr": labels, "tnr": ~labels}
    return {
        name: Estimate.sized(
            (correct & counted).sum(axis=0) / np.maximum(counted.sum(axis=0), 1),
            len(np.unique(design.families[counted[:, 0]])),
        )
        for name, counted in among.items()
    }


def merits(scores: np.ndarray, labels: np.ndarray, design: Design) -> dict[str, Estimate]:
    """Every figure of one model."""
    overall = within = auc_estimate(scores, labels, design)
    if len(design.site_names) > 1:
        within = auc_estimate(scores, labels, design, within_sites=True)
    return {"auc": overall, "auc_within_site": within, **rates(scores, labels, design)}


def roc(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates of one column, as the threshold falls."""
    levels = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.r_[0, np.bincount(levels, side).cumsum()] for side in (~labels, labels))
    return false / false[-1], true / true[-1]
