"""The measure ``feizi``. It has a module to itself, as it does not need SciPy."""

import numpy as np

from bidsconn import to_edges, to_matrix
from bidsconn_plugins.deconvolution import FeiziOptions


def direct_network(correlation: np.ndarray, *, beta: float = FeiziOptions.beta) -> np.ndarray:
    """Find the direct network G whose transitive closure G + G² + ... is the scaled correlation.

    Parameters
    ----------
    correlation : array of shape (n_regions, n_regions)
    beta : float
        The spectral radius of G, between 0 and 1.

    Returns
    -------
    array of shape (n_regions, n_regions)
        G, with its edges scaled to run from 0 to 1.

    References
    ----------
    Feizi et al. (2013), network deconvolution.
    """
    observed = _min_max_scaled(correlation)
    np.fill_diagonal(observed, 0)
    values = np.linalg.eigvalsh(observed)
    scale = max(values[-1] * (1 - beta), -values[0] * (1 + beta)) / beta or 1.0
    # λ / (scale + λ) is 1 − scale / (scale + λ): off the diagonal, G is a negative inverse, scaled.
    np.fill_diagonal(observed, scale)
    direct = -np.linalg.inv(observed)
    return to_matrix(_min_max_scaled(to_edges(direct)))


def measure(correlation: np.ndarray, options: FeiziOptions) -> np.ndarray:
    """`direct_network`, as the core calls a measure."""
    return direct_network(correlation, beta=options.beta)


def _min_max_scaled(values: np.ndarray) -> np.ndarray:
    # Not scikit-learn's minmax_scale: importing that takes longer than a participant's whole job.
    return (values - values.min()) / (np.ptp(values) or 1.0)
