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
from fastgmm._native import algebra
from fastgmm._native.codes import Moments
from fastgmm._statistics import Parts

N_LEAVES = 320  # of a tree, whose cost is their square


class Trees:
    """Ward's agglomeration of the rows, in several metrics. A cut of each is a start."""

    def __init__(self, rows: ArrayRows, family: Family, most_components: int) -> None:
        self.rows, self.family, self.most_components = rows, family, most_components
        self.ridge = ridge_for(rows, "auto", family)
        self.leaves, self.weights = self._leaves()
        self._starts: dict[bytes, Components] = {}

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
        order = np.lexsort(X.T[::-1])  # np.unique takes ten times as long over rows
        X, weights = X[order], weights[order]
        firsts = np.flatnonzero(np.append(True, (X[1:] != X[:-1]).any(axis=1)))
        return X[firsts], np.add.reduceat(weights, firsts) / weights.sum()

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

    def cuts(self, n_components: int, most: int | None = None) -> list[Components]:
        """The distinct cuts into so many groups: the same objects whenever they are asked for."""
        K = n_components
        if K == 1:
            found = [np.zeros(len(self.leaves), np.intp)]
        else:
            found = [tree[K] for tree in self._labels if K in tree]
        distinct = list({labels.tobytes(): labels for labels in found}.items())[:most]
        for key, labels in distinct:
            if key not in self._starts:
                self._starts[key] = self._from_labels(labels, K)
        return [self._starts[key] for key, _ in distinct]

    def _from_labels(self, labels: np.ndarray, K: int) -> Components:
        matrices = self.family.moments != Moments.DIAGONAL
        weights, means, own = algebra.group_moments(self.leaves, self.weights, labels, K, matrices)
        # One row's worth of the average covariance keeps a small group from starting collapsed.
        own = own + layout.scaled(layout.pooled(own, weights), 1 / np.bincount(labels))
        return Components.of(weights, means, self.ridge.add_to(own))


def _cuts(merges: np.ndarray, most: int) -> dict[int, np.ndarray]:
    """The labels at each number of groups, in the order of the groups' first leaves."""
    n = len(merges) + 1
    children, n_early = merges[:, :2].astype(np.intp), max(n - most, 0)
    roots = np.arange(2 * n - 1)
    roots[children[:n_early]] = np.arange(n, n + n_early)[:, None]
    for _ in range(n.bit_length()):  # each step doubles how far up the tree a node looks
        roots = roots[roots]
    groups = {node: label for label, node in enumerate(dict.fromkeys(roots[:n].tolist()))}
    labels = np.array([groups[node] for node in roots[:n].tolist()], np.intp)
    cuts = {}
    for node, (left, right) in enumerate(children[n_early:].tolist(), n + n_early):
        cuts[len(groups)] = labels
        kept, gone = sorted((groups.pop(left), groups.pop(right)))
        groups = {other: label - (label > gone) for other, label in groups.items()} | {node: kept}
        labels = np.array([*range(gone), kept, *range(gone, len(groups))], np.intp)[labels]
    return cuts


def splits(components: Components) -> list[Components]:
    """With each component in turn cut in two, the heaviest first."""
    (K, D), own = components.means.shape, components.covariances
    if own.shape[:2] != (K, D):
        own = np.zeros((K, D, *own.shape[2:])) + own
    whole = Parts(components.weights, components.means, own)
    weights, means, own = map(np.concatenate, zip(whole, moves.halves(whole)))
    pieces = Components.of(weights, means, own)
    order = (-components.weights).argsort(kind="stable").tolist()
    return [chosen(pieces, [*range(k), K + k, *range(k + 1, K), 2 * K + k]) for k in order]


def removals(components: Components) -> list[Components]:
    """With each component in turn left out, the lightest first."""
    K = len(components.weights)
    order = components.weights.argsort(kind="stable").tolist() if K > 1 else []
    return [chosen(components, [*range(k), *range(k + 1, K)]) for k in order]


def chosen(components: Components, numbers: list[int]) -> Components:
    """The mixture of those components, in that order."""
    return Components(*algebra.chosen(components, numbers))
