"""FC and series in the eigenmodes of the structural Laplacian, or connectome harmonics."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bidsconn.stats.descriptive import FLAT
from bidsconn_plugins.communication.walks import laplacian_spectrum


class Decoupling(NamedTuple):
    """Each region's structural decoupling index.

    Attributes
    ----------
    observed : array of shape (n_regions,)
        Positive where activity follows SC less.
    null : array of shape (n_regions,)
        Its value when the modes' signs are flipped at random.
    """

    observed: np.ndarray
    null: np.ndarray


def structural_decoupling(
    correlation: np.ndarray, sc: np.ndarray, *, modes: np.ndarray | None = None
) -> Decoupling:
    """Measure how far each region's activity departs from the smooth eigenmodes of SC.

    The index is log₂ of the norm of the z-scored series in the rough modes over that in the smooth
    ones, which hold half the area under the energy spectrum, by the trapezoid rule. Those norms
    follow from the correlations. The null takes their expected squares when each mode's sign is
    flipped at random.

    Parameters
    ----------
    correlation : array of shape (n_regions, n_regions)
        The Pearson correlations of one person's series, with 1 on the diagonal.
    sc : array of shape (n_regions, n_regions)
        Their SC: symmetric, never negative, and with a zero diagonal.
    modes : array of shape (n_regions, n_regions), optional
        The eigenvectors from `walks.laplacian_spectrum`, if they are at hand.

    Returns
    -------
    Decoupling
        Two arrays of shape (n_regions,). They are NaN for a region that is isolated, or that one
        half of the modes does not reach.

    References
    ----------
    Preti and Van De Ville (2019). Decoupling of brain function from structure reveals regional
    behavioral specialization in humans. Nature Communications, 10, 4747.

    Examples
    --------
    >>> from bidsconn import Simulation
    >>> truth = Simulation(subjects=1, regions=20)
    >>> structural_decoupling(np.corrcoef(truth.series(0).T), truth.sc(0)).observed.shape
    (20,)
    """
    if modes is None:
        _, modes = laplacian_spectrum(sc)
    return decoupling_of(modes, correlation @ modes, sc.sum(axis=1) > 0)


def decoupling_of(modes: np.ndarray, product: np.ndarray, linked: np.ndarray) -> Decoupling:
    """`structural_decoupling`, from the `product` of the correlations and the modes.

    Only `linked` regions get one: an isolated region's mode may mix with others of its eigenvalue.
    """
    terms = modes * product
    energy = terms.sum(axis=0)
    area = np.cumsum(energy) - (energy[0] + energy) / 2
    cut = min(int((area >= area[-1] / 2).argmax()) + 1, len(energy) - 1)
    low = modes[:, :cut]
    smooth = np.vecdot(low @ (low.T @ product[:, :cut]), low)
    # The rough part is the series less the smooth part, whose modes are the fewer.
    rough = terms[:, cut:].sum(axis=1) - terms[:, :cut].sum(axis=1) + smooth
    null = modes[:, cut:] ** 2 @ energy[cut:], low**2 @ energy[:cut]
    return Decoupling(_log_norm_ratio(rough, smooth, linked), _log_norm_ratio(*null, linked))


def _log_norm_ratio(rough: np.ndarray, smooth: np.ndarray, linked: np.ndarray) -> np.ndarray:
    reached = linked & (rough > 1e-13) & (smooth > 1e-16)  # a difference has more rounding
    return np.log2(np.divide(rough, smooth, out=np.full(len(rough), np.nan), where=reached)) / 2


def mode_weights(modes: np.ndarray, product: np.ndarray, fc: np.ndarray) -> np.ndarray:
    """uₖᵀ M uₖ for each mode: the least-squares weights of `synthesize`.

    M is the edges `fc`, standardised. `product` is their matrix, with a diagonal of 1, times the
    modes, as the decoupling index needs it too.
    """
    mean, norm = fc.mean(), fc.std() * np.sqrt(2 * len(fc))
    centred = np.einsum("ik,ik->k", modes, product) - 1 - mean * (modes.sum(axis=0) ** 2 - 1)
    return centred / (norm if norm > FLAT * len(modes) * abs(mean) else np.inf)


def synthesize(modes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σₖ gₖ uₖ uₖᵀ."""
    return (modes * weights.astype(modes.dtype)) @ modes.T
