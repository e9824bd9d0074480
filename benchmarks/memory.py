"""Samples the memory of a process and all its descendants, from Linux's /proc."""

import math
import os
import select
import subprocess
import time
from contextlib import suppress
from pathlib import Path

SAMPLE_SECONDS = 0.05


def watch(process: subprocess.Popen, field: str, deadline: float = math.inf) -> float:
    """The peak sum of this field of /proc/PID/status, in MB.

    Returns as soon as the process ends, or `time.monotonic()` reaches the deadline.
    """
    peak, ended = 0, os.pidfd_open(process.pid)
    try:
        while process.poll() is None and (left := deadline - time.monotonic()) > 0:
            peak = max(peak, sum(_kilobytes(pid, field) for pid in tree(process.pid)))
            select.select([ended], [], [], min(SAMPLE_SECONDS, left))  # unlike `wait`, this does not poll
    finally:
        os.close(ended)
    return peak * 1024 / 1e6


def tree(pid: int) -> list[int]:
    """The process, then its descendants."""
    children = []
    with suppress(OSError):  # it has just ended
        for thread in os.listdir(f"/proc/{pid}/task"):
            children += Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
    return [pid, *(each for child in children for each in tree(int(child)))]


def _kilobytes(pid: int, field: str) -> int:
    try:
        return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0])
    except (OSError, IndexError):  # it has just ended
        return 0
