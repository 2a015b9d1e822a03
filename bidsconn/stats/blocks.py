"""Arrays of people by edges that may not fit in memory: where to put them, and how to walk them."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from bidsconn.base.scratch import scratch_file

IN_MEMORY_BYTES = 2**28
# A block of so many values, and a few temporaries like it, stay in the processor's cache.
BLOCK_VALUES = 2**17


def allocate(shape: tuple[int, ...], dtype: DTypeLike = float) -> np.ndarray:
    """Like `numpy.zeros`, but past 256 MB the array is mapped from a nameless working file.

    Parameters
    ----------
    shape : tuple of int
    dtype : data type

    Returns
    -------
    array
    """
    size = prod(shape) * np.dtype(dtype).itemsize
    if size <= IN_MEMORY_BYTES:
        return np.zeros(shape, dtype)
    with scratch_file(size) as file:
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def blocks(count: int, length: int, least: int = 1) -> list[slice]:
    """Divide an array's rows, or its columns, into slices that are cheap to copy.

    Parameters
    ----------
    count, length : int
        The number of rows, and of values in each.
    least : int
        The fewest rows in a slice that is not the last. Matrix products need a few hundred.

    Returns
    -------
    list of slice

    Examples
    --------
    >>> blocks(5, 50_000)
    [slice(0, 2, None), slice(2, 4, None), slice(4, 5, None)]
    """
    step = max(least, BLOCK_VALUES // max(length, 1))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def map_rows(
    function: Callable[..., np.ndarray], *arrays: np.ndarray, least: int = 1
) -> np.ndarray:
    """Apply a function to a few rows at a time, into an array from `allocate`.

    Parameters
    ----------
    function : callable
        From the same rows of each array to as many rows of the result.
    *arrays : arrays of shape (n_rows, ...)
    least : int
        As for `blocks`.

    Returns
    -------
    array of shape (n_rows, ...)

    Examples
    --------
    >>> map_rows(np.subtract, np.ones((2, 2)), np.eye(2))
    array([[0., 1.],
           [1., 0.]])
    """
    empty = function(*(array[:0] for array in arrays))
    found = allocate((len(arrays[0]), *empty.shape[1:]), empty.dtype)
    widest = max(prod(array.shape[1:]) for array in (found, *arrays))
    for rows in blocks(len(found), widest, least):
        found[rows] = function(*(array[rows] for array in arrays))
    return found
