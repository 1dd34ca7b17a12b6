"""Expectation-maximisation: the one loop that every fit runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import Family
from fastgmm._data import Rows
from fastgmm._fit.ridge import Ridge
from fastgmm._statistics import Statistics


class Rule(Protocol):
    """How statistics become the next components."""

    family: Family
    ridge: Ridge

    @property
    def floor(self) -> np.ndarray:
        """For each feature, a variance that is too small to matter to the update."""

    def update(self, statistics: Statistics, last: Components | None) -> Components: ...
    def objective(self, statistics: Statistics, before: Components, after: Components) -> float: ...


@dataclass(slots=True)
class Move:
    objective: float  # of `before`
    before: Components
    after: Components


Step = Callable[[Components], Move]


def em_step(
    rows: Rows, rule: Rule, components: Components, statistics: Statistics | None = None
) -> Move:
    """One pass, unless its statistics are given, and one update.

    Both are made again in float64 if float32 proves too coarse for the result.
    """
    if statistics is None:
        statistics = rows.expect(components, rule.family, rule.floor)
    try:
        updated = rule.update(statistics, components)
    except SingularCovarianceError:
        if not statistics.narrow:
            raise
    else:
        if not statistics.narrow or updated.narrow:
            return Move(rule.objective(statistics, components, updated), components, updated)
    statistics = rows.accumulate(components, rule.family.moments, rule.floor, wide=True)
    return em_step(rows, rule, components, statistics)


@dataclass
class Run:
    components: Components
    objectives: list[float] = field(default_factory=list)  # one an iteration
    converged: bool = False
    halted: bool = False  # by the observer


def iterate(
    run: Run,
    step: Step,
    has_converged: Callable[[Move], bool],
    max_iter: int,
    observe: Callable[[Run], bool] | None = None,
) -> Run:
    while len(run.objectives) < max_iter and not (run.converged or run.halted):
        move = step(run.components)
        run.components = move.after
        run.objectives.append(move.objective)
        run.converged = has_converged(move)
        run.halted = observe is not None and observe(run)
    return run
