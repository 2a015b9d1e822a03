"""The network deconvolution of Feizi et al. (2013)."""

import numpy as np

from bidsconn import to_edges, to_matrix
from bidsconn_plugins.deconvolution import FeiziOptions


def feizi(correlation: np.ndarray, options: FeiziOptions) -> np.ndarray:
    """The direct network G whose series G + G² + ... is the scaled correlation, from 0 to 1."""
    observed = _unit_range(correlation)
    np.fill_diagonal(observed, 0)
    values, vectors = np.linalg.eigh(observed)
    beta = options.beta
    scale = max(values[-1] * (1 - beta), -values[0] * (1 + beta)) / beta or 1.0
    direct = (vectors * (values / (scale + values))) @ vectors.T
    return to_matrix(_unit_range(to_edges(direct)))


def _unit_range(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1.0)
