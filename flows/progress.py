"""Progress of long work, with the time remaining."""

import time
from collections.abc import Iterator
from datetime import timedelta

from prefect import get_run_logger

EVERY = 5  # seconds between reports


def tracked(items: range, what: str) -> Iterator[int]:
    """Yield the items, reporting on the way. The first one searches, so it is left out of the estimate."""
    since = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if done == 1:
            since = now
        if now - reported >= EVERY or done == len(items):
            left = timedelta(seconds=round((now - since) / max(1, done - 1) * (len(items) - done)))
            remaining = f", about {left} left" if left else ""
            get_run_logger().info("%s: %d of %d origins%s", what, items.start + done, items.stop, remaining)
            reported = now
