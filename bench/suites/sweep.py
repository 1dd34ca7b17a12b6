"""Our iteration along D, K and N, to find cliffs."""

import math
import time
from collections.abc import Iterator

from ..data import Problem, Shape
from ..engines import OURS, time_ours
from ..limit import limit_note, limit_seconds
from ..options import Options
from ..report import Report
from ..table import Target, ms, percent

WIDTHS = (*range(1, 41), 47, 48, 49, 63, 64, 65, 96, 127, 128, 129, 192, 256, 384, 512, 768, 1024)
COMPONENTS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 64, 128, 256, 512, 1024, 2048, 4096)
ROWS = (*(step * 10**power for power in range(2, 7) for step in (1, 3)), 10**7, 5 * 10**7)
KEPT = "of the previous share"
CLIFF_PERCENT, RETRIES = 75, 2


def sweeps() -> Iterator[tuple[str, list[Shape]]]:
    for kind in ("full", "diag"):
        yield f"D, {kind}", [Shape(100_000 if D <= 40 else 20_000, D, 8, kind) for D in WIDTHS]
        yield f"K, {kind}", [Shape(100_000, 8, K, kind) for K in COMPONENTS]
    yield "N", [Shape(N, 4, 4) for N in ROWS]


def time_step(problem: Problem, previous_share: float, rounds: int) -> float:
    """A busy neighbour looks like a cliff, but does not last."""
    taken = time_ours(problem, rounds)
    for _ in range(RETRIES):
        if 100 * limit_seconds(problem) / taken < CLIFF_PERCENT * previous_share:
            time.sleep(1)
            taken = min(taken, time_ours(problem, rounds))
    return taken


def run(report: Report, options: Options) -> None:
    note = (
        f"A cliff, marked as missed, is a step that keeps under {CLIFF_PERCENT}% of the previous "
        f"row's share of the limit, at its best in {1 + RETRIES} tries. {limit_note()}"
    )
    for dtype in ("float64", "float32"):
        for name, shapes in sweeps():
            with report.table(f"Along {name}, {dtype}", note) as table:
                previous = math.nan
                for case in options.cases(shapes):
                    label = f"along {name[0]}: {case.label}, {dtype}"
                    if not options.wants(label):
                        continue
                    problem = case.problem(dtype)
                    taken = time_step(problem, previous, min(options.rounds, 3))
                    share = limit_seconds(problem) / taken
                    cells = {OURS: ms(taken), "share of limit": percent(share)}
                    cells[KEPT] = percent(share / previous)
                    table.add(label, cells, Target(KEPT, CLIFF_PERCENT))
                    previous = share
