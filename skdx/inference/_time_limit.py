"""Refuse work as soon as its measured speed shows that it cannot finish in time."""

import time

from skdx.errors import InputError


class TimeLimit:
    """A limit of `timeout` seconds on scoring windows, counted from construction."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._start = self._batch_start = time.monotonic()
        self._previous_seconds_per_window = 0.0

    def start_batch(self) -> None:
        """Raise if the time is spent, and otherwise start timing a batch."""
        self._batch_start = time.monotonic()
        self._check_estimate(0.0)

    def finish_batch(self, n_scored: int, n_remaining: int) -> None:
        """Raise if `n_remaining` windows cannot be scored in the time that is left."""
        seconds_per_window = (time.monotonic() - self._batch_start) / n_scored
        # The faster of two batches, because the first call of a Pipeline also loads its libraries.
        estimate = n_remaining * min(seconds_per_window, self._previous_seconds_per_window)
        self._previous_seconds_per_window = seconds_per_window
        if n_remaining:
            self._check_estimate(estimate)

    def _check_estimate(self, remaining_seconds: float) -> None:
        if (total := time.monotonic() - self._start + remaining_seconds) > self.timeout:
            raise InputError(
                f"This model needs about {total:.3g} s or more for these signals, and the time "
                f"limit is {self.timeout:.3g} s. Send fewer or shorter signals, or use "
                "skdx diagnose, which has no limit."
            )
