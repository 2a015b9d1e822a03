"""Runs the tests over a cohort, in parallel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn import Cohort, Context, to_matrix
from bidsconn.stats import PermutationTest, fdr, tail_p
from bidsconn.stats.consensus import incident_edges
from bidsconn.stats.matching import matched
from bidsconn.stats.spatial import relabellings
from bidsconn.stats.surrogates import Surrogates
from bidsconn_plugins.coupling import Options, across, within
from bidsconn_plugins.coupling.correlation import correlate, mean

# Ranking is dear, so the chance level of rank coupling rests on this many surrogates in all.
RANKED_SURROGATES = 50
MOST_MISMATCHES = 40
# Draws are summed in single precision, so those this near to a statistic tie with it.
TIE = 1e-6
# Edges are tested in blocks of about this many values.
BLOCK_VALUES = 2**21


@dataclass(frozen=True)
class Within:
    """`people` has a value per person for each statistic; `regional` is (people, regions)."""

    tests: dict[str, PermutationTest]
    people: dict[str, np.ndarray]
    regional: np.ndarray
    regional_null: np.ndarray
    degree: np.ndarray


@dataclass(frozen=True)
class Across:
    """Values per region and per edge, NaN where there was no test."""

    test: PermutationTest
    region_r: np.ndarray
    region_null: np.ndarray
    region_p: np.ndarray
    region_q: np.ndarray
    edge_rho: np.ndarray
    edge_p: np.ndarray
    edge_q: np.ndarray

    def top_edges(self, count: int) -> np.ndarray:
        """The tested edges with the smallest p-values."""
        order = np.lexsort((-np.abs(self.edge_rho), self.edge_p))[:count]
        return order[~np.isnan(self.edge_p[order])]


def measure_within(cohort: Cohort, options: Options, context: Context) -> Within:
    """Correlate within each person; the null gives everyone the same relabellings."""
    sc, fc, families = cohort.sc.edges, cohort.fc.edges, cohort.design.families
    n, geometry = len(cohort), within.Geometry.of(cohort.regions)
    drawn = relabellings(cohort.regions, options.permutations, context.rng("relabellings"))
    labels = np.vstack([np.arange(len(cohort.regions)), drawn])
    ranked = -(-RANKED_SURROGATES // n)
    lineup = context.rng("mismatches").permutation(n)

    def measure(person: int) -> tuple[np.ndarray, np.ndarray, list[float]]:
        weights, linked = sc[person], np.flatnonzero(sc[person])
        surrogates = Surrogates.of(fc[person], geometry.trend)
        own = drawn.take(range(person * ranked, (person + 1) * ranked), axis=0, mode="wrap")
        fcs = [fc[person], *map(surrogates.edges, own)]
        others = np.roll(lineup, person)
        others = others[families[others] != families[person]][:MOST_MISMATCHES]
        mismatched = fc[others[:, None], linked]
        distance = np.zeros(len(weights)) if geometry.distances is None else geometry.distances
        return (
            within.statistics(weights, surrogates, geometry, labels),
            within.rank_coupling(weights, fcs, options.min_edges),
            [
                float(mean(correlate(weights[linked], mismatched))),
                float(correlate(weights[linked], -distance[linked])),
            ],
        )

    results = context.map(measure, range(n), "coupling within people", threads=True)
    values, regional, baselines = (np.array(part) for part in zip(*results, strict=True))
    people = dict(zip(within.STATISTICS, values[:, :, 0].T, strict=True))
    people |= {"edge_r_mismatched": baselines[:, 0], "edge_r_distance": baselines[:, 1]}
    tests = {
        name: PermutationTest.of(mean(values[:, k]), TIE)
        for k, name in enumerate(within.STATISTICS)
    }
    degree = to_matrix((sc != 0).mean(axis=0)).sum(axis=1)
    chance = mean(regional[:, 1:].reshape(-1, len(degree)))
    return Within(tests, people, regional[:, 0], chance, degree)


def measure_across(cohort: Cohort, options: Options, context: Context) -> Across:
    """Correlate across people, at each region and each edge."""
    sc, fc, design = cohort.sc.edges, cohort.fc.edges, cohort.design
    orders = matched(design, sc).permutations(options.permutations, context.rng("people"))

    def test_region(edges: np.ndarray) -> np.ndarray:
        return across.region_correlations(sc.take(edges, 1), fc.take(edges, 1), design, orders)

    def test_edges(block: slice) -> np.ndarray:
        weights = sc[:, block]
        common = (weights != 0).mean(axis=0) >= options.edge_presence
        results = np.full((2, len(common)), np.nan)
        results[:, common] = across.edge_test(
            options.edge_test, weights[:, common], fc[:, block][:, common], design, orders
        )
        return results

    incident = incident_edges(sc.shape[1])
    r = np.array(context.map(test_region, incident, "coupling by region", threads=True))
    region_p = tail_p(r[:, 0] - TIE, r[:, 1:].T)
    step = max(16, BLOCK_VALUES // max(design.n, len(orders)))
    blocks = [slice(start, start + step) for start in range(0, sc.shape[1], step)]
    rho, p = np.hstack(context.map(test_edges, blocks, "coupling by edge", threads=True))
    regions = r[:, 0], mean(r[:, 1:].T), region_p, fdr(region_p)
    return Across(PermutationTest.of(mean(r), TIE), *regions, rho, p, fdr(p))
