"""What the core lends to an analysis: seeded random streams and a parallel map.

This is kept apart from `parallel` because it shapes numbers: a change here makes results stale.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from math import ceil
from typing import TypeVar
from zlib import crc32

import numpy as np

from bidsconn.base.parallel import Workers
from bidsconn.base.progress import track

T = TypeVar("T")
R = TypeVar("R")

FEWEST_CHUNKS, MOST_CHUNKS, CHUNK_SIZE = 8, 32, 64


@dataclass(frozen=True)
class Context:
    """Randomness and parallelism that give the same numbers whatever the number of workers.

    An analysis is given one, made from ``--random-seed``, ``--nprocs`` and ``--scheduler``.

    Parameters
    ----------
    seed : int
        The seed from which every random stream derives.
    workers : Workers
        Where `map` runs its tasks. By default, one after another in this process.

    Examples
    --------
    >>> context = Context(seed=1)
    >>> draws = context.map(lambda split: context.rng("split", split).random(), range(3))
    >>> draws[2] == context.rng("split", 2).random()
    True
    """

    seed: int = 0
    workers: Workers = field(default_factory=Workers)

    def rng(self, *key: str | int) -> np.random.Generator:
        """Make a random generator that depends only on the seed and a key.

        Parameters
        ----------
        *key : str or int
            The name of the stream, such as ``"split", 3``. Give each task its own.

        Returns
        -------
        numpy.random.Generator
            A new generator, at the start of that stream.
        """
        return np.random.default_rng([self.seed, *(crc32(str(part).encode()) for part in key)])

    def map(
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        description: str = "",
        *,
        threads: bool = False,
    ) -> list[R]:
        """Apply a function to each item, in parallel.

        Parameters
        ----------
        function : callable
            Takes one item, and may be a closure. It may run in another process or on another
            machine, so it returns its work and changes nothing. One that holds over 32 MB of
            arrays is not sent to a cluster: give those as the items.
        items : iterable
            The tasks.
        description : str
            What the display of progress calls these tasks. Without one, they are not counted.
        threads : bool
            Stay in this process, even with a Dask cluster, and use threads. Right for a function
            that spends its time in NumPy or `jit` code on large arrays, of which each task may
            then fill its own part.

        Returns
        -------
        list
            The results, in the order of `items`.
        """
        return list(self.workers.imap(function, items, description, threads=threads))

    def map_chunks(
        self,
        function: Callable[[np.ndarray], R],
        count: int,
        description: str = "",
        *,
        max_size: int | None = None,
    ) -> list[R]:
        """Apply a function, in threads, to a few consecutive chunks of ``range(count)``.

        A task can then sum over its people, and return one matrix rather than one each. The chunks
        do not depend on the workers, so neither does the order of any sum.

        Parameters
        ----------
        function : callable
            Takes an array of positions.
        count : int
            How many people, say, there are.
        description : str
            What the display of progress calls these tasks.
        max_size : int, optional
            The most positions in a chunk, to bound a task's memory.

        Returns
        -------
        list
            A result for each chunk, in order.
        """
        n_chunks = min(max(count // CHUNK_SIZE, FEWEST_CHUNKS), MOST_CHUNKS)
        n_chunks = max(n_chunks, ceil(count / (max_size or count)))
        chunks = np.array_split(np.arange(count), min(count, n_chunks))
        return self.map(function, chunks, description, threads=True)

    def track(self, items: Collection[T], description: str) -> Iterator[T]:
        """Show the progress of a long loop that cannot be spread over workers.

        Parameters
        ----------
        items : collection
        description : str
            What the display of progress calls them.

        Returns
        -------
        iterator
            The items.
        """
        return track(items, len(items), description)
