"""Changes to process-wide settings, made safe for fits that overlap on several threads."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Lock
from typing import Any

Setting = Callable[[], AbstractContextManager[Any]]

_lock = Lock()
_holders: Counter[Setting] = Counter()
_entered: dict[Setting, AbstractContextManager[Any]] = {}


@contextmanager
def shared(setting: Setting) -> Iterator[None]:
    """Hold `setting`. The first holder applies it, and the last to leave undoes it."""
    with _lock:
        if not _holders[setting]:
            _entered[setting] = setting()
            _entered[setting].__enter__()
        _holders[setting] += 1
    try:
        yield
    finally:
        with _lock:
            _holders[setting] -= 1
            if not _holders[setting]:
                _entered.pop(setting).__exit__(None, None, None)
