"""The machine's limits on an iteration: its multiply-add rate, and how fast it reads the rows."""

import ctypes
import math
import os
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from .data import Array, Problem
from .machine import threads
from .paths import BENCH
from .timing import once, race


@cache
def _loops() -> ctypes.CDLL | None:
    """None without a C compiler."""
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "limits.so"))
        command = shlex.split(os.environ.get("CC", "cc"))
        command += ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        try:
            subprocess.run([*command, str(BENCH / "limits.c"), "-o", library], check=True)
        except (OSError, subprocess.CalledProcessError):
            return None
        return ctypes.CDLL(library)


@cache
def multiply_add_rate() -> float:
    """float64 multiply-adds a second on all threads."""
    if (loops := _loops()) is None:
        return math.nan
    multiply_add = loops.multiply_add
    multiply_add.argtypes, multiply_add.restype = [ctypes.c_long], ctypes.c_double

    def best_rate(_: int) -> float:
        # Brief bursts, since a busy neighbour would lower the limit, and the targets with it.
        bursts = (once(lambda: multiply_add(200_000)) for _ in range(5000))
        return float(max(burst.result / burst.seconds for burst in bursts))

    with ThreadPoolExecutor(threads()) as pool:
        return threads() * max(pool.map(best_rate, range(threads())))


def reading_seconds(problem: Problem) -> float:
    """The time that all threads take merely to read the rows."""
    if (loops := _loops()) is None:
        return math.nan
    loops.read_all.argtypes, loops.read_all.restype = [ctypes.c_void_p, ctypes.c_long], None
    parts = np.array_split(np.ascontiguousarray(problem.X), threads())
    repeats = max(1, int(2e8 // problem.X.nbytes))  # so that handing out the work does not count

    def read(part: Array) -> None:
        for _ in range(repeats):
            loops.read_all(part.ctypes.data, part.nbytes // 8)

    with ThreadPoolExecutor(threads()) as pool:
        return race({"all": lambda: list(pool.map(read, parts))}, rounds=3)["all"].seconds / repeats


def limit_seconds(problem: Problem) -> float:
    """Of an iteration; NaN for tied covariances, which have not been counted."""
    n_rows, width = problem.X.shape
    counted = {"full": width * (width + 6), "diag": 4 * width, "spherical": 2 * width}
    each = counted.get(problem.covariance_type, math.nan) + 22
    operations = n_rows * problem.n_components * each
    lanes = 2 if problem.X.dtype == "float32" else 1
    return float(operations / (lanes * multiply_add_rate()))


def scoring_seconds(problem: Problem) -> float:
    """The same for the squared distances alone."""
    (n_rows, width), K = problem.X.shape, problem.n_components
    whitenings = {"full": K, "tied": 1}.get(problem.covariance_type, 0)
    terms = 2 if problem.covariance_type in ("full", "diag") else 1
    operations = n_rows * (whitenings * width * (width + 1) / 2 + terms * K * width)
    return float(operations * problem.X.itemsize / 8 / multiply_add_rate())


def fit_seconds(problem: Problem, n_steps: int, n_iterations: int) -> float:
    """The same for k-means++, Lloyd's steps and EM: a multiply-add a feature for each distance."""
    K = problem.n_components
    distances = 1 + (K - 1) * (2 + int(math.log(K))) + n_steps * K
    start = problem.X.nbytes / 8 * distances / multiply_add_rate()
    return start + n_iterations * limit_seconds(problem)


def limit_note() -> str:
    if math.isnan(multiply_add_rate()):
        return "The arithmetic limit is unknown: measuring it needs a C compiler."
    return (
        "The arithmetic limit is an estimate: D(D+1) + 5D + 22 operations a row and component "
        f"(diag: 4D + 22; spherical: 2D + 22), at the measured {multiply_add_rate() / 1e9:.0f} "
        "billion multiply-adds a second (twice that in float32)."
    )
