# spread_seeds: greedy k-means++ (Arthur and Vassilvitskii, 2007), one pass a seed.
#
# Component 0 of the model is the newest seed, and the others are candidates for the next.

cdef struct Seeding:
    const Source* source
    Model model
    Blocks blocks
    Tile* tiles  # one a thread
    index tile_rows, n_tiles
    vec* closest  # each row's score for its nearest seed, in whole tiles
    double* potentials  # candidates x tiles: weighted squared distances, were it chosen
    # Once there are many seeds, few rows are nearer to a new one. The screen finds those.
    Screen screen
    bint screening
    Sketches sketches  # any other rows are always measured
    index* doubtful  # a block of rows for each thread


cdef void sketch_block(void* address, index block, int thread) noexcept nogil:
    cdef const Seeding* job = <Seeding*>address
    cdef Tile* tile = job.tiles + thread
    cdef index swath, start = block * job.blocks.size
    while start < min((block + 1) * job.blocks.size, job.sketches.n_rows):
        load_tile(job.source, start, job.source.n_rows, tile)
        for swath in range(tile.stride // SWATH):
            sketch_swath(&job.screen, tile.x + swath * SWATH, tile.stride,
                         sketch_at(&job.screen, &job.sketches, start + swath * SWATH * LANES))
        start += tile.n_rows


cdef index screen_tile(const Seeding* job, index start, index* doubtful) noexcept nogil:
    """List the rows that may be nearer to a component than to their seeds; total the others."""
    cdef index c, t, row = start, n = 0
    cdef Bounds bounds
    cdef vec total = splat(0), square, reach
    cdef uint64_t bits
    while row < start + job.tile_rows:
        screen_swath(False, &job.screen, sketch_at(&job.screen, &job.sketches, row), &bounds)
        for t in range(SWATH):
            square, reach = splat(0) - job.closest[row // LANES], bounds.least[t] * bounds.least[t]
            total += if_above(reach, square, square, splat(0))
            bits = lanes_above(reach, square) ^ ALL_LANES
            while bits:
                doubtful[n] = row + lowest_bit(bits)
                bits, n = bits & (bits - 1), n + 1
            row += LANES
    for c in range(1, job.model.K):
        job.potentials[c * job.n_tiles + start // job.tile_rows] = (
            sum_lanes(total) * job.source.weight_scale)
    return n


cdef void measure_doubtful(const Seeding* job, const index* rows, index n,
                           Tile* tile) noexcept nogil:
    cdef const real* scores = <real*>tile.scores
    cdef real* closest
    cdef double* potentials
    cdef index c, p
    load_rows(job.source, rows, n, tile)
    score_components(&job.model, 0, job.model.K, tile)
    for p in range(n):
        closest = <real*>job.closest + rows[p]
        potentials = job.potentials + rows[p] // job.tile_rows
        closest[0] = max(scores[p], closest[0])
        for c in range(1, job.model.K):
            potentials[c * job.n_tiles] -= (max(scores[c * tile.stride * LANES + p], closest[0])
                                            * job.source.weight_scale)


cdef void measure_tile(const Seeding* job, index start, Tile* tile) noexcept nogil:
    cdef vec* closest = job.closest + start // LANES
    cdef vec total
    cdef index c, t
    if not load_tile(job.source, start, job.source.n_rows, tile):
        return
    score_components(&job.model, 0, job.model.K, tile)
    for t in range(tile.n_vectors):
        closest[t] = vmax(tile.scores[t], closest[t])
    for c in range(1, job.model.K):
        total = splat(0)
        for t in range(tile.n_vectors):
            total -= vmax(tile.scores[c * tile.stride + t], closest[t]) * tile.weight[t]
        job.potentials[c * job.n_tiles + start // job.tile_rows] = sum_lanes(total)


cdef void seeding_block(void* address, index block, int thread) noexcept nogil:
    cdef const Seeding* job = <Seeding*>address
    cdef Tile* tile = job.tiles + thread
    cdef index* doubtful = job.doubtful + thread * job.blocks.size if job.screening else NULL
    cdef index n = 0, start = block * job.blocks.size
    while start < min((block + 1) * job.blocks.size, job.source.n_rows):
        if job.screening and start < job.sketches.n_rows:
            n += screen_tile(job, start, doubtful + n)
        else:
            measure_tile(job, start, tile)
        start += job.tile_rows
    while n > 0:
        measure_doubtful(job, doubtful, min(n, job.tile_rows), tile)
        doubtful, n = doubtful + min(n, job.tile_rows), n - job.tile_rows


cdef int sketch_rows(Seeding* job, origin, double radius, Arena arena) except -1:
    allocate_screen(&job.screen, &job.model, origin, arena)
    place_centres(&job.screen, &job.model, radius)
    allocate_sketches(&job.sketches, job.source, &job.screen, job.tiles.stride, arena)
    job.doubtful = <index*>arena.take(job.blocks.threads * job.blocks.size, sizeof(index))
    return run_blocks(sketch_block, job, &job.blocks)


cdef void copy_row(Seeding* job, index row, index slot) noexcept nogil:
    cdef Source unweighted = job.source[0]
    cdef Tile tile = job.tiles[0]
    cdef index j
    unweighted.weights, unweighted.weight_scale, tile.broad = NULL, 1, False
    load_tile(&unweighted, row, row + 1, &tile)
    for j in range(job.model.D):
        job.model.means[slot * job.model.D + j] = column(&tile, j)[0]


cdef index locate(Seeding* job, const double* potentials, double target) noexcept nogil:
    """The first row at which the running potential, with the newest seed, reaches the target."""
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


def spread_seeds(Table table not None, metric, index first, uniforms, bulk, out, int threads):
    """Write into `out` the rows chosen as seeds, from row `first` on. There must be no holes.

    `uniforms` holds a draw for each later seed and candidate. `metric` is a `Components` with
    one more component than there are candidates, and a shared factor that measures distance.
    `bulk` is as for `Assignments`.
    """
    cdef Arena arena = Arena.__new__(Arena)
    cdef Seeding job
    job.source = &table.source
    pack_metric(&job.model, metric, job.source, arena)
    cdef index seed, c, t, best, n_candidates = job.model.K - 1, n_seeds = len(out)
    cdef index* seeds = indices(out, n_seeds)
    cdef const double* draws = doubles(uniforms, (n_seeds - 1) * n_candidates)
    if not 0 <= first < job.source.n_rows or n_candidates < 1:
        raise ValueError("The first seed must be a row, and there must be candidates.")

    cdef index stride = tile_vectors(job.source, &job.model, MEANS)
    job.tile_rows = stride * LANES
    job.n_tiles = ceil_div(job.source.n_rows, job.tile_rows)
    job.blocks = cut_blocks(job.source.n_rows, job.tile_rows, scoring_cost(&job.model), threads)
    cdef bint sketched = bulk is not None and job.source.weights == NULL and LANES > 1
    job.tiles = <Tile*>arena.take(job.blocks.threads, sizeof(Tile))
    for t in range(job.blocks.threads):
        allocate_tile(job.tiles + t, stride, job.model.D, job.model.K, arena)
        if not sketched:
            prepare_to_score(job.tiles + t, job.source, &job.model)
    job.closest = <vec*>arena.take(job.n_tiles * stride, sizeof(vec))
    for t in range(job.n_tiles * stride):
        job.closest[t] = splat(-INFINITY)
    job.potentials = <double*>arena.zeros(job.model.K * job.n_tiles, sizeof(double))
    cdef index* candidates = <index*>arena.take(job.model.K, sizeof(index))
    cdef double potential, lowest

    if sketched:
        sketch_rows(&job, bulk[0], bulk[1], arena)
    for c in range(job.model.K):
        candidates[c] = first
    for seed in range(n_seeds):
        for c in range(seed > 0, job.model.K):
            copy_row(&job, candidates[c], c)
        job.screening = (sketched and seed > 2 * job.model.K
                         and place_centres(&job.screen, &job.model, bulk[1]))
        run_blocks(seeding_block, &job, &job.blocks)
        best, lowest = 1, INFINITY
        for c in range(1, job.model.K):
            potential = 0
            for t in range(job.n_tiles):
                potential += job.potentials[c * job.n_tiles + t]
            if potential < lowest:
                best, lowest = c, potential
        seeds[seed] = candidates[best]
        copy_row(&job, seeds[seed], 0)
        for c in range(n_candidates if seed + 1 < n_seeds else 0):
            t = locate(&job, job.potentials + best * job.n_tiles,
                       draws[seed * n_candidates + c] * lowest)
            candidates[c + 1] = first if t < 0 else t  # no row is left that is not a seed
