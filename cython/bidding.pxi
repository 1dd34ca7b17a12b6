# Choosing among candidates for a seed by the rows' sketches.
#
# The sketches bound what each candidate would leave of the potential, and mark the rows that it may
# be nearest to. Mostly the bounds name the winner, and only its rows are read.

cdef struct Bidding:
    Seeding* seeding
    Screen screen  # of the candidates
    bint on_grid
    index n_marks  # a candidate's: one for each vector of rows, with a bit for each row
    uint16_t* marks
    Waves waves  # the totals are bounds: every slot's least potential, then every slot's most
    char* contending  # for each slot
    index winner
    index* listed  # a block of rows for each thread


cdef inline uint16_t* marks_at(const Bidding* job, index slot, index row) noexcept nogil:
    return job.marks + (slot - 1) * job.n_marks + row // LANES


cdef inline index list_bits(uint64_t bits, index first, index* out) noexcept nogil:
    cdef index n = 0
    while bits:
        out[n] = first + lowest_bit(bits)
        bits, n = bits & (bits - 1), n + 1
    return n


cdef index bid_for_swath(const Bidding* job, index row, double* bounds,
                         index* listed) noexcept nogil:
    """Add to the bounds, but for the rows that are off the grid; list and count those."""
    cdef const Screen* screen = &job.screen
    cdef const ivec* sketch = sketch_at(&job.seeding.sketches, row)
    cdef const vec* squares = squares_in(screen, sketch)
    cdef real area = screen.cell * screen.cell, scale = 2 / screen.fineness
    cdef real twice_blur = 2 * (screen.blur + screen.haze)
    cdef vec closest[SWATH]
    cdef vec lowest[SWATH]
    cdef vec leeway[SWATH]
    cdef ivec sums[BUNCH * STRIP]
    cdef vec low, least, most
    cdef uint16_t* marks
    cdef index c, t, n = 0
    for t in range(SWATH):  # in squared cells
        n += list_bits(lanes_above(splat(0), squares[t]), row + t * LANES, listed + n)
        closest[t] = if_above(splat(0), squares[t], splat(0),
                              job.seeding.closest[row // LANES + t] * <real>(-1 / area))
        # What rounding can do to the square of a distance that is near the closest, or less.
        leeway[t] = (vsqrt(closest[t]) + twice_blur) * twice_blur + screen.slack
        lowest[t] = if_above(splat(0), squares[t], splat(INFINITY), squares[t] - leeway[t])
    for c in range(screen.K):
        if c % BUNCH == 0:
            sum_bunch(screen, c, sketch, sums)
        least, most, marks = splat(0), splat(0), marks_at(job, c + 1, row)
        for t in range(SWATH):
            low = lowest[t] - part_as_reals(sums[c % BUNCH * STRIP + t // PARTS], t % PARTS) * scale
            marks[t] = <uint16_t>lanes_above(closest[t], low)
            least += vmin(low, closest[t])
            most += vmin(low + leeway[t] + leeway[t], closest[t])
        bounds[1 + c] += sum_lanes(least) * area
        bounds[1 + c + job.seeding.model.K] += sum_lanes(most) * area
    return n


cdef void bid_exactly(const Bidding* job, const index* rows, index n, Tile* tile,
                      double* bounds) noexcept nogil:
    cdef const Seeding* seeding = job.seeding
    cdef index c, p, K = seeding.model.K
    cdef const real* scores
    cdef real closest
    cdef double total
    load_rows(seeding.source, rows, n, tile)
    score_components(&seeding.model, 1, K, tile)
    for c in range(1, K):
        total, scores = 0, <real*>(tile.scores + c * tile.stride)
        for p in range(n):
            closest = (<real*>seeding.closest)[rows[p]]
            total -= max(scores[p], closest)
            marks_at(job, c, rows[p])[0] |= (scores[p] > closest) << rows[p] % LANES
        bounds[c] += total
        bounds[K + c] += total


cdef void bid_for_listed(const Bidding* job, index n, int thread, double* bounds) noexcept nogil:
    cdef const Seeding* seeding = job.seeding
    cdef const index* rows = job.listed + thread * seeding.blocks.size
    while n > 0:
        bid_exactly(job, rows, min(n, seeding.tile_rows), seeding.tiles + thread, bounds)
        rows, n = rows + min(n, seeding.tile_rows), n - seeding.tile_rows


cdef void bid_block(void* address, index block, int thread) noexcept nogil:
    cdef const Bidding* job = <Bidding*>address
    cdef const Seeding* seeding = job.seeding
    cdef double* bounds = block_totals(&job.waves, block)
    cdef index* listed = job.listed + thread * seeding.blocks.size
    cdef index c, n = 0, row = block * seeding.blocks.size
    cdef index stop = min(row + seeding.blocks.size, seeding.source.n_rows)
    while job.on_grid and row < min(stop, seeding.sketches.n_rows):
        n += bid_for_swath(job, row, bounds, listed + n)
        row += SWATH * LANES
    for c in range(1, seeding.model.K):
        memset(marks_at(job, c, row), 0, ceil_div(stop - row, LANES) * sizeof(uint16_t))
    for row in range(row, stop):
        listed[n], n = row, n + 1
    bid_for_listed(job, n, thread, bounds)


cdef index list_marked(const Bidding* job, index block, int thread) noexcept nogil:
    """List and count the block's rows that any contender has marked."""
    cdef const Seeding* seeding = job.seeding
    cdef index* listed = job.listed + thread * seeding.blocks.size
    cdef index c, t, n = 0, row = block * seeding.blocks.size
    cdef index stop = min(row + seeding.blocks.size, seeding.source.n_rows)
    cdef uint64_t bits
    while row < stop:
        bits = 0
        for c in range(1, seeding.model.K):
            for t in range(min(64 // LANES, ceil_div(stop - row, LANES)) * job.contending[c]):
                bits |= <uint64_t>marks_at(job, c, row)[t] << t * LANES
        n += list_bits(bits, row, listed + n)
        row += 64
    return n


cdef void settle_block(void* address, index block, int thread) noexcept nogil:
    """The contenders differ only in their marked rows."""
    cdef const Bidding* job = <Bidding*>address
    bid_for_listed(job, list_marked(job, block, thread), thread, block_totals(&job.waves, block))


cdef void award_block(void* address, index block, int thread) noexcept nogil:
    """Give the winner its rows, and total its potentials."""
    cdef const Bidding* job = <Bidding*>address
    cdef const Seeding* seeding = job.seeding
    cdef Tile* tile = seeding.tiles + thread
    cdef const index* rows = job.listed + thread * seeding.blocks.size
    cdef const real* scores = <real*>(tile.scores + job.winner * tile.stride)
    cdef real* closest = <real*>seeding.closest
    cdef index p, t, number, n = list_marked(job, block, thread)
    cdef index per_block = seeding.blocks.size // seeding.tile_rows
    cdef vec total
    while n > 0:
        load_rows(seeding.source, rows, min(n, seeding.tile_rows), tile)
        score_components(&seeding.model, job.winner, job.winner + 1, tile)
        for p in range(tile.n_rows):
            closest[rows[p]] = max(scores[p], closest[rows[p]])
        rows, n = rows + tile.n_rows, n - tile.n_rows
    for number in range(block * per_block, min((block + 1) * per_block, seeding.n_tiles)):
        total = splat(0)
        for t in range(number * tile.stride, (number + 1) * tile.stride):
            total -= seeding.closest[t]
        potentials_of(seeding, job.winner)[number] = sum_lanes(total)


cdef index eliminate(Bidding* job, Task bid) except -1:
    """Drop the contenders that these bids rule out, and count the rest; name the likeliest."""
    cdef index c, n = 0, K = job.seeding.model.K
    cdef double* bounds = <double*>memset(job.waves.totals, 0, 2 * K * sizeof(double))
    cdef double lowest = INFINITY
    job.waves.first_block = 0
    add_blocks(bid, job, &job.seeding.blocks, &job.waves)
    job.winner = 1
    for c in range(1, K):
        if job.contending[c] and is_lower(bounds[K + c], lowest):
            job.winner, lowest = c, bounds[K + c]
    for c in range(1, K):
        job.contending[c] &= not is_lower(lowest, bounds[c])
        n += job.contending[c]
    return n


cdef int open_bidding(Bidding* job, Seeding* seeding, Grid grid, Arena arena) except -1:
    cdef index K = seeding.model.K
    job.seeding, job.n_marks = seeding, seeding.n_tiles * seeding.tiles.stride
    allocate_screen(&job.screen, K - 1, seeding.model.D, grid.origin, arena)
    lay_grid(&job.screen, &seeding.model, grid.radius)
    job.marks = <uint16_t*>arena.take((K - 1) * job.n_marks, sizeof(uint16_t))
    plan_waves(&job.waves, &seeding.blocks, 2 * K, arena)
    job.contending = <char*>arena.take(K, 1)
    job.listed = <index*>arena.take(seeding.blocks.threads * seeding.blocks.size, sizeof(index))
    return 0


cdef index measure_and_sketch(Bidding* job, Grid grid) except -1:
    """For the first seed, as `choose_by_measuring`."""
    cdef Seeding* seeding = job.seeding
    cdef index t, n_rows = seeding.source.n_rows
    cdef bint broad = seeding.tiles.broad
    grid.make_room()
    seeding.sketches, seeding.sketching = grid.sketches, NULL if grid.is_sketched else &job.screen
    for t in range(seeding.blocks.threads):
        seeding.tiles[t].broad = False
    cdef index best = choose_by_measuring(seeding)
    for t in range(seeding.blocks.threads):
        seeding.tiles[t].broad = broad and seeding.model.D >= LONG_ROW
    # From here on, totals take in the last tile's padding.
    memset(<real*>seeding.closest + n_rows, 0, (job.n_marks * LANES - n_rows) * sizeof(real))
    grid.is_sketched, seeding.sketching = True, NULL
    return best


cdef index choose_by_bids(Bidding* job) except -1:
    """As `choose_by_measuring`."""
    cdef const Seeding* seeding = job.seeding
    job.on_grid = place_centres(&job.screen, seeding.model.means + seeding.model.D)
    memset(job.contending, True, seeding.model.K)
    if eliminate(job, bid_block) > 1:
        eliminate(job, settle_block)
    memset(job.contending, False, seeding.model.K)
    job.contending[job.winner] = True
    run_blocks(award_block, job, &seeding.blocks)
    return job.winner
