"""From GaussianMixture's parameters to a maximum-likelihood fit: starts, runs and rivals."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastgmm._components import Components
from fastgmm._covariance import Family, family_named
from fastgmm._data import Rows
from fastgmm._estimators.base import MixtureEstimator
from fastgmm._estimators.starting import start_for
from fastgmm._fit.collapse import collapsed, starved
from fastgmm._fit.fixed import PARAMETERS, Fixed, count_parameters
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.plan import Outcome, Plan
from fastgmm._fit.problem import Problem
from fastgmm._fit.ridge import ridge_for
from fastgmm._fit.starts import Given, auto, first_components
from fastgmm._fit.stopping import NothingLeft, SmallGain, SmallMove, Stop
from fastgmm._parameters import checked_weights, covariances_from_precisions, finite_array
from fastgmm.mixture import Mixture


class MaximisingEstimator(MixtureEstimator):
    tol: float | Literal["auto"]
    reg_covar: float | Literal["auto"]
    n_init: int
    init_params: str | Mixture | Callable[..., Any]
    weights_init: ArrayLike | None
    means_init: ArrayLike | None
    precisions_init: ArrayLike | None
    stop: Literal["likelihood", "parameters"]
    accelerate: bool | Literal["auto"]
    fixed: Any

    def _fit_rows(self, rows: Rows) -> list[Warning]:
        family = family_named(self.covariance_type)
        given, fixed = self._given(family, rows.n_features), self._fixed(family)
        rule = MaximumLikelihood(
            family, ridge_for(rows, self.reg_covar, family), None, rows.threads
        )
        problem = Problem(rows, self.n_components, rule)
        plan = self._plan(rows, MaximumLikelihood(family, rule.ridge, fixed, rows.threads))
        searching = isinstance(self.init_params, str) and self.init_params == "auto"
        may_revive = searching and fixed is None and self.max_iter > 0

        def rank(outcome: Outcome) -> tuple[int, float]:
            # Restarts reward collapse, so under the "auto" start collapsed fits come last.
            faults = collapsed(outcome.run.components, rule, rows).sum() if searching else 0
            return -faults, outcome.objective

        best = self._best_run(plan, self._starts(problem, given, fixed, may_revive), rank)
        n_runs = 1 if self._is_warm() else self.n_init
        while may_revive and not given.complete and best.run.converged and not best.run.halted:
            rival = auto.sound_rival(problem, best.run.components)
            if rival is None:
                break
            outcome = self._best_run(plan, [rival], first_restart=n_runs)
            if self._starved(outcome, rows).sum() >= self._starved(best, rows).sum():
                break
            best, n_runs = outcome, n_runs + 1

        components = best.run.components
        self._store(components, components.weights, rows.single)
        self._history = {"weight": rows.survey.total_weight, "evidence": rows.survey.evidence}
        concerns = self._store_outcome(plan, best)
        if (searching or isinstance(self.reg_covar, str)) and self.max_iter > 0:
            concerns += self._starvation(best, rows, fixed)
        return concerns

    def _given(self, family: Family, D: int) -> Given:
        K, weights, means = self.n_components, self.weights_init, self.means_init
        precisions = self.precisions_init
        return Given(
            None if weights is None else checked_weights(weights, K),
            None if means is None else finite_array(means, "means", (K, D)),
            None
            if precisions is None
            else covariances_from_precisions(precisions, family.storage, K, D),
        )

    def _fixed(self, family: Family) -> Fixed | None:
        return Fixed.parse(self.fixed, self.n_components, family)

    def _plan(self, rows: Rows, rule: MaximumLikelihood) -> Plan:
        tol, by_likelihood = self.tol, self.stop == "likelihood"
        new_stop: Callable[[float], Stop]
        if not by_likelihood:
            new_stop = lambda _: SmallMove(1e-6 if isinstance(tol, str) else tol)  # noqa: E731
        elif isinstance(tol, str):
            n = count_parameters(rule.family, self.n_components, rows.n_features, rule.fixed)
            new_stop = partial(
                NothingLeft, n, rows.survey.evidence, rule.ridge, n_rows=rows.survey.n_live
            )
        else:
            new_stop = partial(SmallGain, tol)
        automatic = by_likelihood and isinstance(tol, str)
        accelerate = automatic if isinstance(self.accelerate, str) else self.accelerate
        return Plan(rows, rule, new_stop, self.max_iter, accelerate)

    def _starts(
        self, problem: Problem, given: Given, fixed: Fixed | None, may_revive: bool
    ) -> Iterator[Components]:
        if self._is_warm():
            last = self._scoring_components()
            yield auto.resumed(problem, last) if may_revive else last
            return
        for name, option in zip(PARAMETERS, ("weights_init", "means_init", "precisions_init")):
            if (
                fixed is not None
                and getattr(fixed, name).any()
                and getattr(given, name) is None
                and isinstance(self.init_params, str)
            ):
                raise ValueError(
                    f"fixed holds the {name} at their starting values, but none were given. "
                    f"Set {option}, or pass a Mixture as init_params."
                )
        start, stream = start_for(self.init_params), self._stream()
        for _ in range(self.n_init):
            yield first_components(problem, start, given, stream)

    def _starved(self, outcome: Outcome, rows: Rows) -> np.ndarray:
        family = family_named(self.covariance_type)
        return starved(outcome.run.components, family, rows.survey.evidence)

    def _starvation(self, outcome: Outcome, rows: Rows, fixed: Fixed | None) -> list[Warning]:
        lost = self._starved(outcome, rows)
        lost = np.flatnonzero(lost if fixed is None else lost & ~fixed.covariances)
        if len(lost) == 0:
            return []
        counts = outcome.run.components.weights[lost] * rows.survey.evidence
        listed = ", ".join(f"{k} ({n:.0f})" for k, n in zip(lost[:20], counts))
        return [
            UserWarning(
                f"{len(lost)} component(s) collapsed onto too few rows for a covariance, which "
                f"reg_covar alone holds up. Component (rows): {listed}{', ...' * (len(lost) > 20)}."
                " Use fewer components or a simpler covariance_type, or look for outliers there."
            )
        ]
