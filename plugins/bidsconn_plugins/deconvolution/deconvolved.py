"""The default estimate of SC from fMRI: undo the filter, shrink the noise, weigh by the prior."""

import numpy as np

from bidsconn import Regions, edge_indices, to_matrix
from bidsconn_plugins.deconvolution import DeconvolvedOptions
from bidsconn_plugins.deconvolution.filters import Inversion, invert_filter
from bidsconn_plugins.deconvolution.prior import spatial_prior
from bidsconn_plugins.deconvolution.shrinkage import posterior_means

# The share of the edges' mean square that is noise, from which strengths are borrowed in full.
NOISY_SHARE = 0.4
# The exponent of an edge's own weight at that point.
OWN_EXPONENT = 0.4


def deconvolved(
    correlation: np.ndarray, dof: float, regions: Regions, options: DeconvolvedOptions
) -> np.ndarray:
    """A positive weight for every pair, scaled so that a region's weights sum to 1 on average."""
    edges = denoised(invert_filter(correlation, dof), len(regions))
    if options.prior:
        edges *= spatial_prior(regions)
    return to_matrix(edges * (len(regions) / (2 * edges.sum())))


def denoised(inversion: Inversion, size: int) -> np.ndarray:
    """The expected weights. Where they are noisy, they lean on the strengths of their two regions.

    A strength sums many edges, so it is known far better than any one of them.
    """
    weights = posterior_means(inversion.edges / inversion.noise)
    share = inversion.noise**2 / max(np.mean(inversion.edges**2), inversion.noise**2)
    doubt = min(1, share / NOISY_SHARE) ** 2
    first, second = edge_indices(size)
    strengths = (np.bincount(first, weights, size) + np.bincount(second, weights, size)) ** doubt
    return weights ** (1 - doubt * (1 - OWN_EXPONENT)) * strengths[first] * strengths[second]
