"""One progress line for the outermost long job."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

QUIET_SECONDS = 2.0


class _Job:
    def __init__(self, name: str, quiet_seconds: float) -> None:
        self.name = name
        self.shows_at = time.monotonic() + quiet_seconds
        self.rows = 0
        self.bar: Any = None

    def advance(self, rows: int) -> None:
        self.rows += rows
        if self.bar is not None:
            self.bar.update(rows)
        elif time.monotonic() >= self.shows_at:
            self.bar = tqdm(
                desc=self.name, initial=self.rows, unit=" rows read", unit_scale=True, leave=False
            )


_job: ContextVar[_Job | None] = ContextVar("job", default=None)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(name: str, *, forced: bool = False) -> Iterator[None]:
    """Count the rows that passes read. `forced` shows the count at once, terminal or not."""
    if _job.get() is not None or not (forced or _is_interactive()):
        yield
        return
    job = _Job(name, 0.0 if forced else QUIET_SECONDS)
    token = _job.set(job)
    try:
        yield
    finally:
        _job.reset(token)
        if job.bar is not None:
            job.bar.close()


def advance(rows: int) -> None:
    if (job := _job.get()) is not None:
        job.advance(rows)
