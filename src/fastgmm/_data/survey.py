"""What one look at all the rows tells."""

from dataclasses import dataclass

import numpy as np

from fastgmm._caching import cached_property

INFINITY_MESSAGE = "Input X contains infinity. Use NaN for a value that is missing."


@dataclass(frozen=True)
class Survey:
    """Live rows have weight and something observed; the rest count for nothing."""

    n_rows: int
    n_live: int
    total_weight: float
    low: np.ndarray  # D; inf for a column with no value
    high: np.ndarray  # D; -inf likewise
    has_holes: bool
    has_partial_rows: bool  # some of the holes are in live rows

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.n_rows + other.n_rows,
            self.n_live + other.n_live,
            self.total_weight + other.total_weight,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.has_holes or other.has_holes,
            self.has_partial_rows or other.has_partial_rows,
        )

    @property
    def may_have_empty_rows(self) -> bool:
        return self.has_holes and self.n_live < self.n_rows

    @cached_property
    def evidence(self) -> float:
        """How many observations the rows stand for, even if their weights were made to sum to 1."""
        return max(self.total_weight, self.n_live)

    @cached_property
    def spread(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.maximum(self.high - self.low, 0)

    @cached_property
    def widest(self) -> float:
        return max(self.spread.tolist())

    def check_values(self) -> None:
        if -np.inf in self.low.tolist() or np.inf in self.high.tolist():
            raise ValueError(INFINITY_MESSAGE)

    def check_weight(self) -> None:
        if self.n_live == 0:
            raise ValueError(
                "Every row of X is missing altogether."
                if self.has_holes
                else "sample_weight is all zero: at least one weight must be non-zero."
                if self.n_rows
                else "Found array with 0 sample(s): X is empty."
            )
        if self.total_weight == np.inf:
            raise ValueError("sample_weight sums to more than float64 can hold.")
