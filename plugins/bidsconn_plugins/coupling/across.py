"""Structure-function coupling across people, at each region and each edge, by Freedman-Lane."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bidsconn import Context, as_edges
from bidsconn.stats import (
    Design,
    PermutationTest,
    coarse,
    defined_mean,
    fdr,
    permutation_test,
    rank,
    tail_p,
)
from bidsconn.stats.consensus import incident_edges
from bidsconn.stats.dependence import (
    ROUNDING,
    correlation_test,
    gaussian_features,
    mutual_information,
    permuted_products,
    unit_residuals,
)
from bidsconn.stats.masking import own_mask_sums
from bidsconn.stats.matching import matched, sampled, subcohorts
from bidsconn.stats.wiring import OwnWiring, wiring_test
from bidsconn_plugins.coupling import Options

LEAST_DOF = 4
HSIC_FEATURES = 6
# Draws are summed in single precision, so those this near to a statistic tie with it.
TIE = 1e-6
# Edges are tested in blocks of about this many values.
BLOCK_VALUES, LEAST_EDGES = 2**21, 256
# Neighbouring regions are read together, as their edges lie side by side.
MOST_REGIONS = 32


@dataclass(frozen=True)
class AcrossCoupling:
    """Coupling across people. Values are NaN where there was no test.

    Attributes
    ----------
    region_r, region_null, region_p, region_q : arrays of shape (n_regions,)
        The partial correlation of a region's SC and FC strengths, its mean by chance, its
        one-sided p-value, and the false discovery rate.
    edge_rho, edge_p, edge_q : arrays of shape (n_edges,)
        Spearman's partial correlation, the p-value of the edge test, and the false discovery rate.
    ungated : PermutationTest
        The mean of `region_r`, by itself. Report `test`.
    wiring : OwnWiring
        The test without per-region factors. No q-value is below its p-value.
    subcohorts : int
        The number of parts of a large cohort over which regions' correlations were averaged.
    """

    region_r: np.ndarray
    region_null: np.ndarray
    region_p: np.ndarray
    region_q: np.ndarray
    edge_rho: np.ndarray
    edge_p: np.ndarray
    edge_q: np.ndarray
    ungated: PermutationTest
    wiring: OwnWiring
    subcohorts: int

    @property
    def test(self) -> PermutationTest:
        """The mean of `region_r`, with the larger of its own p-value and that of `wiring`."""
        return self.wiring.gate_test(self.ungated)

    @property
    def has_edges(self) -> bool:
        """Whether any edge was tested."""
        return not np.isnan(self.edge_p).all()

    def top_edges(self, count: int) -> np.ndarray:
        """Find the tested edges with the smallest p-values.

        Parameters
        ----------
        count : int
            The most edges to give.

        Returns
        -------
        array of int
            Their positions, by rising p-value and then by falling absolute correlation.
        """
        order = np.lexsort((-coarse(np.abs(self.edge_rho)), coarse(self.edge_p)))[:count]
        return order[~np.isnan(self.edge_p[order])]


def coupling_across_people(
    fc: np.ndarray,
    sc: np.ndarray,
    *,
    design: Design | None = None,
    permutations: int = Options.permutations,
    edge_test: Literal["spearman", "hsic", "mi"] = Options.edge_test,
    edge_presence: float = Options.edge_presence,
    wiring: OwnWiring | None = None,
    context: Context | None = None,
) -> AcrossCoupling:
    """Test whether people with more SC have more FC, at each region and at each edge.

    Parameters
    ----------
    fc, sc : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
        At least five people, and more with sites or covariates.
    design : Design, optional
        The covariates and sites to adjust for, and the exchangeability blocks.
    permutations : int
        The number of Freedman-Lane permutations. An edge gets fewer once its answer is settled.
    edge_test : {"spearman", "hsic", "mi"}
        Spearman's correlation, two-sided; or HSIC or mutual information on ranks.
    edge_presence : float
        The share of people who must have an edge for it to be tested.
    wiring : OwnWiring, optional
        The result of `bidsconn.stats.wiring.wiring_test`, if it is at hand.
    context : Context, optional
        The random seed and the workers.

    Returns
    -------
    AcrossCoupling

    Examples
    --------
    >>> from bidsconn import Simulation
    >>> cohort = Simulation(subjects=14, regions=24).cohort(nprocs=1)
    >>> across = coupling_across_people(cohort.fc.edges, cohort.sc.edges, permutations=99)
    >>> across.region_r.shape, across.test.p < 0.05
    ((24,), True)
    """
    sc = as_edges(sc)
    fc = as_edges(fc, like=sc)
    n_people, n_edges = sc.shape
    design = design or Design(n_people)
    if design.dof < LEAST_DOF:
        raise ValueError(f"it needs {LEAST_DOF} degrees of freedom, and there are {design.dof}")
    context = context or Context()
    wiring = wiring or wiring_test(sc, fc, design, context)
    orders = matched(design, sc).permutations(permutations, context.rng("people"))

    def test_block(block: slice) -> np.ndarray:
        structural, functional = sc[:, block], fc[:, block]
        common = (structural != 0).mean(axis=0) >= edge_presence
        rho_and_p = np.full((2, len(common)), np.nan)
        rho_and_p[:, common] = edge_tests(
            edge_test, structural[:, common], functional[:, common], design, orders
        )
        return rho_and_p

    parts = subcohorts(design, sc, context.rng("subcohorts"))
    if len(parts) == 1:
        r = _regional(sc, fc, parts[0], design, orders, context)
    else:
        r = _pooled_regional(sc, fc, parts, design, permutations, context)
    observed, draws = r[:, 0], r[:, 1:].T
    region_p = tail_p(observed - TIE, draws)

    step = max(LEAST_EDGES, BLOCK_VALUES // max(n_people, permutations))
    blocks = [slice(start, start + step) for start in range(0, n_edges, step)]
    rho, edge_p = np.hstack(context.map(test_block, blocks, "coupling by edge", threads=True))
    return AcrossCoupling(
        region_r=observed,
        region_null=defined_mean(draws, 0),
        region_p=region_p,
        region_q=wiring.gate(fdr(region_p)),
        edge_rho=rho,
        edge_p=edge_p,
        edge_q=wiring.gate(fdr(edge_p)),
        ungated=PermutationTest.of(defined_mean(r, 0), TIE),
        wiring=wiring,
        subcohorts=len(parts),
    )


def _regional(
    sc: np.ndarray,
    fc: np.ndarray,
    people: np.ndarray,
    design: Design,
    orders: np.ndarray,
    context: Context,
) -> np.ndarray:
    """The `region_correlations` of some people, as (n_regions, 1 + n_orders): observed first."""
    orders = np.vstack([np.arange(design.n), orders])

    def correlate(edges: np.ndarray) -> list[np.ndarray]:
        sides = (np.stack([side[person].take(edges) for person in people], 1) for side in (sc, fc))
        return [region_correlations(x, y, design, orders) for x, y in zip(*sides, strict=True)]

    incident = incident_edges(sc.shape[1])
    step = int(np.clip(BLOCK_VALUES // (design.n * len(incident)), 4, MOST_REGIONS))
    groups = np.split(incident, range(step, len(incident), step))
    return np.vstack(context.map(correlate, groups, "coupling by region", threads=True))


def _pooled_regional(
    sc: np.ndarray,
    fc: np.ndarray,
    parts: list[np.ndarray],
    design: Design,
    permutations: int,
    context: Context,
) -> np.ndarray:
    """The mean of `_regional` over subcohorts, by size. Each is adjusted and permuted alone."""
    found = []
    for number, people in enumerate(parts):
        own, rng = design.take(people), context.rng("people", "subcohort", number)
        orders = matched(own, sampled(sc)[people]).permutations(permutations, rng)
        found.append(_regional(sc, fc, people, own, orders, context))
    sizes = [len(people) for people in parts]
    return np.ma.filled(np.ma.average(np.ma.masked_invalid(found), 0, sizes), np.nan)


def region_correlations(
    sc: np.ndarray, fc: np.ndarray, design: Design, orders: np.ndarray
) -> np.ndarray:
    """Correlate one region's SC(ROI) with its FC(ROI), under each order.

    `sc` and `fc` hold the region's edges, as (people, edges). FC changes hands before it is masked
    by each person's SC, so the null keeps what the two sums owe to their common edges. What sites
    and covariates explain of FC stays with its owner (Freedman-Lane).
    """
    functional = own_mask_sums(sc != 0, fc, design, orders, dtype=np.float32)
    structural = unit_residuals(sc.sum(axis=1, keepdims=True), design)
    products = functional @ np.hstack([structural, design.basis])
    squares = np.vecdot(functional, functional)
    adjusted = squares - np.vecdot(products[:, 1:], products[:, 1:])
    return products[:, 0] / np.sqrt(np.where(adjusted > 1e-13 * squares, adjusted, np.nan))


def edge_tests(
    test: str, sc: np.ndarray, fc: np.ndarray, design: Design, orders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Spearman's partial correlation for (n_people, n_edges) values, and the p-value of `test`."""
    sc_ranks, fc_ranks = rank(sc, 0), rank(fc, 0)
    if test == "spearman":
        return correlation_test(sc_ranks, fc_ranks, design, orders)
    sc_residuals = unit_residuals(sc_ranks, design)
    fc_residuals = unit_residuals(fc_ranks, design)
    rho = np.vecdot(sc_residuals.T, fc_residuals.T)

    def features(residuals: np.ndarray) -> np.ndarray:
        # Rounding keeps the ties that adjusting blurred.
        ranks = rank(np.nan_to_num(residuals).round(12), 0) - 0.5
        return {"hsic": _kernel_features, "mi": _bin_indicators}[test](ranks)

    x, y = features(sc_residuals), features(fc_residuals)
    unpermuted = np.arange(design.n)[None]
    observed = _table_statistic(test, x, y, np.arange(len(rho)), unpermuted)[0]
    observed[np.isnan(rho)] = np.nan

    def draw(some: slice, columns: np.ndarray) -> np.ndarray:
        return _table_statistic(test, x, y, columns, orders[some])

    return rho, permutation_test(observed, draw, len(orders), tie=ROUNDING).p


def _kernel_features(ranks: np.ndarray) -> np.ndarray:
    """Centred features of a Gaussian kernel on ranks, which are multiples of a half."""
    places = np.arange(2 * len(ranks) + 1) / 2
    features = gaussian_features(places, (1 - 0.5**0.5) * len(ranks))[:, :HSIC_FEATURES]
    values = features.T[:, (2 * ranks).astype(int)]
    return values - values.mean(axis=1, keepdims=True)


def _bin_indicators(ranks: np.ndarray) -> np.ndarray:
    """Equally full bins, as many as leave about five people in each cell of a table."""
    bins = int(np.clip(np.sqrt(len(ranks) / 5), 2, 5))
    return np.arange(bins)[:, None, None] == (ranks * bins // len(ranks))


def _table_statistic(
    test: str, x: np.ndarray, y: np.ndarray, columns: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """HSIC or mutual information, from the mean products of (features, people, edges) arrays."""
    x, y = x[..., columns], y[..., columns]
    table = np.array([[permuted_products(a, b, orders) for b in y] for a in x]) / x.shape[1]
    if test == "mi":
        return mutual_information(np.moveaxis(table, (0, 1), (-2, -1)))
    return x.shape[1] * (table**2).sum(axis=(0, 1))
