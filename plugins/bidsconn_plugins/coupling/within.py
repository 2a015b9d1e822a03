"""Structure-function coupling within each person, tested against spatial surrogates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsconn import Context, Regions, as_edges, edge_indices, to_edges, to_matrix
from bidsconn.stats import Design, PermutationTest, defined_mean, pearson, pearson_weights
from bidsconn.stats.descriptive import FLAT, unit_centred
from bidsconn.stats.geometry import DistanceTrend, Geometry
from bidsconn.stats.spatial import MARGIN, PEOPLE_TO_AVERAGE, rests_on_hubs, spatial_tests
from bidsconn_plugins.coupling import Options

OVER_EDGES = ("edge_r", "edge_r_adjusted")
OVER_REGIONS = ("roi_r", "roi_r_adjusted", "roi_r_left", "roi_r_right")
STATISTICS = OVER_EDGES + OVER_REGIONS
BASELINES = ("edge_r_mismatched", "edge_r_distance")

# Ranking is dear, so the chance level of rank coupling rests on this many shuffles in all.
RANKED_SHUFFLES = 50
MOST_MISMATCHES = 40
# Mismatches are products of blocks of this size, which stay in the processor's cache.
PEOPLE_AT_ONCE, EDGES_AT_ONCE = 64, 2048
# Regions are few and their sums smooth, so the model of geometry errs more than over edges.
REGIONAL_MARGIN = 3 * MARGIN


@dataclass(frozen=True)
class WithinCoupling:
    """Coupling within people. A value that is not defined is NaN.

    Attributes
    ----------
    people : dict of arrays of shape (n_people,)
        Each person's `STATISTICS` and `BASELINES`, such as ``edge_r`` and ``roi_r``.
    tests : dict of PermutationTest
        The mean over people of each of the `STATISTICS`, against spatial surrogates.
    resting_on_hubs : list of str
        The statistics that hubs common to SC and FC could explain.
    regional : array of shape (n_people, n_regions)
        Rank coupling: Spearman's correlation over each region's structural edges.
    regional_null : array of shape (n_regions,)
        Its mean when FC is shuffled among edges of equal length.
    degree : array of shape (n_regions,)
        The mean number of structural edges.
    """

    people: dict[str, np.ndarray]
    tests: dict[str, PermutationTest]
    resting_on_hubs: list[str]
    regional: np.ndarray
    regional_null: np.ndarray
    degree: np.ndarray


def coupling_within_people(
    fc: np.ndarray,
    sc: np.ndarray,
    *,
    regions: Regions | None = None,
    design: Design | None = None,
    surrogates: int = Options.surrogates,
    min_edges: int = Options.min_edges,
    context: Context | None = None,
) -> WithinCoupling:
    """Correlate each person's SC with their FC, and test the pattern that people share.

    Parameters
    ----------
    fc, sc : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
        One person is enough. A structural edge is one whose SC is not 0.
    regions : Regions, optional
        Chance levels and p-values need their coordinates, and ``roi_r_left`` their hemispheres.
    design : Design, optional
        Relatives are left out of ``edge_r_mismatched``. Nothing is adjusted for covariates.
    surrogates : int
        The number of spatial surrogates, by Moran spectral randomisation.
    min_edges : int
        The structural edges that a region needs for a rank coupling.
    context : Context, optional
        The random seed and the workers.

    Returns
    -------
    WithinCoupling

    References
    ----------
    Baum et al. (2020). Development of structure-function coupling in human brain networks during
    youth. PNAS, 117, 771-778.

    Examples
    --------
    >>> from bidsconn import Simulation
    >>> truth = Simulation(subjects=1, regions=40)
    >>> fc = np.corrcoef(truth.series(0).T)
    >>> within = coupling_within_people([fc], [truth.sc(0)], regions=truth.atlas, surrogates=99)
    >>> within.tests["edge_r"].p
    0.01
    """
    sc = as_edges(sc)
    fc = as_edges(fc, like=sc)
    n_people, n_edges = sc.shape
    regions = regions or Regions.numbered(len(to_matrix(sc[0])))
    families = (design or Design(n_people)).families
    context = context or Context()
    geometry = Geometry.of(regions)
    shuffled_people = context.rng("mismatches").permutation(n_people)

    def measure(chunk: np.ndarray) -> tuple[list, list, np.ndarray]:
        """Some people's scalars and rank coupling, and their summed weights, |FC| and presence."""
        scalars, regional = [], []
        totals = np.zeros((len(STATISTICS) + 2, n_edges))
        for person in chunk:
            links = Links(sc[person], len(regions))
            values, weights = statistics(links, fc[person], regions, geometry)
            closeness = np.nan
            if geometry is not None:
                closeness = -float(pearson(links.weights, geometry.distances[links.edges]))
            scalars.append([*values, closeness])
            regional.append(rank_coupling(links, [fc[person]], min_edges)[0])
            for total, added in zip(totals, weights, strict=False):
                np.add.at(total, links.edges, added)
            totals[-2] += np.abs(fc[person])
            totals[-1] += sc[person] != 0
        return scalars, regional, totals

    parts = context.map_chunks(measure, n_people, "coupling within people")
    scalars, regional, totals = zip(*parts, strict=True)
    *weights, magnitude, presence = np.sum(totals, axis=0)
    *values, closeness = np.vstack(scalars).T
    mismatched = _mismatched(fc, sc, shuffled_people, families, context)
    people = dict(zip(STATISTICS + BASELINES, [*values, mismatched, closeness], strict=True))
    summed_weights = dict(zip(STATISTICS, weights, strict=True))
    controls = _strength_controls(sc.mean(axis=0), presence / n_people, geometry)
    tests, on_hubs = _test_means(
        fc, people, summed_weights, magnitude / n_people, controls, regions, surrogates, context
    )
    regional_null = np.full(len(regions), np.nan)
    if geometry is not None:
        regional_null = _rank_coupling_null(fc, sc, shuffled_people, geometry, min_edges, context)
    return WithinCoupling(
        people=people,
        tests=tests,
        resting_on_hubs=on_hubs,
        regional=np.vstack(regional),
        regional_null=regional_null,
        degree=to_matrix(presence / n_people).sum(axis=1),
    )


