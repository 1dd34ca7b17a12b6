"""scikit-learn's four starts, with its random draws, and three from the textbooks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._data import ArrayRows
from fastgmm._data.sampling import enough_for_seeds, filled, thinned
from fastgmm._fit.kmeans import KMeans, plain_units
from fastgmm._fit.problem import Problem
from fastgmm._native.codes import Moments
from fastgmm._statistics import Statistics

# Called only if the start draws: seeding a stream takes as long as a small fit.
Stream = Callable[[], np.random.RandomState]


def _plain_kmeans(problem: Problem) -> KMeans:
    return KMeans(problem.at_hand, problem.n_components, plain_units(problem.rows))


def kmeans(problem: Problem, stream: Stream) -> Statistics:
    clusters = _plain_kmeans(problem)
    return problem.nearest(problem.rows, clusters.refined(clusters.seeds(stream())))


def kmeans_plus_plus(problem: Problem, stream: Stream) -> Statistics:
    return _one_row_each(problem, _plain_kmeans(problem).seeds(stream()))


def random_from_data(problem: Problem, stream: Stream) -> Statistics:
    rows = problem.at_hand
    weights = rows.live_weights()
    live: Any = len(rows.X)
    shares = None
    if weights is not None:
        live = np.flatnonzero(weights)
        weights = weights[live]
        # Equal weights draw as none do, so that rows which count for nothing change nothing.
        shares = weights / weights.sum() if np.ptp(weights) else None
    numbers = stream().choice(live, problem.n_components, replace=False, p=shares)
    return _one_row_each(problem, filled(rows.X[numbers], problem.rows))


def _one_row_each(problem: Problem, means: np.ndarray) -> Statistics:
    K, D = means.shape
    moments = problem.rule.family.moments
    if moments == Moments.POOLED:
        covariances = problem.rows.overall(moments).covariances
    else:
        covariances = np.zeros((K, D, D) if moments == Moments.FULL else (K, D))
    return Statistics(K, np.nan, np.full(K, 1 / K), means, covariances)


def _random_shares(rows: ArrayRows, K: int, stream: Stream) -> Iterator[tuple[int, ArrayRows]]:
    """Each component with a stretch of the rows, weighted by its random share of them."""
    size, counts = max(256, (1 << 18) // K), rows.live_weights()
    for start in range(0, len(rows.X), size):
        X = rows.X[start : start + size]
        whole = np.ones(len(X)) if counts is None else counts[start : start + size]
        live = np.flatnonzero(whole)
        shares = stream().uniform(size=(len(live), K))
        shares /= shares.sum(axis=1, keepdims=True)
        for k in range(K if len(live) else 0):
            weights = whole.copy()
            weights[live] *= shares[:, k]
            yield k, ArrayRows(X, weights, rows.threads)


def random_responsibilities(problem: Problem, stream: Stream) -> Statistics:
    rows, K, moments = problem.at_hand, problem.n_components, problem.rule.family.moments
    whole = rows.overall(Moments.DIAGONAL)
    centre = Components.of(whole.weights, whole.means, whole.covariances + 1e-300)
    parts: dict[int, Statistics] = {}
    for k, share in _random_shares(rows, K, stream):
        part = share.accumulate(centre, moments, hard=True, wide=True)
        parts[k] = parts[k] + part if k in parts else part
    totals = np.array([part.total for part in parts.values()])
    means = np.concatenate([part.means for part in parts.values()])
    own = np.concatenate([part.covariances for part in parts.values()])
    weights = totals / totals.sum()
    own = problem.rule.family.as_gathered(own, weights, rows.n_features)
    return Statistics(problem.rows.survey.total_weight, np.nan, weights, means, own)


def about_means(problem: Problem, means: np.ndarray) -> Components:
    """Equal weights, and the data's sample covariance for every component."""
    K, evidence = len(means), problem.rows.survey.evidence
    own = problem.rows.overall(problem.rule.family.moments).covariances
    covariances = layout.for_each(own * (evidence / (evidence - 1)), K)
    return problem.rule.adopt(np.full(K, 1 / K), np.ascontiguousarray(means), covariances)


def distinct_rows(problem: Problem, stream: Stream) -> Components:
    K = problem.n_components
    _, X, weights = thinned(problem.rows, enough_for_seeds(problem.rows, K))
    # The order in which draws by weight, without replacement, would come.
    order = np.argsort(stream().exponential(size=len(X)) / weights)
    for n in (K, len(X)):
        drawn = filled(X[order[:n]], problem.rows)
        firsts = np.sort(np.unique(drawn, axis=0, return_index=True)[1])
        if len(firsts) >= K:
            break
    return about_means(problem, drawn[np.resize(firsts, K)])


def linspace(problem: Problem, stream: Stream) -> Components:
    survey = problem.rows.survey
    return about_means(problem, np.linspace(survey.low, survey.high, problem.n_components))


def box(problem: Problem, stream: Stream) -> Components:
    survey, shape = problem.rows.survey, (problem.n_components, problem.rows.n_features)
    return about_means(problem, stream().uniform(survey.low, survey.high, shape))
