# evaluate: one pass over the rows that writes one kind of output for each.

cpdef enum Output:
    LOG_DENSITY  # N
    LABEL  # N
    RESPONSIBILITIES  # N x K
    SCORES  # N x K: log of weight times density
    DISTANCES  # N x K: Mahalanobis
    CERTAINTY  # N: log of the highest responsibility
    NEAREST  # N: squared Mahalanobis distance to the nearest component
    IMPUTED  # N x D: conditional means, written where the input has holes

cpdef enum Finding:
    CLEAN
    HOLES  # NaN in a table said to have none; the output is incomplete
    INFINITE  # the output is incomplete

cdef struct Scorer:
    Tile tile
    Holes holes
    real* shrinkage  # one a row
    bint shrunk
    Finding finding

cdef struct Scoring:
    const Source* source
    const Model* model
    Filling filling
    Blocks blocks
    Output output
    bint bare
    Scorer* scorers
    void* out


cdef inline bint is_by_component(Output output) noexcept nogil:
    return output in (RESPONSIBILITIES, SCORES, DISTANCES)


cdef bint tops_are_finite(const Tile* tile) noexcept nogil:
    cdef vec probe = splat(0)
    cdef index t
    for t in range(tile.n_vectors):
        probe += tile.top[t] - tile.top[t]
    return all_finite(probe)


cdef Finding inspect_tile(const Source* source, const Tile* tile) noexcept nogil:
    cdef Finding finding = CLEAN
    cdef index j, p
    for j in range(source.n_features):
        for p in range(tile.n_rows):
            if isinf(column(tile, j)[p]):
                return INFINITE
            if isnan(column(tile, j)[p]) and not source.has_holes:
                finding = HOLES
    return finding


cdef void shrink_far_rows(const Model* model, Scorer* scorer) noexcept nogil:
    """Draw rows that overflow every score towards the heaviest mean: the direction decides."""
    cdef Tile* tile = &scorer.tile
    cdef const real* origin = model.means + model.heaviest * model.D
    cdef real* x
    cdef index p, j
    for p in range(tile.n_vectors * LANES):
        if not scorer.shrunk:
            scorer.shrinkage[p] = 1
        if not isfinite((<real*>tile.top)[p]):
            scorer.shrinkage[p] *= <real>2.0 ** -32
        if scorer.shrinkage[p] < 1:
            for j in range(model.D):
                x = column(tile, j) + p
                x[0] = origin[j] + (x[0] - origin[j]) * scorer.shrinkage[p]
    scorer.shrunk = True


cdef void write_by_row(const Scoring* job, const Scorer* scorer, vec* values,
                       real if_far, index start) noexcept nogil:
    cdef index p, n = scorer.tile.n_rows
    cdef const uint16_t* order = job.source.order
    cdef real* out = <real*>job.out
    for p in range(n if scorer.shrunk and not isnan(if_far) else 0):
        if scorer.shrinkage[p] < 1:
            (<real*>values)[p] = if_far
    for p in range(n):
        out[row_number(order, start, p)] = (<real*>values)[p]


cdef void write_by_component(const Scoring* job, Tile* tile, index start) noexcept nogil:
    cdef index k, t, p, square, K = job.model.K, step = tile.stride * LANES
    cdef const uint16_t* order = job.source.order
    cdef index n_squared = tile.n_rows // LANES if K >= LANES and order == NULL else 0  # vectors
    cdef real base = <real>job.model.base, ln2 = <real>LN2
    cdef real* out = <real*>job.out
    cdef const real* values = <real*>tile.scores
    cdef vec* scores
    for k in range(K):
        scores = tile.scores + k * tile.stride
        for t in range(tile.n_vectors):
            if job.output == RESPONSIBILITIES:
                scores[t] = scores[t] * tile.scale[t]
            elif job.output == SCORES:
                scores[t] = (vmax(scores[t], splat(-INFINITY)) + base) * ln2
            else:
                scores[t] = vsqrt((splat(0) - vmax(scores[t], splat(-INFINITY))) * (ln2 + ln2))
    for t in range(n_squared):
        for square in range(ceil_div(K, LANES)):
            k = min(square * LANES, K - LANES)
            transpose(tile.scores + k * tile.stride + t, step * sizeof(real),
                      out + (start + t * LANES) * K + k, K * sizeof(real))
    for k in range(K):
        if order == NULL:
            for p in range(n_squared * LANES, tile.n_rows):
                out[(start + p) * K + k] = values[k * step + p]
        else:
            for p in range(tile.n_rows):
                out[row_number(order, start, p) * K + k] = values[k * step + p]


cdef void write_imputed(const Scoring* job, Scorer* scorer, index start) noexcept nogil:
    cdef Tile* tile = &scorer.tile
    cdef Holes* holes = &scorer.holes
    cdef index k, c, t, p, D = job.model.D, stride = tile.stride
    cdef vec* means = tile.whitened
    cdef real* out = <real*>job.out
    memset(means, 0, holes.n_columns * stride * sizeof(vec))
    for k in range(job.model.K):
        fill_holes_again(holes, job.model, k, tile)
        for c in range(holes.n_columns):
            for t in range(tile.n_vectors):
                means[c * stride + t] += (tile.scores[k * stride + t] * tile.scale[t]
                                          * tile.x[holes.columns[c] * stride + t])
    for c in range(holes.n_columns):
        for p in range(tile.n_rows):
            if isnan((<real*>(holes.raw + c * stride))[p]):
                out[row_number(job.source.order, start, p) * D + holes.columns[c]] = (
                    <real*>(means + c * stride))[p]


