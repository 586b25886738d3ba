"""Spreading work over all cores. This forks, so use it only in a process of our own that has no threads."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

_COST_OF_A_FILE = 4000
"""The overhead of handling any file, as a number of bytes."""
_JOBS_AHEAD_PER_WORKER = 3


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batches(root: Path, paths: Iterable[str], size: int) -> Iterator[tuple[str, ...]]:
    """Group `paths`, in order, into batches of about `size` bytes."""
    from more_itertools import constrained_batches

    def cost(path: str) -> int:
        with suppress(OSError):
            return os.lstat(f"{root}/{path}").st_size + _COST_OF_A_FILE
        return 0

    return constrained_batches(paths, size, None, cost, strict=False)


def in_parallel(work: Callable[[_Job], _Result], jobs: Iterator[_Job]) -> Iterator[_Result]:
    """Yield the result of `work` for each job, in order. With one core or one job, no process is started."""
    first = list(islice(jobs, cores()))
    if len(first) < 2:
        yield from map(work, chain(first, jobs))
        return
    pool = _pool(len(first))
    try:
        running: deque[Future[_Result]] = deque()
        for job in chain(first, jobs):  # A few ahead only, so that results don't pile up behind a slow reader.
            running.append(pool.submit(work, job))
            if len(running) > _JOBS_AHEAD_PER_WORKER * len(first):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def apart(work: Callable[[], _Result]) -> _Result:
    """Run `work` in a child process, so that the heap it leaves is neither kept nor inherited by later workers."""
    with _pool(1) as pool:
        return pool.submit(work).result()


def _pool(size: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(size, multiprocessing.get_context("fork"), _end_with_the_parent)


def _end_with_the_parent() -> None:
    """Make this worker exit when its parent does."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
