"""Rows with a few common patterns of holes, each of which has the shortcuts of complete rows."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from fastgmm._caching import cached_property
from fastgmm._components import Components
from fastgmm._data.holes import Patterns, common_patterns, other_rows
from fastgmm._native import kernel
from fastgmm._native.codes import Moments
from fastgmm._statistics import Statistics

if TYPE_CHECKING:
    from fastgmm._data.arrays import ArrayRows

MOST_COPIED = 32 << 20  # bytes

Wholes = tuple[np.ndarray, np.ndarray, np.ndarray]  # each stratum's weight, mean and covariance


@dataclass
class Strata:
    patterns: Patterns
    others: "ArrayRows | None"  # a copy of the live rows with rarer patterns
    # For each kind of pass: the moments of all the rows, and the strata's own, taken about those.
    _taken: dict[tuple[Moments, bool], tuple[Statistics, Wholes]] = field(default_factory=dict)

    @cached_property
    def _rows_to_repay_matrices(self) -> int:
        """Each component's matrix is worked on for every pattern, and every hole in one."""
        missing = self.patterns.missing
        return 32 * (missing.shape[1] + 8) * (len(missing) + int(missing.sum()))

    def _wholes(self, rows: "ArrayRows", moments: Moments, whole: Statistics) -> Wholes:
        key = moments, whole.narrow
        if key not in self._taken or self._taken[key][0] is not whole:
            kind = Moments.DIAGONAL if moments == Moments.DIAGONAL else Moments.FULL
            centre = Components.centres(whole.means, np.maximum(rows.survey.spread, 1.0))
            found = kernel.strata_moments(
                rows.wide_table, self.patterns, centre, kind, rows.threads
            )
            self._taken[key] = whole, found
        return self._taken[key][1]

    def expect(
        self,
        rows: "ArrayRows",
        components: Components,
        moments: Moments,
        floor: np.ndarray,
        whole: Statistics,
    ) -> Statistics | None:
        """A pass in the lanes that gave `whole`; None if it would lose digits, or time."""
        several_matrices = moments == Moments.FULL and len(components.weights) > 1
        if several_matrices and len(rows.X) < self._rows_to_repay_matrices:
            return None
        wholes = self._wholes(rows, moments, whole)
        module, table = rows.lanes(whole.narrow)
        found: tuple[float, np.ndarray, np.ndarray, np.ndarray] | None = module.accumulate_strata(
            table, self.patterns, wholes, components, moments, floor, rows.threads, whole
        )
        if found is None:
            return None
        total = math.fsum(wholes[0]) / rows.weight_scale
        statistics = Statistics(total, *found, whole.narrow)
        if self.others is None:
            return statistics
        return statistics + self.others.accumulate(
            components, moments, floor, wide=not whole.narrow
        )


def find_strata(rows: "ArrayRows") -> Strata | None:
    """None unless nearly all the rows have a common pattern."""
    X, weights = rows.X, rows.weights
    patterns = common_patterns(X, rows.ordering)
    most = min(len(X) // 8, MOST_COPIED // (X.itemsize * X.shape[1]))
    numbers = other_rows(rows.ordering, patterns, most)
    observed = ~patterns.missing.all(axis=1)
    if numbers is None or not observed.any():
        return None
    others = type(rows)(X[numbers], None if weights is None else weights[numbers], rows.threads)
    patterns = Patterns(patterns.missing[observed], patterns.bounds[observed])
    return Strata(patterns, others if len(numbers) and others.survey.n_live else None)
