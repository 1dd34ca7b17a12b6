"""Bounded selections of rows, brought into memory."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastgmm._components import Components
from fastgmm._data.arrays import ArrayRows
from fastgmm._data.rows import Rows
from fastgmm._native.codes import Output

GOLDEN = (5**0.5 - 1) / 2


class Selection(NamedTuple):
    numbers: np.ndarray  # among all the rows
    X: np.ndarray
    weights: np.ndarray

    def __call__(self, which: np.ndarray) -> "Selection":
        return Selection(*(field[which] for field in self))


def _joined(parts: list[Selection]) -> Selection:
    return parts[0] if len(parts) == 1 else Selection(*map(np.concatenate, zip(*parts)))


def _select(chunk: ArrayRows, numbers: np.ndarray) -> Selection:
    weights = np.ones(len(numbers)) if chunk.weights is None else chunk.weights[numbers]
    X = np.asarray(chunk.X[numbers], np.float32 if chunk.single else np.float64)
    return Selection(chunk.first + numbers, X, weights)


def _live(chunk: ArrayRows) -> np.ndarray:
    weights = chunk.live_weights()
    return np.arange(len(chunk.X)) if weights is None else np.flatnonzero(weights > 0)


def _all_live(chunk: ArrayRows) -> Selection:
    return _select(chunk, _live(chunk))


def _at_positions(chunk: ArrayRows, positions: np.ndarray) -> Selection:
    weights = chunk.live_weights()
    if weights is None:
        before, after = chunk.weight_before, chunk.weight_before + len(chunk.X)
        inside = positions[(before <= positions) & (positions < after)]
        return _select(chunk, np.minimum(inside - before, len(chunk.X) - 1).astype(np.intp))
    before, after = chunk.weight_before, chunk.weight_before + float(weights.sum())
    inside = positions[(before <= positions) & (positions < after)] - before
    edges = np.cumsum(weights)
    numbers = np.searchsorted(edges, inside, side="right")
    return _select(chunk, np.minimum(numbers, np.searchsorted(edges, edges[-1])))


def at_quantiles(rows: Rows, quantiles: np.ndarray) -> Selection:
    """The rows at which the running weight passes these ascending shares of the whole."""
    positions = np.minimum(quantiles, 1 - 1e-12) * rows.survey.total_weight
    return _joined(rows.map(_at_positions, positions))


def thinned(rows: Rows, size: int) -> Selection:
    """At most `size` rows, from all along the data, weighted to stand for the whole."""
    if rows.survey.n_live <= size:
        return _joined(rows.map(_all_live))
    # One row from each stretch, at offsets that no period in the data can match.
    steps, survey = np.arange(size), rows.survey
    quantiles = (steps + (steps**2 * GOLDEN) % 1) / size
    chosen, counts = _distinct(at_quantiles(rows, quantiles))
    if len(counts) > size / 2:
        return chosen._replace(weights=counts * (survey.total_weight / size))
    # A few heavy rows took most draws. Draw half by weight and half by position.
    by_weight, places = at_quantiles(rows, quantiles[::2]), quantiles[1::2] * survey.n_rows
    chosen, counts = _distinct(_joined([by_weight, *rows.map(_at_places, places.astype(np.intp))]))
    expected = size / 2 * (chosen.weights / survey.total_weight + 1 / survey.n_rows)
    return chosen._replace(weights=counts * chosen.weights / expected)


def _distinct(drawn: Selection) -> tuple[Selection, np.ndarray]:
    """Each row once, and how often it was drawn."""
    _, firsts, counts = np.unique(drawn.numbers, return_index=True, return_counts=True)
    in_order = np.array_equal(firsts, np.arange(len(drawn.numbers)))  # which spares a copy
    return drawn if in_order else drawn(firsts), counts


def _at_places(chunk: ArrayRows, places: np.ndarray) -> Selection:
    return _select(chunk, np.intersect1d(places - chunk.first, _live(chunk)))


def affordable(rows: Rows, size: int) -> int:
    """So many rows, or fewer if they are so long that a copy would pass 32 MB."""
    return min(size, max(128, (4 << 20) // rows.n_features))


def enough_for_seeds(rows: Rows, n_seeds: int) -> int:
    """The size of a sample from which to draw so many."""
    return max(affordable(rows, 1 << 14), 16 * n_seeds)


def in_memory(rows: Rows, size: int) -> ArrayRows:
    """The rows themselves if they are few, live and at hand; otherwise a thinned copy."""
    survey = rows.survey
    if isinstance(rows, ArrayRows) and survey.n_live == survey.n_rows <= size:
        return rows
    return gathered(thinned(rows, size), rows)


def _medians(rows: Rows) -> np.ndarray:
    if "medians" not in rows.memo:
        ordered = np.sort(in_memory(rows, affordable(rows, 2048)).X, axis=0)  # NaN last
        middles = ordered[(~np.isnan(ordered)).sum(axis=0) // 2, np.arange(rows.n_features)]
        rows.memo["medians"] = np.where(np.isnan(middles), rows.survey.low, middles)
    return rows.memo["medians"]


def filled(X: np.ndarray, rows: Rows) -> np.ndarray:
    """A float64 copy of some rows, with the columns' medians, which no outlier moves, in holes."""
    medians = _medians(rows) if rows.survey.has_holes else None
    X = np.array(X, np.float64, order="C")
    if medians is not None:
        np.copyto(X, medians, where=np.isnan(X))
    return X


