"""Starts that any family can take up. None of them is drawn at random."""

import numpy as np
from scipy.cluster.hierarchy import ward

from fastgmm import _layout as layout
from fastgmm._caching import cached_property
from fastgmm._components import Components
from fastgmm._covariance import Family
from fastgmm._data import ArrayRows
from fastgmm._data.sampling import farthest, filled, thinned
from fastgmm._fit.ridge import ridge_for
from fastgmm._fit.starts import moves
from fastgmm._native.codes import Moments

N_LEAVES = 320  # of a tree, whose cost is their square


class Trees:
    """Ward's agglomeration of the rows, in several metrics. A cut of each is a start."""

    def __init__(self, rows: ArrayRows, family: Family, most_components: int) -> None:
        self.rows, self.family, self.most_components = rows, family, most_components
        self.ridge = ridge_for(rows, "auto", family)
        self.leaves, self.weights = self._leaves()

    def _leaves(self) -> tuple[np.ndarray, np.ndarray]:
        """Distinct rows in sorted order, so that neither order nor repetition matters."""
        rows, size = self.rows, max(N_LEAVES, 4 * self.most_components)
        whole = rows.overall(Moments.DIAGONAL)
        numbers, X, weights = thinned(rows, size)
        X = filled(X, rows)
        if rows.survey.n_live > size:  # a rare, distant cluster needs leaves too
            variances = self.ridge.add_to(whole.covariances)[0]
            far, _ = farthest(rows, Components.centres(np.ascontiguousarray(X), variances), 16)
            far = far(~np.isin(far.numbers, numbers))
            X = np.concatenate((X, filled(far.X, rows)))
            weights = np.concatenate((weights, far.weights))
        leaves, which = np.unique(X, axis=0, return_inverse=True)
        return leaves, np.bincount(which.ravel(), weights) / weights.sum()

    def _views(self) -> list[np.ndarray]:
        """The leaves in the data's units, standardised, and partly and wholly decorrelated."""
        centred = self.leaves - self.leaves[len(self.leaves) // 2]
        centred -= centred.mean(axis=0)
        plain = centred / (self.rows.survey.widest or 1)
        if self.rows.n_features == 1:
            return [plain]
        deviations = centred.std(axis=0)
        standard = centred / np.where(deviations > 0, deviations, 1)
        scores, sizes, _ = np.linalg.svd(standard, full_matrices=False)
        return [plain, standard, scores * np.sqrt(sizes), scores * (sizes > 1e-6 * sizes[0])]

    @cached_property
    def _labels(self) -> list[dict[int, np.ndarray]]:
        """For each tree and each K, the leaves' groups."""
        n = len(self.leaves)
        return [_cuts(ward(view), self.most_components) for view in self._views()] if n > 1 else []

    def cuts(self, n_components: int) -> list[Components]:
        if n_components == 1:
            return [self._from_labels(np.zeros(len(self.leaves), np.intp), 1)]
        found = (tree[n_components] for tree in self._labels if n_components in tree)
        distinct = {labels.tobytes(): labels for labels in found}
        return [self._from_labels(labels, n_components) for labels in distinct.values()]

    def _from_labels(self, labels: np.ndarray, K: int) -> Components:
        shares = (labels == np.arange(K)[:, None]) * self.weights
        weights = shares.sum(axis=1)
        shares /= weights[:, None]
        means = np.einsum("kn,nj->kj", shares, self.leaves)
        gaps = self.leaves - means[labels]
        if self.family.moments == Moments.DIAGONAL:
            own = np.einsum("kn,nj->kj", shares, gaps * gaps)
        else:
            own = (shares[:, None, :] * gaps.T) @ gaps
        # One row's worth of the average covariance keeps a small group from starting collapsed.
        own = own + layout.scaled(layout.pooled(own, weights), 1 / np.bincount(labels))
        return Components.of(weights, np.ascontiguousarray(means), self.ridge.add_to(own))


def _cuts(merges: np.ndarray, most: int) -> dict[int, np.ndarray]:
    """The labels at each number of groups, in the order of the groups' first leaves."""
    n = len(merges) + 1
    groups, cuts = {leaf: [leaf] for leaf in range(n)}, {}
    for node, (left, right) in enumerate(merges[:, :2].astype(int).tolist(), n):
        if len(groups) <= most:
            labels = cuts[len(groups)] = np.empty(n, np.intp)
            for label, leaves in enumerate(sorted(groups.values(), key=min)):
                labels[leaves] = label
        groups[node] = groups.pop(left) + groups.pop(right)
    return cuts


def splits(components: Components) -> list[Components]:
    """With each component in turn cut in two, the heaviest first."""
    K, D = components.means.shape
    own = layout.for_each(components.covariances, K)
    own = own if own.ndim == 3 else np.broadcast_to(own, (K, D))
    whole = moves.Parts(components.weights, components.means, own)
    weights, means, own = map(np.concatenate, zip(whole, moves.halves(whole)))
    pieces = Components.of(weights, means, own)
    order = (-components.weights).argsort(kind="stable").tolist()
    return chosen(pieces, [[*range(k), K + k, *range(k + 1, K), 2 * K + k] for k in order])


def removals(components: Components) -> list[Components]:
    """With each component in turn left out, the lightest first."""
    K = len(components.weights)
    order = components.weights.argsort(kind="stable").tolist()
    return chosen(components, [[*range(k), *range(k + 1, K)] for k in order]) if K > 1 else []


def chosen(components: Components, selections: list[list[int]]) -> list[Components]:
    """For each list of numbers, the mixture of those components in that order."""
    which = np.array(selections)
    own = which if len(components.factors) > 1 else np.zeros((len(which), 1), np.intp)
    weights = components.weights[which] + 1e-300
    weights /= weights.sum(axis=1, keepdims=True)
    means, covariances, factors = components.means, components.covariances, components.factors
    return list(map(Components, weights, means[which], covariances[own], factors[own]))
