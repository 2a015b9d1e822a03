"""FC summed over each person's own structural edges, for tests that permute people."""

from __future__ import annotations

import numpy as np

from bidsconn.base.compiled import jit
from bidsconn.stats.design import Design

# With more people than this for each order, most pairs of them never meet.
PEOPLE_PER_ORDER = 3


def own_mask_sums(
    present: np.ndarray,
    fc: np.ndarray,
    design: Design,
    orders: np.ndarray,
    *,
    dtype: type = np.float64,
) -> np.ndarray:
    """One region's |FC| summed over each person's own edges, under Freedman-Lane permutations.

    FC is permuted before it is masked, so the null keeps what summed SC and FC owe to their common
    edges. What sites and covariates explain of FC stays with its owner.

    Parameters
    ----------
    present : array of bool, of shape (n_people, n_edges)
        Which of the region's edges each person has in SC.
    fc : array of shape (n_people, n_edges)
        FC at the same edges.
    design : Design
    orders : array of int, of shape (n_orders, n_people)
        Whose residuals each person gets. The identity gives the observed sums.
    dtype : type
        The precision in which the residuals are summed.

    Returns
    -------
    array of shape (n_orders, n_people)
    """
    sizes = np.abs(fc)
    residuals = design.residualize(sizes)
    explained = np.vecdot(present, sizes - residuals)
    masks: np.ndarray = present.astype(dtype, "C")
    residuals = residuals.astype(dtype, "C")
    if design.n <= PEOPLE_PER_ORDER * len(orders):
        # Every person's mask against every person's residuals; an order then picks one per person.
        return explained + (masks @ residuals.T)[np.arange(design.n), orders]
    # Those who share partners are taken together, while these are in the processor's cache.
    people, sums = orders.min(axis=0).argsort(), np.empty(orders.T.shape)
    _masked_sums(masks, residuals, orders.T.astype(np.uint32, "C"), people, sums)
    return explained + sums.T


@jit
def _masked_sums(
    masks: np.ndarray,
    values: np.ndarray,
    partners: np.ndarray,
    people: np.ndarray,
    sums: np.ndarray,
) -> None:
    for person in people:
        for draw in range(partners.shape[1]):
            partner, total = partners[person, draw], 0.0
            for edge in range(masks.shape[1]):
                total += masks[person, edge] * values[partner, edge]
            sums[person, draw] = total
