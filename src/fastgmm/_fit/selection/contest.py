"""The best fit so far for each candidate, and trials of new starts against it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastgmm._caching import cached_property
from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import Family
from fastgmm._data import Rows
from fastgmm._fit.abreast import COLLAPSE, Runner, iterate_abreast
from fastgmm._fit.fixed import count_parameters
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import Move, Run
from fastgmm._fit.plan import Plan
from fastgmm._fit.ridge import AutoRidge, Ridge, ridge_for
from fastgmm._fit.scales import local_variances
from fastgmm._fit.selection import seeds, soundness
from fastgmm._fit.selection.candidates import Candidate, Settings, price
from fastgmm._fit.stopping import never
from fastgmm._native.codes import Moments, Output

BETTER = 0.1  # nats; a smaller gain is the same optimum again


@dataclass(eq=False)
class Fit:
    components: Components
    log_likelihood: float  # for each unit of weight, less what it owes to ties
    score: float  # nats: minus half the criterion
    converged: bool
    fault: str
    on_ties: bool

    @cached_property
    def splits(self) -> list[Components]:
        try:
            return seeds.splits(self.components)
        except SingularCovarianceError:
            return []

    @cached_property
    def removals(self) -> list[Components]:
        return seeds.removals(self.components)


class Effort(NamedTuple):
    patience: float  # iterations within which a fit must be on course to catch the leader
    tolerance: float  # nats an iteration, at which even the leader stops
    stretch: int = 1  # iterations over which the gain is averaged
    accelerate: bool = False


Trial = tuple[Candidate, Components]
Count = Callable[[], object]  # one more step is done
Progress = Callable[[str, int], Count]  # a stage of so many steps begins


def uncounted() -> None:
    pass


class OutOfReach:
    """Stops when the gain is small, or small beside the distance to a target."""

    def __init__(self, target: float, n_rows: float, effort: Effort, _: float = 0) -> None:
        self.target, self.effort, self.tolerance = target, effort, effort.tolerance / n_rows
        self.levels: list[float] = []

    def __call__(self, move: Move) -> bool:
        level, stretch = move.objective, self.effort.stretch
        self.levels.append(level)
        if len(self.levels) <= stretch:
            return False
        gain = (level - self.levels[-1 - stretch]) / stretch
        return gain < max(self.tolerance, (self.target - level) / self.effort.patience)

    def shortfall(self) -> str:
        return "the likelihood was still rising"


def _common_ridge(rows: Rows, reg_covar: float | str, family: Family) -> Ridge:
    """Large enough that no fit has to raise it: on collinear data the smallest ridge would win."""
    ridge = ridge_for(rows, reg_covar, family)
    if not isinstance(ridge, AutoRidge):
        return ridge
    variances = rows.overall(Moments.DIAGONAL).covariances[0]
    least = np.minimum(1e-12 * variances, 1e-8 * local_variances(rows))
    return AutoRidge(
        np.maximum(ridge.values, least), rows.survey.spread, rows.survey.has_partial_rows
    )


class Contest:
    """`n_rows` is how many observations the rows count as: fewer than their weight in a sample."""

    def __init__(
        self, rows: Rows, candidates: list[Candidate], settings: Settings, n_rows: float
    ) -> None:
        self.rows, self.settings = rows, settings
        self.candidates, self.n_rows = candidates, n_rows
        self._evidence = max(n_rows, self.rows.survey.n_live)
        self.fits: dict[Candidate, Fit] = {}
        self.faulted: set[int] = set()  # numbers of components at which some fit was unsound
        self._rankings: dict[int | None, list[Candidate]] = {}
        self._tried: set[Trial] = set()
        families = {candidate.name: candidate.family for candidate in candidates}
        self._ridges = {
            name: _common_ridge(self.rows, settings.reg_covar, family)
            for name, family in families.items()
        }
        each, D = price(settings.criterion, n_rows), self.rows.n_features
        self._costs = {
            c: each * count_parameters(c.family, c.n_components, D, settings.fixed(c))
            for c in candidates
        }

    def rule(self, candidate: Candidate) -> MaximumLikelihood:
        ridge = self._ridges[candidate.name].fresh()
        return MaximumLikelihood(candidate.family, ridge, self.settings.fixed(candidate))

    def with_components(self, n_components: int) -> list[Candidate]:
        return [c for c in self.candidates if c.n_components == n_components]

    def ranking(self, n_components: int | None = None) -> list[Candidate]:
        """The candidates that have a sound fit, best first."""
        return self._rankings.get(n_components, [])

    def _rank(self) -> None:
        sound = [candidate for candidate, fit in self.fits.items() if not fit.fault]
        sound.sort(key=lambda candidate: -self.fits[candidate].score)
        self._rankings = {None: sound}
        for candidate in sound:
            self._rankings.setdefault(candidate.n_components, []).append(candidate)

    def within(self, nats: float) -> list[Candidate]:
        """The start of the ranking, as far as this distance behind the leader."""
        least = self.lead - nats
        return [candidate for candidate in self.ranking() if self.fits[candidate].score >= least]

    @property
    def lead(self) -> float:
        return self.fits[self.ranking()[0]].score if self.ranking() else -math.inf

    def untried(self, trials: Iterable[Trial]) -> list[Trial]:
        """Those that are new, and for a candidate of this contest."""
        return [t for t in dict.fromkeys(trials) if t not in self._tried and t[0] in self._costs]

    def challenge(self, trials: Iterable[Trial], effort: Effort, count: Count = uncounted) -> None:
        """Run the untried trials, and keep the fits that are better."""
        new = self.untried(trials)
        self._tried.update(new)
        runners = self._race(new, effort, count)
        finished = [(t[0], r.rule, r.run) for t, r in zip(new, runners) if not r.failed]
        # The likeliest first, so that few need judging.
        for candidate, rule, run in sorted(finished, key=lambda entry: -entry[2].objectives[-1]):
            holder = self.fits.get(candidate)
            least = -math.inf
            if holder is not None and not holder.fault:
                least = holder.log_likelihood + BETTER / self._evidence
            if run.objectives[-1] > least:
                fit = self._judged(candidate, rule, run)
                if holder is None or (not fit.fault and fit.log_likelihood > least):
                    self.fits[candidate] = fit
        self._rank()

    def resume(self, candidates: list[Candidate], effort: Effort, count: Count = uncounted) -> None:
        """Take fits further. One that turns out to be collapsing loses its place."""
        trials = [(candidate, self.fits[candidate].components) for candidate in candidates]
        for candidate, runner in zip(candidates, self._race(trials, effort, count)):
            if runner.failed:
                del self.fits[candidate]
            else:
                self.fits[candidate] = self._judged(candidate, runner.rule, runner.run)
        self._rank()

    def _race(self, trials: list[Trial], effort: Effort, count: Count) -> list[Runner]:
        rows, max_iter, lead = self.rows, self.settings.max_iter, self.lead
        targets = [(lead + self._costs[candidate]) / self.n_rows for candidate, _ in trials]
        new_stops = [partial(OutOfReach, target, self._evidence, effort) for target in targets]
        runners = [Runner(self.rule(c), Run(start), never) for c, start in trials]
        iterate_abreast(rows, runners, 1)  # not counted: a start may be of another family
        for runner, new_stop in zip(runners, new_stops):
            runner.run, runner.has_converged = Run(runner.run.components), new_stop()
        if not effort.accelerate:
            iterate_abreast(rows, runners, max_iter)
        for runner, new_stop in zip(runners, new_stops):
            rule, components = runner.rule, runner.run.components
            # A plan costs more than a short trial, but knows when to lower the ridge.
            if not runner.failed and (effort.accelerate or rule.ridge.flattest(components) > 0.01):
                try:
                    plan = Plan(rows, rule, new_stop, max_iter, effort.accelerate)
                    runner.run = plan.run(components).run
                except COLLAPSE:
                    runner.failed = True
            count()
        return runners

    def _judged(self, candidate: Candidate, rule: MaximumLikelihood, run: Run) -> Fit:
        rows, components = self.rows, run.components
        owed = soundness.owed_to_ties(components, rule.family, rows)
        level = log_likelihood = run.objectives[-1] - owed
        if self.settings.criterion == "icl":
            level += rows.total(components, Output.CERTAINTY) / rows.survey.total_weight
        score = level * self.n_rows - self._costs[candidate]
        fault = soundness.fault(components, rule, rows)
        if fault:
            self.faulted.add(candidate.n_components)
        return Fit(components, log_likelihood, score, run.converged, fault, owed > 0)
