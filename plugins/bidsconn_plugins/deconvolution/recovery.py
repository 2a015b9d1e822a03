"""How well inferred networks match measured SC, and what chance and the baselines give."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bidsconn import Context, Regions, Skip, to_edges, to_matrix
from bidsconn.stats import PermutationTest, pearson
from bidsconn.stats.descriptive import FLAT_DOUBLE, unit_centred
from bidsconn.stats.geometry import Geometry
from bidsconn.stats.graph import eigenmodes
from bidsconn.stats.spatial import spatial_test
from bidsconn_plugins.deconvolution.filters import deconvolve
from bidsconn_plugins.deconvolution.pooling import Pool, covariance_of, own_share, wishart_root
from bidsconn_plugins.deconvolution.priors import spatial_prior
from bidsconn_plugins.deconvolution.templates import eigenspaces, spectrum_of

STRONG_SHARE = 0.15
EIGENVECTOR_DRAWS = 19
# The range and the nugget of two Gaussian random fields, whose partial correlations are controls.
FIELDS = ((1.0, 0.1), (1.5, 1.0))


@dataclass(frozen=True)
class Recovery:
    """The match of inferred networks with measured SC.

    Attributes
    ----------
    scores : array of shape (n_people, 7 + n_baselines, 2)
        Pearson's r and the AUC of: the pooled network, that without the prior, the person's own
        network, the mean of the others' networks, the prior alone, the pooled network shuffled
        among edges of equal length, the others' mean SC, and each baseline.
    own_share : float
        The weight of a person's own network in their pooled one. The rest is the mean network.
    match : PermutationTest
        The correlation of the mean network, without the prior, with `mean_sc`, beyond distance.
    mean_sc : array of shape (n_regions, n_regions)
    eigenvector_shares : tuple of float
        As `eigenvector_shares` gives them.
    """

    scores: np.ndarray
    own_share: float
    match: PermutationTest
    mean_sc: np.ndarray
    eigenvector_shares: tuple[float, float, float]


def score_recovery(
    inferred: np.ndarray,
    sc: np.ndarray,
    pool: Pool,
    regions: Regions,
    *,
    has_prior: bool,
    is_pooled: bool,
    baselines: Mapping[str, np.ndarray],
    permutations: int,
    context: Context,
) -> Recovery:
    """Score everyone's network beside its baselines, and test the group's beyond distance.

    `inferred`, `sc` and each baseline have the shape (n_people, n_edges). `has_prior` says whether
    `inferred` was weighted by the spatial prior. Pooling is blind to SC, and enters no test.
    """
    n_people, n_edges = sc.shape
    geometry = Geometry.of(regions)
    prior = spatial_prior(regions)
    applied_prior = np.maximum(prior, np.finfo(float).tiny) if has_prior else 1.0

    def free(person: int) -> np.ndarray:
        return _mean_scaled(inferred[person] / applied_prior)

    # Squares are summed around the first person's network, so that equal networks give exactly 0.
    first, squares = free(0), 0.0
    total, mean_free, total_sc = np.zeros((3, n_edges))
    for person in range(n_people):
        departure = free(person) - first
        squares += departure @ departure
        mean_free += departure
        total += inferred[person]
        total_sc += _mean_scaled(sc[person])
    if not np.ptp(total_sc):
        raise Skip("measured SC is the same for every pair of regions")
    squares -= mean_free @ mean_free / n_people
    mean_free = first + mean_free / n_people
    share = 1.0
    if is_pooled and n_people > 1:
        share = own_share(squares / (n_edges * (n_people - 1)), pool, context.rng("pooling"))
    common, common_free = (1 - share) * total / n_people, (1 - share) * mean_free

    def score(person: int) -> np.ndarray:
        own = inferred[person]
        without_prior = share * free(person) + common_free
        chance = np.full(n_edges, np.nan)
        if geometry:
            # Only what came from the series is shuffled: the prior, if any, stays in place.
            rng = context.rng("shuffles", person)
            chance = geometry.shuffled(without_prior, rng) * applied_prior
        pooled, others_sc = share * own + common, total_sc - _mean_scaled(sc[person])
        estimates = [pooled, without_prior, own, total - own, prior, chance, others_sc]
        estimates += [edges[person] for edges in baselines.values()]
        return recovery_scores(estimates, sc[person])

    scores = context.map(score, range(n_people), "recovery", threads=True)
    rng = context.rng("deconvolution", "flips")
    match = _test_match(mean_free, total_sc, pool, regions, permutations, rng)
    mean_sc = to_matrix(total_sc / n_people)
    covariance = covariance_of(pool.mean)
    rng = context.rng("eigenvectors")
    shares = eigenvector_shares(covariance, pool.dof(n_people), mean_sc, regions, rng)
    return Recovery(np.array(scores), share, match, mean_sc, shares)


def _mean_scaled(edges: np.ndarray) -> np.ndarray:
    """A mean absolute weight of 1, so that no person or site dominates a sum."""
    return edges / (np.abs(edges).mean() or 1)


def recovery_scores(estimates: Iterable[np.ndarray], sc: np.ndarray) -> np.ndarray:
    """Per estimate: Pearson's r with the edges of SC, and the AUC for its strongest."""
    n_weak = len(sc) - max(1, round(STRONG_SHARE * len(sc)))
    is_strong = sc > np.sort(sc)[n_weak - 1]  # np.partition is far slower where most are 0
    if not is_strong.any():  # The strongest all tie, as in binary SC.
        is_strong = sc == sc.max()
    weak, strong = np.flatnonzero(~is_strong), np.flatnonzero(is_strong)
    along_sc = unit_centred(sc, tolerance=FLAT_DOUBLE)
    scores = []
    for edges in estimates:
        r = unit_centred(edges, tolerance=FLAT_DOUBLE) @ along_sc
        scores.append((r, np.nan if np.isnan(r) else _auc(edges[weak], edges[strong])))
    return np.array(scores)


