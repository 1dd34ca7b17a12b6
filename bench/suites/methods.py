"""The estimator's methods for the four covariance types, beside scikit-learn's."""

import math
from functools import partial

import numpy as np
from sklearn import mixture

import fastgmm

from ..data import COVARIANCE_TYPES, Case, Shape
from ..engines import OURS, SKLEARN, SKLEARN_DEFAULTS
from ..limit import scoring_seconds
from ..options import Options
from ..peers.scikit_learn import is_small, race_with
from ..report import Report
from ..table import Table, agree, percent
from ..timing import seconds
from .fit import fit
from .iteration import REACHABLE_SHARE, SHARE

SIZES = ((100_000, 3, 5), (30_000, 16, 16), (2000, 10, 3), (10_000, 128, 5))
SHAPES = [Shape(*size, kind) for size in SIZES for kind in COVARIANCE_TYPES]
SHAPES += [Shape(5000, 300, 3), Shape(10_000, 300, 20, "diag")]  # the hardest that we know
METHODS = ("predict", "predict_proba", "score_samples")
TARGET, MEAN_TARGET = 8, 15
NOTE = (
    "`fit` has scikit-learn's settings and seed. The other methods run on one and the same model "
    "in both libraries, and their whole outputs are compared. Their limit counts only the squared "
    "distances: 2D multiply-adds a row and component, and D(D+1)/2 for each matrix. Where a target "
    f"would need over {REACHABLE_SHARE:.0%} of it, that share is the target."
)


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
        table.compare(fit_label, seconds(runs), SKLEARN, TARGET, check)

    model = our_fit()
    twin = model.to_sklearn()
    for label, (method, n_rows) in calls.items():
        X = problem.X[:n_rows]
        theirs = partial(getattr(twin, method), X) if with_peer else None
        runs = race_with(partial(getattr(model, method), X), theirs, rounds, is_small(X))
        check = agree(runs[OURS].result, runs[SKLEARN].result, 1e-8) if with_peer else None
        taken, target, cells = seconds(runs), float(TARGET), {}
        if n_rows is None:
            limit = scoring_seconds(problem)
            cells[SHARE] = percent(limit / taken[OURS])
            target = min(target, taken.get(SKLEARN, math.nan) / limit * REACHABLE_SHARE)
        table.compare(label, taken, SKLEARN, target, check, cells)


def run(report: Report, options: Options) -> None:
    with report.table("The estimator's methods", NOTE) as table:
        for case in options.cases(SHAPES):
            add_rows(table, case, report.has(SKLEARN), options)
        table.add_mean(MEAN_TARGET)
