"""The interface to rows, and everything that can be said once for all kinds of them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fastgmm._caching import cached_property
from fastgmm._components import Components
from fastgmm._covariance import Family
from fastgmm._data.survey import Survey
from fastgmm._native import algebra, kernel
from fastgmm._native.codes import Moments, Output
from fastgmm._native.threads import thread_count
from fastgmm._statistics import Statistics

if TYPE_CHECKING:
    from fastgmm._data.arrays import ArrayRows

T = TypeVar("T")
Join = Callable[[T, T], T]


class Rows(ABC):
    n_features: int
    names: list[str] | None
    single: bool  # the values are float32
    n_threads: int | None  # as the user gave it

    @cached_property
    def threads(self) -> int:
        return thread_count(self.n_threads)

    @cached_property
    def survey(self) -> Survey:
        """Raises if a live row holds infinity."""
        survey = self._survey()
        survey.check_values()
        return survey

    @abstractmethod
    def _survey(self) -> Survey: ...

    @abstractmethod
    def fold(self, function: Callable[..., T], join: Join[T], *arguments: Any) -> T:
        """Call function(chunk, *arguments) on `ArrayRows` of bounded size, and join the results.

        They are joined in order, where the rows lie, so a `join` that discards bounds what travels.
        """

    def map(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """Each chunk's result, in order."""
        return self.fold(_listed, operator.add, function, *arguments)

    @abstractmethod
    def accumulate(
        self,
        components: Components,
        moments: Moments,
        floor: np.ndarray | None = None,
        *,
        hard: bool = False,
        wide: bool = False,
    ) -> Statistics:
        """One pass. Variances below `floor` need not be accurate; `wide` forbids float32 lanes."""

    def expect(self, components: Components, family: Family, floor: np.ndarray) -> Statistics:
        """A fit's E-step. It may use what earlier ones learnt, and skip what the family ignores."""
        return self.accumulate(components, family.moments, floor)

    @abstractmethod
    def evaluate(
        self, components: Components, output: Output, single: bool = False, refusal: str = ""
    ) -> Any:
        """Output for each row: float32 if the rows are, and `single` says that the model is.

        With a `refusal`, a missing value is an error with that text.
        """

    def evaluate_lone(self, components: Components, output: Output, single: bool) -> Any:
        """The same for a very few rows, with no need to check the model first; or else None."""
        return None

    @property
    @abstractmethod
    def is_empty(self) -> bool:
        """Whether it is known, without reading them, that there are no rows."""

    def total(self, components: Components, output: Output, single: bool = False) -> float:
        """The weighted sum of an output over the live rows."""
        self.survey.check_weight()
        return self.fold(_weighted_sum, operator.add, components, output, single)

    def name(self, feature: int) -> str:
        return f"Column {self.names[feature]!r}" if self.names else f"Column {feature}"

    def overall(self, moments: Moments) -> Statistics:
        """The statistics of all the rows as one component. Holes count as independent."""
        if moments not in self.memo:
            survey = self.survey
            middle = survey.low / 2 + survey.high / 2
            variances = np.where(survey.spread > 0, np.maximum(survey.spread, 1e-150) ** 2, 1e-300)
            guess = Components.of(np.ones(1), middle[None], variances[None])
            if survey.has_holes:
                guess = self._observed_moments(guess)
            self.memo[moments] = self.accumulate(
                guess, moments, hard=not survey.has_holes, wide=True
            )
        return self.memo[moments]

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """What has been worked out from these rows, for all the fits that share them."""
        return {}

    def _observed_moments(self, guess: Components) -> Components:
        origin, scale = guess.means[0], guess.factors[0]
        counts, sums, squares = self.fold(_observed_sums, operator.add, origin, scale)
        shift = sums / counts
        variances = np.maximum(squares / counts - shift**2, 1e-20) * guess.covariances
        means = guess.means + shift / guess.factors
        return Components.of(guess.weights, means, np.maximum(variances, 1e-300))


def _listed(chunk: "ArrayRows", function: Callable[..., T], *arguments: Any) -> list[T]:
    return [function(chunk, *arguments)]


def _weighted_sum(
    chunk: "ArrayRows", components: Components, output: Output, single: bool
) -> float:
    weights = chunk.live_weights()
    values = chunk.evaluate_live(components, output, single)
    if weights is None:
        return float(np.add.reduce(values, None, np.float64))
    return float((np.where(weights > 0, values, 0) * weights).sum())


def _observed_sums(chunk: "ArrayRows", origin: np.ndarray, scale: np.ndarray) -> np.ndarray:
    table = kernel.Table(chunk.X, chunk.weights, 1.0, None, True)
    return algebra.observed_sums(table, origin, scale)
