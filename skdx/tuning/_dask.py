"""The connection to a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

import joblib
from distributed import Client, Future, KilledWorker

from skdx.errors import InputError


class ClientBackend(joblib.ParallelBackendBase):
    """Submits joblib's tasks through a Dask client.

    joblib's own Dask backend scatters large arguments, which are lost with their worker, and
    waits forever for a task that Dask has abandoned.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client
        self._futures: set[Future] = set()

    def effective_n_jobs(self, n_jobs: int) -> int:
        # With one job, joblib would run the tasks in this process.
        return max(2, len(self._client.nthreads()))

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Future:
        future = self._client.submit(func, pure=False)
        self._futures.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future) -> Any:
        self._futures.discard(future)
        try:
            return future.result()
        except KilledWorker as error:
            raise BrokenProcessPool("Every worker that ran it died.") from error
        except CancelledError as error:
            raise ConnectionError(
                "The connection to the Dask scheduler was lost. Start it again and run the same "
                "command: finished trials are kept."
            ) from error

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if self._client.status == "running":
            self._client.cancel(list(self._futures))


@contextmanager
def connect_client(scheduler: str) -> Iterator[Client]:
    """Connect to a cluster of single-threaded workers. Closing the client cancels its tasks."""
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}. Start one with `dask scheduler`."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError as error:
            raise InputError(
                f"{scheduler} has no workers. Start them with "
                f"`dask worker {scheduler} --nworkers CORES --nthreads 1`."
            ) from error
        if max(client.nthreads().values()) > 1:
            raise InputError(
                "Start Dask's workers with `--nworkers CORES --nthreads 1`: trials in threads "
                "of one process would share torch's random number generator."
            )
        yield client
