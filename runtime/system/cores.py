"""How many threads a runtime should get."""

import math
import os
from contextlib import suppress
from pathlib import Path

_QUOTA = Path("/sys/fs/cgroup/cpu.max")
"""What `docker run --cpus` and Kubernetes' limits set."""


def usable_cores() -> int:
    has_a_mask = hasattr(os, "sched_getaffinity")  # macOS and Windows have none
    cores = len(os.sched_getaffinity(0)) if has_a_mask else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # with no limit, it says "max"
        quota, period = map(int, _QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def default_threads() -> int:
    """0 on a whole machine, where a runtime knows best which cores are physical ones."""
    cores = usable_cores()
    return 0 if cores == os.cpu_count() else cores
