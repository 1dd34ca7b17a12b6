# accumulate: one pass over the rows that gives the likelihood and each component's moments.

cdef enum:
    HEADER = 2  # a block's totals start with its weight and its log2-likelihood

cdef struct Worker:
    Tile tile
    Holes holes
    Sums own, pooled

cdef struct Pass:
    const Source* source
    const Model* model
    Precisions precisions
    Blocks blocks
    Moments kind  # of each component's own entries
    bint hard
    char* near  # K, or NULL: which components are centred on the heaviest one's mean
    bint pooling  # one more component, about the heaviest centre, takes the products of all rows
    real* negligible  # K: rows of which a component has no larger share are left out of it
    real* centres  # K rows of whole vectors
    index centre_step
    Worker* workers
    Waves waves
    double* totals


cdef void refresh_rows(const Holes* holes, Sums* sums, const Tile* tile) noexcept nogil:
    """Copy newly filled columns to where features are in the lanes."""
    cdef index c, p, j
    for c in range(holes.n_columns):
        j = holes.columns[c]
        for p in range(tile.n_vectors * LANES):
            (<real*>(sums.rows + p * sums.width))[j] = column(tile, j)[p]


cdef void accumulate_tile(const Pass* job, Worker* worker, double* totals) noexcept nogil:
    cdef const Model* model = job.model
    cdef Tile* tile = &worker.tile
    cdef Holes* holes = &worker.holes
    cdef index k, t
    cdef bint has_holes = score_tile(job.source, model, &job.precisions, holes, tile, job.hard)
    if has_holes:
        drop_empty_rows(holes, model.D, tile)
    find_top(model.K, tile, job.hard)
    if job.hard:
        harden(model.K, tile)
    else:
        exponentiate(model.K, tile, FIT_FLOOR)
    add_likelihood(tile, totals)

    worker.own.rows_ready = worker.pooled.rows_ready = False
    cdef bint by_product = job.near != NULL and suits_product(&worker.own, tile,
                                                              <real>(NEGLIGIBLE / model.K))
    for k in range(model.K):
        if by_product and job.near[k]:
            continue
        if has_holes:
            fill_holes(holes, model, k, tile)
            if worker.own.rows_ready:
                refresh_rows(holes, &worker.own, tile)
        add_moments(&worker.own, k, tile, tile.scores + k * tile.stride, tile.scale,
                    job.negligible[k])
    if by_product:
        add_about_one_centre(&worker.own, tile, job.near, model.heaviest)
    if has_holes and not job.hard and job.kind != MEANS:
        add_conditional_covariances(holes, &job.precisions, model, tile)
    if job.pooling:
        for t in range(tile.n_vectors):
            tile.total[t] = splat(1)
        add_moments(&worker.pooled, 0, tile, tile.total, tile.weight, 0)


cdef void accumulate_block(void* address, index block, int thread) noexcept nogil:
    cdef const Pass* job = <Pass*>address
    cdef Worker* worker = job.workers + thread
    cdef double* totals = block_totals(&job.waves, block)
    cdef index start = block * job.blocks.size
    cdef index stop = min(start + job.blocks.size, job.source.n_rows)
    while start < stop:
        if load_tile(job.source, start, stop, &worker.tile):
            accumulate_tile(job, worker, totals)
        start += worker.tile.n_rows
    flush_sums(&worker.own, totals + HEADER)
    if job.pooling:
        flush_sums(&worker.pooled, totals + HEADER + job.model.K * worker.own.n_entries)
    if job.source.has_holes and job.kind != MEANS:
        flush_holes(&worker.holes, job.model, job.kind, totals + HEADER)


