"""Cohorts that try the tests of gradients, and the comparison of coupling with them."""

from functools import cache

import numpy as np

from benchmarks.cohorts import btc_arrays
from bidsconn import Cohort, Context, to_matrix
from bidsconn.simulate.anatomy import brain_regions
from bidsconn.simulate.unrelated import Unrelated
from bidsconn.stats import zscore

_btc = cache(btc_arrays)


def few_patients(seed, fault="", *, real=False, regions=40):
    """A third of 36 people are patients, whose series have a fault, each to a degree of their own.

    ``noise`` is about as large as the signal; ``global`` is a common signal that raises mean FC;
    ``short`` halves the scan; ``moved`` is a true effect: four regions take on the signal of four
    others. The series are simulated with six modules, or are btc's in random regions.
    """
    rng = Context(seed).rng("few patients")
    if real:
        kept = rng.choice(len(_btc()["regions"]), regions, replace=False)
        people = [series[:, kept] for series in _btc()["series"]]
    else:
        people = [
            zscore(series) + 0.7 * rng.normal(size=(len(series), 6))[:, np.arange(regions) % 6]
            for series in Unrelated(seed, 36, regions, volumes=150).series()
        ]
    is_patient = rng.permutation(len(people)) < len(people) // 3
    loadings = rng.uniform(0.3, 1, regions)

    def spoiled(series):
        series, dose = zscore(series), rng.lognormal(0, 0.25)
        match fault:
            case "noise":
                series += 0.9 * dose * rng.normal(size=series.shape)
            case "global":
                series += 0.8 * dose * np.outer(rng.normal(size=len(series)), loadings)
            case "short":
                series = series[: len(series) // 2]
            case "moved":
                series[:, :4] = 0.6 * series[:, :4] + 0.8 * series[:, 4:8]
        return series

    return Cohort.from_arrays(
        [spoiled(own) if ill else own for own, ill in zip(people, is_patient, strict=True)],
        phenotypes={"group": np.where(is_patient, "patient", "control")},
        group_column="group",
        random_seed=seed,
        nprocs=1,
    )


def graded_coupling(seed, subjects=10, regions=60):
    """Regions lie along one axis of FC, in no spatial order, and SC follows FC at one end of it."""
    rng = Context(seed).rng("graded coupling")
    place = rng.permutation(regions) / regions
    covariance = np.exp(-np.abs(np.subtract.outer(place, place)) / 0.3)
    series = rng.multivariate_normal(np.zeros(regions), covariance, (subjects, 200))
    atlas = brain_regions(regions)
    shared = 6 * np.outer(place, place) * covariance - atlas.distances / 50
    noise = rng.normal(0, 0.5, (subjects, regions * (regions - 1) // 2))
    sc = [np.exp(shared + to_matrix(own)) for own in noise]
    return Cohort.from_arrays(
        series, sc, regions=atlas, accept=["fc-distance"], random_seed=seed, nprocs=1
    )
