"""An EM iteration on the ten shapes, beside every peer that can run one from a given start."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

from .. import chart, peers
from ..data import SHAPES, Problem
from ..engines import OURS, SKLEARN, Engine, ours, time_iterations
from ..limit import limit_note, limit_seconds, reading_seconds
from ..options import Options
from ..report import Report
from ..table import RATIO, Cell, Check, Table, agree, ms, percent
from ..timing import Timed, seconds

ONEDAL = "oneDAL"
SHARE = "share of limit"
LARGE_TARGET, SMALL_TARGET, MEAN_TARGET = 4, 2, 6
REACHABLE_SHARE = 0.7
# Wider than rounding, since oneDAL adds no ridge.
TOLERANCE = {"float64": 1e-5, "float32": 1e-3}


def note() -> str:
    return (
        "Time an iteration through `fit`, from one start; the speed-up is over oneDAL. Where a "
        f"target would need over {REACHABLE_SHARE:.0%} of the arithmetic limit, that share is the "
        f"target. {limit_note()} The answers are log-likelihoods after equal numbers of "
        "iterations. An empty cell is a problem that the peer does not take, and n/a one on which "
        "it failed."
    )


def check_answers(engine: Engine, runs: Mapping[str, Timed], problem: Problem) -> Check | None:
    theirs = [run.result for name, run in runs.items() if name != OURS and run.result]
    if not theirs:
        return None
    mine = {count: engine.fit(count) for count in {outcome.iterations for outcome in theirs}}
    return agree(
        [mine[outcome.iterations].log_likelihood for outcome in theirs],
        [outcome.log_likelihood for outcome in theirs],
        TOLERANCE[problem.X.dtype.name],
    )


def add_row(
    table: Table,
    label: str,
    problem: Problem,
    names: list[str],
    rounds: int,
    with_reading: bool = False,
    **settings: Any,
) -> float:
    """Time one problem. Returns the speed-up that the reachable share of the limit would give."""
    engines = {OURS: ours(problem, **settings)}
    engines |= {name: engine for name in names if (engine := peers.load(name).engine(problem))}
    runs = time_iterations(engines, rounds)
    taken, limit = seconds(runs), limit_seconds(problem)
    reachable = taken.get(ONEDAL, math.nan) / limit * REACHABLE_SHARE
    reachable = math.inf if math.isnan(reachable) else reachable
    target = min(LARGE_TARGET if problem.large else SMALL_TARGET, reachable)
    check = check_answers(engines[OURS], runs, problem)
    cells: dict[str, Cell] = {SHARE: percent(limit / taken[OURS])}
    if with_reading and problem.large:
        cells["reading alone"] = ms(reading_seconds(problem))
    table.compare(label, taken, ONEDAL, target, check, cells)
    return reachable


def add_mean(table: Table, reachable: Mapping[str, float]) -> None:
    labels = [label for label in reachable if math.isfinite(table.value(label, RATIO))]
    if labels:
        target = min(MEAN_TARGET, statistics.geometric_mean(reachable[label] for label in labels))
        table.add_mean(target, labels, "geometric mean, from 20k rows")


def run(report: Report, options: Options) -> None:
    names = [name for name in (ONEDAL, SKLEARN, "gmmx") if report.has(name)]
    for dtype in TOLERANCE:
        with report.table(f"An EM iteration, {dtype}", note()) as table:
            reachable = {}
            for case in options.cases(SHAPES):
                if options.wants(label := f"{case.label}, {dtype}"):
                    problem = case.problem(dtype)
                    ratio = add_row(table, label, problem, names, options.rounds)
                    if problem.large:
                        reachable[label] = ratio
            add_mean(table, reachable)
    chart.draw(dict(zip(TOLERANCE, report.tables, strict=True)), options.out / "iteration.png")