cdef index tile_vectors(const Source* source, const Model* model, Moments kind) noexcept:
    """As many vectors as keep a tile in the nearer caches, and give the moments long loops."""
    cdef index D = model.D, vectors
    if kind == FULL and D > 16:
        vectors = max(24, 192 // LANES)
    else:
        vectors = min(48, 16384 // (D * VEC_BYTES))
        if model.K > 8:  # then the moments' totals outweigh the tile, and need rows to repay them
            vectors = max(vectors, 48 // LANES)
    vectors = min(vectors, max((1 << 18) // (model.K * VEC_BYTES), 48 // LANES))
    return round_up(max(1, min(vectors, ceil_div(source.n_rows, LANES))), STEP)


cdef int run_pass(Pass* job, int threads, Arena arena) except -1:
    """Fill job.totals."""
    cdef const Model* model = job.model
    cdef index K = model.K, D = model.D
    cdef index stride = tile_vectors(job.source, model, FULL if job.pooling else job.kind)
    cdef Worker* worker
    cdef int thread
    cdef index n_totals = HEADER + K * count_entries(job.kind, D)
    n_totals += job.pooling * count_entries(FULL, D)
    job.blocks = cut_blocks(job.source.n_rows, stride * LANES, scoring_cost(model) + n_totals,
                            threads)
    threads = job.blocks.threads
    job.workers = <Worker*>arena.take(threads, sizeof(Worker))
    for thread in range(threads):
        worker = job.workers + thread
        allocate_tile(&worker.tile, stride, D, K, arena)
        allocate_sums(&worker.own, job.kind, K, D, job.centres, stride, arena)
        if job.pooling:
            allocate_sums(&worker.pooled, FULL, 1, D,
                          job.centres + model.heaviest * job.centre_step, stride, arena)
        if job.source.has_holes:
            allocate_holes(&worker.holes, model, stride, arena)
    job.totals = add_blocks(accumulate_block, job, &job.blocks, &job.waves, n_totals, arena)
    return 0


cdef struct Result:
    double* weights
    double* means
    double* covariances
    const double* floor  # or NULL: variances below this do not matter


cdef bint add_covariance(const double* entries, Moments kind, index D, double share,
                         const double* floor, double* shift, double* out) noexcept nogil:
    """Add `share` times the covariance, and say whether centring it cancelled too many digits."""
    cdef const double* second = entries + 1 + D
    cdef double variance, value, scale = 1 / entries[0]
    cdef bint cancelled = False
    cdef index i, j
    for i in range(D):
        shift[i] = entries[1 + i] / entries[0]
        variance = second[triangle(i) + i if kind == FULL else i] * scale - shift[i] * shift[i]
        variance = 0 if variance < 0 else variance
        cancelled |= (shift[i] * shift[i] / AMPLIFICATION
                      > variance + (0 if floor == NULL else floor[i]))
        out[i * (D + 1) if kind == FULL else i] += share * variance
        if kind == FULL:
            for j in range(i):
                value = second[triangle(i) + j] * scale - shift[i] * shift[j]
                out[i * D + j] += share * value
                out[j * D + i] = out[i * D + j]
    return cancelled


cdef bint unpool(const Pass* job, const Result* result, double* shift) noexcept nogil:
    """Covariance within = total covariance - covariance of the means."""
    cdef index k, i, j, K = job.model.K, D = job.model.D
    cdef const double* entries = job.totals + HEADER + K * (D + 1)
    cdef const real* origin = job.centres + job.model.heaviest * job.centre_step
    cdef const double* own
    cdef double* out = result.covariances
    cdef bint cancelled = False
    for i in range(D):
        for j in range(i + 1):
            out[i * D + j] = entries[1 + D + triangle(i) + j] / entries[0]
    for k in range(K):
        own = job.totals + HEADER + k * (D + 1)
        if own[0] > 0:
            for i in range(D):
                shift[i] = <double>job.centres[k * job.centre_step + i] - origin[i]
                shift[i] += own[1 + i] / own[0]
                for j in range(i + 1):
                    out[i * D + j] -= own[0] / entries[0] * shift[i] * shift[j]
    for i in range(D):
        cancelled |= (entries[1 + D + triangle(i) + i] / entries[0] / AMPLIFICATION
                      > out[i * (D + 1)] + (0 if result.floor == NULL else result.floor[i]))
        for j in range(i):
            out[j * D + i] = out[i * D + j]
    return cancelled


cdef bint summarise(const Pass* job, Moments asked, const Result* result,
                    double* shift) noexcept nogil:
    """Turn the totals into weights, means and covariances; say if the pass needs repeating."""
    cdef index k, j, K = job.model.K, D = job.model.D, n_entries = count_entries(job.kind, D)
    cdef index size = 0 if asked == MEANS else D if asked == DIAGONAL else D * D
    cdef index step = 0 if asked == POOLED else size
    cdef const double* entries
    cdef double total = 0
    cdef bint cancelled = False
    if size:
        memset(result.covariances, 0, (size + (K - 1) * step) * sizeof(double))
    for k in range(K):
        total += job.totals[HEADER + k * n_entries]
    for k in range(K):
        entries = job.totals + HEADER + k * n_entries
        if not entries[0] > 1e-290:
            result.weights[k] = 0
            memcpy(result.means + k * D, job.model.given_means + k * D, D * sizeof(double))
            continue
        result.weights[k] = entries[0] / total
        for j in range(D):
            result.means[k * D + j] = (job.centres[k * job.centre_step + j]
                                       + entries[1 + j] / entries[0])
        if job.kind != MEANS:
            cancelled |= add_covariance(entries, job.kind, D, 1 if step else result.weights[k],
                                        result.floor, shift, result.covariances + k * step)
    return unpool(job, result, shift) if job.pooling else cancelled


cdef bint left_out_too_much(Pass* job, const Result* result) noexcept nogil:
    """What was negligible beside a component's old weight may not be beside its new one."""
    cdef bint found = False
    cdef index k
    for k in range(job.model.K if job.model.D > GROUP and not job.hard else 0):
        if job.negligible[k] > 100 * NEGLIGIBLE * result.weights[k]:
            job.negligible[k], found = 0, True
    return found


def accumulate(Table table not None, components, Moments moments, bint hard, floor, int threads):
    """Return the mean log-likelihood and the components' new weights, means and covariances.

    A hard pass gives each row to the nearest component, and returns minus half the mean squared
    distance for the likelihood. The pass is repeated about the new means if they moved too far
    for the variances, plus `floor`, to be accurate.
    """
    cdef Arena arena = Arena.__new__(Arena)
    cdef Model model
    cdef Pass job
    cdef Result result
    pack_model(&model, components, &table.source, hard, arena)
    cdef bint shortcuts, repeat
    cdef const double* centre
    cdef index k, j, attempt, K = model.K, D = model.D
    job.source, job.model, job.hard = &table.source, &model, hard
    if table.source.has_holes:
        pack_precisions(&job.precisions, &model, arena)

    weights, means, covariances = empty(K), empty(K, D), None
    result = Result(doubles(weights, K), doubles(means, K * D), NULL, NULL)
    if moments == DIAGONAL:
        covariances = empty(K, D)
    elif moments != MEANS:
        covariances = empty(K if moments == FULL else 1, D, D)
    if moments != MEANS:
        result.covariances = <double*>view_doubles(covariances).data
    if floor is not None:
        result.floor = doubles(floor, D)

    job.centre_step = round_up(D, LANES)
    job.centres = <real*>arena.zeros(K * job.centre_step, sizeof(real))
    cdef double* shift = <double*>arena.take(D, sizeof(double))
    cdef const double* centres = model.given_means
    cdef bint has_offsets = not hard and components.offsets is not None
    job.negligible = <real*>arena.take(K, sizeof(real))
    for k in range(K):
        job.negligible[k] = <real>(NEGLIGIBLE * min(model.weights[k], 1.0))
    for attempt in range(4):
        shortcuts = attempt == 0 and not hard and not table.source.has_holes
        job.pooling = shortcuts and moments == POOLED and model.amplification < AMPLIFICATION
        job.kind = MEANS if job.pooling else FULL if moments == POOLED else moments
        job.near = NULL
        if shortcuts and (job.pooling or moments == DIAGONAL) and K > 2 and D > 4:
            job.near = <char*>arena.take(K, 1)
        for k in range(K):
            centre = centres + k * D
            if job.near != NULL:
                job.near[k] = k == model.heaviest or is_near_heaviest(&model, k)
                centre = centres + (model.heaviest if job.near[k] else k) * D
            for j in range(D):
                job.centres[k * job.centre_step + j] = <real>centre[j]
        scratch = Arena.__new__(Arena)
        run_pass(&job, threads, scratch)
        repeat = summarise(&job, moments, &result, shift)
        # With offsets the weights predict nothing, and a prior outweighs so small a count.
        if not (repeat | (not has_offsets and left_out_too_much(&job, &result))):
            break
        centres = result.means

    cdef double bits = job.totals[1] / job.totals[0] + model.base
    for k in range(K):
        bits += result.weights[k] * model.offset_errors[k]
    return bits * LN2, weights, means, covariances
