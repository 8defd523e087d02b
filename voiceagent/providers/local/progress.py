"""The progress bar of a model's conversion."""

import threading
from collections.abc import Collection, Iterable

from tqdm import tqdm


class _ProgressBar(tqdm):  # type: ignore[misc]
    """A subclass, so that its lock does not replace that of an application's own bars."""


# The default lock is a named semaphore, which is reported as leaked when the process ends with `os._exit`.
_ProgressBar.set_lock(threading.RLock())


def track_progress[T](items: Collection[T], description: str, unit: str) -> Iterable[T]:
    """Iterate over `items`, with a progress bar if stderr is a terminal."""
    bar: Iterable[T] = _ProgressBar(items, description, unit=unit, disable=None)
    return bar