cdef void write_tile(const Scoring* job, Scorer* scorer, index start,
                     bint has_holes) noexcept nogil:
    cdef Tile* tile = &scorer.tile
    cdef Output output = job.output
    cdef real base = <real>job.model.base, ln2 = <real>LN2
    cdef const uint16_t* order = job.source.order
    cdef index t, p
    if output in (LOG_DENSITY, RESPONSIBILITIES, CERTAINTY, IMPUTED):
        exponentiate(job.model.K, tile, SCORING_FLOOR)
    if output == LOG_DENSITY:
        for t in range(tile.n_vectors):
            tile.top[t] = (tile.top[t] + vlog2(tile.total[t]) + base) * ln2
        write_by_row(job, scorer, tile.top, -INFINITY, start)
    elif output == CERTAINTY:
        for t in range(tile.n_vectors):
            tile.top[t] = vlog2(tile.total[t]) * -ln2
        write_by_row(job, scorer, tile.top, NAN, start)
    elif output == NEAREST:
        for t in range(tile.n_vectors):
            tile.top[t] = tile.top[t] * -(ln2 + ln2)
        write_by_row(job, scorer, tile.top, INFINITY, start)
    elif output == LABEL:
        for p in range(tile.n_rows):
            (<index*>job.out)[row_number(order, start, p)] = <int>(<real*>tile.label)[p]
    elif output != IMPUTED:
        write_by_component(job, tile, start)
    elif has_holes:
        write_imputed(job, scorer, start)


cdef void evaluate_block(void* address, index block, int thread) noexcept nogil:
    cdef const Scoring* job = <Scoring*>address
    cdef Scorer* scorer = job.scorers + thread
    cdef Tile* tile = &scorer.tile
    cdef index attempt, end, start = block * job.blocks.size
    cdef index stop = min(start + job.blocks.size, job.source.n_rows)
    cdef bint has_holes = False, broad = tile.broad
    while start < stop and scorer.finding == CLEAN:
        end = end_of_tile(job.source, job.model, start, min(stop, start + tile.stride * LANES))
        load_tile(job.source, start, end, tile)
        scorer.shrunk = False
        # Bad input shows in the scores, so good input is never searched for it.
        for attempt in range(40):
            has_holes = score_tile(job.model, &job.filling, &scorer.holes, tile, job.bare)
            find_top(job.model.K, tile, job.output == LABEL)
            if job.model.metric == LINEAR:
                mark_overflows(job.model, tile)
            if tops_are_finite(tile):
                break
            tile.broad = False
            load_tile(job.source, start, end, tile)
            if attempt == 0:
                scorer.finding = inspect_tile(job.source, tile)
            if scorer.finding != CLEAN:
                return
            if job.output in (SCORES, DISTANCES):
                break
            shrink_far_rows(job.model, scorer)
        write_tile(job, scorer, start, has_holes)
        start, tile.broad = start + tile.n_rows, broad


def evaluate(Table table not None, components, Output output, out, int threads):
    """Write the output for every row into `out`, and return a `Finding` about the input."""
    cdef Arena arena = Arena.__new__(Arena)
    cdef const Source* source = &table.source
    cdef Model model
    cdef Scoring job
    cdef int thread, finding = CLEAN
    if source.weights != NULL:
        raise ValueError("Rows are evaluated without weights.")
    job.source, job.model, job.output = source, &model, output
    job.bare = output in (DISTANCES, NEAREST)
    cdef Point at = point_for(source, components)
    extra = None if job.bare else components.offsets
    outline_point(&model, &at, NULL if extra is None else doubles(extra, at.K), job.bare, arena)
    cdef bint tied = at.matrices and at.n_factors == 1 and at.D > 2 and not source.has_holes
    if not (tied and output in (LABEL, RESPONSIBILITIES, CERTAINTY)
            and score_linearly(&model, &at, arena)):
        pack_factors(&model, job.bare, arena)
    plan_filling(&job.filling, source, &model, not job.bare and output != IMPUTED, POOLED, arena)
    cdef index width = model.K if is_by_component(output) else model.D if output == IMPUTED else 1
    if output == LABEL:
        job.out = indices(out, source.n_rows)
    else:
        job.out = elements(out, np.NPY_FLOAT if REAL_BYTES == 4 else np.NPY_DOUBLE,
                           source.n_rows * width)

    cdef index stride = tile_vectors(source, &model, MEANS)
    job.blocks = cut_blocks(source.n_rows, stride * LANES, scoring_cost(&model), threads)
    job.scorers = <Scorer*>arena.zeros(job.blocks.threads, sizeof(Scorer))
    for thread in range(job.blocks.threads):
        allocate_tile(&job.scorers[thread].tile, stride, model.D, model.K, arena)
        prepare_to_score(&job.scorers[thread].tile, source, &model)
        job.scorers[thread].shrinkage = <real*>arena.take(stride, sizeof(vec))
        if source.has_holes:
            allocate_holes(&job.scorers[thread].holes, &model, stride, arena)
    run_blocks(evaluate_block, &job, &job.blocks)
    for thread in range(job.blocks.threads):
        finding = max(finding, <int>job.scorers[thread].finding)
    return finding
