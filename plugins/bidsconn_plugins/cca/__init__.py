"""Finds groups of regions whose summed SC and FC vary together across people."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, UsageError, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of canonical correlation analysis."""

    pairs: int = option(3, "pairs of canonical variables", ge=1, le=20)
    bounds: tuple[float, ...] = option(
        (0.7, 0.5, 0.3), "bounds on the weights' L1 norm to choose from, as fractions of √regions"
    )
    folds: int = option(5, "cross-validation folds", ge=3, le=10)
    repeats: int | None = option(
        None,
        "repeats of the cross-validation; by default, enough for 150 held-out scores, up to 5",
        ge=1,
        le=100,
    )
    halves: int = option(25, "split-half samples, for the weights' stability", ge=1, le=1000)
    classical: bool = option(True, "also run classical CCA, where there are enough people")
    prevalence: float = option(
        0.5,
        "fraction of training participants who must have an edge of the consensus mask",
        ge=0,
        le=1,
    )
    density: float = option(0.3, "highest density of that mask", gt=0, le=1)
    permutations: int = option(199, "permutations of participants, at most", ge=19, le=100_000)

    def __post_init__(self) -> None:
        if not self.bounds or not all(0 < share <= 1 for share in self.bounds):
            raise UsageError("cca.bounds must be above 0 and at most 1", "Give one share or more.")


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "cca",
        f"{__name__}.analysis:run",
        Options,
        topics={"dependence"},
        needs={"fc", "sc"},
        min_participants=12,
        order=50,
        cost=0.4,
        title="Canonical correlation of SC and FC",
        description="Sparse and classical canonical correlation of regional SC and FC",
    )
