"""Runs one function in several forked processes. It succeeds only if every one of them reports success."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import TypeVar

T = TypeVar("T")


def run_all(function: Callable[[int], T], jobs: int) -> list[T]:
    """function(0) to function(jobs - 1), in any order. The first exception ends them all."""
    if jobs == 1:
        return [function(0)]

    def work(job: int, pipe: Connection) -> None:
        try:
            pipe.send((True, function(job)))
        except BaseException as error:
            pipe.send((False, error))

    fork, processes, pipes, results = multiprocessing.get_context("fork"), [], [], []
    try:
        for job in range(jobs):
            receiver, sender = fork.Pipe(duplex=False)
            process = fork.Process(target=work, args=(job, sender))
            process.start()
            sender.close()
            processes.append(process)
            pipes.append(receiver)
        while pipes:
            ready = wait(pipes)
            try:
                succeeded, value = pipes.pop(next(i for i, pipe in enumerate(pipes) if pipe in ready)).recv()
            except EOFError:
                raise ChildProcessError("a worker died") from None
            if not succeeded:
                raise value
            results.append(value)
        return results
    finally:
        for process in processes:
            process.kill()
            process.join()
