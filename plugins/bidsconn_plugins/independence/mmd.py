"""Inner products of people's mean embeddings, from which the MMD between their series follows.

A person is a sample of (volumes, regions). The kernel is exp(-‖x − y‖² / width²), and a volume is
never paired with itself, so that G[i, i] + G[j, j] − 2 G[i, j] is the unbiased squared MMD.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

# Kernel values are formed for this many of a person's volumes at a time.
_ROWS = 512


def exact_products(series: Sequence[np.ndarray], width: float, map_: Callable = map) -> np.ndarray:
    """The matrix G, from every pair of volumes. `map_` may spread the people over workers."""
    volumes = np.array([len(values) for values in series])
    starts = np.r_[0, volumes.cumsum()]
    points = np.vstack(series) / width
    # With two more columns, one matrix product gives minus the squared distances.
    lifted = np.c_[points, np.vecdot(points, points), np.ones(len(points))].astype(np.float32)

    def row(person: int) -> np.ndarray:
        own, earlier = lifted[starts[person] : starts[person + 1]], lifted[: starts[person + 1]]
        mirrored, sums = np.c_[2 * own[:, :-2], -own[:, -1], -own[:, -2]], np.zeros(len(earlier))
        for start in range(0, len(own), _ROWS):
            kernel = mirrored[start : start + _ROWS] @ earlier.T
            sums += np.exp(kernel, out=kernel).sum(axis=0)
        return np.add.reduceat(sums, starts[: person + 1])

    totals = np.zeros((len(series), len(series)))
    for person, sums in enumerate(map_(row, range(len(series)))):
        totals[person, : person + 1] = totals[: person + 1, person] = sums
    return _without_self_pairs(totals / np.outer(volumes, volumes), volumes)


def frequencies(regions: int, count: int, width: float, rng: np.random.Generator) -> np.ndarray:
    """Draw the (regions, count) frequencies of the kernel's random Fourier features."""
    return rng.normal(0, np.sqrt(2) / width, (regions, count)).astype(np.float32)


def embedding(values: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """A person's mean random features."""
    phases = values.astype(np.float32) @ waves
    means = np.r_[np.cos(phases).mean(axis=0), np.sin(phases).mean(axis=0)]
    return means.astype(float) / np.sqrt(waves.shape[1])


def approximate_products(embeddings: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """The matrix G, from everyone's `embedding`."""
    return _without_self_pairs(embeddings @ embeddings.T, volumes)


def _without_self_pairs(means: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    np.fill_diagonal(means, (volumes * means.diagonal() - 1) / (volumes - 1))
    return means
