from enum import IntEnum
from typing import Any, final

from numpy import ndarray

ORDER_WINDOW: int

class Moments(IntEnum):
    MEANS = 0
    DIAGONAL = 1
    FULL = 2
    POOLED = 3

class Output(IntEnum):
    LOG_DENSITY = 0
    LABEL = 1
    RESPONSIBILITIES = 2
    SCORES = 3
    DISTANCES = 4
    CERTAINTY = 5
    NEAREST = 6
    IMPUTED = 7

class Finding(IntEnum):
    CLEAN = 0
    HOLES = 1
    INFINITE = 2

@final
class Table:
    def __init__(
        self,
        X: ndarray,
        weights: ndarray | None,
        weight_scale: float,
        order: ndarray | None,
        has_holes: bool,
    ) -> None: ...

@final
class Grid:
    def __init__(self, table: Table, origin: ndarray, radius: float) -> None: ...

@final
class Assignments:
    def __init__(self, table: Table, K: int, grid: Grid | None) -> None: ...
    def step(self, centres: Any, threads: int) -> tuple[ndarray, ndarray, float]: ...

def accumulate(
    table: Table,
    components: Any,
    moments: Moments,
    hard: bool,
    floor: ndarray | None,
    threads: int,
    whole: Any = None,
) -> tuple[float, ndarray, ndarray, ndarray]: ...
def accumulate_radially(
    table: Table, components: Any, floor: ndarray | None, threads: int
) -> tuple[float, ndarray, ndarray, ndarray] | None: ...
def accumulate_strata(
    table: Table,
    patterns: Any,
    wholes: tuple[ndarray, ...],
    components: Any,
    moments: Moments,
    floor: ndarray | None,
    threads: int,
    whole: Any,
) -> tuple[float, ndarray, ndarray, ndarray] | None: ...
def block_clock() -> tuple[float, int]: ...
def can_use_whole(components: Any, statistics: Any) -> bool: ...
def evaluate(table: Table, components: Any, output: Output, out: ndarray, threads: int) -> int: ...
def survey(table: Table, threads: int) -> tuple[ndarray, ndarray, bool, bool]: ...
def strata_moments(
    table: Table, patterns: Any, centre: Any, moments: Moments, threads: int
) -> tuple[ndarray, ndarray, ndarray]: ...
def spread_seeds(
    table: Table,
    metric: Any,
    first: int,
    uniforms: ndarray,
    grid: Grid | None,
    out: ndarray,
    threads: int,
) -> None: ...
