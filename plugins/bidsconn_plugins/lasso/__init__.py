"""Predicts each region's series from the others', with and without the help of SC."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, UsageError, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of the lasso analysis."""

    per_person: bool = option(False, "fit each person alone, and test on their last volumes")
    test_share: float = option(
        0.25, "fraction of participants, or of volumes, held out", gt=0, lt=1
    )
    folds: int = option(5, "inner folds that choose each penalty", ge=2, le=20)
    prevalence: float = option(
        0.5,
        "fraction of training participants who must have an edge of the consensus mask",
        ge=0,
        le=1,
    )
    density: float = option(0.3, "highest density of that mask", gt=0, le=1)
    delta: float = option(
        0.1, "fraction of a region's strongest structural edges that r2_reduced uses", gt=0, le=1
    )
    deltas: tuple[float, ...] = option((0.25, 0.5), "further fractions for the reduced lasso")
    floors: tuple[float, ...] = option(
        (0.05, 0.1, 0.2, 0.5), "floors t on the adaptive lasso's weights, to choose from"
    )
    permutations: int = option(499, "spatial surrogates of SC, at most", ge=19, le=100_000)
    test_regions: int = option(
        100, "largest number of regions, drawn at random, that the tests use", ge=1
    )

    def __post_init__(self) -> None:
        for name in ("deltas", "floors"):
            if not all(0 < share <= 1 for share in getattr(self, name)):
                raise UsageError(f"lasso.{name} must be above 0 and at most 1", "Give shares.")
        if not self.floors:
            raise UsageError("lasso.floors is empty", "Give at least one floor.")

    @property
    def all_deltas(self) -> list[float]:
        """The share of every reduced lasso, in rising order."""
        return sorted({self.delta, *self.deltas})


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "lasso",
        f"{__name__}.analysis:run",
        Options,
        topics={"function_from_structure"},
        needs={"fc", "sc"},
        within_person=("gain_over_*_p",),
        order=30,
        cost=0.7,
        title="Regional activity predicted from structural neighbours",
        description="Predicts each region's series from structural and from other regions",
    )
