"""The cost of one EM iteration: the difference between a long and a short fit."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from .data import Problem
from .timing import Timed, race

OURS = "fastgmm"
SKLEARN = "scikit-learn"
SKLEARN_DEFAULTS = {"tol": 1e-3, "reg_covar": 1e-6, "max_iter": 100, "init_params": "kmeans"}
FEWEST = (1, 2)


class Outcome(NamedTuple):
    iterations: int
    log_likelihood: float  # A row, before the last update.
    quickest: float = 0.0  # The seconds of an iteration, where each one was timed.


class Engine(NamedTuple):
    """A library set up on one problem: `fit(n)` runs n iterations from the shared start."""

    fit: Callable[[int], Outcome]
    counts: tuple[int, int]
    also_serial: bool = False


class PeerError(Exception):
    """A peer could not fit this problem."""


def counts(problem: Problem, slow: bool = False) -> tuple[int, int]:
    """The short and the long fit's iterations: enough to time, and no more."""
    if problem.X.size * problem.n_components < 100_000:
        return 2, 42
    return (1, 3) if slow else (2, 8)


def given_start(problem: Problem) -> dict[str, Any]:
    return {
        "weights_init": problem.weights,
        "means_init": problem.means,
        "precisions_init": problem.diagonal(1 / problem.variances),
    }


def from_estimator(
    estimator: Any, problem: Problem, rows: Any = None, sample_weight: Any = None, **settings: Any
) -> Engine:
    """`rows` stands in for the problem's own, and `init_params` for the shared start."""
    start = {} if "init_params" in settings else given_start(problem)
    settings = {"covariance_type": problem.covariance_type, **start, **settings}
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}

    def fit(iterations: int) -> Outcome:
        model = estimator(
            n_components=problem.n_components,
            tol=0,
            reg_covar=1e-6,
            max_iter=iterations,
            **settings,
        )
        model.fit(problem.X if rows is None else rows, **weights)
        return Outcome(model.n_iter_, float(model.lower_bound_))

    return Engine(fit, counts(problem))


def ours(problem: Problem, **settings: Any) -> Engine:
    import fastgmm

    engine = from_estimator(fastgmm.GaussianMixture, problem, **settings)
    # With one component only the first iteration reads the rows, and a fit takes two.
    return engine._replace(counts=(0, 2)) if problem.n_components == 1 else engine


def _attempt(engine: Engine, iterations: int) -> Outcome | None:
    try:
        return engine.fit(iterations)
    except PeerError:
        return None


def _difference(short: Timed, long: Timed) -> Timed | None:
    if short.result is None or long.result is None:
        return None
    if long.result.quickest:
        return Timed(min(short.result.quickest, long.result.quickest), long.result)
    extra = long.result.iterations - short.result.iterations
    if extra <= 0 or long.seconds <= short.seconds:
        return None
    return Timed((long.seconds - short.seconds) / extra, long.result)


def _race_fits(engines: Mapping[str, Engine], rounds: int) -> dict[str, Timed | None]:
    jobs = {
        (name, count): partial(_attempt, engine, count)
        for name, engine in engines.items()
        for count in engine.counts
    }
    runs = race(jobs, rounds, [key for key in jobs if engines[key[0]].also_serial])
    return {
        name: _difference(*(runs[name, count] for count in engine.counts))
        for name, engine in engines.items()
    }


def time_iterations(engines: Mapping[str, Engine], rounds: int) -> dict[str, Timed]:
    """Each engine's time an iteration (NaN if it has none), and its long fit's outcome."""
    times = _race_fits(engines, rounds)
    # Noise can hide a difference; and oneDAL gives up once a component has thinned out.
    for shorten in (False, True):
        again = {
            name: engine._replace(counts=FEWEST) if shorten else engine
            for name, engine in engines.items()
            if times[name] is None
        }
        times |= _race_fits(again, rounds)
    return {name: timed or Timed(math.nan, None) for name, timed in times.items()}


def time_ours(problem: Problem, rounds: int, **settings: Any) -> float:
    return time_iterations({OURS: ours(problem, **settings)}, rounds)[OURS].seconds
