"""Controls for what passes for a network's organisation: FC's strength, and SC's completeness.

Weaker FC has noisier edges, and so a more random graph (van den Heuvel et al. 2017). A covariate
does not remove that: the metrics follow mean FC in one way among people and in another under noise,
so adjusting for it makes differences where there were none. Here the data of everyone are instead
made as poor as those of the poorest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from bidsconn.base.edges import to_edges, to_matrix
from bidsconn.base.parallel import single_threaded

Degrade = Callable[[np.ndarray, np.random.Generator], np.ndarray]

POOREST = 0.1  # the quantile of people to whose level the others are brought
STRONGEST = 0.15  # the share of edges whose mean is a person's strength of FC
# The noise is that of so many independent volumes. Too much of it is safe, and too little is not.
VOLUMES = 60


@dataclass(frozen=True)
class Control:
    """A way to make people alike in one respect, by degrading those who have more of it.

    Attributes
    ----------
    condition, method : str
        What it brings about, and how, as parts of a sentence.
    level : callable
        How much of it one person's edges have.
    lower : callable
        ``(edges, share, rng) -> edges`` that have that share of their level.
    first : callable
        What is done to everyone's edges before either.
    """

    condition: str
    method: str
    level: Callable[[np.ndarray], float]
    lower: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
    first: Callable[[np.ndarray], np.ndarray] = np.asarray

    def matching(self, people: Iterable[np.ndarray]) -> Degrade:
        """Make the function that brings anyone's edges down to the level of the poorest.

        Parameters
        ----------
        people : iterable of arrays of shape (n_edges,)

        Returns
        -------
        callable
            ``(edges, rng) -> edges``.
        """
        levels = [level for level in map(self.level, map(self.first, people)) if level > 0]
        target = np.quantile(levels or [1], POOREST, method="higher")

        def degrade(edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            edges = self.first(edges)
            return self.lower(edges, target / max(self.level(edges), target), rng)

        return degrade


class Controlled(Mapping[str, np.ndarray]):
    """For `Feature.controls`: values by condition, each computed only if something reads it.

    Parameters
    ----------
    ways : mapping of str to callable
        For each condition, what gives its values. It takes no arguments.

    Examples
    --------
    >>> controls = Controlled({"at rest": lambda: np.zeros(2)})
    >>> list(controls), controls["at rest"]
    (['at rest'], array([0., 0.]))
    """

    def __init__(self, ways: Mapping[str, Callable[[], np.ndarray]]) -> None:
        self._ways = ways
        self._known: dict[str, np.ndarray] = {}

    def __getitem__(self, condition: str) -> np.ndarray:
        if condition not in self._known:
            with single_threaded():
                self._known[condition] = self._ways[condition]()
        return self._known[condition]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ways)

    def __len__(self) -> int:
        return len(self._ways)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the values, and not the cohort that they come from."""
        return dict, (dict(self),)


def controls_for(measure: str, modality: str) -> tuple[Control, ...]:
    """The controls of a measure. There are none for one of fMRI whose noise is not known.

    Parameters
    ----------
    measure : str
        Its own name, and not ``fc``.
    modality : str
        As `Cohort.modality` gives it.

    Returns
    -------
    tuple of Control
    """
    if modality != "fmri":
        return FOR_STRUCTURE
    return {
        "pearsoncorrelation": FOR_CORRELATIONS,
        "partialcorrelation": FOR_PARTIAL_CORRELATIONS,
    }.get(measure, ())


def without_global_signal(correlations: np.ndarray) -> np.ndarray:
    """Regress the mean of the regions' z-scored series out of their correlations.

    Parameters
    ----------
    correlations : array of shape (n_edges,)

    Returns
    -------
    array of shape (n_edges,)
    """
    matrix = to_matrix(correlations, 1)
    loadings = matrix.sum(axis=1)
    total = loadings.sum()
    # There is no such signal, it is all that a region has, or no series have these correlations.
    if (loadings**2 >= (1 - 1e-9) * total - 1e-9).any():
        return correlations
    loadings /= np.sqrt(total)
    scales = 1 / np.sqrt(1 - loadings**2)
    matrix -= loadings[:, None] * loadings
    matrix *= scales
    matrix *= scales[:, None]
    return to_edges(matrix)


def _strength(correlations: np.ndarray) -> float:
    count = ceil(STRONGEST * len(correlations))
    return np.partition(correlations, -count)[-count:].mean()


def _weakened(correlations: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """As if independent noise were added to each series, until it kept `share` of the variance."""
    noise = np.sqrt((1 - share**2) / VOLUMES)
    return share * correlations + rng.normal(0, noise, len(correlations))


def _thinned(edges: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    present = rng.permutation(np.flatnonzero(edges > 0))
    thinned = edges.copy()
    thinned[present[ceil(share * len(present) - 1e-6) :]] = 0
    return thinned


_EQUAL_STRENGTH = "at equal strength of FC"
_NOISE = (
    f"those above the {100 * POOREST:.0f}th percentile of strength (the mean of the strongest "
    f"{STRONGEST:.0%} of edges) were brought down to it by the noise of {VOLUMES} "
    "independent volumes"
)

# With too much noise, the second overshoots, so the truth lies between the two.
FOR_CORRELATIONS = (
    Control(
        "without the global signal",
        "the mean of the regions' z-scored series was regressed out",
        lambda edges: 1,
        lambda edges, share, rng: without_global_signal(edges),
    ),
    Control(
        _EQUAL_STRENGTH,
        f"after that regression, {_NOISE}",
        _strength,
        _weakened,
        without_global_signal,
    ),
)
FOR_PARTIAL_CORRELATIONS = (Control(_EQUAL_STRENGTH, _NOISE, _strength, _weakened),)
FOR_STRUCTURE = (
    Control(
        "at equal density of the unthresholded SC",
        f"those above the {100 * POOREST:.0f}th percentile of that density were brought down to it "
        "by removing edges at random",
        lambda edges: float(np.mean(edges > 0)),
        _thinned,
    ),
)
