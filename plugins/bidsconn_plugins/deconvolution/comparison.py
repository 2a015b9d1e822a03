"""Permutation tests of the difference between two groups' inferred networks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bidsconn import Context, Regions, Skip, UsageError, edge_indices, to_edges
from bidsconn.stats import Design, PermutationTest, significant, strongest, zscore
from bidsconn.stats.graph import METRICS, node_metrics
from bidsconn.stats.permutation import is_settled, rounds
from bidsconn_plugins.deconvolution import DeconvolvedOptions, Options
from bidsconn_plugins.deconvolution.filters import correlation_of, network_of
from bidsconn_plugins.deconvolution.inversion import SAMPLES_PER_REGION, invert_filter
from bidsconn_plugins.deconvolution.pooling import Pool, covariance_of

# Each draw solves two networks, so the first look at the results comes early.
FIRST_ROUND = 20
# The draws of one task, and the most values that one pass over the people's edges gives.
DRAWS_AT_ONCE, VALUES_AT_ONCE = 5, 20_000_000


@dataclass(frozen=True)
class DifferenceTests:
    """Many differences between two groups, tested one by one and together.

    Attributes
    ----------
    chance : array of shape (n_tests,)
        The mean under permutation, which is not 0 where the groups differ in size.
    z : PermutationTest
        The two-sided tests of each difference around that mean, in SDs. NaN if it never varies.
    overall, peak : PermutationTest
        The omnibus tests of the mean and of the largest z².
    """

    chance: np.ndarray
    z: PermutationTest
    overall: PermutationTest
    peak: PermutationTest

    @classmethod
    def of(cls, differences: np.ndarray) -> DifferenceTests:
        """Test the first row against the others."""
        scores = zscore(differences, undefined="nan")
        varies = ~np.isnan(scores[0])
        squares = (scores[:, varies] if varies.any() else scores) ** 2
        return cls(
            chance=differences.mean(axis=0),
            z=PermutationTest.of(scores, two_sided=True),
            overall=PermutationTest.of(squares.mean(axis=1)),
            peak=PermutationTest.of(squares.max(axis=1)),
        )

    def is_settled(self, permutations: int) -> bool:
        """Whether the groups plainly differ, or nothing is significant or looks like getting so."""
        if self.overall.p is None:
            return True
        values = np.array([self.overall.value, self.peak.value])
        null = np.c_[self.overall.draws, self.peak.draws]
        overall, peak = is_settled(values, null, permutations)
        if significant(self.overall.p):
            return bool(overall)
        return bool(overall and peak and not significant(self.z.q).any())


@dataclass(frozen=True)
class LobeComparison:
    """How each group's network shares its weight among the lobes.

    Attributes
    ----------
    names : list of str
    shares : array of shape (2, 2 * n_lobes)
        Per group, the share within each lobe, and then that from each lobe to other regions.
    tests : DifferenceTests
        Of those shares.
    local : PermutationTest
        The difference in the share that lies within any lobe.
    """

    names: list[str]
    shares: np.ndarray
    tests: DifferenceTests
    local: PermutationTest


@dataclass(frozen=True)
class GroupComparison:
    """Two groups' networks. The reference group is first, and differences are the other minus it.

    Attributes
    ----------
    networks, graphs : two arrays of shape (n_regions, n_regions)
        As inferred, and thresholded to one density.
    metrics : array of shape (2, 4, n_regions)
        Degree, clustering, closeness and local efficiency.
    tests : DifferenceTests
        Of the metrics, flattened. ``tests.overall.p`` says whether the groups differ at all.
    lobes : LobeComparison or None
        None unless the regions have two lobes or more.
    permutations : int
        The number that were drawn.
    by_person : bool
        Whether the metrics and lobes' shares are the groups' adjusted means of people's own.
    """

    networks: list[np.ndarray]
    graphs: list[np.ndarray]
    metrics: np.ndarray
    tests: DifferenceTests
    lobes: LobeComparison | None
    permutations: int
    by_person: bool


def compare_groups(
    correlations: np.ndarray,
    labels: np.ndarray,
    dof: float | np.ndarray,
    *,
    variances: np.ndarray | None = None,
    regions: Regions | None = None,
    prior: bool = DeconvolvedOptions.prior,
    design: Design | None = None,
    infer: Callable[[np.ndarray, float], np.ndarray] | None = None,
    of_people: np.ndarray | None = None,
    density: float = Options.density,
    weighted: bool = Options.weighted,
    permutations: int = Options.permutations,
    stop_early: bool = Options.stop_early,
    context: Context | None = None,
) -> GroupComparison:
    """Infer a network per group, and test the differences in its graph metrics and lobes.

    Both networks are inferred again for each permutation, unless `of_people` is given.

    Parameters
    ----------
    correlations : array of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
        Each person's Pearson correlations.
    labels : array of shape (n_people,)
        0 for the reference group, and 1 for the other.
    dof : float or array of shape (n_people,)
        Each person's effective number of independent volumes.
    variances : array of shape (n_people, n_regions), optional
        Of the series. They matter only to an `infer` that depends on the regions' scales.
    regions : Regions, optional
        They give the lobes, and the spatial prior of the default `infer`.
    prior : bool
        Whether the default `infer` uses that prior.
    design : Design, optional
        Covariates and sites to adjust for, and the exchangeability blocks.
    infer : callable, optional
        From a covariance and its degrees of freedom to a network. By default, `deconvolve` without
        its refit.
    of_people : array of shape (n_people, n_statistics), optional
        The `graph_statistics` of each person's network, to be tested in place of the groups'.
        They depend on the amount of data, so `design` should hold the logarithm of `dof`.
    density : float
        The share of pairs that are kept as edges.
    weighted : bool
        Whether graph metrics use the weights.
    permutations : int
        The most that are drawn.
    stop_early : bool
        Whether to stop once further permutations would not change the answer.
    context : Context, optional
        The seed and the workers.

    Returns
    -------
    GroupComparison

    Examples
    --------
    >>> series = np.random.default_rng(0).normal(size=(20, 200, 10))
    >>> labels = np.arange(20) % 2
    >>> series[labels == 1, :, :4] += series[labels == 1, :, 4:5]
    >>> correlations = np.array([np.corrcoef(person.T) for person in series])
    >>> found = compare_groups(correlations, labels, dof=200, density=0.3, permutations=99)
    >>> found.metrics.shape, found.tests.overall.p < 0.05
    ((2, 4, 10), True)
    """
    labels = np.asarray(labels)
    if set(labels.tolist()) != {0, 1}:
        raise UsageError("labels must be 0 and 1", "Compare them with the name of one group.")
    edges = to_edges(correlations) if correlations.ndim == 3 else correlations
    n_people, n_edges = edges.shape
    n_regions = int(np.sqrt(2 * n_edges)) + 1
    if variances is None:
        variances = np.ones((n_people, n_regions))
    pool = Pool(edges, variances, np.full(n_people, dof))
    lobes = Lobes(regions or Regions.numbered(n_regions))
    context = context or Context()
    weights = contrast_weights(
        labels, design or Design(n_people), permutations, context.rng("groups")
    )
    sizes = np.bincount(labels.astype(int))
    mean = pool.mean
    offsets = np.array([-sizes[1], sizes[0]]) / n_people
    group_dof = pool.dof(sizes.min())  # both groups are regularised alike, as the smaller needs

    # Fitting the power from 0 takes many steps. So all fits start from that to everyone, which no
    # permutation changes.
    near = None
    if not infer and of_people is None and group_dof > SAMPLES_PER_REGION * n_regions:
        near = invert_filter(pool.correlation, group_dof)

    def default_infer(covariance: np.ndarray, dof: float) -> np.ndarray:
        inversion = invert_filter(correlation_of(covariance), dof, near)
        return network_of(inversion, dof, regions if prior else None)

    def networks_of(difference: np.ndarray) -> list[np.ndarray]:
        covariances = [covariance_of(mean + offset * difference) for offset in offsets]
        return [(infer or default_infer)(one, group_dof) for one in covariances]

    statistics_of = partial(graph_statistics, lobes=lobes, weighted=weighted)

    # This is sent to the workers, so it holds no one's edges.
    def draw_block(differences: np.ndarray) -> np.ndarray:
        pairs = (thresholded(networks_of(row), density) for row in differences)
        return np.array([statistics_of(second) - statistics_of(first) for first, second in pairs])

    def draw(rows: np.ndarray) -> np.ndarray:
        drawn = []
        for some in _blocks(rows, max(1, VALUES_AT_ONCE // n_edges)):
            tasks = _blocks(pool.combine(some), DRAWS_AT_ONCE)
            drawn += context.map(draw_block, tasks, "group permutations")
        return np.vstack(drawn)

    networks = networks_of(pool.combine(weights[0]))
    graphs = thresholded(networks, density)
    count = len(METRICS) * n_regions
    of_metrics, of_lobes, of_local = slice(count), slice(count, -1), slice(-1, None)
    has_lobes = len(lobes.names) > 1
    if of_people is not None:
        differences = weights @ (of_people - of_people[0])  # so that a constant gives exactly 0
        observed = of_people.mean(axis=0) + np.outer(offsets, differences[0])
    else:
        observed = np.array([statistics_of(graph) for graph in graphs])
        difference = observed[1] - observed[0]
        parts = [of_metrics, of_lobes, of_local] if has_lobes else [of_metrics]
        if stop_early:
            differences = permuted_differences(draw, difference, weights[1:], parts)
        else:
            differences = np.vstack([difference, draw(weights[1:])])

    by_lobe = None
    if has_lobes:
        local_p = DifferenceTests.of(differences[:, of_local]).overall.p
        local = PermutationTest(differences[0, -1], differences[1:, -1], local_p)
        lobe_tests = DifferenceTests.of(differences[:, of_lobes])
        by_lobe = LobeComparison(lobes.names, observed[:, of_lobes], lobe_tests, local)
    metrics = observed[:, of_metrics].reshape(2, len(METRICS), n_regions)
    tests = DifferenceTests.of(differences[:, of_metrics])
    drawn = len(differences) - 1
    return GroupComparison(networks, graphs, metrics, tests, by_lobe, drawn, of_people is not None)


def _blocks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def graph_statistics(graph: np.ndarray, lobes: Lobes, *, weighted: bool) -> np.ndarray:
    """What is compared of a graph: its (4, n_regions) metrics, flattened, then `Lobes.shares`."""
    metrics = node_metrics(graph, weighted=weighted)
    return np.concatenate([metrics.ravel(), lobes.shares(to_edges(graph))])


def contrast_weights(
    labels: np.ndarray, design: Design, permutations: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows of weights over people: the adjusted difference between groups, then its null draws.

    The labels' residuals are permuted, adjusted again and brought to their first length (Smith's
    method), so every row is as blind to sites and covariates, and as noisy, as the first.
    """
    residual = design.residualize(labels.astype(float))
    length = np.linalg.norm(residual)
    if length < 1e-6:
        raise Skip(
            "the sites and covariates determine the groups",
            "Leave out the column that does, or add people from both groups to a site.",
        )
    drawn = design.residualize(residual[design.permutations(permutations, rng).T]).T
    lengths = np.linalg.norm(drawn, axis=1, keepdims=True)
    # A draw that the covariates explain in full is no contrast, and counts as a tie.
    drawn = np.where(lengths > 1e-6, drawn / np.maximum(lengths, 1e-6), residual / length)
    return np.vstack([residual / length, drawn]) / length


