"""Graph theory: each person's topology at equal densities, and the cohort's modules and hubs."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``graph``."""

    measures: tuple[str, ...] = option(("fc", "sc"), "the matrices to take as graphs")
    densities: tuple[float, ...] = option(
        (0.1, 0.15, 0.2),
        "the proportional thresholds, as fractions of all pairs of regions; 1 is no threshold",
    )
    weighted: bool = option(False, "use the kept edges' weights, and not only which they are")
    rewirings: int | None = option(
        None,
        "random graphs with the same degrees, per person and density; "
        "by default 4,000 over the number of regions, from 5 to 40",
        ge=1,
        le=10_000,
    )
    control: bool = option(
        True, "count a difference only if it holds at equal strength of FC, or density of SC"
    )

    def __post_init__(self) -> None:
        if not self.measures:
            raise ValueError("name at least one of the measures")
        if not self.densities or not all(0 < density <= 1 for density in self.densities):
            raise ValueError("densities are shares above 0 and at most 1, such as 0.1 for 10%")


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "graph",
        f"{__name__}.analysis:run",
        Options,
        topics=(),
        cost=2.5,
        title="Graph theory",
        description="Graph metrics of FC and SC at equal densities, with modules and hubs",
    )
