# Strata: the rows that share a common pattern of holes, read as tables without any.
#
# Zeros stand in the holes, and each stratum has its own pass, with the marginal of the model. The
# passes take turns tile by tile, so that together they go through memory once.

cdef struct Stratum:
    index n_missing
    index* missing
    const index* bounds  # for each window, where its rows begin and end in the table's order
    Whole whole  # of its rows, which weigh `weight`
    double weight
    Model model
    Pass job
    double* swept  # for each matrix; see completion.pxi
    double* shifts  # K x n_missing, if the components are tied

cdef struct Strata:
    index count
    Stratum* each
    Source source  # with no mention of holes
    index* cursors  # for each thread: every stratum's next place in the order, and its end
    Blocks blocks
    Waves waves


cdef int read_strata(Strata* out, const Source* source, patterns, Arena arena) except -1:
    cdef index s, j, count = len(patterns.missing), D = source.n_features
    cdef index n_windows = ceil_div(source.n_rows, WINDOW)
    cdef const char* missing = <char*>elements(patterns.missing, np.NPY_BOOL, count * D)
    cdef const index* bounds = indices(patterns.bounds, 2 * count * n_windows)
    cdef Stratum* stratum
    if source.order == NULL or count == 0:
        raise ValueError("Strata need rows in the order of their patterns.")
    out.count, out.each = count, <Stratum*>arena.zeros(count, sizeof(Stratum))
    out.source = source[0]
    out.source.has_holes = False
    for s in range(count):
        stratum = out.each + s
        stratum.bounds = bounds + 2 * s * n_windows
        stratum.missing = <index*>arena.take(D, sizeof(index))
        for j in range(D):
            stratum.missing[stratum.n_missing] = j
            stratum.n_missing += missing[s * D + j]
    return 0


cdef int read_wholes(Strata* strata, wholes, bint matrices) except -1:
    """As `strata_moments` returns them."""
    cdef index s, D = strata.source.n_features, size = D * D if matrices else D
    cdef const double* weights = doubles(wholes[0], strata.count)
    cdef const double* means = doubles(wholes[1], strata.count * D)
    cdef const double* covariances = doubles(wholes[2], strata.count * size)
    for s in range(strata.count):
        strata.each[s].weight = weights[s]
        strata.each[s].whole = Whole(means + s * D, covariances + s * size, D * matrices + 1)
    return 0


cdef void blank_holes(const Stratum* stratum, Tile* tile) noexcept nogil:
    """A value where a hole should be, after a clash of keys, spoils the pass."""
    cdef index a, p, j
    cdef vec* x
    cdef real* cell
    for a in range(stratum.n_missing):
        j = stratum.missing[a]
        x = tile.x + j * tile.stride
        for p in range(0 if tile.broad and tile.rows != NULL else tile.n_vectors):
            x[p] = if_nan(x[p], splat(0), splat(NAN))
        for p in range(0 if tile.rows == NULL else tile.n_vectors * LANES):
            cell = <real*>(<char*>tile.copy + p * tile.row_stride) + j
            cell[0] = 0 if isnan(cell[0]) else NAN


