# spread_seeds: greedy k-means++ (Arthur and Vassilvitskii, 2007).


cdef void copy_row(Seeding* job, index row, index slot) noexcept nogil:
    cdef Source unweighted = job.source[0]
    cdef Tile tile = job.tiles[0]
    cdef index j
    unweighted.weights, unweighted.weight_scale, tile.broad = NULL, 1, False
    load_tile(&unweighted, row, row + 1, &tile)
    for j in range(job.model.D):
        job.model.means[slot * job.model.D + j] = column(&tile, j)[0]


cdef index locate(Seeding* job, index slot, double target) noexcept nogil:
    """The first row at which the running potential reaches the target. The slot is the seed's."""
    cdef const double* potentials = potentials_of(job, slot)
    cdef Tile* tile = job.tiles
    cdef index number, p, start = 0, found
    cdef double before = 0, running = 0, share
    for number in range(job.n_tiles):
        if potentials[number] > 0:
            start, before = number * job.tile_rows, running
            running += potentials[number]
            if running >= target:
                break
    if running == 0 or not load_tile(job.source, start, job.source.n_rows, tile):
        return -1
    score_components(&job.model, 0, 1, tile)
    found = start
    for p in range(tile.n_rows):
        share = -max((<real*>tile.scores)[p], (<real*>job.closest)[start + p])
        share *= (<real*>tile.weight)[p]
        if share > 0:
            found, before = start + p, before + share
            if before >= target:
                break
    return found


cdef int plan_seeding(Seeding* job, int threads, Arena arena) except -1:
    cdef index t, stride = tile_vectors(job.source, &job.model, MEANS)
    job.tile_rows, job.sketching = stride * LANES, NULL
    job.n_tiles = ceil_div(job.source.n_rows, job.tile_rows)
    job.blocks = cut_blocks(job.source.n_rows, job.tile_rows, scoring_cost(&job.model), threads)
    job.tiles = <Tile*>arena.take(job.blocks.threads, sizeof(Tile))
    for t in range(job.blocks.threads):
        allocate_tile(job.tiles + t, stride, job.model.D, job.model.K, arena)
        prepare_to_score(job.tiles + t, job.source, &job.model)
    job.closest = <vec*>arena.take(job.n_tiles * stride, sizeof(vec))
    for t in range(job.n_tiles * stride):
        job.closest[t] = splat(-INFINITY)
    job.potentials = <double*>arena.zeros(job.model.K * job.n_tiles, sizeof(double))
    return 0


def spread_seeds(Table table not None, metric, index first, uniforms, Grid grid, out,
                 int threads):
    """Write into `out` the rows chosen as seeds, from row `first` on. There must be no holes.

    `uniforms` holds a draw for each later seed and candidate. `metric` is a `Components` with
    one more component than there are candidates, and a shared factor that measures distance.
    With a `grid`, rows without weights are screened.
    """
    cdef Arena arena = Arena.__new__(Arena)
    cdef Seeding job
    cdef Bidding bidding
    job.source = &table.source
    pack_metric(&job.model, metric, job.source, arena)
    cdef index seed, c, row, best, n_candidates = job.model.K - 1, n_seeds = len(out)
    cdef index* seeds = indices(out, n_seeds)
    cdef const double* draws = doubles(uniforms, (n_seeds - 1) * n_candidates)
    if not 0 <= first < job.source.n_rows or n_candidates < 1:
        raise ValueError("The first seed must be a row, and there must be candidates.")

    plan_seeding(&job, threads, arena)
    cdef index* candidates = <index*>arena.take(job.model.K, sizeof(index))
    cdef double potential
    grid = usable(grid, table)
    if grid is not None and (job.source.weights != NULL or job.source.weight_scale != 1
                             or 2 * grid.sketches.n_rows < job.source.n_rows):
        grid = None
    if grid is not None:
        open_bidding(&bidding, &job, grid, arena)

    copy_row(&job, first, 0)
    candidates[1], job.n_slots = first, 2
    for seed in range(n_seeds):
        for c in range(1, job.n_slots):
            copy_row(&job, candidates[c], c)
        if grid is None:
            best = choose_by_measuring(&job)
        else:
            best = choose_by_bids(&bidding) if seed else measure_and_sketch(&bidding, grid)
        seeds[seed], job.n_slots = candidates[best], job.model.K
        copy_row(&job, seeds[seed], 0)
        potential = total_potential(&job, best)
        for c in range(n_candidates if seed + 1 < n_seeds else 0):
            row = locate(&job, best, draws[seed * n_candidates + c] * potential)
            candidates[c + 1] = first if row < 0 else row  # no row is left that is not a seed
