"""False-positive rates on null cohorts, and power as an effect grows, for any installed analysis.

    python -m benchmarks.calibration [NAME ...] [--cohorts 400] [--power] [--set ...]

Cohort number i always has the seed FIRST_SEED + i. It exits with 1 if a rate is over its limit.
"""

import argparse
import re
import sys
from functools import cache, partial

import numpy as np
import pandas as pd

from benchmarks.cohorts import btc_arrays
from bidsconn import Cohort, Context
from bidsconn.parallel import Workers, allocated_cores
from bidsconn.plugin.registry import installed
from bidsconn.testing import SCENARIOS, Scenario, rejection_rates
from bidsconn.testing.calibration import null_cohort

FIRST_SEED = 1_000_000  # far from the seeds that the methods were developed and tested on
LIMIT_OVERALL, LIMIT_EACH = 0.065, 0.09
# Parts that give no p-value are left out.
OPTIONS = {"classifier": {"comparisons": False}, "cca": {"halves": 2}, "lasso": {"deltas": ()}}
OPTIONS["deconvolution"] = {"permutations": 39}  # each solves two networks
# Without covariates these tests are exact, whatever the number of splits that they average over.
FEWER_SPLITS = {
    "classifier": {"repeats": 1, "folds": 5},
    "cca": {"repeats": 1},
    "inference": {"repeats": 10},
}
EFFECTS = {
    **{f"coupling {size}": {"coupling": size} for size in (0.3, 0.6, 1.0)},
    **{f"groups {size}": {"coupling": 1, "group_effect": size} for size in (0.5, 1.0, 2.0)},
}


def reassigned(seed):
    """Real people in 20 of their regions, with SC and group each taken from someone else."""
    arrays, rng = _btc(), np.random.default_rng(seed)
    kept = np.sort(rng.choice(len(arrays["regions"]), 20, replace=False))
    donors = rng.permutation(len(arrays["sc"]))
    groups = rng.permutation(arrays["phenotypes"]["group"].to_numpy())
    return Cohort.from_arrays(
        [series[:, kept] for series in arrays["series"]],
        [arrays["sc"][donor][np.ix_(kept, kept)] for donor in donors],
        regions=arrays["regions"].take(kept),
        phenotypes={"group": groups, "mean_fd": rng.gamma(4, 0.05, len(groups))},
        group_column="group",
        random_seed=seed,
        nprocs=1,
    )


_btc = cache(btc_arrays)


def options_for(name, *, exact, planted=False):
    # The planted difference between groups is in the edges, and not in their coupling.
    where = {"features": "fc"} if planted and name == "association" else {}
    return OPTIONS.get(name, {}) | (FEWER_SPLITS.get(name, {}) if exact else {}) | where


def measure(names, scenarios, cohorts, context):
    """Rates and counts, with a row per test and a column per scenario."""
    seeds, found = range(FIRST_SEED, FIRST_SEED + cohorts), {}
    for title, scenario in scenarios.items():
        analyses = {
            name: options_for(name, exact=title != "covariate", planted=title in EFFECTS)
            for name in names
        }
        rejection_rates(analyses, scenario, [0])  # workers then inherit the compiled code
        found[title] = rejection_rates(analyses, scenario, seeds, context)
        print(
            f"{title}: the highest rates\n{found[title].nlargest(3, 'rate')}",
            file=sys.stderr,
            flush=True,
        )
    return [
        pd.concat({k: v[column] for k, v in found.items()}, axis=1)
        for column in ("rate", "cohorts")
    ]


def show(rates):
    print("| Analysis | Test | " + " | ".join(rates.columns) + " |")
    print("|---" * (2 + len(rates.columns)) + "|")
    for (analysis, key), row in rates.iterrows():
        cells = ["" if np.isnan(rate) else f"{rate:.3f}" for rate in row]
        print(f"| {analysis} | `{key}` | " + " | ".join(cells) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(installed().analyses))
    parser.add_argument("--cohorts", type=int, default=400)
    parser.add_argument("--nprocs", type=int, default=allocated_cores())
    parser.add_argument("--power", action="store_true", help="plant effects")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME.OPTION=VALUE")
    arguments = parser.parse_args()
    for assignment in arguments.set:
        name, key, value = re.split("[.=]", assignment, maxsplit=2)
        OPTIONS.setdefault(name, {})[key] = value
    run = partial(
        measure,
        arguments.names,
        cohorts=arguments.cohorts,
        context=Context(0, Workers(arguments.nprocs)),
    )
    if arguments.power:
        show(run({k: Scenario(partial(null_cohort, **v)) for k, v in EFFECTS.items()})[0])
        return 0
    rates, counts = run(SCENARIOS | {"btc": Scenario(reassigned, coupled=True)})
    overall = (rates * counts).sum(axis=1) / counts.sum(axis=1)
    show(rates.assign(all=overall))
    print(
        f"\nEach rate rests on {counts.min(axis=None):.0f} to {counts.max(axis=None):.0f} cohorts."
    )
    return int(overall.max() > LIMIT_OVERALL or rates.max(axis=None) > LIMIT_EACH)


if __name__ == "__main__":
    sys.exit(main())
