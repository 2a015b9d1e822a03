"""Predicts each person's whole FC from their SC, and their whole SC from their FC."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``translation``."""

    trained: str | None = option(
        None, "an earlier run's output folder, whose model is applied to these people"
    )
    folds: int = option(5, "cross-validation folds", ge=2, le=20)
    permutations: int = option(999, "permutations of held-out participants", ge=19, le=100_000)
    matrices: bool | None = option(
        None,
        "write each person's predicted matrices (default: with trained, or if they are small)",
    )


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "translation",
        f"{__name__}.analysis:run",
        Options,
        apply=f"{__name__}.analysis:apply",
        topics={"function_from_structure", "structure_from_function"},
        needs={"fc", "sc"},
        min_participants=15,
        order=55,
        cost=1.5,
        title="Whole connectomes predicted across SC and FC",
        description="Each person's whole FC predicted from their SC, and SC from FC",
    )
