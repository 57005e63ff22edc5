"""Run compiled kernels on several threads, and cancel them on Ctrl-C or an error."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral

import numpy as np

from skdx.errors import InputError

# Samples times modes that take about half a second at the largest number of sifts.
_MAX_UNINTERRUPTIBLE_SIZE = 100_000


def resolve_thread_count(n_jobs: int | None) -> int:
    """None is one thread and -1 every core, as in scikit-learn; never more than the cores."""
    if n_jobs is None or n_jobs == 1:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(
            f"n_jobs={n_jobs!r}; it must be None, a number of threads, or -1 for all.",
            parameter="n_jobs",
        )
    return max(1, min(n_jobs if n_jobs > 0 else _count_cores() + 1 + n_jobs, _count_cores()))


def run_in_threads[T](
    tasks: Sequence[T],
    create_worker: Callable[[np.ndarray], Callable[[T], object]],
    thread_count: int,
    task_size: int,
) -> None:
    """Run each task once, on the worker that each thread gets from `create_worker`.

    Its argument is a one-element flag that becomes 1 when kernels must return early. `task_size`
    is the number of samples times the number of modes of one task.
    """
    pending, cancelled = iter(tasks), np.zeros(1, dtype=np.int64)

    def process_tasks() -> None:
        worker = create_worker(cancelled)
        for task in pending:
            if cancelled[0]:
                return
            worker(task)

    # Python handles a signal only on the main thread, and only outside compiled code.
    runs_inline = (
        task_size <= _MAX_UNINTERRUPTIBLE_SIZE
        or threading.current_thread() is not threading.main_thread()
    )
    try:
        futures = [
            _get_pool(os.getpid()).submit(process_tasks)
            for _ in range(min(thread_count, len(tasks)) - runs_inline)
        ]
        if runs_inline:
            process_tasks()
        for future in futures:
            if not (runs_inline and future.cancel()):
                future.result()
    finally:
        cancelled[0] = 1


@functools.cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="skdx")


@functools.cache
def _count_cores() -> int:
    import joblib

    return joblib.cpu_count()
