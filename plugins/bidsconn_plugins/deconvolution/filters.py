"""The measure ``deconvolved``: undo a graph filter, shrink the noise, weigh by a spatial prior."""

from dataclasses import dataclass

import numpy as np

from bidsconn import Regions, to_matrix
from bidsconn_plugins.deconvolution import DeconvolvedOptions
from bidsconn_plugins.deconvolution.inversion import Inversion, invert_filter
from bidsconn_plugins.deconvolution.priors import spatial_prior
from bidsconn_plugins.deconvolution.refit import refit_share, refitted
from bidsconn_plugins.deconvolution.shrinkage import shrink


@dataclass(frozen=True)
class Deconvolution:
    """A network inferred from a covariance, and the graph filter that was undone.

    Attributes
    ----------
    network : array of shape (n_regions, n_regions)
        A positive weight for every pair. A region's weights sum to 1 on average.
    power : float
        The filter's Box-Cox power, from -1 to 1.
    misfit : float
        The size of the negative edges over what sampling explains: about 1 where the model holds.
    """

    network: np.ndarray
    power: float
    misfit: float


def deconvolve(
    covariance: np.ndarray,
    dof: float,
    *,
    regions: Regions | None = None,
    prior: bool = DeconvolvedOptions.prior,
    refit: bool = DeconvolvedOptions.refit,
) -> Deconvolution:
    """Infer a structural network from fMRI, by inverting a fitted graph filter.

    To start from series, with their `dof` estimated, use `transformers.Deconvolved`.

    Parameters
    ----------
    covariance : array of shape (n_regions, n_regions)
        The covariance or the correlation of the regions' series. It may be singular.
    dof : float
        The effective number of independent volumes, which temporal filtering lowers.
    regions : Regions, optional
        Their coordinates and hemispheres give the spatial prior. Without them it is flat.
    prior : bool
        Whether to favour short edges and those within a hemisphere.
    refit : bool
        Whether to refit the edges by their likelihood, where series are long and the filter fits.

    Returns
    -------
    Deconvolution

    References
    ----------
    The model is that of Li and Mateos (2019), with a filter of one parameter.

    Examples
    --------
    >>> from scipy.linalg import expm
    >>> chain = np.eye(8, k=1) + np.eye(8, k=-1)
    >>> network = deconvolve(expm(0.5 * chain), dof=5000).network
    >>> np.array_equal(network > 0.1, chain > 0)
    True
    """
    inversion = invert_filter(correlation_of(covariance), dof)
    network = network_of(inversion, dof, regions if prior else None, refit=refit)
    return Deconvolution(network, inversion.power, inversion.misfit)


def correlation_of(covariance: np.ndarray) -> np.ndarray:
    """Scale a covariance to a diagonal of 1."""
    scales = covariance.diagonal() ** -0.5
    return covariance * np.outer(scales, scales)


def network_of(
    inversion: Inversion, dof: float, regions: Regions | None, *, refit: bool = False
) -> np.ndarray:
    """Shrink or refit the edges of an undone filter, and weigh them by the prior of `regions`."""
    edges = shrink(inversion)
    if refit and (share := refit_share(inversion, dof)):
        better = refitted(inversion, dof)
        edges = (1 - share) * edges / edges.sum() + share * better / better.sum()
    if regions is not None:
        edges *= spatial_prior(regions)
    edges *= len(inversion.scales) / (2 * edges.sum())
    return to_matrix(edges)


def measure(
    correlation: np.ndarray, dof: float, regions: Regions, options: DeconvolvedOptions
) -> np.ndarray:
    """`deconvolve`, as the core calls a measure."""
    inversion = invert_filter(correlation, dof)
    return network_of(inversion, dof, regions if options.prior else None, refit=options.refit)