def gathered(selection: Selection, source: Rows) -> ArrayRows:
    weights = None if (selection.weights == 1).all() else selection.weights
    return ArrayRows(selection.X, weights, source.threads, source.names)


class _Ranked(NamedTuple):
    """Rows with their scores, highest first. Ties go to the earlier row, however rows are cut."""

    rows: Selection
    scores: np.ndarray


def _highest(scores: np.ndarray, n: int) -> np.ndarray:
    """The places of the n highest scores that are not negative."""
    # Only scores that reach the n-th highest of a part can be among the n highest of the whole.
    part = scores[: 64 * n]
    least = max(0, np.partition(part, -n)[-n]) if len(part) > n else 0
    places = np.flatnonzero(scores >= least)
    if len(places) > n:
        places = places[scores[places] >= np.partition(scores[places], -n)[-n]]
    return places[np.argsort(-scores[places], kind="stable")[:n]]


def _best_of_both(n: int, first: _Ranked, second: _Ranked) -> _Ranked:
    scores = np.concatenate((first.scores, second.scores))
    best = _highest(scores, n)
    return _Ranked(_joined([first.rows, second.rows])(best), scores[best])


def _farthest(chunk: ArrayRows, centres: Components, n: int) -> _Ranked:
    distances = chunk.evaluate_live(centres, Output.NEAREST, single=True)
    distances = distances.astype(np.float64, copy=False)
    weights = chunk.live_weights()
    if weights is not None:
        distances[weights == 0] = -1
    numbers = _highest(distances, n)
    return _Ranked(_select(chunk, numbers), distances[numbers])


def farthest(rows: Rows, centres: Components, n: int) -> tuple[Selection, np.ndarray]:
    """The n rows farthest from every component, farthest first, and their squared distances."""
    return rows.fold(_farthest, partial(_best_of_both, n), centres, n)


class Members(NamedTuple):
    numbers: np.ndarray  # among all the rows
    X: np.ndarray
    labels: np.ndarray


def _spread_out(numbers: np.ndarray, labels: np.ndarray, n: int) -> np.ndarray | slice:
    """The places of up to n rows with each label that lie evenly, however rows are cut."""
    if len(numbers) <= n:
        return slice(None)
    kept = np.ones(len(numbers), bool)
    for label in np.flatnonzero(np.bincount(labels) > n):
        places = np.flatnonzero(labels == label)
        kept[places] = False
        kept[places[_highest(numbers[places] * GOLDEN % 1, n)]] = True
    return kept


def _members(chunk: ArrayRows, components: Components, wanted: np.ndarray, n: int) -> Members:
    labels, weights = chunk.evaluate_live(components, Output.LABEL), chunk.live_weights()
    places = (wanted[labels] if weights is None else wanted[labels] & (weights > 0)).nonzero()[0]
    places = places[_spread_out(chunk.first + places, labels[places], n)]
    return Members(chunk.first + places, np.asarray(chunk.X[places], np.float64), labels[places])


def _joined_members(n: int, first: Members, second: Members) -> Members:
    both = Members(*map(np.concatenate, zip(first, second)))
    kept = _spread_out(both.numbers, both.labels, n)
    return Members(*(field[kept] for field in both))


def members(rows: Rows, components: Components, wanted: np.ndarray, n: int) -> Members:
    """For each component that the mask wants, up to n of its rows, from all along the data."""
    return rows.fold(_members, partial(_joined_members, n), components, wanted, n)
