"""The rows that a plot is given, and which of very many to draw."""

from typing import Any

import numpy as np

from fastgmm._caching import cached_property
from fastgmm._data.convert import as_array, as_numbers, as_weights
from fastgmm.plot._view import View, is_variational


class Points:
    def __init__(self, view: View, X: Any, sample_weight: Any) -> None:
        values, D = as_numbers(X), view.whole.n_features
        self.values = as_array(values[:, None] if values.ndim == D == 1 else values)
        if self.values.shape[1] != D:
            raise ValueError(
                f"X has {self.values.shape[1]} features, but the model has {D}. Pass every "
                "column, and choose among them with features=."
            )
        if np.isinf(self.values).any():
            raise ValueError("X contains infinity.")
        self.weights = as_weights(sample_weight, len(self.values))
        self._view, self._frame = view, X if hasattr(X, "columns") and hasattr(X, "iloc") else None
        self._cells: dict[tuple[int, int], np.ndarray] = {}

    def observed(self, features: list[int]) -> np.ndarray:
        """The numbers of the rows that have weight, and a value in each of these features."""
        present = np.ones(len(self.values), bool) if self.weights is None else self.weights > 0
        for j in features:
            present &= ~self._missing[j]
        return np.flatnonzero(present)

    @cached_property
    def _missing(self) -> dict[int, np.ndarray]:
        return {j: np.isnan(self.values[:, j]) for j in self._view.features}

    def to_draw(self, features: list[int], budget: float) -> np.ndarray:
        """Row numbers, shuffled so that no cluster hides another for coming later in X.

        Beyond the budget, a random sample stands in for the crowd, with one row from every
        occupied cell of a grid, which keeps outliers, and some rows of every component.
        """
        rows, random = self.observed(features), np.random.default_rng(0)
        if len(rows) > budget:
            side, cells = int(1.5 * budget**0.5), np.zeros(len(self.values), np.intp)
            for j in features:
                cells *= side
                cells += self._cells_along(j, side)
            chosen = [random.choice(rows, int(budget), replace=False)]
            for groups in (cells, self._members):
                chosen.append(
                    _one_of_each(rows, groups[rows] if len(rows) < len(cells) else groups)
                )
            rows = np.unique(np.concatenate(chosen))
        return random.permutation(rows)

    def _cells_along(self, feature: int, side: int) -> np.ndarray:
        if (feature, side) not in self._cells:
            rows = self.observed([feature])
            column = self.values[rows, feature].astype(np.float64)
            column -= column.min()
            cells = self._cells[feature, side] = np.zeros(len(self.values), np.intp)
            cells[rows] = column * ((side - 1) / (column.max() or 1))
        return self._cells[feature, side]

    @cached_property
    def _members(self) -> np.ndarray:
        """Each component's rows, in 64 groups."""
        return self._view.whole.predict(self.values) * 64 + np.arange(len(self.values)) % 64

    def responsibilities(self, rows: np.ndarray) -> np.ndarray:
        """From all the features, as the model's own `predict_proba` has them."""
        model, whole, values = self._view.model, self._view.whole, self.values[rows]
        shares = whole.responsibilities(values)
        complete = ~np.isnan(values).any(axis=1)
        if is_variational(model) and complete.any():  # it does not score as its distribution does
            own = values[complete].astype(np.float64)
            if self._frame is not None and whole.feature_names:
                own = self._frame.iloc[rows[complete]]
            shares[complete] = model.predict_proba(own)
        return shares


def _one_of_each(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    chosen = np.full(groups.max() + 1, -1)
    chosen[groups] = rows
    return chosen[chosen >= 0]
