"""Test-retest reliability between two sessions."""

from __future__ import annotations

import numpy as np
from scipy.special import fdtri

from bidsconn_plugins.association.linear import FEWEST_DOF, complete_cases, orthonormal

NAMES = ("icc", "icc_low", "icc_high", "icc_agreement")
BLOCK = 4096


def intraclass(
    first: np.ndarray,
    second: np.ndarray,
    nuisance: np.ndarray,
    people: np.ndarray | slice = slice(None),
) -> dict[str, np.ndarray]:
    """Per column: consistency, ICC(3,1), with its 95% interval, and absolute agreement, ICC(2,1).

    `nuisance` holds the intercept. Differences between people that it explains, such as those
    of sites, do not count as reliable. It has a row for each of the `people` who are compared.
    """
    blocks = [(people, slice(start, start + BLOCK)) for start in range(0, first.shape[1], BLOCK)]
    found = np.hstack([_intraclass(first[block], second[block], nuisance) for block in blocks])
    return dict(zip(NAMES, found, strict=True))


def _intraclass(first: np.ndarray, second: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    found = np.full((len(NAMES), first.shape[1]), np.nan)
    sums, changes = first + second, second - first
    for people, columns in complete_cases(changes):
        basis, cells = orthonormal(nuisance[people]), np.ix_(people, columns)
        dof = people.sum() - basis.shape[1]
        if dof < FEWEST_DOF:
            continue
        between, error = (
            ((values - basis @ (basis.T @ values)) ** 2).sum(axis=0) / (2 * dof)
            for values in (sums[cells], changes[cells])
        )
        between[between + error <= 1e-20 * (sums[cells] ** 2).mean(axis=0)] = np.nan
        factor = fdtri(dof, dof, 0.975)
        for row, scale in enumerate((1, factor, 1 / factor)):
            found[row, columns] = (between - scale * error) / (between + scale * error)
        shift = changes[cells].mean(axis=0) ** 2 - 2 * error / people.sum()
        found[3, columns] = (between - error) / (between + error + shift)
    return found
