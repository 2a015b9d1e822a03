"""The parallel map: in this process, on threads, on forked processes or on a Dask cluster.

It stands on `concurrent.futures`, not joblib, whose processes run closures only if they are started
afresh and sent a copy with each task. On two workers that took 0.6 s to start, against 0.03 s for a
fork, and 6.6 s against 0.02 s for 16 tasks that share 250 people's arrays. joblib's threads add
11 ms to every map, and without a writable /dev/shm its processes give way to a serial run.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bidsconn.base.errors import BidsconnError, ExitCode, UsageError
from bidsconn.base.progress import leave_run, track

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 10
TASKS_IN_FLIGHT = 16  # per worker, so that results that wait their turn cannot fill the memory
DASK_TASKS_IN_FLIGHT = 1024
# A function goes to every Dask worker. One that holds more than this in arrays stays here.
MOST_SENT_BYTES = 32 * 1024**2

_worker = threading.local()


@dataclass(frozen=True)
class Workers:
    """Where tasks run: on `nprocs` cores, or on the Dask scheduler at the address `scheduler`."""

    nprocs: int = 1
    scheduler: str | None = None

    def imap(
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        description: str = "",
        *,
        threads: bool = False,
    ) -> Iterator[R]:
        """Yield results in order. A map inside a task runs serially.

        Work on large shared arrays, which is what `threads` are for, is not sent to Dask.
        """
        tasks = list(items)
        if getattr(_worker, "busy", False):
            return map(function, tasks)
        n_workers = min(self.nprocs, len(tasks))
        results: Iterator[R]
        if self.scheduler and not threads and (sent := _pickled_if_small(function)):
            return track(_dask_map(self.scheduler, sent, tasks), len(tasks), description)
        if n_workers > 1:
            results = _local_map(function, tasks, n_workers, threads)
        else:
            results = map(function, tasks)
        return track(results, len(tasks), description, at_once=self.nprocs)


def allocated_cores() -> int:
    """The cores that this job may use, which on a cluster are fewer than the node has."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(cores, int(granted)) if granted.isdecimal() else cores


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS to one thread: work is spread by the map alone, so sums keep their order."""
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        yield
        return
    import scipy.linalg  # noqa: F401  (only libraries that are loaded can be limited)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


def _local_map(
    function: Callable[[T], R], tasks: list[T], n_workers: int, threads: bool
) -> Iterator[R]:
    """Each worker holds the function and all tasks, and is sent only positions in their list."""
    pool = _pool(function, tasks, n_workers, threads)
    pending: deque[Future[R]] = deque()
    try:
        for position in range(len(tasks)):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
                pending.append(pool.submit(_run_position, position))
            if len(pending) > TASKS_IN_FLIGHT * n_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _pool(function: Callable[[T], R], tasks: list[T], n_workers: int, threads: bool) -> Executor:
    if sys.platform == "linux" and not threads:
        # Forked workers inherit the function and its arrays, so that neither is copied. They need
        # semaphores, which a container with no writable /dev/shm cannot make.
        with suppress(OSError):
            fork = multiprocessing.get_context("fork")
            return ProcessPoolExecutor(n_workers, fork, _start_process, (function, tasks))
    return ThreadPoolExecutor(n_workers, initializer=_start_worker, initargs=(function, tasks))


def _start_worker(function: Callable[[Any], Any], tasks: list[Any]) -> None:
    _worker.busy = True
    _worker.function = function
    _worker.tasks = tasks


def _start_process(function: Callable[[Any], Any], tasks: list[Any]) -> None:
    _start_worker(function, tasks)
    leave_run()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, with no traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker whose run was killed would otherwise wait for tasks for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_position(position: int) -> Any:
    return _worker.function(_worker.tasks[position])


def _pickled_if_small(function: Callable[[T], R]) -> bytes | None:
    try:
        import cloudpickle
        import distributed  # noqa: F401
    except ImportError:
        remedy = "Install bidsconn with its extra [dask]."
        raise UsageError("--scheduler needs Dask", remedy) from None

    arrays: list[pickle.PickleBuffer] = []  # which are measured without being copied
    cloudpickle.dumps(function, protocol=5, buffer_callback=arrays.append)
    is_small = sum(memoryview(array).nbytes for array in arrays) <= MOST_SENT_BYTES
    return cloudpickle.dumps(function) if is_small else None


def _dask_map(address: str, pickled_function: bytes, tasks: list[T]) -> Iterator[Any]:
    """Dask runs the tasks of a lost worker again on another. Only this map opens a port."""
    import cloudpickle
    from distributed import KilledWorker

    client = _dask_client(address)
    pending: deque[Any] = deque()
    with _sending():
        # As a task's result, the function reaches each worker once, and survives any.
        shared = client.submit(pickle.loads, pickled_function, pure=False)
    try:
        for task in tasks:
            with _sending():
                pending.append(
                    client.submit(_run_pickled, cloudpickle.dumps(task), shared, pure=False)
                )
            if len(pending) > DASK_TASKS_IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KilledWorker:
        cause = "a task killed every worker that took it, probably for want of memory"
        remedy = "Give the workers more, and run the command again: what is done is kept."
        raise BidsconnError(cause, remedy, code=ExitCode.TEMPORARY) from None
    finally:
        client.cancel(list(pending))


@contextmanager
def _sending() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _run_pickled(task: bytes, function: Callable[[Any], R]) -> R:
    """Run a task in a Dask worker, which others share, as it would run in one of ours."""
    _worker.busy = True
    try:
        with single_threaded():
            return function(pickle.loads(task))
    finally:
        _worker.busy = False


@cache
def _dask_client(address: str) -> Client:
    from distributed import Client

    where = {"scheduler_file" if Path(address).is_file() else "address": address}
    try:
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        cause = f"no Dask scheduler answers at {address} ({error})"
        remedy = "Start one, or check the address."
        raise BidsconnError(cause, remedy, code=ExitCode.TEMPORARY) from None
