"""Samples the memory of a process and all its descendants, from Linux's /proc."""

import subprocess
from contextlib import suppress
from pathlib import Path


def watch(process: subprocess.Popen, field: str) -> float:
    """Wait for the process, and return the peak sum of this field of /proc/PID/status, in MB."""
    peak = 0
    while process.poll() is None:
        peak = max(peak, _kilobytes(process.pid, field))
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.03)
    return peak * 1024 / 1e6


def _kilobytes(pid: int | str, field: str) -> int:
    try:
        own = Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, IndexError):  # it has just ended
        return 0
    return int(own) + sum(_kilobytes(child, field) for child in children)
