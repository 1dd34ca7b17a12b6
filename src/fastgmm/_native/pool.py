"""Python threads: for random draws, and for the kernel's tasks in a build without OpenMP."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache

from fastgmm._native.threads import MOST_THREADS


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="fastgmm")


def run_on_threads(work: Callable[[int], None], n_threads: int) -> None:
    """Call `work` with each thread's number, and return only when no call is still running."""
    # Made before anything is submitted, so that an interrupted submission loses track of none.
    shares: dict[int, Future[None]] = {number: Future() for number in range(1, n_threads)}

    def take(number: int) -> None:
        if shares[number].set_running_or_notify_cancel():
            try:
                work(number)
            except BaseException as error:
                shares[number].set_exception(error)
            else:
                shares[number].set_result(None)

    try:
        with suppress(RuntimeError):  # Python is shutting down, or has no more threads
            for number in shares:
                _pool(os.getpid()).submit(take, number)
        work(0)
        for number, share in shares.items():
            if share.cancel():
                work(number)
            else:
                share.result()
    finally:
        # After Ctrl-C too: the caller is about to free their memory.
        wait([share for share in shares.values() if not share.cancel()])
