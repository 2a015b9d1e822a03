"""How often an analysis finds something: in null cohorts, or where an effect is planted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatch
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bidsconn.context import Context
from bidsconn.errors import Skip
from bidsconn.model.cohort import Cohort
from bidsconn.plugin.dispatch import is_p_value
from bidsconn.plugin.records import Analysis
from bidsconn.plugin.registry import installed
from bidsconn.simulate.cohort import Simulation
from bidsconn.stats.pvalues import ALPHA

SMALL = Simulation(subjects=32, regions=16, volumes=120, coupling=0)
PERMUTATIONS = 99


@dataclass(frozen=True)
class Scenario:
    """Makes a cohort from a seed.

    `coupled` says that FC follows the SC that people share, though not their own: the null of a
    test across people holds, and that of a test within people does not.
    """

    make: Callable[[int], Cohort]
    coupled: bool = False


def null_cohort(seed: int, **recipe: Any) -> Cohort:
    """A small cohort, adjusted for what it holds.

    A third are patients: the older ones if age matters, and more of them at later sites.
    """
    simulation = replace(SMALL, seed=seed, **recipe)
    table = simulation.phenotypes
    first = table.drop_duplicates("family")
    risk = Context(seed).rng("groups").normal(size=len(first))
    risk += bool(simulation.confounding) * first["age"].to_numpy() / 20
    risk += pd.factorize(first["site"], sort=True)[0] / 3
    patients = first["family"][risk > np.quantile(risk, 2 / 3)]
    table["group"] = np.where(table["family"].isin(patients), "patient", "control")
    table["mean_fd"] = Context(seed).rng("motion").gamma(4, 0.05, len(table))
    return simulation.cohort(
        group_column="group",
        covariates=["age"] * bool(simulation.confounding),
        site_column="site" if simulation.sites > 1 else None,
        family_column="family" if simulation.twins else None,
        random_seed=seed,
        nprocs=1,
    )


SCENARIOS = {
    "plain": Scenario(null_cohort),
    "covariate": Scenario(partial(null_cohort, confounding=0.5)),
    "sites": Scenario(partial(null_cohort, sites=3)),
    "twins": Scenario(partial(null_cohort, twins=True)),
    "band-passed": Scenario(partial(null_cohort, band_pass=True)),
    "shared wiring": Scenario(partial(null_cohort, coupling=1, individuality=0), coupled=True),
}


def rejection_rates(
    analyses: Mapping[str | Analysis, Mapping[str, Any]],
    scenario: Scenario,
    seeds: Iterable[int],
    context: Context | None = None,
) -> pd.DataFrame:
    """Run analyses, each with its options, on one cohort per seed.

    Returns, per analysis and summary key, the `cohorts` that gave a value and the `rate` at which
    it was a discovery: a p-value of at most 0.05, or a ``*_significant`` count above 0. An option
    named ``permutations`` is 99 unless it is given.
    """
    records = [
        (installed().analysis(analysis) if isinstance(analysis, str) else analysis, options)
        for analysis, options in analyses.items()
    ]

    def trial(seed: int) -> list[tuple[str, str, bool]]:
        cohort = scenario.make(seed)
        return [
            (analysis.name, key, found)
            for analysis, options in records
            for key, found in _discoveries(cohort, analysis, options).items()
            if not (scenario.coupled and any(fnmatch(key, own) for own in analysis.within_person))
        ]

    trials = (context or Context()).map(trial, seeds, "Cohorts")
    rows = pd.DataFrame(
        [row for rows in trials for row in rows], columns=["analysis", "key", "found"]
    )
    return rows.groupby(["analysis", "key"], sort=False)["found"].agg(cohorts="size", rate="mean")


def quick(analysis: Analysis, options: Mapping[str, Any]) -> dict[str, Any]:
    """Options with few permutations, which change a test's power but not its level."""
    has_option = any(entry.name == "permutations" for entry in fields(analysis.options))
    return {"permutations": PERMUTATIONS, **options} if has_option else dict(options)


def _discoveries(cohort: Cohort, analysis: Analysis, options: Mapping[str, Any]) -> dict[str, bool]:
    try:
        summary = cohort.run(analysis, **quick(analysis, options)).summary
    except Skip:
        return {}
    return {
        key: value <= ALPHA if is_p_value(key) else value > 0
        for key, value in summary.items()
        if value is not None and (is_p_value(key) or key.endswith("_significant"))
    }