def permuted_differences(
    differences_of: Callable[[np.ndarray], np.ndarray],
    observed: np.ndarray,
    weights: np.ndarray,
    parts: list[slice],
) -> np.ndarray:
    """The observed differences, then those of rows of `weights`, until all `parts` are settled."""
    differences = observed[None]
    for some in rounds(len(weights), FIRST_ROUND):
        differences = np.vstack([differences, differences_of(weights[some])])
        if all(DifferenceTests.of(differences[:, part]).is_settled(len(weights)) for part in parts):
            break
    return differences


def thresholded(networks: list[np.ndarray], density: float) -> list[np.ndarray]:
    """The strongest edges, with a mean weight of 1. All are as sparse as the sparsest network."""
    density = min(density, *(float(np.mean(to_edges(network) > 0)) for network in networks))
    graphs = [strongest(network, density) for network in networks]
    return [graph * (np.count_nonzero(graph) / (graph.sum() or 1)) for graph in graphs]


class Lobes:
    """Sums a network's weight within each lobe, and from each lobe to the others."""

    def __init__(self, regions: Regions) -> None:
        lobes = np.full(len(regions), "") if regions.lobes is None else regions.lobes
        self.names = [str(name) for name in np.unique(lobes) if name]
        codes = np.where(lobes == "", len(self.names), np.searchsorted(self.names, lobes))
        first, second = edge_indices(len(regions))
        self._blocks = codes[first] * (len(self.names) + 1) + codes[second]

    def shares(self, edges: np.ndarray) -> np.ndarray:
        """Shares of all weight: local per lobe, long-range per lobe, and local in any lobe."""
        side = len(self.names) + 1
        blocks = np.bincount(self._blocks, edges, side**2).reshape(side, side) / (edges.sum() or 1)
        local = blocks.diagonal()[:-1]
        long_range = (blocks + blocks.T).sum(axis=0)[:-1] - 2 * local
        return np.concatenate([local, long_range, [local.sum()]])
