"""The search over K and the fourteen families, beside R's Mclust."""

from collections.abc import Callable
from functools import partial
from typing import Any

import fastgmm

from ..data import Array, Shape, bundled, generate
from ..engines import OURS
from ..options import Options
from ..peers import mclust
from ..report import Report
from ..table import RATIO, Cell, Figure, Table, agree, in_ms, no_worse, times
from ..timing import race, seconds
from .scaling import ONE, TWO

MCLUST = "mclust"
SHAPE = Shape(10_000, 5, 4)
THREADS_NOTE = "The same search on the first rows of the generated data."
NOTE = (
    "`GaussianMixtureSearch().fit(X)` beside `Mclust(X)`: K from 1 to 9 in every family, without "
    "R's start-up. A lower BIC is better, and ours may be higher by at most 0.05."
)


def our_search(X: Array, n_threads: int | None = None) -> Any:
    search = fastgmm.GaussianMixtureSearch(random_state=0, n_threads=n_threads)
    return search.fit(X).best_estimator_


def add_threads(table: Table, X: Array, rounds: int) -> None:
    runs = race({ONE: partial(our_search, X, 1), TWO: partial(our_search, X, 2)}, rounds)
    cells = in_ms(seconds(runs)) | {RATIO: times(runs[ONE].seconds / runs[TWO].seconds)}
    check = agree(runs[ONE].result.means_, runs[TWO].result.means_, 0)
    table.add(f"generated, {len(X)} x {X.shape[1]}", cells, check=check)


def add_row(table: Table, label: str, X: Array, target: int, with_peer: bool, rounds: int) -> None:
    jobs = {OURS: partial(our_search, X)}
    if with_peer:
        jobs[MCLUST] = partial(mclust.search, X)
    runs = race(jobs, min(rounds, 3))
    best = runs[OURS].result
    winners = {OURS: mclust.Winner(best.bic(X), best.covariance_type, best.n_components)}
    check = None
    if with_peer:
        winners[MCLUST] = runs[MCLUST].result
        check = no_worse(winners[MCLUST].bic - winners[OURS].bic, 0.05)
    cells: dict[str, Cell] = {}
    for name, winner in winners.items():
        cells[f"{name} BIC"] = Figure(winner.bic, digits=7)
        cells[f"{name} model"] = f"{winner.family}, K={winner.n_components}"
    table.compare(f"{label}, {len(X)} x {X.shape[1]}", seconds(runs), MCLUST, target, check, cells)


def run(report: Report, options: Options) -> None:
    with_peer = report.has(MCLUST)
    loaders: dict[str, Callable[[], Array]] = {"iris": partial(bundled, "iris")}
    if with_peer:
        loaders = {name: partial(mclust.data_set, name) for name in mclust.DATA_SETS}
    loaders["generated"] = partial(generate, options.sized(SHAPE))
    our_search(bundled("iris"))  # Loading our code is not timed, as R's is not.
    with report.table("The model search", NOTE) as table:
        for name, load in loaders.items():
            if options.wants(name):
                target = 10 if name == "generated" else 2
                add_row(table, name, load(), target, with_peer, options.rounds)
    with report.table("The search on two threads", THREADS_NOTE) as table:
        if options.wants("generated"):
            X = loaders["generated"]()
            for divisor in (64, 16, 4, 1):
                add_threads(table, X[: len(X) // divisor], options.rounds)
