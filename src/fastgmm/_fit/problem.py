"""What a start needs to know."""

from dataclasses import dataclass

import numpy as np

from fastgmm._caching import cached_property
from fastgmm._components import Components
from fastgmm._data import ArrayRows, Rows
from fastgmm._data.sampling import Selection, farthest, gathered, in_memory, thinned
from fastgmm._fit.kmeans import KMeans, plain_units
from fastgmm._fit.likelihood import MaximumLikelihood
from fastgmm._fit.scales import local_variances
from fastgmm._native.codes import Moments
from fastgmm._statistics import Statistics


@dataclass
class Problem:
    rows: Rows
    n_components: int
    rule: MaximumLikelihood  # with nothing fixed

    def nearest(self, rows: Rows, centres: Components) -> Statistics:
        """The statistics of the rows that are nearest to each centre."""
        moments, floor = self.rule.family.moments, self.rule.ridge.values
        return rows.accumulate(centres, moments, floor, hard=True, wide=True)

    @cached_property
    def local_units(self) -> np.ndarray:
        variances = local_variances(self.rows)
        return np.where(variances > 0, variances, np.maximum(self.rows.survey.spread**2, 1))

    @cached_property
    def sample_size(self) -> int:
        matrices = self.rule.family.moments == Moments.FULL
        each = max(48, (4 if matrices else 1.5) * self.rows.n_features)
        size = max(4096, int(self.n_components * each))
        # More rows make better choices, and cost little while they are a small part of all.
        affordable = min(self.rows.survey.n_live // 16, (1 << 18) // self.rows.n_features)
        size = max(size, min(affordable, 4 * size))
        return size if self.rows.survey.n_live > 2.5 * size else self.rows.survey.n_live

    @cached_property
    def sample(self) -> ArrayRows:
        """Rows that stand for all: an even sample, and the rows that it explains worst.

        The latter keep their own weights. They are how a rare, distant cluster is not missed.
        """
        rows, K = self.rows, self.n_components
        if self.sample_size == rows.survey.n_live:
            return in_memory(rows, self.sample_size)
        even = thinned(rows, self.sample_size)
        if K == 1:
            return gathered(even, rows)
        pilot = gathered(even, rows)
        seeds = KMeans(pilot, min(K, 64), plain_units(rows)).seeds(np.random.default_rng(0))
        centres = Components.centres(seeds, plain_units(rows))
        groups = pilot.accumulate(centres, Moments.DIAGONAL, hard=True, wide=True)
        variances = np.maximum(groups.covariances, 1e-2 * self.local_units)
        far, _ = farthest(rows, Components.of(groups.weights, groups.means, variances), 256)
        far = far(~np.isin(far.numbers, even.numbers))
        return gathered(Selection(*map(np.concatenate, zip(even, far))), rows)

    @property
    def at_hand(self) -> ArrayRows:
        """All the rows if they are on this machine, otherwise the sample."""
        return self.rows if isinstance(self.rows, ArrayRows) else self.sample
