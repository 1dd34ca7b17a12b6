"""The best fit so far for each candidate, and trials of new starts against it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fastgmm._caching import cached_property
from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import Family
from fastgmm._data import Rows
from fastgmm._fit.fixed import count_parameters
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.ridge import AutoRidge, Ridge, ridge_for
from fastgmm._fit.scales import N_ROWS, local_variances
from fastgmm._fit.selection import seeds
from fastgmm._fit.selection.candidates import Candidate, Settings, price
from fastgmm._fit.selection.race import Effort, Entry, Race, Result
from fastgmm._fit.selection.soundness import Judge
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


Trial = tuple[Candidate, Components]
Count = Callable[[], object]  # one more step is done
Progress = Callable[[str, int], Count]  # a stage of so many steps begins


def uncounted() -> None:
    pass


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
        self._scores: dict[Candidate, float] = {}  # of the sound fits
        self._rankings: dict[int | None, list[Candidate]] = {}
        self._tried: set[Trial] = set()
        self._judge = Judge(rows)
        kinds = {candidate.family.isotropic: candidate.family for candidate in candidates}
        ridges = {kind: _common_ridge(rows, settings.reg_covar, f) for kind, f in kinds.items()}
        steps = self._judge.squared_steps if rows.survey.n_live <= N_ROWS else None
        self._constant_ridges = all(ridge.is_constant(steps) for ridge in ridges.values())
        self.rules = {
            c: MaximumLikelihood(c.family, ridges[c.family.isotropic], settings.fixed(c))
            for c in candidates
        }
        each, D = price(settings.criterion, n_rows), rows.n_features
        self._costs = {
            c: each * count_parameters(rule.family, c.n_components, D, rule.fixed)
            for c, rule in self.rules.items()
        }

    def with_components(self, n_components: int) -> list[Candidate]:
        return [c for c in self.candidates if c.n_components == n_components]

    def ranking(self, n_components: int | None = None) -> list[Candidate]:
        """The candidates that have a sound fit, best first."""
        if n_components not in self._rankings:
            self._rankings[n_components] = (
                sorted(self._scores, key=self._scores.__getitem__, reverse=True)
                if n_components is None
                else [c for c in self.ranking() if c.n_components == n_components]
            )
        return self._rankings[n_components]

    def _keep(self, candidate: Candidate, fit: Fit | None) -> None:
        if fit is None:
            del self.fits[candidate]
        else:
            self.fits[candidate] = fit
        if fit is None or fit.fault:
            self._scores.pop(candidate, None)
        else:
            self._scores[candidate] = fit.score
        self._rankings.clear()

    def within(self, nats: float) -> list[Candidate]:
        """The start of the ranking, as far as this distance behind the leader."""
        least = self.lead - nats
        return [candidate for candidate in self.ranking() if self._scores[candidate] >= least]

    @property
    def lead(self) -> float:
        return max(self._scores.values(), default=-math.inf)

    def untried(self, trials: Iterable[Trial]) -> list[Trial]:
        """Those that are new, and for a candidate of this contest."""
        return [t for t in dict.fromkeys(trials) if t not in self._tried and t[0] in self._costs]

    def challenge(self, trials: Iterable[Trial], effort: Effort, count: Count = uncounted) -> None:
        """Run the untried trials, and keep the fits that are better."""
        new = self.untried(trials)
        if not new:
            return
        self._tried.update(new)
        lead = self.lead
        entries = [self._entry(c, start, lead, self._to_beat(c)) for c, start in new]
        results = self._race(entries, effort, count)
        finished = [(trial[0], result) for trial, result in zip(new, results) if result]
        # The likeliest first, so that few need judging.
        for candidate, result in sorted(finished, key=lambda pair: -pair[1].log_likelihood):
            least = self._to_beat(candidate)
            if result.log_likelihood > least:
                fit = self._judged(candidate, result)
                if candidate not in self.fits or (not fit.fault and fit.log_likelihood > least):
                    self._keep(candidate, fit)

    def resume(self, candidates: list[Candidate], effort: Effort, count: Count = uncounted) -> None:
        """Take fits further. One that turns out to be collapsing loses its place."""
        lead = self.lead
        entries = [self._entry(c, self.fits[c].components, lead, -math.inf) for c in candidates]
        for candidate, result in zip(candidates, self._race(entries, effort, count)):
            self._keep(candidate, None if result is None else self._judged(candidate, result))

    def _to_beat(self, candidate: Candidate) -> float:
        holder = self.fits.get(candidate)
        if holder is None or holder.fault:
            return -math.inf
        return holder.log_likelihood + BETTER / self._evidence

    def _entry(self, candidate: Candidate, start: Components, lead: float, least: float) -> Entry:
        target = (lead + self._costs[candidate]) / self.n_rows
        return Entry(self.rules[candidate], start, target, least)

    def _race(self, entries: list[Entry], effort: Effort, count: Count) -> list[Result | None]:
        results, max_iter = [], self.settings.max_iter
        race = Race(self.rows, self._evidence, effort, max_iter, self._constant_ridges)
        for result in race.run(entries):
            results.append(result)
            count()
        return results

    def _judged(self, candidate: Candidate, result: Result) -> Fit:
        rows, components, rule = self.rows, result.components, result.rule
        owed = self._judge.owed_to_ties(components, rule.family)
        level = log_likelihood = result.log_likelihood - owed
        if self.settings.criterion == "icl":
            level += rows.total(components, Output.CERTAINTY) / rows.survey.total_weight
        score = level * self.n_rows - self._costs[candidate]
        fault = self._judge.fault(components, rule)
        if fault:
            self.faulted.add(candidate.n_components)
        return Fit(components, log_likelihood, score, result.converged, fault, owed > 0)
