# One pass over the rows that totals the likelihood and each component's moments.

cdef enum:
    HEADER = 2  # a block's totals start with its weight and its log2-likelihood

cdef enum Pooling:  # whether one more component takes the products of all the rows
    NO_POOL
    ONE_CENTRE  # once, about the heaviest component's centre
    OWN_CENTRES  # for each component, about its own

cdef struct Worker:
    Tile tile
    Holes holes
    Sums own, pooled
    vec* scores  # in a radial pass: the tile's, before they became ratios
    bint has_begun

cdef struct Pass:
    const Source* source
    const Model* model
    Filling filling
    Blocks blocks
    Moments kind  # of each component's own entries
    bint hard
    bint radial  # the components' entries are followed by a total of squared distances for each
    index n_gathered  # components whose moments are totalled: all, or all but the last
    char* near  # K, or NULL: which components are centred on the heaviest one's mean
    Pooling pooling
    real* negligible  # K: rows of which a component has no larger share are left out of it
    real* centres  # K rows of whole vectors
    index centre_step, stride
    Worker* workers
    Waves waves


cdef void add_radii(const Model* model, const Tile* tile, const vec* scores,
                    double* totals) noexcept nogil:
    """Add each component's share of the rows' squared distances, which its scores held."""
    cdef index k, t, stride = tile.stride
    cdef vec total
    for k in range(model.K):
        total = splat(0)
        for t in range(tile.n_vectors):
            total += (tile.scores[k * stride + t] * tile.scale[t]
                      * (model.offsets[k] - scores[k * stride + t]))
        totals[k] += sum_lanes(total)


cdef void accumulate_tile(const Pass* job, Worker* worker, double* totals) noexcept nogil:
    cdef const Model* model = job.model
    cdef Tile* tile = &worker.tile
    cdef Holes* holes = &worker.holes
    cdef index k, t
    cdef bint once = job.filling.stand_in != NULL
    cdef bint has_holes = score_tile(model, &job.filling, holes, tile, job.hard)
    if has_holes:
        drop_empty_rows(holes, model.D, tile)
    find_top(model.K, tile, job.hard)
    if job.radial:
        memcpy(worker.scores, tile.scores, model.K * tile.stride * sizeof(vec))
    if job.hard:
        harden(model.K, tile)
    else:
        exponentiate(model.K, tile, FIT_FLOOR)
    add_likelihood(model.K, tile, totals)
    if job.radial:
        add_radii(model, tile, worker.scores, totals + HEADER + model.K * worker.own.n_entries)

    if has_holes and once and job.pooling:
        weigh_shifts(holes, job.filling.stand_in, model, tile)
    elif has_holes and not job.hard and job.kind != MEANS:
        add_conditional_covariances(holes, &job.filling.precisions, model, tile)
    cdef bint by_product = job.near != NULL and suits_product(&worker.own, tile,
                                                              <real>(NEGLIGIBLE / model.K))
    for k in range(job.n_gathered):
        if by_product and job.near[k]:
            continue
        if has_holes and not once:
            fill_holes_again(holes, model, k, tile)
        add_moments(&worker.own, k, tile, tile.scores + k * tile.stride, tile.scale,
                    job.negligible[k])
        if job.pooling == OWN_CENTRES:
            worker.pooled.centres = job.centres + k * job.centre_step
            add_moments(&worker.pooled, 0, tile, tile.scores + k * tile.stride, tile.scale,
                        job.negligible[k])
    if by_product:
        add_about_one_centre(&worker.own, tile, job.near, model.heaviest)
    if job.pooling == ONE_CENTRE:
        if has_holes:
            apply_mean_shifts(holes, model.D, tile)
        for t in range(tile.n_vectors):
            tile.total[t] = splat(1)
        add_moments(&worker.pooled, 0, tile, tile.total, tile.weight, 0)


cdef Worker* begin_block(const Pass* job, int thread, double* totals) noexcept nogil:
    cdef Worker* worker = job.workers + thread
    if not worker.has_begun:
        clear_sums(&worker.own, &worker.tile)
        clear_sums(&worker.pooled, &worker.tile)
        worker.has_begun = True
    worker.own.entries = totals + HEADER
    worker.pooled.entries = totals + HEADER + job.model.K * worker.own.n_entries
    return worker


