"""Large cohorts in subsamples, for tests that compare every person with every other.

People are compared and permuted only within their subsample, and the statistics are pooled. Such a
test is as exact as before, and its time and memory grow in proportion to the people.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bidsconn.stats.design import Design

# The least size of a subsample. A cohort of under twice as many people stays whole.
SUBSAMPLE = 1000


def subsamples(design: Design, rng: np.random.Generator) -> list[np.ndarray]:
    """Divide people at random, keeping families whole and sites together as far as they fit.

    Parameters
    ----------
    design : Design
    rng : numpy.random.Generator

    Returns
    -------
    list of arrays of int
        The positions of each subsample's people, in rising order.

    Examples
    --------
    >>> [len(people) for people in subsamples(Design(2500), np.random.default_rng(0))]
    [1250, 1250]
    """
    sizes = np.bincount(design.families)
    homes = np.empty(len(sizes), int)
    homes[design.families] = design.sites
    order = np.lexsort((rng.random(len(sizes)), homes))
    places = np.empty(len(sizes), int)
    places[order] = np.cumsum(sizes[order]) - 1
    parts = places[design.families] * max(1, design.n // SUBSAMPLE) // design.n
    return [np.flatnonzero(parts == part) for part in np.unique(parts)]


def stacked(designs: Sequence[Design]) -> Design:
    """The exchangeability blocks of several subsamples, one after another.

    Parameters
    ----------
    designs : sequence of Design

    Returns
    -------
    Design
        Its permutations move no one out of their subsample. It has no covariates.
    """
    starts = np.cumsum([0, *(design.n for design in designs)])
    shifted = [
        np.c_[one.sites, one.families] + at for one, at in zip(designs, starts, strict=False)
    ]
    sites, families = np.vstack(shifted).T
    return Design(len(sites), sites=sites, families=families)


def describe_subsamples(n_people: int, what: str) -> str:
    """Word the subsamples for a methods paragraph.

    Parameters
    ----------
    n_people : int
    what : str
        The start of the sentence, such as "Regions were tested".

    Returns
    -------
    str
        "" for a cohort that stays whole.
    """
    if n_people < 2 * SUBSAMPLE:
        return ""
    return (
        f"{what} within {n_people // SUBSAMPLE} random subsamples of participants, each adjusted "
        "and permuted on its own, and the statistics were pooled."
    )
