"""Whether a regional result follows a gradient, or a map of the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bidsconn import Analysis, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``maps``."""

    files: tuple[Path, ...] = option(
        (), "your own maps: tables by region, NIfTI, CIFTI, or both hemispheres' GIFTI files"
    )
    features: tuple[str, ...] = option(
        (),
        "the regional results to compare: ANALYSIS.FEATURE, or ANALYSIS.TABLE.COLUMN; by default "
        "coupling.regional, and with files also the gradients",
    )
    permutations: int = option(9999, "draws of the spatial null", ge=19, le=1_000_000)


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "maps",
        f"{__name__}.analysis:run",
        Options,
        topics=(),
        within_person=("p", "comparisons_significant"),
        order=110,
        cost=0.05,
        title="Spatial correlation of brain maps",
        description="Whether regional results follow the gradients, or your own brain maps",
    )
