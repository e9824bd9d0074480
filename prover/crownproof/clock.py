"""The deadline that every phase watches."""

import math
import time


class OutOfTime(Exception):
    pass


class Clock:
    def __init__(self, timeout: float | None) -> None:
        self.start = time.monotonic()
        self.timeout = math.inf if timeout is None else timeout

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    @property
    def left(self) -> float:
        return self.timeout - self.elapsed

    def check(self) -> None:
        if self.left <= 0:
            raise OutOfTime
