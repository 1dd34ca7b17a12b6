"""Many independent fits to one set of rows, side by side where they can be."""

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

    def run(self, entries: list[Entry]) -> Iterator[Result | None]:
        """Each entry's result; None if it became singular, or is of no interest.

        Plain fits are trials in the kernel. A plan takes the others, and those whose ridge matters.
        """
        trials = [self._trial(entry) for entry in entries]
        algebra.run_trials(filter(None, trials), self.rows.threads)
        for entry, trial in zip(entries, trials):
            if trial is None or trial.failed:
                yield self._planned(entry, entry.start)
            elif trial.flattest() > HARMLESS:
                yield self._planned(entry, Components(*trial.parameters()))
            elif trial.log_likelihood > entry.least:
                components = Components(*trial.parameters())
                yield Result(trial.log_likelihood, trial.converged, components, entry.rule)
            else:
                yield None

    def _stop(self, entry: Entry) -> algebra.OutOfReach:
        patience, tolerance, stretch, _ = self.effort
        return algebra.OutOfReach(entry.target, patience, tolerance / self.evidence, stretch)

    def _trial(self, entry: Entry) -> algebra.Trial | None:
        rows, rule, ridge = self.rows, entry.rule, entry.rule.ridge
        if self.effort.accelerate or rule.fixed is not None or ridge.may_vanish:
            return None
        assert isinstance(rows, ArrayRows)  # only a sample is explored by plain EM
        stop = self._stop(entry)
        return algebra.Trial(
            rows.wide_table, entry.start, rule.family, ridge.values, stop, self.max_iter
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
