"""Stopping rules. Each is called with every accepted move, and says whether the fit is done."""

import math
from typing import Protocol

import numpy as np

from fastgmm._components import Components
from fastgmm._fit.loop import Move
from fastgmm._fit.ridge import Ridge
from fastgmm._native import algebra


class Stop(Protocol):
    def __call__(self, move: Move) -> bool: ...
    def shortfall(self) -> str:
        """How far from stopping the last move was, for a warning."""


def never(_: Move) -> bool:
    return False


class SmallGain:
    """scikit-learn's rule."""

    def __init__(self, tol: float, objective: float = -math.inf) -> None:
        self.tol, self.objective, self.change = tol, objective, math.inf

    def __call__(self, move: Move) -> bool:
        self.change, self.objective = move.objective - self.objective, move.objective
        return abs(self.change) < self.tol

    def shortfall(self) -> str:
        return f"the lower bound last changed by {self.change:.3g}, and tol is {self.tol:.3g}"


class SmallMove:
    """The root-mean-square change over K weights, KD means and KD² covariance entries."""

    def __init__(self, tol: float) -> None:
        self.tol, self.change = tol, math.inf

    def __call__(self, move: Move) -> bool:
        before, after = move.before, move.after
        (K, D), dot = after.means.shape, algebra.dot
        weights, means = after.weights - before.weights, after.means - before.means
        entries = after.covariances - before.covariances
        repeats = K * D / (entries.shape[0] * entries.shape[1])  # in the compact layouts
        squares = dot(weights, weights) + dot(means, means) + dot(entries, entries) * repeats
        self.change = math.sqrt(squares / (K * (1 + D + D * D)))
        return self.change < self.tol

    def shortfall(self) -> str:
        return f"the parameters last changed by {self.change:.3g}, and tol is {self.tol:.3g}"


class NothingLeft:
    """tol="auto": the gain still to come is small beside the sampling noise of the fit itself.

    One small gain proves little, since a slow direction may hide behind a fast one. Either several
    iterations together gain little, or a gain is so small that even a slow crawl adds up to little.
    """

    STRETCH = 8

    def __init__(
        self,
        n_parameters: int,
        evidence: float,
        ridge: Ridge,
        objective: float = -math.inf,
        n_rows: int = 0,
    ) -> None:
        self.n_rows = n_rows
        self.evidence = min(evidence, 1e10)  # beyond this, a nat is lost in rounding
        self.ridge, self.last_fit = ridge, objective
        self.tolerance = max(0.1, n_parameters / 200)  # nats, over all the rows
        # A few slow directions hide a few nats, which matters less the more parameters there are.
        self.crawl = self.tolerance * min(0.3, self.tolerance / 100)
        self.levels: list[float] = []

    def __call__(self, move: Move) -> bool:
        # With its penalty, the likelihood does not jitter on collinear data.
        levels = self.levels
        levels.append((move.objective - self.ridge.penalty(move.before)) * self.evidence)
        rounding = max(1e-6, 1e-14 * abs(levels[-1]))
        if len(levels) == 1:
            return abs(move.objective - self.last_fit) * self.evidence < rounding
        return self._has_settled(rounding) and not (len(levels) < 100 and _undivided(move.after))

    def _has_settled(self, rounding: float) -> bool:
        levels = self.levels
        gain = abs(levels[-1] - levels[-2])
        slowing = len(levels) > 2 and gain <= abs(levels[-2] - levels[-3])
        if gain < (max(self.crawl, rounding) if slowing else rounding):
            return True
        return len(levels) > self.STRETCH and self._recent_gain() < self._aim()

    def _aim(self) -> float:
        # A fit that is still crawling after many dear passes has components that it does not need.
        effort = len(self.levels) / 50 * min(1, self.n_rows / 200_000)
        return self.tolerance / 2 * max(1, effort) ** 3

    def _recent_gain(self) -> float:
        return self.levels[-1] - self.levels[-1 - self.STRETCH :][0]

    def shortfall(self) -> str:
        if len(self.levels) < 2:
            return "it was too early to tell how much log-likelihood was still to be gained"
        return (
            f"the last {min(self.STRETCH, len(self.levels) - 1)} had gained "
            f"{self._recent_gain():.3g} nats of total log-likelihood, and the aim is under "
            f"{self._aim():.3g}"
        )


def _undivided(components: Components) -> bool:
    """Whether the components nearly coincide: a saddle, which EM leaves very slowly."""
    variances, means = components.variances, components.means
    alike = np.abs(means - means[0]) < 0.3 * np.sqrt(variances)
    return len(means) > 1 and bool(alike.all() and np.allclose(variances, variances[0], 0.2, 0))
