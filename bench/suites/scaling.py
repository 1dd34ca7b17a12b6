"""Two threads beside one, the serial share of an iteration, and the compiled variants."""

import math
import time
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from ..data import SHAPES, Case, Shape
from ..engines import OURS, Engine, ours, time_iterations
from ..options import Options
from ..process import isolated
from ..report import Report
from ..table import RATIO, Figure, Table, Target, agree, in_ms, ms, percent, times
from ..timing import Timed, race, seconds

SMALL_SHAPES = (Shape(150, 4, 3), Shape(5000, 8, 4))
BRIEF_SHAPES = (Shape(100_000, 2, 3), Shape(100_000, 128, 8, "tied"))  # the worst serial shares
VARIANT_SHAPES = (SHAPES[3], SHAPES[5], SHAPES[8])
VARIANTS = ("avx512", "avx2", "baseline")
ONE, TWO = "one thread", "two threads"

THREADS_NOTE = (
    "Time an iteration. On small data two threads must be no slower, within 5% for timing noise. "
    "The answers must be the same bits."
)
SERIAL_NOTE = (
    "All of a one-thread iteration but its blocks of rows, which the kernel clocks: Python, "
    "setting up the pass, adding up the blocks, the update and the factorisations. The last three "
    "count even where threads would share them. The blocks are what threads divide among them."
)


def add_threads(table: Table, case: Case, rounds: int) -> None:
    problem = case.problem(np.float64)
    engines = {ONE: ours(problem, n_threads=1), TWO: ours(problem, n_threads=2)}
    runs = time_iterations(engines, rounds)
    cells = in_ms(seconds(runs)) | {RATIO: times(runs[ONE].seconds / runs[TWO].seconds)}
    check = agree(engines[ONE].fit(2), engines[TWO].fit(2), 0)
    table.add(case.label, cells, Target(RATIO, 1.8 if problem.large else 0.95), check)


def outside_blocks(engine: Engine, iterations: int) -> Timed:
    """The median iteration's serial seconds, and its number of blocks."""
    from fastgmm._fit import plan  # not before: a child process may be refused its variant
    from fastgmm._native import kernel

    step, ticks, first = plan.em_step, [], kernel.block_clock()[0]

    def clocked(*arguments: Any) -> Any:
        ticks.append(time.perf_counter() - kernel.block_clock()[0])
        return step(*arguments)

    with mock.patch.object(plan, "em_step", clocked):
        engine.fit(iterations)
    last, n_blocks = kernel.block_clock()
    return Timed(float(np.median(np.diff(ticks[1:]))) if last > first else math.nan, n_blocks)


def add_serial_share(table: Table, case: Case, whole: float, rounds: int) -> None:
    problem = case.problem(np.float64)
    if not problem.large:
        return
    job = partial(outside_blocks, ours(problem, n_threads=1), max(8, round(0.05 / whole)))
    serial, n_blocks = race({OURS: job}, rounds)[OURS]
    cells = {ONE: ms(whole), "serial": ms(serial), "share": percent(serial / whole)}
    target = Target("share", 2, at_most=True) if len(problem.X) >= 100_000 else None
    table.add(case.label, cells | {"blocks": Figure(n_blocks)}, target)


def time_variant(cases: list[Case], rounds: int) -> list[Timed] | str:
    """Runs in a child process. Returns the reason if its variant is refused."""
    try:
        ours(Shape(100, 1, 1).case().problem()).fit(1)
    except (ImportError, RuntimeError, ValueError) as error:
        return str(error).rstrip(".")
    engines = ({OURS: ours(case.problem(np.float64))} for case in cases)
    return [time_iterations(engine, rounds)[OURS] for engine in engines]


def add_variants(table: Table, report: Report, cases: list[Case], rounds: int) -> None:
    results = {}
    for variant in VARIANTS:
        result = isolated(time_variant, cases, rounds, FASTGMM_ISA=variant)
        if isinstance(result, str):
            report.skip(variant, result)
        else:
            results[variant] = result
    for index, case in enumerate(cases):
        runs = {variant: result[index] for variant, result in results.items()}
        taken = seconds(runs)
        share = percent(taken.get("avx512", math.nan) / taken.get("avx2", math.nan))
        answers = [run.result.log_likelihood for run in runs.values() if run.result]
        check = agree(answers, answers[0], 1e-9) if len(answers) > 1 else None
        column = "avx2's share of avx512's speed"
        table.add(case.label, in_ms(taken) | {column: share}, Target(column, 45), check)


def run(report: Report, options: Options) -> None:
    cases = options.wanted(options.cases((*SMALL_SHAPES, *SHAPES, *BRIEF_SHAPES)))
    with report.table("Two threads beside one", THREADS_NOTE) as threads:
        for case in cases:
            add_threads(threads, case, options.rounds)
    with report.table("The serial share", SERIAL_NOTE) as table:
        for case in cases:
            add_serial_share(table, case, threads.value(case.label, ONE) / 1e3, options.rounds)
    with report.table("The variants", "Time an iteration under each `FASTGMM_ISA`.") as table:
        if cases := options.wanted(options.cases(VARIANT_SHAPES)):
            add_variants(table, report, cases, options.rounds)
