"""The main axes along which connectivity changes over the brain, in each person."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, hookimpl, option

# The gradients that are features, and that dispersion is measured in.
ORDINALS = ("first", "second", "third")


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``gradients``."""

    measure: str = option("fc", "the connectivity to embed: fc, sc or any measure")
    components: int = option(10, "gradients to compute and align", ge=1, le=100)
    control: bool = option(
        True, "require effects to hold when everyone's data quality is equalised"
    )


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "gradients",
        f"{__name__}.analysis:run",
        Options,
        topics=(),
        cost=0.3,
        title="Connectivity gradients",
        description="The main axes of connectivity in each person, aligned to one template",
    )
