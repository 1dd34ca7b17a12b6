# survey: each column's range, and whether there are holes, in one pass.

cdef struct Surveyor:
    Tile tile
    vec* bounds  # D lows, D highs, then flags for rows with some and with all values missing

cdef struct Survey:
    const Source* source
    Blocks blocks
    Surveyor* surveyors


cdef void flag_holes(const Tile* tile, index D, vec* flags) noexcept nogil:
    cdef index j, t
    cdef vec count
    for t in range(tile.n_vectors):
        count = splat(0)
        for j in range(D):
            count += if_nan(tile.x[j * tile.stride + t], splat(1), splat(0))
        flags[0] = vmax(if_equal(count, splat(D), splat(0), count), flags[0])
        flags[1] = if_equal(count, splat(D), splat(1), flags[1])


cdef void survey_block(void* address, index block, int thread) noexcept nogil:
    cdef const Survey* job = <Survey*>address
    cdef Tile* tile = &job.surveyors[thread].tile
    cdef vec* bounds = job.surveyors[thread].bounds
    cdef index j, t, D = job.source.n_features, start = block * job.blocks.size
    cdef index stop = min(start + job.blocks.size, job.source.n_rows)
    cdef index pace = LANES * job.source.item_bytes
    cdef const char* ahead
    cdef vec low, high, x, found
    while start < stop:
        if load_tile(job.source, start, stop, tile):
            found, ahead = splat(0), tile.ahead
            for j in range(D):
                fetch_quota(&tile.runs)
                low, high = bounds[j], bounds[D + j]
                for t in range(tile.n_vectors):
                    ahead = fetch(VEC_BYTES, ahead, pace)
                    x = tile.x[j * tile.stride + t]
                    low, high = vmin(x, low), vmax(x, high)
                    found = vmax(if_nan(x, splat(1), splat(0)), found)
                bounds[j], bounds[D + j] = low, high
            if lanes_above(found, splat(0)):
                flag_holes(tile, D, bounds + 2 * D)
        start += tile.n_rows


def survey(Table table not None, int threads):
    """Return each column's least and greatest value over the rows with weight.

    Then whether any of them lacks some values, and whether any lacks all.
    """
    cdef Arena arena = Arena.__new__(Arena)
    cdef index j, c, D = table.source.n_features, stride = glancing_vectors(D)
    cdef Surveyor* surveyor
    cdef bint some = False, every = False
    cdef int thread
    cdef Survey job
    job.source = &table.source
    job.blocks = cut_blocks(job.source.n_rows, stride * LANES, 4.0 * LANES * (D + 1), threads)
    job.surveyors = <Surveyor*>arena.take(job.blocks.threads, sizeof(Surveyor))
    for thread in range(job.blocks.threads):
        surveyor = job.surveyors + thread
        allocate_tile(&surveyor.tile, stride, D, 0, arena)
        surveyor.bounds = <vec*>arena.zeros(2 * D + 2, sizeof(vec))
        for j in range(D):
            surveyor.bounds[j], surveyor.bounds[D + j] = splat(INFINITY), splat(-INFINITY)
    run_blocks(survey_block, &job, &job.blocks)

    lows, highs = empty(D), empty(D)
    cdef double* low = doubles(lows, D)
    cdef double* high = doubles(highs, D)
    for j in range(D):
        low[j], high[j] = INFINITY, -INFINITY
    for thread in range(job.blocks.threads):
        surveyor = job.surveyors + thread
        some |= sum_lanes(surveyor.bounds[2 * D]) > 0
        every |= sum_lanes(surveyor.bounds[2 * D + 1]) > 0
        for j in range(D):
            for c in range(LANES):
                low[j] = min(low[j], lane(surveyor.bounds[j], c))
                high[j] = max(high[j], lane(surveyor.bounds[D + j], c))
    return lows, highs, some, every
