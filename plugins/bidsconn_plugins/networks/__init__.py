"""Each person's connectivity within and between networks, segregation, and coupling by network."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``networks``."""

    measures: tuple[str, ...] = option(("fc", "sc"), "the matrices to average over networks")
    control: bool = option(
        True,
        "count a difference in segregation only if it holds in equally weak FC, or sparse SC",
    )

    def __post_init__(self) -> None:
        if not self.measures:
            raise ValueError("name at least one of the measures")


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "networks",
        f"{__name__}.analysis:run",
        Options,
        topics=(),
        cost=0.1,
        title="Connectivity within and between networks",
        description="FC and SC within and between networks, segregation, and coupling by network",
    )
