"""Short fits on a sample of the rows, and the moves between them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components, SingularCovarianceError
from fastgmm._covariance import FAMILIES
from fastgmm._data import ArrayRows
from fastgmm._fit.collapse import collapsed, starved
from fastgmm._fit.fixed import count_parameters
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import Move, Run, em_step, iterate
from fastgmm._fit.problem import Problem
from fastgmm._fit.starts import moves
from fastgmm._fit.stopping import SmallGain, never
from fastgmm._native.codes import Moments, Output
from fastgmm._statistics import Parts, merged

N_ROUNDS = 12  # of split and merge
CHEAP = 2e7  # multiply-adds in a pass that is not worth economising on


class Candidate(NamedTuple):
    components: Components
    log_likelihood: float  # over the sample
    score: float  # the same, without what collapse and overfitting gained
    thin: np.ndarray  # which components collapsed for lack of rows
    n_flat: int  # how many collapsed with rows enough, onto tied values


class Explorer:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.sample, self.rule = problem, problem.sample, problem.rule
        K, D = problem.n_components, problem.rows.n_features
        self.n_rows = min(problem.sample_size, self.sample.survey.n_live)
        needed = {Moments.FULL: 2 * K * (D + 1), Moments.POOLED: K + 2 * D}
        if self.n_rows < needed.get(self.rule.family.moments, 0):
            # The likelihood of matrices would measure only how they collapse.
            self.rule = replace(self.rule, family=FAMILIES["diag"])
        free = FAMILIES["diag" if self.rule.family.moments == Moments.DIAGONAL else "full"]
        self.unconstrained = replace(self.rule, family=free)
        each = count_parameters(free, 1, D)
        self.margin = max(1 + each**0.5, K * each / 400)  # a gain in nats that is clearly one
        self.step = partial(em_step, self.sample, self.rule)
        self.tolerance = self.margin / 3 / self.n_rows
        self.thin_penalty = 10 + 2 * self.margin
        self.cost = 2 * self.n_rows * K * each
        # On all the rows, a thorough first start is scikit-learn's own fit.
        whole = self.n_rows == problem.rows.survey.n_live
        self.thorough = self.cost < (30 if whole else 1) * CHEAP
        # On a small part of the rows, more tries cost little.
        share = problem.rows.survey.n_live // (6 * self.n_rows)
        self.n_tries = min(3, 1 + share) if K > 1 and self.cost < CHEAP else 1

    def begun(self, components: Components) -> Run:
        return iterate(Run(components), self.step, never, 1)

    def best_start(self, first: Run, others: list[Run]) -> Candidate:
        """The first, taken as far as scikit-learn would take it, unless another is clearly better.

        Judged sooner, a start that climbs slowly would lose to one that ends lower.
        """
        rival = None
        for run in others:
            with suppress(SingularCovarianceError):
                found = self.refined(run)
                rival = found if rival is None or self.beats(found, rival) else rival
        n_passes = 100 if self.thorough else self._affordable(100)
        try:
            best = self._climb(first, min(1e-3, self.tolerance), n_passes, rival)
        except SingularCovarianceError:
            if rival is None:
                raise
            return rival
        return rival if rival is not None and self.beats(rival, best) else best

    def is_promising(self, run: Run, first: Run) -> bool:
        """Whether a start that has just begun is worth taking further, beside the first."""
        thin = starved(first.components, self.rule.family, self.n_rows / 2).any()
        return self.n_tries > 1 or run.objectives[0] > first.objectives[0] or bool(thin)

    def refined(self, run: Run) -> Candidate:
        return self._climb(run, self.tolerance, self._affordable(20), None)

    def _affordable(self, n_passes: int) -> int:
        return max(3, min(n_passes, int(100 * CHEAP / self.cost)))

    def _climb(
        self, run: Run, tolerance: float, n_passes: int, best: Candidate | None
    ) -> Candidate:
        """EM, given up as soon as its pace is too slow to catch up with a sound `best`.

        That does not suit a split, which may start slowly.
        """
        aim = -np.inf
        if best is not None and not (best.thin.any() or best.n_flat):
            aim = best.log_likelihood / self.n_rows
        small = SmallGain(tolerance, *run.objectives[-1:])

        def is_over(move: Move) -> bool:
            left = n_passes - len(run.objectives)
            return small(move) or move.objective + small.change * left < aim

        iterate(run, self.step, is_over, n_passes)
        components = run.components
        thin, flat = self._collapse(components, self.rule)
        unearned = self._unearned(components, thin, self.rule).sum()
        fit = run.objectives[-1] * self.n_rows
        return Candidate(components, fit, fit - unearned, thin, flat.sum())

    def _collapse(
        self, components: Components, rule: MaximumLikelihood
    ) -> tuple[np.ndarray, np.ndarray]:
        fallen = collapsed(components, rule, self.sample)
        few = starved(components, rule.family, self.n_rows / 2)
        return fallen & few, fallen & ~few

    def _unearned(
        self, components: Components, thin: np.ndarray, rule: MaximumLikelihood
    ) -> np.ndarray:
        """What each component gains by fitting its own rows too closely."""
        counts, D = components.weights * self.n_rows, self.sample.n_features
        if rule.family.n_rows_needed(D) > 2:
            gains = moves.optimism(counts, D)
        else:
            gains = np.full(len(counts), count_parameters(rule.family, 1, D) / 2)
        if thin.any() and not thin.all():
            sizes = layout.for_each(layout.log_scales(components.factors), len(thin))
            usual = np.average(sizes[~thin], weights=counts[~thin])
            gains += thin * (counts * D / 2 * np.maximum(usual - sizes, 0) + self.thin_penalty)
        return gains

    def beats(self, rival: Candidate, best: Candidate) -> bool:
        likelier = rival.log_likelihood > best.log_likelihood or rival.thin.sum() < best.thin.sum()
        return likelier and rival.score > best.score + self.margin and rival.n_flat <= best.n_flat

    def improved(self, best: Candidate, only_thin: bool = False) -> Candidate:
        """Split components that cover two clusters, in place of thin or redundant ones."""
        affordable = max(50 * CHEAP / self.cost, self.problem.rows.survey.n_live / self.n_rows)
        for _ in range(int(min(N_ROUNDS, affordable + 1))):
            if not best.thin.any() and (only_thin or self.problem.n_components < 3):
                break
            try:
                rivals = map(self.refined, map(Run, self._proposals(best, only_thin)))
                rival = next((rival for rival in rivals if self.beats(rival, best)), None)
            except SingularCovarianceError:
                break
            if rival is None:
                break
            best = rival
        return best

    def _worth(self, parts: Parts) -> np.ndarray:
        components = Components.of(*parts, self.sample.threads)
        thin, _ = self._collapse(components, self.unconstrained)
        fit = moves.own_likelihoods(components, self.n_rows)
        return fit - self._unearned(components, thin, self.unconstrained)

    def _proposals(self, best: Candidate, only_thin: bool) -> Iterator[Components]:
        """All the moves that promise a gain at once, then the most promising ones alone."""
        own = best.components
        if self.rule.family is not self.unconstrained.family:
            own = em_step(self.sample, self.unconstrained, own).after
        parts, K = Parts(own.weights, own.means, own.covariances), len(own.weights)
        into, freed = moves.neighbours(own)
        joined = merged(parts(into), parts(freed))
        worth = self._worth(Parts(*map(np.concatenate, zip(parts, joined))))
        costs = worth[into] + worth[freed] - worth[K:]
        # A thin component has nothing to hand over, so its neighbour stays free to split.
        into = np.where(best.thin[freed], freed, into)
        # A pair that is listed both ways ties, and rounding must not number the components.
        cheapest = np.argsort(costs.round(3), kind="stable")
        order = [p for p in cheapest if best.thin[freed[p]] or not only_thin]
        children = self._children(own, parts)
        joined = merged(children(slice(K)), children(slice(K, None)))
        worth = self._worth(Parts(*map(np.concatenate, zip(children, joined)))).reshape(3, K)
        gains = np.where(best.thin, -np.inf, worth[0] + worth[1] - worth[2])
        merges = [(costs[p], int(into[p]), int(freed[p])) for p in order]
        plan = moves.pair_up(gains, merges, self.margin)
        yield from (Components.of(*moves.rearranged(parts, children, p)) for p in plan)
        if not only_thin and (again := moves.split_anew(parts, merges, self.margin)) is not None:
            yield Components.of(*again)

    def _children(self, components: Components, parts: Parts) -> Parts:
        """Two components fitted to each one's rows; in groups, where all at once would be dear."""
        K = len(parts.weights)
        children = moves.halves(parts)
        # Axis-aligned halves of many features have yet to find their direction.
        n_passes = 8 if parts.covariances.ndim == 2 and parts.means.shape[1] > 8 else 3
        n_groups = int(min(K, max(1, (self.cost / CHEAP * 3 * n_passes) ** 0.5)))
        labels = self.sample.evaluate(components, Output.LABEL) if n_groups > 1 else None
        for group in range(n_groups):
            rows, chosen = self.sample, np.arange(2 * K) % K % n_groups == group
            if labels is not None:
                own = labels % n_groups == group
                weights = None if rows.weights is None else rows.weights[own]
                rows = ArrayRows(rows.X[own], weights, rows.threads)
            if rows.survey.n_live:
                fitted = Components.of(*children(chosen))
                for _ in range(n_passes):
                    fitted = em_step(rows, self.unconstrained, fitted).after
                share = rows.survey.total_weight / self.sample.survey.total_weight
                for field, values in zip(
                    children, (fitted.weights * share, fitted.means, fitted.covariances)
                ):
                    field[chosen] = values
        return children

    def handed_over(self, components: Components) -> Components:
        """Components of the family that was asked for, fit to meet all the rows."""
        rule = self.problem.rule
        if self.rule is not rule:
            components = em_step(self.sample, rule, components).after
        rare = starved(components, rule.family, self.n_rows / 2)
        if self.n_rows == self.problem.rows.survey.n_live or rare.all() or not rare.any():
            return components
        # A rare component's few rows here would make it too thin to catch its other rows.
        covariances = layout.for_each(components.covariances, len(rare))
        usual = layout.pooled(covariances, np.where(rare, 0, components.weights))
        wider = covariances + layout.scaled(usual, rare.astype(np.float64))
        return rule.adopt(components.weights, components.means, wider)
