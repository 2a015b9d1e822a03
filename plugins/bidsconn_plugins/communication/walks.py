"""What random walkers do on a graph: symmetric, non-negative weights with a zero diagonal."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bidsconn.stats.graph import eigenmodes

# The eigenvalues and eigenvectors of the normalised Laplacian. Where they are at hand, they make
# walks much quicker, at the price of rounding noise in the place of zeros.
Spectrum = tuple[np.ndarray, np.ndarray]
# A second eigenvalue below this means a graph in parts, or so nearly that rounding would show.
LEAST_GAP = 1e-3
# In less time so few walkers have moved that the rounding of a spectrum would hide them.
LEAST_TIME = 0.1


def normalized(weights: np.ndarray) -> np.ndarray:
    """D^-½ W D^-½, where D holds the summed weights. An isolated region's row stays 0."""
    strength = weights.sum(axis=1)
    scale = np.where(strength > 0, strength, np.inf) ** -0.5
    return weights * np.outer(scale, scale)


def laplacian_spectrum(weights: np.ndarray) -> Spectrum:
    """Decompose the normalised Laplacian, I − D^-½ W D^-½.

    Parameters
    ----------
    weights : array of shape (n_regions, n_regions)
        SC: symmetric, never negative, and with a zero diagonal.

    Returns
    -------
    eigenvalues : array of shape (n_regions,)
        In rising order.
    modes : array of shape (n_regions, n_regions)
        The eigenvectors, as columns, the smoothest first.
    """
    return eigenmodes(np.eye(len(weights)) - normalized(weights))


def communicability(weights: np.ndarray, spectrum: Spectrum | None = None) -> np.ndarray:
    """Sum all walks between each two regions, with less weight on longer ones.

    Parameters
    ----------
    weights : array of shape (n_regions, n_regions)
        SC: symmetric, never negative, and with a zero diagonal.
    spectrum : Spectrum, optional
        From `laplacian_spectrum`, if it is at hand.

    Returns
    -------
    array of shape (n_regions, n_regions)
        exp(D^-½ W D^-½), with a zero diagonal.

    References
    ----------
    Crofts and Higham (2009). A weighted communicability measure applied to complex brain
    networks. Journal of the Royal Society Interface, 6, 411-414.
    """
    walks = _diffuse(weights, 1, spectrum) * np.e
    np.fill_diagonal(walks, 0)
    return walks


def flow_graph(weights: np.ndarray, time: float, spectrum: Spectrum | None = None) -> np.ndarray:
    """Give the flow of continuous-time random walkers between each two regions.

    Parameters
    ----------
    weights : array of shape (n_regions, n_regions)
        SC: symmetric, never negative, and with a zero diagonal.
    time : float
        The Markov time t: the mean number of steps.
    spectrum : Spectrum, optional
        From `laplacian_spectrum`, if it is at hand.

    Returns
    -------
    array of shape (n_regions, n_regions)
        exp(−t (I − W D⁻¹)) D, in the unit of the weights.

    References
    ----------
    Lambiotte et al. (2011). Flow graphs: Interweaving dynamics and structure. Physical Review E,
    84, 017102.
    """
    root = np.sqrt(weights.sum(axis=1))
    return _diffuse(weights, time, spectrum) * np.outer(root, root)


def first_passage_times(weights: np.ndarray, spectrum: Spectrum | None = None) -> np.ndarray:
    """Give a random walker's mean first-passage times.

    Parameters
    ----------
    weights : array of shape (n_regions, n_regions)
        SC: symmetric, never negative, and with a zero diagonal.
    spectrum : Spectrum, optional
        From `laplacian_spectrum`, if it is at hand.

    Returns
    -------
    array of shape (n_regions, n_regions)
        The mean number of steps from each row's region to each column's; infinite if cut off.

    Examples
    --------
    >>> chain = np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> first_passage_times(chain)[0].round(6)
    array([0., 1., 4.])
    """
    strength = weights.sum(axis=1)
    if spectrum is not None and spectrum[0][1] > LEAST_GAP and strength.all():
        eigenvalues, modes = spectrum
        half = modes[:, 1:] * eigenvalues[1:] ** -0.5
        half *= np.sqrt(strength.sum() / strength)[:, None]
        green = half @ half.T
        return green.diagonal() - green
    times = np.full(weights.shape, np.inf)
    for members in _components(weights > 0):
        if len(members) == len(weights) > 1:
            return _first_passage(weights)
        if len(members) > 1:
            part = np.ix_(members, members)
            times[part] = _first_passage(weights[part])
    np.fill_diagonal(times, 0)
    return times


def _first_passage(weights: np.ndarray) -> np.ndarray:
    """On a connected graph, from the fundamental matrix in its symmetric form."""
    strength = weights.sum(axis=1)
    root = np.sqrt(strength / strength.sum())
    stationary = np.outer(root, root)
    green = np.linalg.inv(np.eye(len(weights)) - normalized(weights) + stationary) / stationary
    return green.diagonal() - green


def _components(linked: np.ndarray) -> Iterator[np.ndarray]:
    """The regions of each connected component."""
    # A breadth-first search: 0.2 ms at 625 regions, where SciPy's connected_components takes 6.
    unvisited = np.ones(len(linked), bool)
    while unvisited.any():
        before = unvisited.copy()
        frontier = np.array([unvisited.argmax()])
        while len(frontier):
            unvisited[frontier] = False
            frontier = np.flatnonzero(unvisited & linked[frontier].any(axis=0))
        yield np.flatnonzero(before & ~unvisited)


def _diffuse(weights: np.ndarray, time: float, spectrum: Spectrum | None) -> np.ndarray:
    """The heat kernel of the normalised Laplacian."""
    if spectrum is None or time < LEAST_TIME:
        return _exponential(normalized(weights), time)
    eigenvalues, modes = spectrum
    half = modes * np.exp(-float(time) / 2 * eigenvalues)
    return half @ half.T


def _exponential(adjacency: np.ndarray, time: float) -> np.ndarray:
    """exp(t (A − I)) to about 1e-8, for a symmetric A ≥ 0 of spectral radius at most 1.

    It is scaling and squaring of Taylor's series. Off the diagonal nothing is subtracted, unlike in
    `scipy.linalg.expm`, so small entries stay positive and regions that no walk joins get 0.
    """
    squarings = max(0, int(np.ceil(np.log2(6 * time))))
    step = time / 2**squarings
    diagonal = np.diag_indices(len(adjacency))
    # 720 exp(x) = (x³ + 3x² + 10.5x + 28.5)² + 78.75x² + 121.5x − 92.25 + O(x⁷), which is mostly
    # squares; NumPy takes ``x @ x.T`` in half the time of another product.
    first = step * adjacency
    second = first @ first.T
    cubic = second @ first + 3 * second + 10.5 * first
    cubic[diagonal] += 28.5
    series = cubic @ cubic.T + 78.75 * second + 121.5 * first
    series[diagonal] -= 92.25
    series *= np.exp(-step) / 720
    for _ in range(squarings):
        series = series @ series.T
    return series
