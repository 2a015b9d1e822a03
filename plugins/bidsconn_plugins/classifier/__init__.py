"""Tells groups apart from imaging, beside what chance, site and covariates give."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Analysis, UsageError, hookimpl, option


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``classifier``."""

    phenotype: str | None = option(
        None, "a column whose every level is a group, in place of the two of --group-column"
    )
    trained: str | None = option(None, "an output folder whose model is applied to these people")
    measure: str = option(
        "deconvolved", "the network whose edges, graph metrics and graph frequencies are features"
    )
    model: tuple[str, ...] = option(
        ("tangent", "fc", "amplitude", "edges"),
        "the feature sets that the model stacks: tangent, logcorr, logcov, amplitude, edges, "
        "frequency, any measure, or ANALYSIS.FEATURE",
    )
    comparisons: bool = option(
        True,
        "also fit graph frequencies, the graph-metric models and the model without covariates, "
        "and leave each site out",
    )
    permutations: int = option(999, "label permutations; the model is refitted for each", ge=19)
    folds: int | None = option(None, "folds (default: 10, or 5 for large data)", ge=2)
    repeats: int | None = option(
        None, "repeats of the cross-validation (default: 3, down to 1 for large data)", ge=1
    )
    combat: bool = option(False, "harmonise sites by ComBat, fitted in each training fold")
    confounds: tuple[str, ...] = option(
        (), "further columns to look for in the scores, besides covariates and motion"
    )
    shrinkage: float = option(
        0.5, "weight of the identity in correlations, for tangent and logarithms", ge=0.01, lt=1
    )
    density: float = option(0.1, "density of the graphs for graph metrics", gt=0, le=1)
    weighted: bool = option(False, "use weighted graph metrics instead of binary ones")
    selected: int = option(6, "graph metrics that forward selection keeps", ge=1, le=50)

    def __post_init__(self) -> None:
        for name in ("density", "weighted", "selected"):
            if not self.comparisons and getattr(self, name) != getattr(Options, name):
                raise UsageError(
                    f"classifier.{name} needs classifier.comparisons", "Leave one out."
                )
        is_shrunk = {"tangent", "logcorr", "logcov"} & set(self.model)
        if not is_shrunk and self.shrinkage != Options.shrinkage:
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
        apply=f"{__name__}.analysis:apply",
        choose_needs=f"{__name__}.analysis:choose_needs",
        order=6,
        cost=2.5,
        title="Classification of groups",
        description="Cross-validated classification of groups, with permutation and confound tests",
    )
