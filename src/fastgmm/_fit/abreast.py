"""Independent fits that keep in step, so that their passes can share the cores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastgmm._components import SingularCovarianceError
from fastgmm._data import Rows
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import Move, Run, em_step, iterate

COLLAPSE = (SingularCovarianceError, np.linalg.LinAlgError)


@dataclass(slots=True)
class Runner:
    rule: MaximumLikelihood
    run: Run
    has_converged: Callable[[Move], bool]
    failed: bool = False  # a covariance became singular


def iterate_abreast(rows: Rows, runners: list[Runner], max_iter: int) -> None:
    """Plain EM for runs that have not begun: an iteration of each, then the next of each."""
    for n_iterations in range(1, max_iter + 1):
        runners = [runner for runner in runners if not (runner.failed or runner.run.converged)]
        if not runners:
            break
        requests = [(r.run.components, r.rule.family.moments, r.rule.floor) for r in runners]
        for runner, statistics in zip(runners, rows.accumulate_each(requests)):
            step = partial(em_step, rows, runner.rule, statistics=statistics)
            try:
                iterate(runner.run, step, runner.has_converged, n_iterations)
            except COLLAPSE:
                runner.failed = True
