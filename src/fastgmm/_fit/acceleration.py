"""Quasi-Newton acceleration of EM (Jamshidian and Jennrich, 1997) that never loses likelihood.

In coordinates that make the complete-data information the identity, EM's step is the gradient of
the mean log-likelihood. L-BFGS learns from those steps in which directions to go further.
"""

import math

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.loop import Move, Step
from fastgmm._fit.ridge import Ridge
from fastgmm._native import algebra
from fastgmm._native.codes import Verdict

MEMORY = 10  # steps; four times as many where they are short vectors
LONGEST = 0.5  # step, in standard deviations
LEEWAY = 5e-6  # nats a row
DAMPING = 0.3  # the least share of the expected curvature that is believed (Powell, 1978)


class Accelerated:
    """A step like the one it wraps: what it returns has always just been through an EM update."""

    def __init__(self, step: Step, rule: MaximumLikelihood) -> None:
        self.step, self.rule = step, rule
        self.history: list[tuple[np.ndarray, np.ndarray, float]] = []
        self.last: Move | None = None
        self.gradient: np.ndarray | None = None  # at the last accepted point
        self.stride: np.ndarray | None = None  # that led to it
        self.length = 1.0  # of that stride, as a share of the full quasi-Newton step

    def __call__(self, components: Components) -> Move:
        if self.last is not None:
            self._learn(self.last)
        move = self._leap(components) if self.history else None
        if move is None:
            move = self.step(components)
            self.stride, self.length = self.gradient, 1.0
        self.last = move
        return move

    def _learn(self, move: Move) -> None:
        if move.before.factors.shape != move.after.factors.shape:  # a start of another layout
            return
        earlier, self.gradient = self.gradient, algebra.displacement(move.before, move.after)
        if earlier is None or self.stride is None:
            return
        fall = earlier - self.gradient
        curvature = algebra.dot(self.stride, fall)
        expected = self.length * algebra.dot(self.stride, earlier)
        if curvature < DAMPING * expected and expected > 0:  # a plateau: go faster, by degrees
            share = (1 - DAMPING) * expected / (expected - curvature)
            fall, curvature = share * fall + (1 - share) * self.length * earlier, DAMPING * expected
        if curvature > 0:
            memory = MEMORY * (4 if len(fall) < 1000 else 1)
            self.history = [*self.history[1 - memory :], (self.stride, fall, curvature)]

    def _leap(self, components: Components) -> Move | None:
        assert self.last is not None and self.gradient is not None
        direction = algebra.quasi_newton(self.gradient, self.history)
        longest = LONGEST / max(LONGEST, math.sqrt(algebra.dot(direction, direction)))
        for self.length in (longest, longest / 4):
            self.stride = direction * self.length
            move = self._try(self.last, self.stride, components)
            if move is not None:
                return move
        self.history = []
        return None

    def _try(self, last: Move, stride: np.ndarray, components: Components) -> Move | None:
        weights, means, factors = algebra.displaced(last.before, stride)
        rule, ridge = self.rule, self.rule.ridge
        try:
            if rule.family.is_a_layout and rule.fixed is None:
                leap = Components(weights, means, None, factors)
                if algebra.inspect(weights, means, factors) == Verdict.NOT_FINITE:
                    return None
            else:
                with np.errstate(all="ignore"):
                    covariances = layout.covariances_from(factors)
                    own = rule.family.as_gathered(covariances, weights, means.shape[1])
                    leap = rule.constrain(weights, means, own, components)
            penalty = ridge.penalty(leap)
            if penalty > LEEWAY and _thinning(leap, components, ridge) > LEEWAY:
                return None
            move = self.step(leap)
        except (ValueError, np.linalg.LinAlgError):  # it went too far to be a model
            return None
        gain = move.objective - last.objective
        if gain < 0 or (gain < penalty and gain < penalty - ridge.penalty(last.before)):
            return None
        return move


def _thinning(leap: Components, plain: Components, ridge: Ridge) -> float:
    """The likelihood that variances below the ridge gain, and the next update would take back."""
    thinner = np.maximum(ridge.flatness(leap) - ridge.flatness(plain), 0)
    return float((thinner * leap.weights).sum()) / 2
