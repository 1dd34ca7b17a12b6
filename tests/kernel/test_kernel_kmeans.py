"""Seeds and Lloyd's steps, with the screen and without."""

from types import SimpleNamespace

import numpy as np
import pytest
from kernels import assert_close, assert_same_bits, each_kernel, problem, rounded
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist


@each_kernel
@pytest.mark.parametrize(("N", "D"), [(30, 1), (1000, 3), (400, 20)])
@pytest.mark.parametrize("weighted", [False, True])
def test_seeds_are_those_of_greedy_k_means_plus_plus(rng, lanes, N, D, weighted):
    X, _ = problem(N, D, 4, "full")
    counts = rng.integers(0, 4, N) * 1.0 if weighted else np.ones(N)
    uniforms, seeds = rng.random((6, 3)), [int(counts.argmax())]
    squares = ((X[:, None] - X) ** 2).sum(axis=2)
    for draws in uniforms:
        closest = squares[seeds].min(axis=0)
        running = np.cumsum(closest * counts)
        candidates = np.searchsorted(running, draws * running[-1])
        seeds.append(candidates[(np.minimum(squares[candidates], closest) @ counts).argmin()])
    metric = SimpleNamespace(
        weights=np.full(4, 0.25), means=np.zeros((4, D)), factors=np.ones((1, 1)), offsets=None
    )
    table = lanes.table(X.astype(lanes.dtype), counts if weighted else None)
    out = np.empty(len(seeds), np.intp)
    lanes.module.spread_seeds(table, metric, seeds[0], uniforms, None, out, 2)
    assert_array_equal(out, seeds)


def grid_for(lanes, table, X, scales, reach):
    radius = reach * float(np.sqrt((X.var(axis=0) * scales**2).sum()))
    return lanes.module.Grid(table, X.mean(axis=0), radius)


def seeds_of(lanes, table, scales, uniforms, grid, threads=1):
    n_slots, seeds = uniforms.shape[1] + 1, np.empty(len(uniforms) + 1, np.intp)
    means = np.zeros((n_slots, scales.shape[1]))
    metric = SimpleNamespace(weights=np.ones(n_slots), means=means, factors=scales)
    lanes.module.spread_seeds(table, metric, 5, uniforms, grid, seeds, threads)
    return seeds


@each_kernel
@pytest.mark.parametrize("reach", [0.6, 1.1, 2.5, 300, 0])
@pytest.mark.parametrize(
    ("N", "D", "n_candidates", "order"),
    [
        (1500, 2, 3, "C"),
        (1500, 17, 8, "C"),
        (1001, 70, 4, "C"),
        (777, 33, 1, "F"),
        (60, 20, 3, "C"),
    ],
)
def test_the_screen_changes_no_seed(rng, lanes, reach, N, D, n_candidates, order):
    X = rounded(rng.standard_t(4, size=(N, D)) + 100)
    scales, uniforms = rng.uniform(0.5, 2, (1, D)), rng.random((39, n_candidates))
    table = lanes.table(X.astype(lanes.dtype, order=order))
    exact, grid = (
        seeds_of(lanes, table, scales, uniforms, None),
        grid_for(lanes, table, X, scales, reach),
    )
    for threads in (3, 1):  # the second time, the sketches are there
        assert_array_equal(seeds_of(lanes, table, scales, uniforms, grid, threads), exact)


@each_kernel
@pytest.mark.parametrize("cell", [1, 8, 100])
def test_bids_allow_for_rounding_that_is_as_large_as_the_distances(rng, lanes, cell):
    X, scales = rng.integers(-40, 40, (2000, 16)) * 1.0, np.ones((1, 16))
    X[::2] += 4000
    table, uniforms = lanes.table(X.astype(lanes.dtype)), rng.random((30, 4))
    grid = lanes.module.Grid(table, X.mean(axis=0), 32_000 * cell)
    assert_array_equal(*(seeds_of(lanes, table, scales, uniforms, g) for g in (None, grid)))


@each_kernel
def test_screened_seeds_outnumber_the_distinct_rows(rng, lanes):
    X, scales = np.tile(rounded(rng.normal(size=(6, 20))), (100, 1)), np.ones((1, 20))
    table = lanes.table(X.astype(lanes.dtype))
    grid = grid_for(lanes, table, X, scales, 2.5)
    seeds = seeds_of(lanes, table, scales, rng.random((8, 3)), grid)
    assert sorted(seeds[:6] % 6) == list(range(6))
    assert_array_equal(seeds[6:], 5)


