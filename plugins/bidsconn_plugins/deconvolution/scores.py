"""How well inferred networks match measured SC, and what chance gives."""

import numpy as np

from bidsconn import Regions, edge_indices, to_edges, to_matrix
from bidsconn.stats.ranks import rank
from bidsconn.stats.spatial import DistanceTrend
from bidsconn_plugins.deconvolution.spectrum import eigenspaces, spectrum_of

STRONG_SHARE = 0.15
EDGES_AT_ONCE = 2**20


def standardized(edges: np.ndarray) -> np.ndarray:
    """Centre the last axis and bring it to length 1; NaN if it is constant."""
    centred = edges - edges.mean(axis=-1, keepdims=True)
    varies = np.ptp(edges, axis=-1, keepdims=True) > 1e-12 * np.abs(edges).max(-1, keepdims=True)
    return centred / np.where(varies, np.linalg.norm(centred, axis=-1, keepdims=True), np.nan)


def recovery_scores(estimates: np.ndarray, sc: np.ndarray) -> np.ndarray:
    """Per row of `estimates`: Pearson's r with the edges of SC, and the AUC for its strongest."""
    r = standardized(estimates) @ standardized(sc)
    weak = len(sc) - max(1, round(STRONG_SHARE * len(sc)))
    strong = sc > np.partition(sc, weak - 1)[weak - 1]
    if not strong.any():  # The strongest all tie, as in binary SC.
        strong = sc == sc.max()
    hits, misses = strong.sum(), (~strong).sum() or np.nan
    auc = (rank(estimates, axis=1) @ strong / hits - (hits + 1) / 2) / misses
    return np.c_[r, np.where(np.isnan(r), np.nan, auc)]


def relabelled(matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The edges of a matrix under one relabelling of its regions, or under a row of them each."""
    first, second = edge_indices(len(matrix))
    return matrix.ravel().take((labels * len(matrix))[..., first] + labels[..., second])


def match_beyond_distance(
    inferred: np.ndarray, sc: np.ndarray, regions: Regions, labels: np.ndarray
) -> tuple[float, np.ndarray]:
    """The correlation of two sets of edges around their trends with distance, and its null."""
    if regions.distances is not None:
        trend = DistanceTrend(to_edges(regions.distances))
        inferred, sc = inferred - trend(inferred), sc - trend(sc)
    inferred, sc = standardized(inferred), standardized(sc)
    matrix = to_matrix(inferred)
    blocks = np.array_split(labels, min(len(labels), 1 + len(labels) * len(sc) // EDGES_AT_ONCE))
    return inferred @ sc, np.concatenate([relabelled(matrix, block) @ sc for block in blocks])


def eigenvector_shares(
    covariance: np.ndarray, dof: float, sc: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[float, float, float]:
    """The share of SC's sum of squares that the covariance's eigenvectors can express.

    Also returns its mean with SC relabelled, and its value for a sample of `dof` volumes from a
    covariance that has the observed eigenvalues and exactly the eigenvectors of SC.
    """

    def share(network: np.ndarray, vectors: np.ndarray, spectra: np.ndarray) -> float:
        return ((spectrum_of(network, vectors) @ spectra) ** 2).sum() / (network**2).sum()

    values, *observed = eigenspaces(covariance)
    chance = np.mean([share(sc[np.ix_(row, row)], *observed) for row in labels])
    sample = np.linalg.eigh(sc)[1] * np.sqrt(values) @ _wishart_root(len(sc), round(dof), rng)
    return share(sc, *observed), float(chance), share(sc, *eigenspaces(sample @ sample.T)[1:])


def _wishart_root(size: int, volumes: int, rng: np.random.Generator) -> np.ndarray:
    """Bartlett's L, such that L Lᵀ is distributed as the scatter matrix of white noise."""
    columns = max(1, min(size, volumes))
    root = np.tril(rng.normal(size=(size, columns)), -1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(max(1, volumes) - np.arange(columns))))
    return root
