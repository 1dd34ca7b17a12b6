"""Split and merge moves (Ueda and others, 2000), priced without a pass for each."""

import numpy as np
from scipy.special import digamma, xlogy

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._data import ArrayRows
from fastgmm._native import algebra
from fastgmm._native.codes import Output
from fastgmm._statistics import Parts, merged


def halves(parts: Parts) -> Parts:
    """Split each along the direction in which it is widest for its kind: part k gives k, K + k."""
    return Parts(*algebra.halves(*parts))


def optimism(counts: np.ndarray, n_features: int) -> np.ndarray:
    """The log-likelihood that a full covariance gains by being fitted to so few rows."""
    counts = np.maximum(counts, n_features + 2)[:, None]
    bias = digamma((counts - np.arange(1, n_features + 1)) / 2) - np.log(counts / 2)
    return -(counts * bias).sum(axis=1) / 2


def own_likelihoods(components: Components, n_rows: float) -> np.ndarray:
    """Each component's log-likelihood for its own rows, up to a constant a row.

    The labels' entropy counts half: then the two halves of one Gaussian are worth about the whole.
    """
    counts, D = components.weights * n_rows, components.means.shape[1]
    return xlogy(counts, components.weights) / 2 - counts * D / 2 * layout.log_scales(
        components.factors
    )


def neighbours(components: Components) -> tuple[np.ndarray, np.ndarray]:
    """Merges worth pricing: each component into the two that explain its mean best."""
    K = len(components.weights)
    scores = np.maximum(ArrayRows(components.means).evaluate(components, Output.SCORES), -1e300)
    scores.flat[:: K + 1] = -np.inf
    n = min(2, K - 1)
    return scores.argsort(axis=1)[:, -n:].ravel(), np.arange(K).repeat(n)


def pair_up(
    gains: np.ndarray, merges: list[tuple[float, int, int]], margin: float
) -> list[list[tuple[int, int, int]]]:
    """Plans to try in turn: every split that clearly pays for a merge, then the best alone.

    `merges` are (cost, i, j), cheapest first. A plan's moves are as `rearranged` takes them.
    """
    chosen: list[tuple[int, int, int]] = []
    used: set[int] = set()
    for k in np.argsort(-gains).tolist():
        free = (merge for merge in merges if k not in merge[1:] and used.isdisjoint(merge[1:]))
        merge = None if k in used else next(free, None)
        if merge is None:
            continue
        cost, i, j = merge
        clear = gains[k] > (cost if i == j else max(cost, 0)) + margin
        if chosen and not clear:
            break
        if gains[k] > cost or (i == j and gains[k] > cost - 10 * margin):
            chosen.append((k, i, j))
            used.update(chosen[-1])
    return [chosen, chosen[:1]][: len(chosen)]


def rearranged(parts: Parts, children: Parts, moves: list[tuple[int, int, int]]) -> Parts:
    """For each (k, i, j): j merges into i, or goes if it is i, and k splits into k and j."""
    k, i, j = np.array(moves).T
    result = Parts(*(field.copy() for field in parts))
    for field, joined, halved in zip(result, merged(parts(i), parts(j)), children):
        field[i] = joined
        field[k], field[j] = halved[k], halved[k + len(parts.weights)]
    return result._replace(weights=result.weights / result.weights.sum())


def split_anew(parts: Parts, merges: list[tuple[float, int, int]], margin: float) -> Parts | None:
    """Two components that are worth no more than one, yet together far wider than is typical.

    They share two clusters, and are cut across them. This merges them, and cuts between.
    """
    pairs = [(i, j) for cost, i, j in merges if cost < margin and i != j]
    if not pairs:
        return None
    (i, j), K = np.array(pairs).T, len(parts.weights)
    both = Parts(*map(np.concatenate, zip(parts, merged(parts(i), parts(j)))))
    logs = np.log(layout.diagonals(both.covariances))
    widths = np.exp(logs[K:] - layout.pooled(logs, both.weights / both.weights.sum())).max(axis=1)
    p = widths.argmax()
    if widths[p] < 4:
        return None
    result = Parts(*(field.copy() for field in parts))
    for field, halved in zip(result, halves(both)):
        field[[i[p], j[p]]] = halved[K + p :: len(both.weights)]
    return result