@each_kernel
def test_a_grid_serves_only_its_own_table(rng, lanes):
    X = rng.normal(size=(100, 20)).astype(lanes.dtype)
    grid = grid_for(lanes, lanes.table(X), X.astype(np.float64), 1, 2.5)
    with pytest.raises(ValueError, match="another table"):
        lanes.module.Assignments(lanes.table(X[:50]), 3, grid)


@each_kernel
@pytest.mark.parametrize(
    ("N", "D", "K"),
    [
        (50, 1, 1),
        (3000, 2, 7),
        (700, 13, 14),
        (400, 33, 25),
        (500, 19, 2),
        (500, 15, 3),
        (900, 70, 4),
    ],
)
@pytest.mark.parametrize("apart", [0, 1e4])
@pytest.mark.parametrize("reach", [None, 1.0, 2.5, 300])  # no screen, then ever coarser grids
def test_lloyds_steps_skip_only_rows_that_would_not_move(rng, lanes, N, D, K, apart, reach):
    X = rounded(rng.normal(size=(N, D)) + apart * (np.arange(N) % 2)[:, None] * (K > 1))
    counts, scales = rng.integers(0, 3, N) * 1.0, rng.uniform(0.5, 2, (1, D))
    counts[:K] = 1
    table = lanes.table(X.astype(lanes.dtype), counts)
    grids = [reach and grid_for(lanes, table, X, scales, reach) for _ in range(2)]
    states = [lanes.module.Assignments(table, K, grid) for grid in grids]
    centres = SimpleNamespace(weights=np.ones(K), means=X[:K].copy(), factors=scales, offsets=None)
    for _ in range(12):
        means = centres.means.astype(lanes.dtype)
        labels = (((X[:, None] - means) * scales) ** 2).sum(axis=2).argmin(axis=1)
        shares = (labels == np.arange(K)[:, None]) * counts
        one, several = (state.step(centres, n) for state, n in zip(states, (1, 3)))
        assert_same_bits(one, several)
        assert_array_equal(one[0], shares.sum(axis=1))
        assert_close(one[1], shares @ X / one[0][:, None], 1e-11, lanes.name)
        assert_close(one[2], (((one[1] - centres.means) * scales) ** 2).sum(), 1e-9, lanes.name)
        centres.means = one[1]


@each_kernel
@pytest.mark.parametrize("D", [16, 200])
@pytest.mark.parametrize("apart", [300, 3000, 20_000])
def test_the_screen_allows_for_the_worst_rounding_of_rows(rng, lanes, D, apart):
    # The grid's cells are units. Rounded to it, many of these rows would cross the border.
    X = np.rint(rng.normal(size=(1000, D // 2)) * 5000 / np.sqrt(D))
    X = np.c_[X, -X] + 63 / 128
    X[:, 0] -= rng.integers(D, size=1000)
    X = X[X.sum(axis=1) != 0]
    means = rounded(np.outer([1, -1], np.full(D, apart / np.sqrt(D))))
    table = lanes.table(X.astype(lanes.dtype))
    state = lanes.module.Assignments(table, 2, lanes.module.Grid(table, np.zeros(D), 32_000))
    centres = SimpleNamespace(weights=np.ones(2), means=means, factors=np.ones((1, 1)))
    assert_array_equal(state.step(centres, 1)[0], np.bincount(X.sum(axis=1) < 0))


@each_kernel
@pytest.mark.parametrize(
    ("D", "K", "seeded"), [(2, 96, False), (9, 130, False), (9, 100, True), (40, 7, True)]
)
@pytest.mark.parametrize("reach", [0.5, 0.9, 1.6, 2.5])
def test_sketches_and_the_watch_on_movers_miss_no_row(rng, lanes, D, K, seeded, reach):
    X, scales = rounded(rng.normal(size=(4001, D))), rng.uniform(0.5, 2, (1, D))
    table = lanes.table(X.astype(lanes.dtype))
    grid = grid_for(lanes, table, X, scales, reach)
    if seeded:  # which leaves its sketches in the grid
        seeds_of(lanes, table, scales, rng.random((2, 2)), grid)
    state = lanes.module.Assignments(table, K, grid)
    centres = SimpleNamespace(weights=np.ones(K), means=X[:K] / 2, factors=scales, offsets=None)
    for step in range(30):
        labels = cdist(X * scales, centres.means.astype(lanes.dtype) * scales).argmin(axis=1)
        counts, centres.means, _ = state.step(centres, 1 + step % 3)
        assert_array_equal(counts, np.bincount(labels, minlength=K))