# One person, whose SC and FC are vectors of edges


class Links:
    """One person's structural edges: their positions, their weights, and their regions' degrees."""

    def __init__(self, sc: np.ndarray, n_regions: int) -> None:
        self.edges = np.flatnonzero(sc != 0)
        self.weights = sc[self.edges]
        self.ends = np.array([end[self.edges] for end in edge_indices(n_regions)])
        self.degree = np.bincount(self.ends.ravel(), minlength=n_regions)

    def strengths(self, values: np.ndarray) -> np.ndarray:
        """Each region's sum of the values on its edges."""
        first, second = (np.bincount(end, values, len(self.degree)) for end in self.ends)
        return first + second

    def ranks(self, values: np.ndarray) -> np.ndarray:
        """Rank the values on each region's edges, around 0. An edge has a rank at both `ends`."""
        # One sort of all edges, and a radix sort by region, are quicker than a sort per region.
        order = values.argsort()
        ends = self.ends.T.astype(np.int16).take(order, axis=0).ravel()
        by_region = ends.argsort(kind="stable")
        edges = order[by_region >> 1]
        ordered, stops = values[edges], self.degree.cumsum()
        is_first = np.ones(len(edges) + 1, bool)
        is_first[1:-1] = ordered[1:] != ordered[:-1]
        is_first[stops] = True
        places = np.arange(len(edges), dtype=float)
        if not is_first.all():  # ties share their mean
            bounds = np.flatnonzero(is_first)
            places = np.repeat((bounds[:-1] + bounds[1:] - 1) / 2, np.diff(bounds))
        places -= np.repeat(stops - (self.degree + 1) / 2, self.degree)
        ranks = np.empty(len(edges))
        ranks[edges + len(values) * (by_region & 1)] = places
        return ranks.reshape(self.ends.shape)

    def products(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Each region's dot product of two sets of `ranks`."""
        return np.bincount(self.ends.ravel(), (first * second).ravel(), len(self.degree))


def statistics(
    links: Links, fc: np.ndarray, regions: Regions, geometry: Geometry | None
) -> tuple[list[float], list[np.ndarray]]:
    """The `STATISTICS`, and each one's weights on the structural edges; NaN and 0 if undefined.

    Given its denominator, a correlation over edges is a weighted sum of FC, and one over regions
    a weighted sum of |FC|. The null works on those sums.
    """
    found = dict.fromkeys(STATISTICS, (np.nan, np.zeros(len(links.edges))))
    if len(links.edges) >= 3:
        found |= _over_edges(links, fc, geometry) | _over_regions(links, fc, regions)
    return [r for r, _ in found.values()], [weights for _, weights in found.values()]


def _over_edges(
    links: Links, fc: np.ndarray, geometry: Geometry | None
) -> dict[str, tuple[float, np.ndarray]]:
    """Correlate over the structural edges: as they are, and less their trends with distance."""
    weights, linked = links.weights, links.edges
    correlations = {"edge_r": pearson_weights(weights, fc[linked])}
    if geometry is not None:
        sc_residuals = weights - DistanceTrend(geometry.distances[linked])(weights)
        if sc_residuals @ sc_residuals > FLAT**2 * (weights @ weights):
            fc_residuals = fc - geometry.trend(fc)
            correlations["edge_r_adjusted"] = pearson_weights(sc_residuals, fc_residuals[linked])
    return correlations


def _over_regions(
    links: Links, fc: np.ndarray, regions: Regions
) -> dict[str, tuple[float, np.ndarray]]:
    """Correlate the node strengths of SC and of |FC|, both summed over the structural edges."""
    structural = links.strengths(links.weights)
    functional = links.strengths(np.abs(fc[links.edges]))
    first, second = links.ends

    def correlate(among: np.ndarray, control: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        r, weights = pearson_weights(structural[among], functional[among], control)
        by_region = np.zeros(len(regions))
        by_region[among] = weights
        return r, by_region[first] + by_region[second]

    everywhere, degree = np.arange(len(regions)), links.degree.astype(float)
    correlations = {"roi_r": correlate(everywhere), "roi_r_adjusted": correlate(everywhere, degree)}
    if regions.hemispheres is not None:
        correlations["roi_r_left"] = correlate(regions.hemispheres == "L")
        correlations["roi_r_right"] = correlate(regions.hemispheres == "R")
    return correlations


def rank_coupling(links: Links, fcs: list[np.ndarray], min_edges: int) -> np.ndarray:
    """For each FC and region, Spearman's correlation over the region's structural edges."""
    structural = links.ranks(links.weights)
    squares = links.products(structural, structural) * (links.degree >= min_edges)
    found = []
    for fc in fcs:
        functional = links.ranks(fc[links.edges])
        scale = np.sqrt(squares * links.products(functional, functional))
        found.append(links.products(structural, functional) / np.where(scale > 0, scale, np.nan))
    return np.array(found)


# Chance


def _mismatched(
    fc: np.ndarray, sc: np.ndarray, shuffled: np.ndarray, families: np.ndarray, context: Context
) -> np.ndarray:
    """Each person's mean correlation of SC with the FC of strangers, over their structural edges.

    Strangers are a window on `shuffled` that slides with the person, so a few people share most.
    """
    window = np.arange(min(len(sc), MOST_MISMATCHES + np.bincount(families).max()))

    def correlate(start: int) -> np.ndarray:
        some = slice(start, start + PEOPLE_AT_ONCE)
        people = np.arange(len(sc))[some, None]
        others = shuffled[window - people]
        is_stranger = families[others] != families[people]
        is_stranger &= is_stranger.cumsum(axis=1) <= MOST_MISMATCHES
        needed, columns = np.unique(others, return_inverse=True)
        r = np.take_along_axis(_linked_correlations(sc[some], fc, needed), columns, axis=1)
        return defined_mean(np.where(is_stranger, r, np.nan), 1)

    return np.concatenate(context.map(correlate, range(0, len(sc), PEOPLE_AT_ONCE), threads=True))


def _linked_correlations(sc: np.ndarray, fc: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Pearson's r of each row of `sc` with the FC of each of `others`, where that SC is not 0."""
    xy, y, yy = np.zeros((3, len(sc), len(others)))
    count = np.zeros((len(sc), 1))
    for start in range(0, sc.shape[1], EDGES_AT_ONCE):
        some = slice(start, start + EDGES_AT_ONCE)
        linked, values = (sc[:, some] != 0).astype(float), fc[others, some]
        count += linked.sum(axis=1, keepdims=True)
        xy += sc[:, some] @ values.T
        y += linked @ values.T
        yy += linked @ (values * values).T
    x, xx = sc.sum(axis=1, keepdims=True), np.vecdot(sc, sc)[:, None]
    count[count < 3] = np.nan
    x_spread, y_spread = xx - x * x / count, yy - y * y / count
    varies = (x_spread > FLAT**2 * xx) & (y_spread > FLAT**2 * yy)
    return (xy - x * y / count) / np.sqrt(np.where(varies, x_spread * y_spread, np.nan))


def _test_means(
    fc: np.ndarray,
    people: dict[str, np.ndarray],
    summed_weights: dict[str, np.ndarray],
    mean_magnitude: np.ndarray,
    strength_controls: Sequence[np.ndarray],
    regions: Regions,
    surrogates: int,
    context: Context,
) -> tuple[dict[str, PermutationTest], list[str]]:
    """Test the mean over people of each statistic, and name those that rest on hubs."""

    def test(
        names: Sequence[str],
        edges: np.ndarray,
        hubs: bool,
        controls: Sequence[np.ndarray] = (),
        margin: float = MARGIN,
    ) -> dict[str, PermutationTest]:
        weights = [summed_weights[name] / max(1, np.isfinite(people[name]).sum()) for name in names]
        means = [float(defined_mean(people[name], 0)) for name in names]
        tests = spatial_tests(
            np.array(weights),
            edges,
            regions,
            surrogates,
            context.rng("coupling", "flips"),
            values=means,
            controls=controls,
            hubs=hubs,
            margin=margin,
        )
        return dict(zip(names, tests, strict=True))

    mean_fc = fc.mean(axis=0)
    few_people = len(fc) < PEOPLE_TO_AVERAGE
    tests = test(OVER_EDGES, mean_fc, few_people)
    tests |= test(OVER_REGIONS, mean_magnitude, few_people, strength_controls, REGIONAL_MARGIN)
    on_hubs = list(OVER_REGIONS)
    if rests_on_hubs(tests["edge_r"], lambda: test(["edge_r"], mean_fc, hubs=True)["edge_r"]):
        on_hubs.append("edge_r")
    return tests, on_hubs


def _strength_controls(
    mean_sc: np.ndarray, presence: np.ndarray, geometry: Geometry | None
) -> list[np.ndarray]:
    """The weights that ``roi_r`` would have if SC followed distance alone."""
    if geometry is None:
        return []
    strengths = to_matrix(geometry.trend(mean_sc)).sum(axis=1)
    by_region = np.nan_to_num(unit_centred(strengths))
    by_edge = to_edges(np.add.outer(by_region, by_region))
    return [by_edge, by_edge * geometry.trend(presence)]


def _rank_coupling_null(
    fc: np.ndarray,
    sc: np.ndarray,
    shuffled_people: np.ndarray,
    geometry: Geometry,
    min_edges: int,
    context: Context,
) -> np.ndarray:
    """Each region's mean rank coupling when FC is shuffled among edges of equal length."""
    sample = shuffled_people[:RANKED_SHUFFLES]

    def by_chance(person: int) -> np.ndarray:
        rng = context.rng("coupling", "shuffles", person)
        fcs = [geometry.shuffled(fc[person], rng) for _ in range(RANKED_SHUFFLES // len(sample))]
        return rank_coupling(Links(sc[person], geometry.size), fcs, min_edges)

    return defined_mean(np.vstack(context.map(by_chance, sample, threads=True)), 0)
