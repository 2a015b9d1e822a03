"""Structural connectivity inferred from fMRI alone, by network deconvolution."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsconn import Measure, hookimpl, option


@dataclass(frozen=True)
class DeconvolvedOptions:
    """Options of the measure ``deconvolved``."""

    prior: bool = option(True, "favour short edges within a hemisphere, given region coordinates")


@dataclass(frozen=True)
class FeiziOptions:
    """Options of the measure ``feizi``."""

    beta: float = option(0.9, "the spectral radius of the direct network", gt=0, lt=1)


@hookimpl
def bidsconn_measures() -> Iterator[Measure]:
    yield Measure(
        "deconvolved",
        f"{__name__}.deconvolved:deconvolved",
        DeconvolvedOptions,
        modality="fmri",
        description="SC inferred from fMRI by inverting a fitted graph filter",
    )
    yield Measure(
        "feizi",
        f"{__name__}.feizi:feizi",
        FeiziOptions,
        modality="fmri",
        description="Direct dependencies by the network deconvolution of Feizi et al. (2013)",
    )
