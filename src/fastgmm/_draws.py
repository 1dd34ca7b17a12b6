"""Random rows from a mixture."""

import numpy as np

from fastgmm import _layout as layout
from fastgmm._components import Components
from fastgmm._native import algebra
from fastgmm._native.pool import run_on_threads
from fastgmm._native.threads import thread_count
from fastgmm._randomness import Seed, as_generator

BLOCK_VALUES = 1 << 17


def draw(
    components: Components, n: int, seed: Seed, n_threads: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """n rows and their labels, in random order, and the same on any number of threads."""
    weights, means, roots = components.weights, components.means, layout.roots(components.factors)
    rows, labels = np.empty((n, means.shape[1])), np.empty(n, np.intp)
    totals, size = np.cumsum(weights), max(1, BLOCK_VALUES // means.shape[1])
    edges, generator = totals[:-1] / totals[-1], as_generator(seed)
    starts, streams, threads = range(0, n, size), [generator], 1
    if len(starts) > 1:
        seeds = generator.integers(2**63, size=(len(starts), 2))
        streams = [np.random.default_rng(own) for own in seeds]
        threads = min(thread_count(n_threads), len(starts))

    def fill(thread: int) -> None:
        for start, stream in zip(starts[thread::threads], streams[thread::threads]):
            own_rows, own_labels = rows[start : start + size], labels[start : start + size]
            algebra.choose(edges, stream.random(len(own_labels)), own_labels)
            algebra.colour(stream.standard_normal(out=own_rows), own_labels, weights, means, roots)

    run_on_threads(fill, threads)
    return rows, labels
