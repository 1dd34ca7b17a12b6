"""k-means++ and Lloyd's algorithm, with scikit-learn's random draws and its stopping rule.

Distances are in units of `variances`: one number for plain k-means, or one for each feature.
"""

import math

import numpy as np

from fastgmm._components import Components
from fastgmm._data import ArrayRows, Rows
from fastgmm._data.arrays import Bulk
from fastgmm._data.sampling import at_quantiles, enough_for_seeds, farthest, filled, thinned
from fastgmm._native.codes import Moments, Output

Draws = np.random.RandomState | np.random.Generator


def plain_units(rows: Rows) -> np.ndarray:
    """Any one number gives plain k-means; this one keeps the distances within range."""
    return np.array([rows.survey.widest or 1.0])


def spread_seeds(rows: ArrayRows, K: int, variances: np.ndarray, draws: Draws) -> np.ndarray:
    """K rows that lie far apart."""
    if rows.survey.has_holes:
        rows = _without_holes(rows, enough_for_seeds(rows, K))
    n_candidates, quantile = 2 + int(math.log(K)), draws.random(1)
    if rows.weights is None:
        first = int(quantile[0] * len(rows.X))
    else:
        first = int(at_quantiles(rows, quantile).numbers[0])
    metric = Components.centres(np.zeros((1 + n_candidates, rows.n_features)), variances)
    bulk = _bulk(rows, variances) if K >= 32 and rows.n_features >= 16 else None
    numbers = rows.spread_seeds(metric, first, draws.random((K - 1, n_candidates)), bulk)
    return np.array(rows.X[numbers], np.float64, order="C")


def _bulk(rows: Rows, variances: np.ndarray) -> Bulk:
    """With this the kernel screens distances in integers: for many centres or long rows."""
    whole = rows.overall(Moments.DIAGONAL)
    return whole.means[0], 2.5 * float((whole.covariances / variances).sum()) ** 0.5


def _without_holes(rows: ArrayRows, size: int) -> ArrayRows:
    """With their holes filled, rows lie where no cluster is, so they count for little."""
    if not rows.survey.has_partial_rows:
        return ArrayRows(rows.X, rows.live_weights(), rows.threads)
    if rows.memo.get("filled", (0,))[0] != size:
        _, X, weights = thinned(rows, size)
        counts = np.isnan(X).sum(axis=1)
        weights = weights * np.where(counts > counts.min(), 0.02, 1)
        rows.memo["filled"] = size, ArrayRows(filled(X, rows), weights, rows.threads)
    return rows.memo["filled"][1]


def lloyd(
    rows: ArrayRows, means: np.ndarray, variances: np.ndarray, max_iter: int = 300
) -> Components:
    spreads = (rows.overall(Moments.DIAGONAL).covariances[0] / variances).tolist()
    tolerance = 1e-4 * sum(spreads) / len(spreads)
    centres, state = Components.centres(means, variances), None
    screened = rows.n_features >= (8 if len(means) >= 12 else 32) and len(means) > 1
    bulk = _bulk(rows, variances) if screened else None
    for _ in range(max_iter):
        if rows.survey.has_holes:  # distances over some features obey no triangle inequality
            groups = rows.accumulate(centres, Moments.MEANS, hard=True)
            counts, means, moved = groups.weights * groups.total, groups.means, None
        else:
            state = state or rows.assignments(len(means), bulk)
            counts, means, moved = state.step(centres, rows.threads)
        if np.count_nonzero(counts) < len(counts):
            _move_empty_clusters(rows, centres, counts, means)
            state = moved = None
        if moved is None:
            moved = (((means - centres.means) * centres.factors) ** 2).sum()
        centres.means = means
        if moved <= tolerance:
            break
    return centres


def _move_empty_clusters(
    rows: Rows, centres: Components, counts: np.ndarray, means: np.ndarray
) -> None:
    """Give each empty cluster one of the rows that are farthest from their centres."""
    empty = np.flatnonzero(counts == 0)
    (_, X, weights), distances = farthest(rows, centres, len(empty))
    owners = ArrayRows(X).evaluate(centres, Output.LABEL)
    for k, row, weight, owner, distance in zip(empty, X, weights, owners, distances):
        if distance > 0:
            means[k] = np.where(np.isnan(row), means[owner], row)
            counts[owner] -= weight
            if counts[owner] > 1e-9 * weight:
                means[owner] += (means[owner] - means[k]) * (weight / counts[owner])
