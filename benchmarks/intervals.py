"""How often 95% intervals hold the truth: ``python -m benchmarks.intervals [--seed N]``.

Each column of values is a study of its own. It exits with 1 if a coverage on the default scale is
under the limit.
"""

import argparse
import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bidsconn.stats import Design
from bidsconn_plugins.association import linear, logscale
from bidsconn_plugins.association.reliability import intraclass
from bidsconn_plugins.classifier.classification import auc_estimate
from bidsconn_plugins.lasso.scores import paired_difference

SEED = 2_000_000  # far from the seeds that the intervals were developed and tested on
STUDIES, LIMIT = 4000, 0.92
GROUP_SIZES = ((6, 14), (10, 30), (20, 20), (25, 75))
RAW = "log-normal, raw"  # with scale=raw, or where some values are negative
SPREAD = 0.8  # of the logarithm of log-normal values
# Noise with a mean of 0 and a variance of 1.
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "t5": lambda rng, size: rng.standard_t(5, size) * np.sqrt(3 / 5),
    "log-normal": lambda rng, size: (
        (rng.lognormal(-(SPREAD**2) / 2, SPREAD, size) - 1) / np.sqrt(np.expm1(SPREAD**2))
    ),
}


def covered(low, high, truth):
    return float(np.mean((low <= truth) & (truth <= high)))


def as_tested(sessions, shape):
    """Values as `association` tests them. The log-normal ones are normal values' exponentials."""
    if shape == "log-normal":
        sessions = [np.exp(SPREAD * values) for values in sessions]
    if logscale.takes_logs(sessions, "auto", shape):
        return [logs / SPREAD for logs in logscale.logarithms(sessions)]
    return sessions


def association(noise, groups, rng, shape=""):
    """Effects with and without covariates and unequal spread, and three reliabilities."""
    size, families = (len(groups), STUDIES), np.arange(len(groups))
    for covariates in (0, 3):
        design = Design(len(groups), rng.normal(size=(len(groups), covariates)))
        contrast = linear.Contrast("", groups, design.matrix)
        for effect, spread in ((0, 1), (0.8, 1), (0.8, 1.5)):
            spreads = np.where(groups, spread, 1)
            values = noise(rng, size) * spreads[:, None] + effect * groups[:, None]
            estimates = linear.fit(as_tested([values], shape)[0], contrast, families)[:-1]
            found = dict(zip(linear.ESTIMATES, estimates, strict=True))
            d = effect / np.sqrt(np.mean(spreads**2))
            yield "effect", covered(found["effect_low"], found["effect_high"], effect)
            yield "d", covered(found["d_low"], found["d_high"], d)
        for icc in (0, 0.4, 0.8):
            stable = np.sqrt(icc) * noise(rng, size)
            sessions = [stable + np.sqrt(1 - icc) * noise(rng, size) for _ in range(2)]
            found = intraclass(*as_tested(sessions, shape), contrast.model_basis, families)
            yield "ICC", covered(found["icc_low"], found["icc_high"], icc)


def others(noise, groups, rng):
    """The AUC of given scores, without cross-validation; and a mean of paired differences."""
    people, design, labels = len(groups), Design(len(groups)), groups[:, None] > 0
    for shift in (0, np.sqrt(2) * ndtri(0.8)):
        truth = np.mean(noise(rng, 10**6) + shift > noise(rng, 10**6))
        scores = noise(rng, (STUDIES // 4, people, 1)) + shift * labels
        ends = [auc_estimate(one, labels, design).interval for one in scores]
        yield "classifier's AUC", covered(*np.transpose(ends), truth)
    pairs = noise(rng, (STUDIES // 4, 2, people))
    ends = [paired_difference(first + 0.5, second, design.families)[1:] for first, second in pairs]
    yield "lasso's paired difference", covered(*np.transpose(ends), 0.5)


def coverages(seed=SEED):
    """A row for each interval, shape of the values, size of the groups and true value."""
    rng, rows = np.random.default_rng(seed), []
    for sizes, (shape, noise) in product(GROUP_SIZES, SHAPES.items()):
        groups = np.repeat([1.0, 0.0], sizes)
        source = SHAPES["normal"] if shape == "log-normal" else noise
        found = [*association(source, groups, rng, shape), *others(noise, groups, rng)]
        rows += [(name, shape, sum(sizes), share) for name, share in found]
        if shape == "log-normal":
            raw = association(noise, groups, rng)
            rows += [(name, RAW, sum(sizes), share) for name, share in raw]
    return pd.DataFrame(rows, columns=["interval", "shape", "people", "coverage"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=SEED)
    found = coverages(parser.parse_args().seed)
    print("| Interval | Values | Mean coverage | Lowest | With people |\n|---|---|---|---|---|")
    for (name, shape), rows in found.groupby(["interval", "shape"]):
        worst = rows.loc[rows["coverage"].idxmin()]
        figures = f"{rows['coverage'].mean():.3f} | {worst['coverage']:.3f} | {worst['people']}"
        print(f"| {name} | {shape} | {figures} |")
    return int(found.loc[found["shape"] != RAW, "coverage"].min() < LIMIT)


if __name__ == "__main__":
    sys.exit(main())
