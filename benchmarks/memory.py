"""Samples the memory of a process and all its descendants, from Linux's /proc."""

import math
import os
import select
import subprocess
import time
from pathlib import Path

from crownproof.differential.processes import tree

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


def _kilobytes(pid: int, field: str) -> int:
    try:
        return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0])
    except (OSError, IndexError):  # it has just ended
        return 0
