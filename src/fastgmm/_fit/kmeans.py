"""k-means++ and Lloyd's algorithm, with scikit-learn's random draws and its stopping rule."""

import math
from typing import Any

import numpy as np

from fastgmm._caching import cached_property
from fastgmm._components import Components
from fastgmm._data import ArrayRows, Rows
from fastgmm._data.sampling import at_quantiles, enough_for_seeds, farthest, filled, thinned
from fastgmm._native.codes import Moments, Output

Draws = np.random.RandomState | np.random.Generator


def plain_units(rows: Rows) -> np.ndarray:
    """Any one number gives plain k-means; this one keeps the distances within range."""
    return np.array([rows.survey.widest or 1.0])


class KMeans:
    """Distances are in units of `variances`: one number for plain k-means, or one a feature."""

    def __init__(self, rows: ArrayRows, n_centres: int, variances: np.ndarray) -> None:
        self.rows, self.n_centres, self.variances = rows, n_centres, variances
        self._kernel, self._table = rows.lanes(rows.fits_float32)

    @cached_property
    def _spread(self) -> float:
        """The rows' mean squared distance from their mean."""
        return float((self.rows.overall(Moments.DIAGONAL).covariances / self.variances).sum())

    @cached_property
    def _grid(self) -> Any:
        """With this the kernel screens distances in integers: for many centres or long rows."""
        origin = self.rows.overall(Moments.DIAGONAL).means[0]
        return self._kernel.Grid(self._table, origin, 2.5 * math.sqrt(self._spread))

    def seeds(self, draws: Draws) -> np.ndarray:
        """Rows that lie far apart."""
        rows, K = self.rows, self.n_centres
        if not rows.survey.has_holes:
            return self._spread_seeds(draws)
        filled_rows = _without_holes(rows, enough_for_seeds(rows, K))
        return KMeans(filled_rows, K, self.variances)._spread_seeds(draws)

    def _screens_seeds(self) -> bool:
        """Whether the later seeds, which take few rows each, repay sketching them all."""
        rows, K = self.rows, self.n_centres
        row_bytes = rows.n_features * (4 if rows.fits_float32 else 8)
        return rows.weights is None and rows.n_features >= 16 and K > 2 and K * row_bytes >= 3000

    def _spread_seeds(self, draws: Draws) -> np.ndarray:
        rows, K = self.rows, self.n_centres
        n_candidates, quantile = 2 + int(math.log(K)), draws.random(1)
        if rows.weights is None:
            first = int(quantile[0] * len(rows.X))
        else:
            first = int(at_quantiles(rows, quantile).numbers[0])
        if K == 1:
            return np.array(rows.X[first : first + 1], np.float64, order="C")
        metric = Components.centres(np.zeros((1 + n_candidates, rows.n_features)), self.variances)
        uniforms, numbers = draws.random((K - 1, n_candidates)), np.empty(K, np.intp)
        grid = self._grid if self._screens_seeds() else None
        self._kernel.spread_seeds(self._table, metric, first, uniforms, grid, numbers, rows.threads)
        return np.array(rows.X[numbers], np.float64, order="C")

    def refined(self, means: np.ndarray, max_iter: int = 300) -> Components:
        """The centres to which Lloyd's steps lead."""
        rows, K = self.rows, self.n_centres
        if K == 1:
            return Components.centres(rows.overall(Moments.DIAGONAL).means, self.variances)
        tolerance = 1e-4 * self._spread / rows.n_features
        centres, state = Components.centres(means, self.variances), None
        screened = rows.n_features >= (8 if K >= 12 else 32)
        for _ in range(max_iter):
            if rows.survey.has_holes:  # distances over some features obey no triangle inequality
                groups = rows.accumulate(centres, Moments.MEANS, hard=True)
                counts, means, moved = groups.weights * groups.total, groups.means, None
            else:
                grid = self._grid if screened else None
                state = state or self._kernel.Assignments(self._table, K, grid)
                counts, means, moved = state.step(centres, rows.threads)
            if np.count_nonzero(counts) < K:
                _move_empty_clusters(rows, centres, counts, means)
                state = moved = None
            if moved is None:
                moved = (((means - centres.means) * centres.factors) ** 2).sum()
            centres.means = means
            if moved <= tolerance:
                break
        return centres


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
