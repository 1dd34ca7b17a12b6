"""The Bayesian class, missing values, fixed parameters and the covariance families."""

from functools import partial

import numpy as np
from sklearn import mixture

import fastgmm

from ...data import COVARIANCE_TYPES, SHAPES, Array, Problem, Shape
from ...engines import OURS, SKLEARN, Engine, from_estimator, ours, time_iterations
from ...options import Options
from ...peers import scikit_learn
from ...report import Report
from ...table import Table, Target, agree, in_ms, times
from ...timing import seconds
from ..fit import fit

COST = "relative cost"
COLUMN_SHAPE = Shape(100_000, 1, 10)
MODEL_SHAPE = Shape(100_000, 8, 8)
FEW_PATTERN_SIZES = ((100_000, 16, 16), (100_000, 40, 4), (1_000_000, 8, 2))
FEW_PATTERN_SHAPES = (
    SHAPES[3],
    *(Shape(*size, kind) for size in FEW_PATTERN_SIZES for kind in COVARIANCE_TYPES),
)
SCATTERED_SHAPES = tuple(
    Shape(N, D, 16, kind) for N, D in ((50_000, 16), (20_000, 32)) for kind in COVARIANCE_TYPES
)
FAMILIES = "EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV"
FIXED = ("weights", "means", "covariances")


def add_costs(
    table: Table, engines: dict[str, Engine], plain: Engine, rounds: int, most: float | None = None
) -> None:
    """A row for each engine, with its iteration's cost relative to a plain one."""
    if not engines:
        return
    taken = seconds(time_iterations({"plain": plain, **engines}, min(rounds, 3)))
    for label in engines:
        cells = in_ms({OURS: taken[label], "plain": taken["plain"]})
        cells[COST] = times(taken[label] / taken["plain"])
        table.add(label, cells, Target(COST, most, at_most=True) if most else None)


def bayesian_column(table: Table, report: Report, options: Options) -> None:
    case = options.sized(COLUMN_SHAPE).case()
    if not options.wants(label := f"Bayesian fit, {case.label}"):
        return
    problem, with_peer = case.problem(), report.has(SKLEARN)
    mine, theirs = (
        partial(fit, module.BayesianGaussianMixture, problem, weight_concentration_prior=1e-3)
        for module in (fastgmm, mixture)
    )
    small = scikit_learn.is_small(problem.X)
    runs = scikit_learn.race_with(mine, theirs if with_peer else None, options.rounds, small)
    scores = [run.result.score(problem.X) for run in runs.values()]
    check = agree(scores[0], scores[1], 1e-6) if with_peer else None
    table.compare(label, seconds(runs), SKLEARN, 30, check)


def bayesian_iteration(table: Table, report: Report, options: Options) -> None:
    for case in options.cases(SHAPES):
        if options.wants(label := f"Bayesian, {case.label}"):
            problem = case.problem()
            bayesian, plain = (
                from_estimator(estimator, problem, init_params="random_from_data", random_state=0)
                for estimator in (fastgmm.BayesianGaussianMixture, fastgmm.GaussianMixture)
            )
            if not problem.large:  # a few microseconds apart, which forty iterations cannot resolve
                bayesian, plain = (e._replace(counts=(2, 202)) for e in (bayesian, plain))
            add_costs(table, {label: bayesian}, plain, options.rounds, most=1.2)


def with_few_patterns(problem: Problem) -> Array:
    """Rows that lack nothing, the first feature, the last, or both, in random order."""
    holed = problem.X.copy()
    for column, mask in zip((0, -1), np.random.default_rng(2).random((2, len(holed))), strict=True):
        holed[mask < 0.25, column] = np.nan
    return holed


def few_patterns(table: Table, report: Report, options: Options) -> None:
    for case in options.cases(FEW_PATTERN_SHAPES):
        if options.wants(label := f"missing in four patterns, {case.label}"):
            problem = case.problem()
            engine = ours(problem, rows=with_few_patterns(problem))
            add_costs(table, {label: engine}, ours(problem), options.rounds, most=2)


def scattered_holes(table: Table, report: Report, options: Options) -> None:
    for case in options.cases(SCATTERED_SHAPES):
        if options.wants(label := f"10% missing, {case.label}"):
            problem = case.problem()
            holes = np.random.default_rng(2).random(problem.X.shape) < 0.1
            engines = {OURS: ours(problem, rows=np.where(holes, np.nan, problem.X))}
            if report.has(SKLEARN):
                engines[SKLEARN] = scikit_learn.engine(problem)
            table.compare(label, seconds(time_iterations(engines, options.rounds)), SKLEARN, 1.5)


def constraints(table: Table, report: Report, options: Options) -> None:
    problem = options.sized(MODEL_SHAPE).case().problem()
    start = fastgmm.Mixture(problem.weights, problem.means, problem.diagonal(problem.variances))
    engines = {f"fixed {name}": ours(problem, fixed=name) for name in FIXED}
    for family in FAMILIES.split():
        engines[f"family {family}"] = ours(problem, covariance_type=family, init_params=start)
    wanted = {label: engine for label, engine in engines.items() if options.wants(label)}
    add_costs(table, wanted, ours(problem), options.rounds)


def run(report: Report, options: Options) -> None:
    beside_plain = "Time an iteration, beside a plain one of our `GaussianMixture`"
    sections = {
        "The Bayesian class on one column": (
            bayesian_column,
            "A whole fit with `weight_concentration_prior=0.001`, as synthetic-data tools run it.",
        ),
        "A Bayesian iteration": (bayesian_iteration, f"{beside_plain}."),
        "Missing values in a few patterns": (few_patterns, f"{beside_plain} on the complete rows."),
        "Missing values at random": (
            scattered_holes,
            "Time an iteration. scikit-learn gets the complete rows, so no answers are compared.",
        ),
        "Fixed parameters and covariance families": (
            constraints,
            f"{beside_plain}, on {options.sized(MODEL_SHAPE)}.",
        ),
    }
    for title, (fill, note) in sections.items():
        with report.table(title, note) as table:
            fill(table, report, options)
