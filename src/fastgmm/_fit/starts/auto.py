"""init_params="auto": scikit-learn's k-means start, left only for a clearly better one."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import FAMILIES
from fastgmm._data import ArrayRows
from fastgmm._fit.collapse import starved
from fastgmm._fit.kmeans import KMeans, plain_units
from fastgmm._fit.loop import Run, em_step, iterate
from fastgmm._fit.problem import Problem
from fastgmm._fit.scales import lumpiness
from fastgmm._fit.starts.explorer import Explorer
from fastgmm._fit.starts.named import Stream
from fastgmm._fit.stopping import SmallGain
from fastgmm._native.codes import Moments, Output

LUMPY = 1.7  # times the smoothest feature's lumpiness; chance alone seldom gives as much


def search(problem: Problem, stream: Stream) -> Components:
    """The better of k-means in the data's units and in local ones, then split and merge."""
    explorer, K = Explorer(problem), problem.n_components
    runs: list[Run] = []
    sample, rows = explorer.sample, _with_redundant_holes_filled(explorer)
    n_steps = 300 if explorer.thorough else 35
    for units in _metrics(problem) * explorer.n_tries:
        clusters = KMeans(sample, K, units)
        means = clusters.seeds(stream())
        with suppress(SingularCovarianceError):
            if runs:  # a few steps tell whether the rest are worth taking
                centres = clusters.refined(means, 4)
                if not explorer.is_promising(_from_centres(explorer, rows, centres), runs[0]):
                    continue
                means = centres.means
            runs.append(_from_centres(explorer, rows, clusters.refined(means, n_steps)))
    if not runs:
        raise SingularCovarianceError
    best = explorer.improved(explorer.best_start(runs[0], runs[1:]))
    return explorer.handed_over(best.components)


def _metrics(problem: Problem) -> list[np.ndarray]:
    """The data's own units; and local ones, if they would show k-means something else.

    Many clusters along a feature dilute its densest stretch, and make its local unit too large. So
    features that are lumpier than the smoothest count for more.
    """
    rows, varying = problem.rows, problem.rows.survey.spread > 0
    metrics = [plain_units(rows)]
    if problem.n_components == 1 or not varying.any():
        return metrics
    local, lumps = problem.local_units, lumpiness(rows)
    lumps = lumps / max(1, lumps[varying].min())
    if lumps.max() > LUMPY:
        metrics.append(local / np.clip(lumps, 1, 2.5) ** 4)
    elif local[varying].max() > 4 * local[varying].min():
        metrics.append(local)
    return metrics


def _with_redundant_holes_filled(explorer: Explorer) -> ArrayRows:
    """The sample; imputed by one Gaussian, if it has holes and some columns determine others.

    Each component would otherwise learn that relation at its own pace, and the quickest would
    take all the complete rows.
    """
    sample, rule = explorer.sample, explorer.rule
    if not sample.survey.has_partial_rows or rule.family.moments == Moments.DIAGONAL:
        return sample
    rule = replace(rule, family=FAMILIES["full"], ridge=rule.ridge.fresh())
    with suppress(SingularCovarianceError):
        start = Run(rule.update(sample.overall(Moments.FULL), None))
        whole = iterate(start, partial(em_step, sample, rule), SmallGain(1e-3), 300).components
        if rule.ridge.flatness(whole)[0] > np.count_nonzero(sample.survey.spread == 0) + 0.5:
            return ArrayRows(sample.evaluate(whole, Output.IMPUTED), sample.weights, sample.threads)
    return sample


def _from_centres(explorer: Explorer, rows: ArrayRows, centres: Components) -> Run:
    rule = explorer.rule
    groups = rows.accumulate(centres, rule.family.moments, rule.ridge.values, hard=True, wide=True)
    return explorer.begun(rule.update(groups, None))


def around(problem: Problem, means: np.ndarray) -> Components:
    """Weights and covariances from the rows nearest to the given means."""
    rows, rule = problem.rows, problem.rule
    groups = problem.nearest(rows, Components.centres(means, plain_units(rows)))
    own = groups.covariances
    own = own + layout.outer(groups.means - means, np.ones(len(means)), own, groups.weights)
    # A mean with too few rows near it gets the average covariance, and so a chance of more.
    counts = groups.weights * rows.survey.evidence
    thin = counts < rule.family.n_rows_needed(rows.n_features)
    if len(own) > 1:
        own = own + layout.scaled(layout.pooled(own, groups.weights), thin.astype(np.float64))
    counts = np.maximum(counts, 1)
    return rule.constrain(counts / counts.sum(), means, rule.ridge.add_to(own), None)


def resumed(problem: Problem, components: Components) -> Components:
    """A warm start, with the components that the new rows would starve put to use."""
    weights = problem.rows.accumulate(components, Moments.MEANS).weights
    lost = weights < 0.05 * components.weights
    if not lost.any():
        return components
    weights = np.where(lost, 0, components.weights)
    without = Components(weights, components.means, None, components.factors)
    return _with_thin_ones_replaced(problem, without) or components


def sound_rival(problem: Problem, components: Components) -> Components | None:
    """After a fit with starved components: a start with fewer, if one is about as likely.

    The fit is judged without what its components gained by collapsing. One that stands on a far
    outlier still wins, as it should.
    """
    family, evidence = problem.rule.family, problem.rows.survey.evidence
    lost = starved(components, family, evidence)
    if lost.all() or not lost.any():
        return None
    rival = _with_thin_ones_replaced(problem, components)
    return rival if rival and starved(rival, family, evidence).sum() < lost.sum() else None


def _with_thin_ones_replaced(problem: Problem, components: Components) -> Components | None:
    explorer = Explorer(problem)
    with suppress(SingularCovarianceError):
        before = explorer.refined(Run(components))
        after = explorer.improved(before, only_thin=True)
        if after is not before:
            return explorer.handed_over(after.components)
    return None
