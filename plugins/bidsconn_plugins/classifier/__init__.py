"""Tells two groups apart from imaging, beside what chance, site and covariates give."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, UsageError, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``classifier``."""

    measure: str = option(
        "deconvolved", "the network whose edges, graph metrics and graph frequencies are features"
    )
    model: tuple[str, ...] = option(
        ("tangent", "fc", "amplitude", "edges"),
        "the feature sets that the model stacks: tangent, amplitude, edges, frequency, "
        "any measure, or ANALYSIS.FEATURE",
    )
    comparisons: bool = option(
        True,
        "also fit graph frequencies, the graph-metric models and the model without covariates, "
        "and leave each site out",
    )
    permutations: int = option(999, "relabellings, for each of which all is refitted", ge=19)
    folds: int | None = option(None, "folds (default: 10, or 5 for large data)", ge=2)
    repeats: int | None = option(
        None, "repeats of the cross-validation (default: 3, down to 1 for large data)", ge=1
    )
    combat: bool = option(False, "harmonise sites by ComBat, fitted in each training fold")
    shrinkage: float = option(
        0.5, "weight of the identity in correlations, for the tangent space", ge=0.01, lt=1
    )
    density: float = option(0.1, "share of edges that graph metrics see", gt=0, le=1)
    weighted: bool = option(False, "use weighted graph metrics instead of binary ones")
    selected: int = option(6, "graph metrics that forward selection keeps", ge=1, le=50)

    def __post_init__(self) -> None:
        for name in ("density", "weighted", "selected"):
            if not self.comparisons and getattr(self, name) != getattr(Options, name):
                raise UsageError(
                    f"classifier.{name} needs classifier.comparisons", "Leave one out."
                )
        if "tangent" not in self.model and self.shrinkage != Options.shrinkage:
            raise UsageError("classifier.shrinkage needs tangent in the model", "Leave it out.")


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "classifier",
        f"{__name__}.analysis:run",
        Options,
        topics={"phenotype"},
        needs={"fc", "groups"},
        min_participants=10,
        description="Cross-validated classification of two groups, beside chance and confounds",
    )
