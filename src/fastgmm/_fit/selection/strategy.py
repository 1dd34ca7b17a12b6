"""Where a search spends its time: a little on every candidate, and most on the leaders."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat

from fastgmm._components import SingularCovarianceError
from fastgmm._covariance import FAMILIES
from fastgmm._data import Rows
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import Run
from fastgmm._fit.problem import Problem
from fastgmm._fit.ridge import ridge_for
from fastgmm._fit.selection import soundness
from fastgmm._fit.selection.candidates import Candidate, Settings
from fastgmm._fit.selection.contest import Contest, Fit, Progress, Trial
from fastgmm._fit.selection.race import Effort
from fastgmm._fit.selection.seeds import Trees
from fastgmm._fit.starts.explorer import Explorer
from fastgmm._native.codes import Moments

COARSE = Effort(patience=20, tolerance=0.05)
COARSE_ON_ALL_ROWS = COARSE._replace(accelerate=True)  # where a pass costs more than extrapolating
TIGHT = Effort(patience=150, tolerance=1e-4, stretch=3, accelerate=True)
CLOSE = 6.0  # nats behind the leader, within which a fit is taken to the tight tolerance
SCOUTS = ("VVV", "EEE", "VVI")  # unlike one another, and with the cheapest updates
N_LEADERS = 4
N_ROUNDS = 8  # of exchanges
N_MOVES = 9  # splits, or removals, of one fit
N_AT_ONCE = 16  # trials on all the rows between updates of the lead


def fit_all(
    rows: Rows, candidates: list[Candidate], settings: Settings, progress: Progress
) -> dict[Candidate, Fit | str]:
    """For each candidate its best sound fit, or the reason that it has none."""
    possible = [candidate for candidate in candidates if candidate.is_possible(rows)]
    fits = _compete(rows, possible, settings, progress) if possible else {}
    results: dict[Candidate, Fit | str] = dict.fromkeys(candidates, soundness.TOO_FEW_ROWS)
    results.update(dict.fromkeys(possible, soundness.SINGULAR))
    lead = max((fit.score for fit in fits.values() if not fit.fault), default=0)
    for candidate, fit in fits.items():
        # Ties flatter a fit's criterion, so it stays in only if it wins without their help.
        flattered = fit.on_ties and fit.score < lead
        results[candidate] = fit.fault or (soundness.ON_TIES if flattered else fit)
    return results


def _compete(
    rows: Rows, candidates: list[Candidate], settings: Settings, progress: Progress
) -> dict[Candidate, Fit]:
    """Explore on a sample if the rows are many, and decide on all of them."""
    n_rows, trials = rows.survey.total_weight, []
    if settings.explore:
        matrices = any(candidate.family.moments != Moments.DIAGONAL for candidate in candidates)
        family, counts = FAMILIES["full" if matrices else "diag"], {K for _, K in candidates}
        rule = MaximumLikelihood(family, ridge_for(rows, "auto", family))
        problem = Problem(rows, max(counts), rule)
        sampled = problem.sample_size < rows.survey.n_live
        trees = Trees(problem.sample, family, max(counts))
        size = problem.sample_size if sampled else n_rows
        contest = Contest(problem.sample, candidates, settings, size)
        _sweep(contest, trees, progress)
        contest.challenge(_rearrangements(contest), COARSE)
        _improve(contest, trees, COARSE, progress)
        if not sampled:
            _enter(contest, list(_users_trials(contest)), COARSE, progress)
            return _refined(contest, progress)
        order = dict.fromkeys([*contest.ranking(), *contest.fits])
        trials = [(candidate, contest.fits[candidate].components) for candidate in order]
    contest = Contest(rows, candidates, settings, n_rows)
    _enter(contest, [*trials, *_users_trials(contest)], COARSE_ON_ALL_ROWS, progress)
    if settings.explore:
        _improve(contest, None, COARSE_ON_ALL_ROWS, progress)
    return _refined(contest, progress)


def _sweep(contest: Contest, trees: Trees, progress: Progress) -> None:
    """From few components to many: a few families try every start, and the rest follow them."""
    count = progress("Fitting", len(contest.candidates))
    for K in sorted({K for _, K in contest.candidates}):
        level = contest.with_components(K)
        scouts = [candidate for candidate in level if candidate.name in SCOUTS] or level[-2:]
        # Fewer starts, once more components have stopped helping.
        past_best = any(leader.n_components < K - 2 for leader in contest.ranking()[:1])
        starts, fewer = trees.cuts(K, 2 if past_best else None), contest.ranking(K - 1)
        grown = contest.fits[fewer[0]].splits[: 1 if past_best else 2] if fewer else []
        contest.challenge(((c, start) for c in scouts for start in starts + grown), COARSE)
        best = [contest.fits[c].components for c in contest.ranking(K)] or starts + grown
        # Where a scout collapsed, the best sound fit may be a poor guide.
        guides = best[:1] + starts[:1] * (K in contest.faulted)
        contest.challenge(((c, s) for c in level if c not in scouts for s in guides), COARSE)
        for _ in level:
            count()


def _rearrangements(contest: Contest) -> Iterator[Trial]:
    """Split and merge within one K, where the grid has no neighbours to go through."""
    counts = {K for _, K in contest.candidates}
    for K in sorted(counts):
        if K > N_MOVES or (K > 2 and not {K - 1, K + 1} & counts):
            for best in contest.ranking(K)[:1]:
                explorer = Explorer(_problem(contest, best))
                with suppress(SingularCovarianceError):
                    start = explorer.refined(Run(contest.fits[best].components))
                    yield best, explorer.improved(start).components


def _improve(contest: Contest, trees: Trees | None, effort: Effort, progress: Progress) -> None:
    for _ in range(N_ROUNDS):
        trials = contest.untried(_exchanges(contest, trees))
        if not trials:
            break
        contest.challenge(trials, effort, progress("Improving", len(trials)))


def _exchanges(contest: Contest, trees: Trees | None) -> Iterator[Trial]:
    """The leaders and their neighbours in the grid start from one another's fits."""
    fits = contest.fits
    for leader in contest.ranking()[:N_LEADERS]:
        (name, K), fit = leader, fits[leader]
        peers = contest.ranking(K)
        starts = trees.cuts(K) if trees else []
        starts += [fits[c].components for c in peers[:N_LEADERS] if c != leader]
        for fewer in contest.ranking(K - 1)[:1]:
            starts += fits[fewer].splits[:N_MOVES]
        for more in contest.ranking(K + 1)[:1]:
            starts += fits[more].removals[:N_MOVES]
        yield from zip(repeat(leader), starts)
        yield from zip(repeat(Candidate(name, K + 1)), fit.splits[:N_MOVES])
        yield from zip(repeat(Candidate(name, K - 1)), fit.removals[:N_MOVES])
        if leader == peers[0]:
            yield from ((c, fit.components) for c in contest.with_components(K) if c != leader)


def _problem(contest: Contest, candidate: Candidate) -> Problem:
    rule = MaximumLikelihood(candidate.family, contest.rules[candidate].ridge.fresh())
    return Problem(contest.rows, candidate.n_components, rule)


def _users_trials(contest: Contest) -> Iterator[Trial]:
    if contest.settings.starts is not None:
        for candidate in contest.candidates:
            for start in contest.settings.starts(candidate, _problem(contest, candidate)):
                yield candidate, start


def _enter(contest: Contest, trials: list[Trial], effort: Effort, progress: Progress) -> None:
    """The first goes alone, so that the others have a leader to fall behind."""
    if trials:
        count = progress("Fitting all rows", len(trials))
        contest.challenge(trials[:1], effort, count)
        for first in range(1, len(trials), N_AT_ONCE):
            contest.challenge(trials[first : first + N_AT_ONCE], effort, count)


def _refined(contest: Contest, progress: Progress) -> dict[Candidate, Fit]:
    """Converge whatever could win. If the leader then collapses, others come within reach."""
    done: set[Candidate] = set()
    while close := [candidate for candidate in contest.within(CLOSE) if candidate not in done]:
        contest.resume(close, TIGHT, progress("Refining", len(close)))
        done.update(close)
    return contest.fits
