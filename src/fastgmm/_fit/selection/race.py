"""Many independent fits to one set of rows, side by side where they can be."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastgmm._components import Components, SingularCovarianceError
from fastgmm._data import ArrayRows, Rows
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import em_step
from fastgmm._fit.plan import Plan
from fastgmm._native import algebra

HARMLESS = 0.01  # a ridge's share of a variance
TINY = 1000  # values in a table on which dozens of plain iterations cost less than a plan
AT_REST = 1e-6  # nats an iteration


class Effort(NamedTuple):
    patience: float  # iterations within which a fit must be on course to reach its target
    tolerance: float  # nats an iteration, at which even the leader stops
    stretch: int = 1  # iterations over which the gain is averaged
    accelerate: bool = False


@dataclass(slots=True)
class Entry:
    rule: MaximumLikelihood
    start: Components  # of any family
    target: float  # the mean log-likelihood that would take the lead
    least: float  # and that up to which the result is of no interest


@dataclass(slots=True)
class Result:
    log_likelihood: float
    converged: bool
    components: Components
    rule: MaximumLikelihood  # with the ridge as the fit left it


@dataclass
class Race:
    rows: Rows
    evidence: float  # the observations over which nats are counted
    effort: Effort
    max_iter: int
    constant_ridges: bool

    def run(self, entries: list[Entry]) -> Iterator[Result | None]:
        """Each entry's result; None if it became singular, or is of no interest.

        Plain fits are trials in the kernel. A plan takes the others, and those whose ridge matters.
        """
        trials = [self._trial(entry) for entry in entries]
        algebra.run_trials(filter(None, trials), self.rows.threads)
        for entry, trial in zip(entries, trials):
            if trial is None or trial.failed:
                yield self._planned(entry, entry.start)
            elif self._needs_plan(trial):
                yield self._planned(entry, Components(*trial.parameters()))
            elif trial.log_likelihood > entry.least:
                components = Components(*trial.parameters())
                yield Result(trial.log_likelihood, trial.converged, components, entry.rule)
            else:
                yield None

    def _needs_plan(self, trial: algebra.Trial) -> bool:
        if self.effort.accelerate and not trial.converged:
            return True
        return not self.constant_ridges and trial.flattest() > HARMLESS

    def _stop(self, entry: Entry) -> algebra.OutOfReach:
        patience, tolerance, stretch, _ = self.effort
        return algebra.OutOfReach(entry.target, patience, tolerance / self.evidence, stretch)

    def _trial(self, entry: Entry) -> algebra.Trial | None:
        rows, rule, ridge = self.rows, entry.rule, entry.rule.ridge
        if not isinstance(rows, ArrayRows) or rule.fixed is not None or ridge.may_vanish:
            return None
        if not self.effort.accelerate:
            stop, max_iter = self._stop(entry), self.max_iter
        elif rows.X.size <= TINY:  # plain EM may crawl, so it has to come to rest to be believed
            stop = algebra.OutOfReach(-math.inf, 1, AT_REST / self.evidence, self.effort.stretch)
            max_iter = min(self.max_iter, 40)
        else:
            return None
        return algebra.Trial(
            rows.wide_table, entry.start, rule.family, ridge.values, stop, max_iter
        )

    def _planned(self, entry: Entry, start: Components) -> Result | None:
        rule = replace(entry.rule, ridge=entry.rule.ridge.fresh())
        plan = Plan(
            self.rows, rule, lambda _: self._stop(entry), self.max_iter, self.effort.accelerate
        )
        try:
            run = plan.run(em_step(self.rows, rule, start).after).run  # first, into the family
        except (SingularCovarianceError, np.linalg.LinAlgError):
            return None
        return Result(run.objectives[-1], run.converged, run.components, rule)