cdef void accumulate_block(void* address, index block, int thread) noexcept nogil:
    cdef const Pass* job = <Pass*>address
    cdef double* totals = block_totals(&job.waves, block)
    cdef Worker* worker = begin_block(job, thread, totals)
    cdef index end, start = block * job.blocks.size
    cdef index stop = min(start + job.blocks.size, job.source.n_rows)
    while start < stop:
        end = end_of_tile(job.source, job.model, start, min(stop, start + job.stride * LANES))
        if load_tile(job.source, start, end, &worker.tile):
            accumulate_tile(job, worker, totals)
        start += worker.tile.n_rows
    flush_sums(&worker.own)
    if job.pooling:
        flush_sums(&worker.pooled)
    if job.filling.stand_in != NULL:
        flush_shifts(&worker.holes, job.model, job.filling.stand_in, totals + HEADER)
    elif job.source.has_holes and job.kind != MEANS:
        flush_holes(&worker.holes, &job.filling.precisions, job.model, job.kind, totals + HEADER)


cdef index tile_vectors(const Source* source, const Model* model, Moments kind) noexcept nogil:
    """As many vectors as keep a tile in the nearer caches, and give the moments long loops."""
    cdef index D = model.D, vectors
    cdef bint broad = suits_broad(source, model)
    cdef bint long_loops = kind != MEANS and model.K < 64 and not broad
    cdef index size = 32768 if long_loops else 256 * VEC_BYTES if broad and model.K <= 2 else 16384
    if kind == FULL and D > 16:
        vectors = max(24, 192 // LANES)
    else:
        vectors = min(48, size // (D * VEC_BYTES))
        if model.K >= 8:  # then the moments' totals outweigh the tile, and need rows to repay them
            vectors = max(vectors, 48 // LANES)
    vectors = min(vectors, max((1 << 18) // (model.K * VEC_BYTES), 24 if kind == FULL else 12))
    return round_up(max(1, min(vectors, ceil_div(source.n_rows, LANES))), STEP)


cdef int plan_pass(Pass* job, int threads, Arena arena) except -1 nogil:
    cdef const Model* model = job.model
    cdef index n_totals = HEADER + model.K * count_entries(job.kind, model.D)
    n_totals += (job.pooling != NO_POOL) * count_entries(FULL, model.D) + job.radial * model.K
    job.stride = tile_vectors(job.source, model, FULL if job.pooling else job.kind)
    job.blocks = cut_blocks(job.source.n_rows, job.stride * LANES, scoring_cost(model) + n_totals,
                            threads)
    return plan_waves(&job.waves, &job.blocks, n_totals, arena)


cdef int equip_workers(Pass* job, const Worker* lenders, Arena arena) except -1 nogil:
    """With `lenders`, the workers of a like pass that takes turns with this, share their tiles."""
    cdef const Model* model = job.model
    cdef Worker* worker
    cdef int thread
    job.workers = <Worker*>arena.zeros(job.blocks.threads, sizeof(Worker))
    for thread in range(job.blocks.threads):
        worker = job.workers + thread
        if lenders == NULL:
            allocate_tile(&worker.tile, job.stride, model.D, model.K, arena)
        else:
            worker.tile = lenders[thread].tile
        worker.tile.broad = ((job.kind == DIAGONAL or model.metric == LINEAR or job.radial)
                             and suits_broad(job.source, model))
        worker.tile.pace = ceil_div(VEC_BYTES, 2 * job.n_gathered)
        allocate_sums(&worker.own, job.kind, job.n_gathered, model.D, job.centres, &worker.tile,
                      arena)
        if job.radial:
            worker.scores = <vec*>arena.take(model.K * job.stride, sizeof(vec))
        if job.pooling:
            allocate_sums(&worker.pooled, FULL, 1, model.D,
                          job.centres + model.heaviest * job.centre_step, &worker.tile, arena)
        if job.source.has_holes:
            allocate_holes(&worker.holes, model, job.stride, arena)
    return 0
