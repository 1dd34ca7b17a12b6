"""The estimator's methods for the four covariance types, beside scikit-learn's."""

import math
from functools import partial

import numpy as np
from sklearn import cluster, mixture

import fastgmm

from ..data import COVARIANCE_TYPES, Case, Shape
from ..engines import OURS, SKLEARN, SKLEARN_DEFAULTS
from ..limit import fit_seconds, scoring_seconds
from ..options import Options
from ..peers.scikit_learn import is_small, race_with
from ..report import Report
from ..table import Check, Table, agree, percent
from ..timing import seconds
from .fit import fit
from .iteration import REACHABLE_SHARE, SHARE

SIZES = ((100_000, 3, 5), (30_000, 16, 16), (2000, 10, 3), (10_000, 128, 5))
SHAPES = [Shape(*size, kind) for size in SIZES for kind in COVARIANCE_TYPES]
# The hardest that we know.
WIDE = Shape(10_000, 300, 20, "diag")
SHAPES += [Shape(5000, 300, 3), WIDE, Shape(5000, 784, 10, "diag")]
SHAPES += [WIDE._replace(covariance_type="spherical")]
METHODS = ("predict", "predict_proba", "score_samples")
TARGET, MEAN_TARGET = 8, 15
NOTE = (
    "`fit` has scikit-learn's settings and seed. The other methods run on one and the same model "
    "in both libraries, and their whole outputs are compared. Their limit counts only the squared "
    "distances: 2D multiply-adds a row and component (tied and spherical: D), and D(D+1)/2 for "
    "each matrix. That of `fit` counts its EM iterations, and D for each distance in "
    f"scikit-learn's k-means. Where a target would need over {REACHABLE_SHARE:.0%} of it, that "
    "share is the target."
)


def add_row(
    table: Table, label: str, taken: dict[str, float], check: Check | None, limit: float
) -> None:
    """The limit may be NaN."""
    reachable = taken.get(SKLEARN, math.nan) / limit * REACHABLE_SHARE
    cells = {} if math.isnan(limit) else {SHARE: percent(limit / taken[OURS])}
    table.compare(label, taken, SKLEARN, reachable if reachable < TARGET else TARGET, check, cells)


def add_rows(table: Table, case: Case, with_peer: bool, options: Options) -> None:
    calls = {
        label: (method, n_rows)
        for n_rows, suffix in ((None, ""), (1, ", one row"))
        for method in METHODS
        if options.wants(label := f"{case.label}, {method}{suffix}")
    }
    wants_fit = options.wants(fit_label := f"{case.label}, fit")
    if not (calls or wants_fit):
        return
    problem, rounds = case.problem(np.float64), min(options.rounds, 3)
    our_fit = partial(fit, fastgmm.GaussianMixture, problem, **SKLEARN_DEFAULTS)
    if wants_fit:
        their_fit = partial(fit, mixture.GaussianMixture, problem) if with_peer else None
        runs = race_with(our_fit, their_fit, rounds, is_small(problem.X))
        bounds = [run.result.lower_bound_ for run in runs.values()]
        check = agree(bounds[0], bounds[1], 1e-8) if with_peer else None
        start = cluster.KMeans(problem.n_components, n_init=1, random_state=0).fit(problem.X)
        limit = fit_seconds(problem, start.n_iter_, runs[OURS].result.n_iter_)
        add_row(table, fit_label, seconds(runs), check, limit)

    model = our_fit()
    twin = model.to_sklearn()
    for label, (method, n_rows) in calls.items():
        X = problem.X[:n_rows]
        theirs = partial(getattr(twin, method), X) if with_peer else None
        runs = race_with(partial(getattr(model, method), X), theirs, rounds, is_small(X))
        check = agree(runs[OURS].result, runs[SKLEARN].result, 1e-8) if with_peer else None
        limit = scoring_seconds(problem) if n_rows is None else math.nan
        add_row(table, label, seconds(runs), check, limit)


def column_major(case: Case) -> Case:
    """As a DataFrame holds its values."""
    label = f"{case.label}, column-major"
    return case._replace(label=label, load=lambda: np.asfortranarray(case.load()))


def run(report: Report, options: Options) -> None:
    with report.table("The estimator's methods", NOTE) as table:
        columns = [] if options.own_cases else [column_major(options.sized(WIDE).case())]
        for case in options.cases(SHAPES) + columns:
            add_rows(table, case, report.has(SKLEARN), options)
        table.add_mean(MEAN_TARGET)