cdef inline index place_in(const Stratum* stratum, index window, index part,
                           index n_rows) noexcept nogil:
    """The place in the order that is as far through the stratum as `part` is through the rows."""
    cdef index first = stratum.bounds[2 * window], size = stratum.bounds[2 * window + 1] - first
    return first + min(size, round_up(size * part // n_rows, STEP * LANES))


cdef void take_turns(const Strata* strata, index* cursors, int thread,
                     double* totals) noexcept nogil:
    """Read the strata's rows of one window, always the tile that ends earliest in memory."""
    cdef const Source* source = &strata.source
    cdef index s, chosen, row, last, fetched = 0, most = strata.each[0].job.stride * LANES
    cdef index* ends = cursors + strata.count
    cdef Stratum* stratum
    cdef Worker* worker
    while True:
        chosen, last = -1, source.n_rows
        for s in range(strata.count):
            if cursors[s] < ends[s]:
                row = row_number(source.order, min(cursors[s] + most, ends[s]) - 1, 0)
                chosen, last = s if row < last else chosen, min(row, last)
        if chosen < 0:
            return
        stratum = strata.each + chosen
        worker = stratum.job.workers + thread
        if read_tile(source, cursors[chosen], ends[chosen], &worker.tile):
            fetched = max(fetched, last)
            plan_fetching(source, fetched, &worker.tile)
            blank_holes(stratum, &worker.tile)
            accumulate_tile(&stratum.job, worker, totals + chosen * stratum.job.waves.n_totals)
        cursors[chosen] += worker.tile.n_rows
        fetched += worker.tile.n_rows


cdef void accumulate_strata_block(void* address, index block, int thread) noexcept nogil:
    cdef const Strata* strata = <Strata*>address
    cdef double* totals = block_totals(&strata.waves, block)
    cdef index s, window, first, n, count = strata.count, start = block * strata.blocks.size
    cdef index stop = min(start + strata.blocks.size, strata.source.n_rows)
    cdef index* cursors = strata.cursors + thread * round_up(2 * count, 8)
    for s in range(count):
        begin_block(&strata.each[s].job, thread, totals + s * strata.each[s].job.waves.n_totals)
    for window in range(start // WINDOW, ceil_div(stop, WINDOW)):
        first = window * WINDOW
        n = min(WINDOW, strata.source.n_rows - first)
        for s in range(count):
            cursors[s] = place_in(strata.each + s, window, max(start - first, 0), n)
            cursors[count + s] = place_in(strata.each + s, window, min(stop - first, n), n)
        take_turns(strata, cursors, thread, totals)
    for s in range(count):
        flush_sums(&strata.each[s].job.workers[thread].own)


cdef int plan_strata(Strata* strata, const Pass* job, int threads, Arena arena) except -1 nogil:
    """Give each stratum a copy of the pass, with its own model, centres and totals."""
    cdef const Model* model = job.model
    cdef index s, k, a, size = HEADER + model.K * count_entries(job.kind, model.D)
    cdef index stride = tile_vectors(&strata.source, model, job.kind)
    cdef Pass* own
    # Fetching takes a round of turns to get ahead of the reading, so blocks are long.
    strata.blocks = cut_blocks(strata.source.n_rows, stride * LANES, scoring_cost(model) + size,
                               threads, max(BLOCK_ROWS * strata.count, strata.source.n_rows // 64))
    plan_waves(&strata.waves, &strata.blocks, strata.count * size, arena)
    strata.cursors = <index*>arena.take(threads * round_up(2 * strata.count, 8), sizeof(index))
    for s in range(strata.count):
        own = &strata.each[s].job
        own[0] = job[0]
        own.model, own.stride, own.blocks = &strata.each[s].model, stride, strata.blocks
        own.waves.n_totals, own.waves.totals = size, strata.waves.totals + s * size
        own.centres = <real*>arena.copy(job.centres, model.K * job.centre_step, sizeof(real))
        for k in range(model.K):
            for a in range(strata.each[s].n_missing):
                own.centres[k * job.centre_step + strata.each[s].missing[a]] = 0
    return 0


cdef int run_strata(Strata* strata, Arena arena) except -1 nogil:
    cdef index s
    for s in range(strata.count):
        equip_workers(&strata.each[s].job, strata.each[0].job.workers if s else NULL, arena)
    with gil:
        add_blocks(accumulate_strata_block, strata, &strata.blocks, &strata.waves)
    return 0


cdef int expect_in_strata(Strata* strata, Arena arena) except -1 nogil:
    """A lone component has all of every row, so the strata's own moments will serve."""
    cdef index s
    if strata.each[0].model.K > 1:
        return run_strata(strata, arena)
    for s in range(strata.count):
        strata.each[s].job.waves.totals[0] = strata.each[s].weight
    return 0


cdef int join_strata(const Strata* strata, Pass* job, Model* model, Arena arena) except -1 nogil:
    """Add up the strata's completed totals, with the whole of the likelihood among them."""
    cdef index s, i, size = strata.each[0].job.waves.n_totals
    cdef Pass* own
    job.waves.totals = <double*>arena.zeros(size, sizeof(double))
    for s in range(strata.count):
        own = &strata.each[s].job
        own.waves.totals[1] = total_bits(own)
        for i in range(size):
            job.waves.totals[i] += own.waves.totals[i]
    model.base = 0
    memset(model.offset_errors, 0, model.K * sizeof(double))
    return 0


def strata_moments(Table table not None, patterns, centre, Moments moments, int threads):
    """Return each stratum's weight, mean and covariance, with zeros for its holes.

    `centre` is one component near them all. They are not finite unless the patterns are exact.
    """
    cdef Arena arena = Arena.__new__(Arena)
    cdef Point at = point_for(&table.source, centre)
    cdef Strata strata
    cdef Model model
    cdef Pass job
    cdef index s, D = at.D, size = D if moments == DIAGONAL else D * D
    if at.K != 1 or moments not in (DIAGONAL, FULL):
        raise ValueError("The moments of strata are those of one component.")
    read_strata(&strata, &table.source, patterns, arena)
    pack_point(&model, &at, NULL, True, arena)
    set_up_pass(&job, &strata.source, &model, True, arena)
    choose_centres(&job, moments, NULL, arena)
    plan_strata(&strata, &job, max(threads, 1), arena)
    for s in range(strata.count):
        strata.each[s].model = model
    run_strata(&strata, arena)
    weights, means = empty(strata.count), empty(strata.count, D)
    covariances = empty(strata.count, D, 0 if moments == DIAGONAL else D)
    cdef Result result = Result(0, values_of(weights), values_of(means), values_of(covariances),
                                NULL)
    cdef double* shift = <double*>arena.take(D, sizeof(double))
    for s in range(strata.count):
        summarise(&strata.each[s].job, moments, &result, shift)
        result.weights[0] = strata.each[s].job.waves.totals[0]
        result.weights += 1
        result.means += D
        result.covariances += size
    return weights, means, covariances
