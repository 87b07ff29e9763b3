"""How many cores a job may use."""

import os


def available_cores() -> int:
    """The cores this process may run on, which under a batch scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
