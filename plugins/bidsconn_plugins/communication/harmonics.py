"""FC and series in the eigenmodes of the structural Laplacian."""

from __future__ import annotations

import numpy as np


def mode_weights(modes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """uₖᵀ M uₖ for each mode: the least-squares weights of `synthesize`."""
    return np.einsum("ik,ik->k", modes, matrix @ modes)


def synthesize(modes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σₖ gₖ uₖ uₖᵀ."""
    return (modes * weights) @ modes.T


def decoupling(modes: np.ndarray, correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each region's structural decoupling index (Preti and Van De Ville 2019), and its null.

    The index is log₂ of the norm of the series in the rough modes over that in the smooth ones,
    which hold half the area under the energy spectrum, by the trapezoid rule. Those norms follow
    from the correlation of the series. The null takes their expected squares when each mode's sign
    is flipped at random. A region that one half does not reach, as an isolated one, gets NaN.
    """
    spectrum = modes.T @ correlation @ modes
    energy = spectrum.diagonal()
    area = np.cumsum(energy) - (energy[0] + energy) / 2
    cut = min(int((area >= area[-1] / 2).argmax()) + 1, len(energy) - 1)
    halves = slice(cut, None), slice(cut)
    observed = [
        np.einsum("ik,ik->i", modes[:, half] @ spectrum[half, half], modes[:, half])
        for half in halves
    ]
    flipped = [modes[:, half] ** 2 @ energy[half] for half in halves]
    return _log_ratio(*observed), _log_ratio(*flipped)


def _log_ratio(rough: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    reached = np.minimum(rough, smooth) > 1e-16
    return np.log2(np.divide(rough, smooth, out=np.full(len(rough), np.nan), where=reached)) / 2
