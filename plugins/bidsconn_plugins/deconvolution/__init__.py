"""Structural connectivity inferred from fMRI alone, by network deconvolution."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bidsconn import Analysis, Measure, UsageError, hookimpl, option


@dataclass(frozen=True)
class DeconvolvedOptions:
    """Options of the measure ``deconvolved``."""

    prior: bool = option(True, "favour short edges and those within a hemisphere")
    refit: bool = option(
        True, "refit edges by likelihood where series are long and the filter fits"
    )


@dataclass(frozen=True)
class TemplatesOptions:
    """Options of the measure ``templates``."""

    across: float = option(2.0, "cost in W of an edge between hemispheres; others cost 1", gt=0)
    weights: str | None = option(None, "a file with your own W, which replaces `across`")
    epsilon: float | None = option(None, "bound on the squared distance; replaces `slack`", gt=0)
    slack: float | None = option(
        None,
        "epsilon over its least feasible value: 1.5, or 1.05 with another scale or distance",
        gt=1,
    )
    scale: Literal["spectrum", "degree", "first"] = option(
        "spectrum",
        "what fixes the scale: eigenvalues that rise with the covariance's, every degree at "
        "least 1, or the first region's degree equal to 1",
    )
    criterion: Literal["l1", "frobenius", "max"] = option("l1", "the norm of W∘A to minimise")
    distance: Literal["frobenius", "spectral", "l1"] = option(
        "frobenius", "the norm of the distance from the templates"
    )
    solver: Literal["auto", "cvxpy"] = option(
        "auto", "auto uses the fast solver under the default scale, criterion and distance"
    )
    threshold: bool = option(True, "drop weak edges for as long as no region is cut off")

    def __post_init__(self) -> None:
        if self.weights and self.across != TemplatesOptions.across:
            raise UsageError("templates.weights replaces templates.across", "Give one of them.")
        if self.epsilon and self.slack:
            raise UsageError("templates.epsilon replaces templates.slack", "Give one of them.")


@dataclass(frozen=True)
class FeiziOptions:
    """Options of the measure ``feizi``."""

    beta: float = option(0.9, "the spectral radius of the direct network", gt=0, lt=1)


@dataclass(frozen=True)
class Options:
    """Options of the analysis ``deconvolution``."""

    permutations: int = option(500, "spatial surrogates, and permutations of groups", ge=19)
    stop_early: bool = option(True, "stop permuting groups early once the result is clear")
    compare: Literal["auto", "groups", "people"] = option(
        "auto", "test each group's network, or each person's; auto takes people's past 200 regions"
    )
    pool: bool = option(
        True, "shrink each network towards the cohort's mean to score it against SC"
    )
    baselines: tuple[str, ...] = option(
        ("pearsoncorrelation",), "other fMRI measures to score against measured SC"
    )
    measure: str = option("deconvolved", "the fMRI measure that graph metrics are taken from")
    density: float = option(0.15, "the density of every graph", gt=0, le=1)
    weighted: bool = option(True, "use weighted graph metrics; binary ones have less power")


@hookimpl
def bidsconn_measures() -> Iterator[Measure]:
    yield Measure(
        "deconvolved",
        f"{__name__}.filters:measure",
        DeconvolvedOptions,
        modality="fmri",
        description="SC inferred from fMRI by inverting a fitted graph filter",
        title="graph-filter deconvolution",
    )
    yield Measure(
        "templates",
        f"{__name__}.templates:measure",
        TemplatesOptions,
        modality="fmri",
        description="The sparsest network with the covariance's eigenvectors (Li and Mateos 2019)",
        title="spectral-template deconvolution",
    )
    yield Measure(
        "feizi",
        f"{__name__}.feizi:measure",
        FeiziOptions,
        modality="fmri",
        description="Direct dependencies by the network deconvolution of Feizi et al. (2013)",
        title="closed-form network deconvolution",
    )


@hookimpl
def bidsconn_analyses() -> Iterator[Analysis]:
    yield Analysis(
        "deconvolution",
        f"{__name__}.analysis:run",
        Options,
        topics={"phenotype", "structure_from_function"},
        needs={"fc", "volumes"},
        within_person=("sc_p",),
        order=70,
        cost=2,
        title="Structural networks inferred from fMRI",
        description="Networks inferred from fMRI: their metrics, match with SC, and group tests",
    )
