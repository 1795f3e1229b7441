"""Waiting on conditions. The deadline is long because it only matters on a busy machine or after a failure."""

import os
import time

DEADLINE_SECONDS = float(os.environ.get("SESSIONFERRY_TEST_DEADLINE", "180"))
POLL_SECONDS = 0.1


def wait_for(condition, what, evidence=lambda: ""):
    """Return the first true value of `condition()`, or fail with what `evidence()` shows by then."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up waiting for {what}.\n{evidence()}")
        time.sleep(POLL_SECONDS)
    return value
