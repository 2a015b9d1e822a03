"""Network inference from spectral templates (Segarra et al. 2017; Li and Mateos 2019)."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from bidsconn import DataError, Regions, Skip, read_array, to_edges, to_matrix
from bidsconn_plugins.deconvolution import TemplatesOptions
from bidsconn_plugins.deconvolution.newton import NewtonProgram
from bidsconn_plugins.deconvolution.prior import crossing
from bidsconn_plugins.deconvolution.spectrum import eigenspaces, ridge

if TYPE_CHECKING:
    from bidsconn_plugins.deconvolution.convex import ConvexProgram

# An exact fit leaves the solvers no room to converge in.
LEAST_EPSILON = 1e-8
# Given more room, the other scale rules settle for a star.
SLACK, OTHER_SLACK = 1.5, 1.05


def templates(
    covariance: np.ndarray, dof: float, regions: Regions, options: TemplatesOptions
) -> np.ndarray:
    """The sparsest network that nearly has the covariance's eigenvectors, with weights up to 1."""
    program, epsilon = program_for(covariance, dof, regions, options)
    edges = program.solve(epsilon)
    if not edges.any():
        raise Skip(
            f"the empty network lies within epsilon = {epsilon:.3g}",
            "Lower templates.epsilon, or check that regions correlate positively.",
        )
    edges /= edges.max()
    return to_matrix(_thresholded(edges) if options.threshold else edges)


def program_for(
    covariance: np.ndarray, dof: float, regions: Regions, options: TemplatesOptions
) -> tuple[NewtonProgram | ConvexProgram, float]:
    """Set the program up, and choose its ε."""
    values, vectors, spectra = eigenspaces(covariance)
    if spectra.shape[1] == 1:
        raise Skip("the regions are uncorrelated, so any vectors are eigenvectors")
    arguments = vectors, *_around_ranks(spectra), _costs(regions, options)
    choices = options.solver, options.scale, options.criterion, options.distance
    program: NewtonProgram | ConvexProgram
    if choices == ("auto", "spectrum", "l1", "frobenius"):
        program = NewtonProgram(*arguments)
    else:
        from bidsconn_plugins.deconvolution import convex

        program = convex.ConvexProgram(*arguments, options)
    # Sampling adds a variance of 1 / dof to each entry of the log covariance. Half of it is
    # negative, where a network cannot follow.
    noise = len(values) / (2 * dof * np.log(values + ridge(values, dof)).var())
    return program, _epsilon(program.least_distance(), noise, options)


def _around_ranks(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centred ranks of the eigenvalues, and the other spectra: together orthonormal.

    Fixing a network's component along the ranks fixes its scale. That treats all regions alike,
    and cannot be met by a few strong edges, as a fixed leading eigenvalue can.
    """
    ranks = (np.arange(len(spectra)) - (len(spectra) - 1) / 2) @ spectra
    others = np.linalg.qr(ranks[:, None], mode="complete")[0][:, 1:]
    return spectra @ ranks / np.linalg.norm(ranks), spectra @ others


def _epsilon(least: float, noise: float, options: TemplatesOptions) -> float:
    """The user's ε, else a multiple of the `least`.

    The default scale rule and distance put the empty network at 1. There ε is at least the `noise`,
    and at most halfway from the least to 1.
    """
    if options.epsilon is not None:
        if options.epsilon <= least:
            raise Skip(
                f"no network lies within epsilon = {options.epsilon:g}; the least is {least:.3g}",
                "Raise templates.epsilon, or leave it out.",
            )
        return options.epsilon
    if (options.scale, options.distance) != ("spectrum", "frobenius"):
        return max((options.slack or OTHER_SLACK) * least, LEAST_EPSILON)
    return min(max((options.slack or SLACK) * least, noise, LEAST_EPSILON), (least + 1) / 2)


def _costs(regions: Regions, options: TemplatesOptions) -> np.ndarray:
    """The edges of W."""
    if options.weights is None:
        return np.where(to_edges(crossing(regions)), options.across, 1.0)
    path = Path(options.weights)
    table = read_array(path)
    matrix, names = table.values, table.columns or table.rows
    remedy = "Give a symmetric matrix of positive costs, with a header of region names."
    if matrix.shape[0] != matrix.shape[1] or (names is None and len(matrix) != len(regions)):
        cause = f"its shape is {matrix.shape}, and there are {len(regions)} regions"
        raise DataError(cause, remedy, path=path)
    if names is not None:
        known = {name.casefold(): row for row, name in enumerate(names)}
        if absent := [name for name in regions if name.casefold() not in known]:
            raise DataError(f"it lacks the region '{absent[0]}'", remedy, path=path)
        rows = [known[name.casefold()] for name in regions]
        matrix = matrix[np.ix_(rows, rows)]
    costs = to_edges(matrix)
    if not (np.isfinite(costs) & (costs > 0)).all() or not np.allclose(costs, to_edges(matrix.T)):
        raise DataError("it is asymmetric, or a cost is not positive", remedy, path=path)
    return costs / costs.min()


def _thresholded(edges: np.ndarray) -> np.ndarray:
    """Drop the edges that are weaker than all those of a maximum spanning forest."""
    forest = minimum_spanning_tree(-to_matrix(edges))
    return np.where(edges >= -forest.data.max(), edges, 0)
