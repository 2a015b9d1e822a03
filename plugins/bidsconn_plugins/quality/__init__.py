"""Head motion, and its trace in functional connectivity."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``quality``."""

    permutations: int = option(499, "permutations of participants", ge=19)


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "quality",
        f"{__name__}.analysis:run",
        Options,
        topics=(),
        cost=0.1,
        needs={"fc"},
        description="Head motion, its correlation with FC (QC-FC), and how that varies by distance",
        title="Head motion and FC",
    )