def _auc(weak: np.ndarray, strong: np.ndarray) -> float:
    """Sorts both in place. `stats.auc` ranks every edge, which takes several times as long."""
    weak.sort()
    strong.sort()
    beaten = weak.searchsorted(strong)
    tied = weak.take(beaten, mode="clip") == strong
    ties = weak.searchsorted(strong[tied], "right") - beaten[tied]
    return (beaten.sum() + ties.sum() / 2) / (len(weak) * len(strong))


def _test_match(
    inferred: np.ndarray,
    sc: np.ndarray,
    pool: Pool,
    regions: Regions,
    permutations: int,
    rng: np.random.Generator,
) -> PermutationTest:
    """Test the correlation of two sets of edges around their trends with distance.

    Regions' strengths stay in place, as their sizes could explain those on both sides.
    """
    geometry = Geometry.of(regions)
    if geometry is None:
        return PermutationTest.untested(float(pearson(inferred, sc, tolerance=FLAT_DOUBLE)))
    detrended_sc = sc - geometry.trend(sc)
    detrended = inferred - geometry.trend(inferred)
    return spatial_test(
        sc / (np.linalg.norm(detrended_sc) or 1),
        inferred / (np.linalg.norm(detrended) or 1),
        regions,
        permutations,
        rng,
        value=float(pearson(detrended_sc, detrended, tolerance=FLAT_DOUBLE)),
        controls=_distance_controls(pool, regions, geometry),
        hubs=True,
    )


def _distance_controls(pool: Pool, regions: Regions, geometry: Geometry) -> list[np.ndarray]:
    """The networks that would be inferred if correlations followed distance alone.

    They are no function of distance: a region's nearest neighbours screen off the rest, however
    near those are. Real SC favours the same neighbours, so the test must keep these in place.
    """
    if regions.distances is None:
        return []
    fitted = geometry.correlation(to_edges(pool.correlation))
    networks = [deconvolve(fitted, pool.dof(1), prior=False).network]
    for reach, nugget in FIELDS:
        covariance = np.exp(-regions.distances / (reach * geometry.reach))
        precision = np.linalg.inv(covariance + nugget * np.eye(len(regions)))
        scale = np.sqrt(precision.diagonal())
        networks.append(precision / np.outer(scale, scale))
    return [to_edges(network) for network in networks]


def eigenvector_shares(
    covariance: np.ndarray, dof: float, sc: np.ndarray, regions: Regions, rng: np.random.Generator
) -> tuple[float, float, float]:
    """The share of SC's sum of squares that the covariance's eigenvectors can express.

    Also returns its mean with SC shuffled by length, and its value for a sample of `dof` volumes
    from a covariance that has the observed eigenvalues and exactly the eigenvectors of SC.
    """

    def share(edges: np.ndarray, vectors: np.ndarray, spectra: np.ndarray) -> float:
        unit = to_matrix((edges / np.sqrt(2 * edges @ edges)).astype(np.float32))
        return ((spectrum_of(unit, vectors.astype(np.float32)) @ spectra) ** 2).sum()

    edges = to_edges(sc)
    values, vectors, spectra = eigenspaces(covariance)
    chance = np.nan
    if geometry := Geometry.of(regions):
        shuffles = (geometry.shuffled(edges, rng) for _ in range(EIGENVECTOR_DRAWS))
        chance = float(np.mean([share(shuffled, vectors, spectra) for shuffled in shuffles]))
    sample = eigenmodes(sc)[1] * np.sqrt(values) @ wishart_root(len(sc), round(dof), rng)
    _, sample_vectors, sample_spectra = eigenspaces(sample @ sample.T)
    return share(edges, vectors, spectra), chance, share(edges, sample_vectors, sample_spectra)
