"""The default estimate of SC from fMRI."""

import numpy as np

from bidsconn import Regions
from bidsconn_plugins.deconvolution import DeconvolvedOptions


def deconvolved(
    correlation: np.ndarray, dof: float, regions: Regions, options: DeconvolvedOptions
) -> np.ndarray:
    """The positive part of the logarithm of the shrunk correlation, times the spatial prior."""
    values, vectors = np.linalg.eigh(correlation)
    shrunk = np.maximum(values, 0) + 0.2 * len(values) / dof
    network = np.maximum((vectors * np.log(shrunk)) @ vectors.T, 0)
    np.fill_diagonal(network, 0)
    if options.prior and regions.distances is not None:
        network *= np.exp(-2 * regions.distances / regions.distances.mean())
    return network
