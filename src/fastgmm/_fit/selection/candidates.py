"""What a search compares, and by which criteria."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from fastgmm._components import Components
from fastgmm._covariance import FAMILIES, Family
from fastgmm._data import Rows
from fastgmm._fit.fixed import Fixed
from fastgmm._fit.problem import Problem
from fastgmm._native.codes import Moments

CRITERIA = ("bic", "icl", "aic")


class Candidate(NamedTuple):
    name: str  # of the family
    n_components: int

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def canonical(self, n_features: int) -> "Candidate":
        """One name for all the families that are the same model at this size."""
        name, K = FAMILIES[self.name].name, self.n_components
        if n_features == 1:
            name = name[0] + "II"
        return Candidate(name.replace("E", "V") if K == 1 else name, K)

    def is_possible(self, rows: Rows) -> bool:
        """Whether there are rows enough for any fit of it to be sound."""
        family, K, D, survey = self.family, self.n_components, rows.n_features, rows.survey
        needed = K * family.n_rows_needed(D)
        if family.moments != Moments.DIAGONAL:  # K means leave n - K directions of scatter
            needed = max(needed, K + D)
        return survey.n_live >= K and survey.evidence >= needed


@dataclass(frozen=True)
class Settings:
    criterion: str
    reg_covar: float | str
    max_iter: int
    fixed: Callable[[Candidate], Fixed | None]
    starts: Callable[[Candidate, Problem], Iterable[Components]] | None  # the user's
    explore: bool  # whether the search looks for starts of its own too


def price(criterion: str, n_rows: float) -> float:
    """What the criterion charges for a parameter, in nats."""
    return 1.0 if criterion == "aic" else math.log(n_rows) / 2
