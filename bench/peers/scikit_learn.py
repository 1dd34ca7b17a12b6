"""scikit-learn, which is up to three times faster on small data with one BLAS thread."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from sklearn.mixture import GaussianMixture

from ..data import Array, Problem
from ..engines import OURS, SKLEARN, Engine, Outcome, PeerError, counts, from_estimator
from ..timing import Timed, race


def version() -> str:
    return str(sklearn.__version__)


def is_small(X: Array) -> bool:
    """Whether one BLAS thread is worth trying. On more data the two settings were level."""
    return X.size <= 500_000


def engine(problem: Problem) -> Engine:
    """Its fits are too slow to repeat often, so the difference between two would be noise."""
    ticks: list[float] = []

    class Clocked(GaussianMixture):  # type: ignore[misc]
        def _e_step(self, *arguments: Any, **options: Any) -> Any:
            ticks.append(time.perf_counter())  # a last one follows the last iteration
            return super()._e_step(*arguments, **options)

    plain = from_estimator(Clocked, problem)

    def fit(iterations: int) -> Outcome:
        ticks.clear()
        try:
            return plain.fit(iterations)._replace(quickest=float(np.diff(ticks).min()))
        except ValueError as error:
            raise PeerError from error

    return Engine(fit, counts(problem, slow=True), also_serial=is_small(problem.X))


def race_with(
    ours: Callable[[], Any], theirs: Callable[[], Any] | None, rounds: int, small: bool = False
) -> dict[str, Timed]:
    jobs = {OURS: ours} if theirs is None else {OURS: ours, SKLEARN: theirs}
    return race(jobs, rounds, also_serial=[SKLEARN] if small else [])
