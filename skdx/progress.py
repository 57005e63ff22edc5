"""Progress reports of long computations. Nothing is shown outside `use_reporter`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar


class ProgressReporter:
    """Ignores all progress; a subclass displays it."""

    def write_message(self, text: str) -> None:
        """Receive one message for the user."""

    def open_stage(
        self, title: str, total: int | None
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Open a stage of `total` steps (None if unknown); its value is called with steps done."""
        return nullcontext(lambda step_count: None)


_reporter = ContextVar("reporter", default=ProgressReporter())  # noqa: B039 (it has no state)


@contextmanager
def use_reporter(reporter: ProgressReporter) -> Iterator[None]:
    """Send the progress of this thread's work to `reporter`."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def log_message(text: str) -> None:
    """Send one message to the current reporter."""
    _reporter.get().write_message(text)


def track_stage(
    title: str, total: int | None = None
) -> AbstractContextManager[Callable[[int], None]]:
    """Open a stage of `total` steps. Its value is a function that takes the steps just done."""
    return _reporter.get().open_stage(title, total)
