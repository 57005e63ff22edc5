"""Progress on standard output."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    Task,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from skdx.progress import ProgressReporter

_LOG_INTERVAL_SECONDS = 15.0


class ConsoleReporter(ProgressReporter):
    """Draws bars on a terminal, and writes periodic status lines to a file or a pipe.

    Users' text is never read as markup, nor wrapped.
    """

    def __init__(self) -> None:
        self.console = Console(markup=False, emoji=False, highlight=False)
        self._open_stages: list[Progress] = []

    def write_message(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    @contextmanager
    def open_stage(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        with Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            disable=not self.console.is_terminal,
        ) as progress:
            task = progress.add_task(title, total=total)
            with self._log_status(progress):
                yield lambda step_count: progress.advance(task, step_count)

    @contextmanager
    def _log_status(self, progress: Progress) -> Iterator[None]:
        """One thread, started by the outermost stage, reports all open stages."""
        closed = threading.Event()

        def write_lines() -> None:
            while not closed.wait(_LOG_INTERVAL_SECONDS):
                if tasks := [stage.tasks[0] for stage in list(self._open_stages)]:
                    status = "; ".join(map(_format_task, tasks))
                    self.write_message(f"  {status} ({tasks[0].elapsed:.0f} s)")

        if not self._open_stages and not self.console.is_terminal:
            threading.Thread(target=write_lines, daemon=True).start()
        self._open_stages.append(progress)
        try:
            yield
        finally:
            closed.set()
            self._open_stages.remove(progress)


def _format_task(task: Task) -> str:
    count = "" if task.total is None else f": {task.completed:,.0f} of {task.total:,.0f}"
    return task.description + count
