# Log-densities of one tile.
#
# Arguments marked const are constants wherever these functions are inlined, so the compiler
# unrolls the loops over them and keeps each small array in registers.

cdef enum:
    BUNCH = 3 * REGISTERS // 16  # axis-aligned components in a register block
    PARTY = REGISTERS // 8 - 1  # and in one of a broad tile

cdef enum Scaling:  # of a feature's difference from an axis-aligned mean
    AT_THE_END  # all features at once
    AFTER
    UNSQUARED  # as AFTER, but the result is added as it is
    BEFORE
    RELATIVE  # as BEFORE, but the result is multiplied by the feature, and not by itself


cdef inline void triangular_block(
    const index size, const bint alone, const bint whiten, index start, const real* panel,
    const real* mean, const vec* x, index stride, vec* centred, vec* out,
) noexcept nogil:
    """Whiten features start to start + size of one strip; store them, or subtract their squares."""
    cdef vec y[PANEL][STRIP]
    cdef vec d[STRIP]
    cdef vec shift
    cdef index j, a, b
    # From the last feature back, so that each is first used where its own register starts.
    for j in range(size - 1, -1, -1):
        shift = splat(mean[start + j])
        for b in range(STRIP):
            d[b] = x[(start + j) * stride + b] - shift
            y[j][b] = unfused(d[b] * panel[j * size - triangle(j) + j])
        for a in range(size):
            for b in range(STRIP if a > j else 0):
                y[a][b] += d[b] * panel[j * size - triangle(j) + a]
        for b in range(0 if alone else STRIP):
            centred[(start + j) * STRIP + b] = d[b]
    panel += triangle(size)
    for j in range(start):
        for b in range(STRIP):
            d[b] = centred[j * STRIP + b]
        for a in range(size):
            for b in range(STRIP):
                y[a][b] += d[b] * panel[j * PANEL + a]
    for a in range(size):
        for b in range(STRIP):
            if whiten:
                out[(start + a) * stride + b] = y[a][b]
            else:
                out[b] -= y[a][b] * y[a][b]


cdef inline void triangular_strips(
    const index odd, const bint alone, const bint whiten, const Model* model, index k,
    Tile* tile, vec* out,
) noexcept nogil:
    cdef index t = 0, b, start, D = model.D, stride = tile.stride
    cdef index n = STRIP if tile.n_rows <= STRIP * LANES else tile.n_vectors
    cdef const real* mean = model.means + k * D
    cdef const real* factor = model.factors + k * model.step
    cdef const real* panel
    cdef const vec* x = tile.x
    cdef vec* centred = tile.centred
    cdef real offset = model.offsets[k]
    cdef vec score[STRIP]
    cdef const char* ahead = tile.ahead
    cdef index pace = D * STRIP * tile.pace
    while t < n:
        ahead = fetch(odd * STRIP * VEC_BYTES // 2 if alone else pace, ahead, pace)
        for b in range(STRIP):
            score[b] = splat(offset)
        triangular_block(odd, alone, whiten, 0, factor, mean, x + t, stride, centred,
                         out + t if whiten else score)
        if not whiten:
            for b in range(STRIP):
                out[t + b] = score[b]
        start, panel = odd, factor + triangle(odd)
        while not alone and start < D:
            triangular_block(PANEL, False, whiten, start, panel, mean, x + t, stride, centred,
                             out + t)
            panel += triangle(PANEL) + start * PANEL
            start += PANEL
        t += STRIP
    tile.ahead = ahead
    if n < tile.n_vectors:  # a strip of padding may hold any live row's values
        for t in range(D if whiten else 1):
            for b in range(STRIP):
                out[t * stride + STRIP + b] = out[t * stride + b]


cdef inline void triangular_of_size(const index odd, const Model* model, index k, Tile* tile,
                                    bint whiten) noexcept nogil:
    if whiten:
        triangular_strips(odd, False, True, model, k, tile, tile.whitened)
    elif odd == model.D:
        triangular_strips(odd, True, False, model, k, tile, tile.scores + k * tile.stride)
    else:
        triangular_strips(odd, False, False, model, k, tile, tile.scores + k * tile.stride)


cdef void triangular(const Model* model, index k, Tile* tile, bint whiten) noexcept nogil:
    cdef index odd = first_block(model.D, PANEL)
    fetch_quota(&tile.runs)
    if odd == 1:
        triangular_of_size(1, model, k, tile, whiten)
    elif odd == 2:
        triangular_of_size(2, model, k, tile, whiten)
    elif odd == 3:
        triangular_of_size(3, model, k, tile, whiten)
    elif odd == 4:
        triangular_of_size(4, model, k, tile, whiten)
    elif odd == 5:  # from here on, only with 32 registers
        triangular_of_size(PANEL - 3, model, k, tile, whiten)
    elif odd == 6:
        triangular_of_size(PANEL - 2, model, k, tile, whiten)
    elif odd == 7:
        triangular_of_size(PANEL - 1, model, k, tile, whiten)
    else:
        triangular_of_size(PANEL, model, k, tile, whiten)


cdef inline vec squared_gap(const Scaling scaling, vec x, vec mean, vec factor) noexcept nogil:
    cdef vec y
    if scaling == UNSQUARED:
        return (mean - x) * factor
    if scaling == RELATIVE:
        x = unfused(x)
    if scaling >= BEFORE:
        y = x * factor - mean
    else:
        y = (mean - x) * factor if scaling == AFTER else mean - x
    return y * (x if scaling == RELATIVE else y)


cdef inline real first_term(const Scaling scaling, const Model* model, index k) noexcept nogil:
    """Added last, an offset would be rounded the same way in every row, and bias the likelihood."""
    return 0 if scaling == AT_THE_END else model.offsets[k]


cdef inline const real* aligned_means(const Scaling scaling, const Model* model) noexcept nogil:
    if scaling >= BEFORE:
        return model.scaled_means
    return model.means if model.whitened_means == NULL else model.whitened_means


cdef inline void aligned_block(
    const index count, const index width, const Scaling scaling, const Model* model, index k,
    const vec* x, Tile* tile, vec* scores,
) noexcept nogil:
    """Score `width` vectors of rows for `count` components from k on."""
    cdef bint white = model.whitened_means != NULL
    cdef index j, a, b, D = model.D, step = model.step, stride = tile.stride
    cdef index pace = count * width * tile.pace
    cdef const char* ahead = tile.ahead
    cdef const real* means = aligned_means(scaling, model) + k * D
    cdef const real* factors = model.factors + k * step
    cdef vec sums[BUNCH][STEP]
    cdef real scale
    for a in range(count):
        for b in range(width):
            sums[a][b] = splat(first_term(scaling, model, k + a))
    tile.ahead += D * pace
    fetch_quota(&tile.runs)
    for j in range(D):
        fetch_run(ahead + j * pace, STEP * VEC_BYTES // 2 if count == 1 else 2 * VEC_BYTES)
        for a in range(count):
            for b in range(width):
                sums[a][b] -= squared_gap(
                    scaling, x[j * stride + b], splat(means[a * D + j]),
                    splat(1 if scaling == AT_THE_END else factors[a * step + j]))
    for a in range(count):
        scale = 1 if scaling != AT_THE_END or white else factors[a * step] * factors[a * step]
        for b in range(width):
            if scaling == AT_THE_END:
                sums[a][b] = model.offsets[k + a] + sums[a][b] * scale
            scores[(k + a) * stride + b] = sums[a][b]


cdef inline void aligned_in_columns(const Scaling scaling, const Model* model, index first,
                                    index stop, Tile* tile) noexcept nogil:
    cdef const vec* x = tile.x if model.whitened_means == NULL else tile.whitened
    cdef index t = 0, k
    while t < tile.n_vectors:
        k = first
        while k + BUNCH <= stop:
            aligned_block(BUNCH, STRIP, scaling, model, k, x + t, tile, tile.scores + t)
            k += BUNCH
        if BUNCH > 3 and k + BUNCH // 2 <= stop and t % STEP == 0:
            aligned_block(BUNCH // 2, STEP, scaling, model, k, x + t, tile, tile.scores + t)
            k += BUNCH // 2
        while k < stop and t % STEP == 0:
            aligned_block(1, STEP, scaling, model, k, x + t, tile, tile.scores + t)
            k += 1
        t += STRIP


cdef inline void broad_block(const index count, const Scaling scaling, const Model* model, index k,
                             const real** rows, vec last, Tile* tile, vec* out) noexcept nogil:
    """Score ROWS rows where they lie, lane by lane. `last` masks what the last vector repeats."""
    cdef index a, p, j = 0, D = model.D, end = D - LANES
    cdef index pace = count * ROWS * tile.pace
    cdef const char* ahead = tile.ahead
    cdef const real* means = aligned_means(scaling, model) + k * D
    cdef const real* factors = model.factors + k * model.step
    cdef vec sums[PARTY][ROWS]
    cdef vec centre[PARTY]
    cdef vec factor[PARTY]
    cdef vec x
    for a in range(count):
        factor[a] = last if scaling == AT_THE_END else last * load(factors + a * model.step + end)
        centre[a] = load(means + a * D + end) * (last if scaling >= BEFORE else splat(1))
    for p in range(ROWS):
        x = load(rows[p] + end)
        for a in range(count):
            sums[a][p] = splat(first_term(scaling, model, k + a) / LANES) - squared_gap(
                AFTER if scaling == AT_THE_END else scaling, x, centre[a], factor[a])
    ahead = fetch(ROWS * VEC_BYTES // 2, ahead, pace)
    while j < end:
        ahead = fetch(ROWS * VEC_BYTES // 2, ahead, pace)
        for a in range(count):
            centre[a] = load(means + a * D + j)
            if scaling != AT_THE_END:
                factor[a] = load(factors + a * model.step + j)
        for p in range(ROWS):
            x = load(rows[p] + j)
            if count > 1:
                x = unfused(x)
            for a in range(count):
                sums[a][p] -= squared_gap(scaling, x, centre[a], factor[a])
        j += LANES
    tile.ahead = ahead
    for a in range(count):
        for p in range(ROWS):
            out[a * DEPTH * LANES + p] = sums[a][p]


cdef inline void score_party(const index count, const Scaling scaling, const Model* model, index k,
                             index t, const real** rows, vec last, Tile* tile) noexcept nogil:
    """Score DEPTH vectors of rows from t on, for `count` components from k on."""
    cdef vec sums[PARTY * DEPTH * LANES]
    cdef vec score
    cdef real factor
    cdef index a, p
    fetch_quota(&tile.runs)
    for p in range(DEPTH * LANES // ROWS):
        broad_block(count, scaling, model, k, rows + p * ROWS, last, tile, sums + p * ROWS)
    for a in range(count):
        for p in range(DEPTH):
            score = lane_sums(sums + (a * DEPTH + p) * LANES)
            if scaling == AT_THE_END:
                factor = model.factors[(k + a) * model.step]
                score = model.offsets[k + a] + score * (factor * factor)
            tile.scores[(k + a) * tile.stride + t + p] = score


cdef inline void aligned_in_rows(const Scaling scaling, const Model* model, index first,
                                 index stop, Tile* tile) noexcept nogil:
    cdef real last[LANES]
    cdef const real* rows[DEPTH * LANES]
    cdef index k, t, count
    for t in range(LANES):
        last[t] = t >= LANES - first_block(model.D, LANES)
    find_rows(tile, model.D)
    for t in range(live_vectors(tile) // DEPTH):
        for k in range(DEPTH * LANES):
            rows[k] = row_of(tile, t * DEPTH * LANES + k)
        k = first
        while k < stop:
            count = even_block(stop - k, PARTY)
            if count == 1 or PARTY == 1:
                score_party(1, scaling, model, k, t * DEPTH, rows, load(last), tile)
            elif count == 2:
                score_party(2, scaling, model, k, t * DEPTH, rows, load(last), tile)
            else:
                score_party(PARTY, scaling, model, k, t * DEPTH, rows, load(last), tile)
            k += count
    for k in range(first, stop):  # padding may stand for any live row
        for t in range(live_vectors(tile), tile.n_vectors):
            tile.scores[k * tile.stride + t] = tile.scores[k * tile.stride]


cdef inline void aligned(const Scaling scaling, const Model* model, index first, index stop,
                         Tile* tile) noexcept nogil:
    if tile.broad:
        aligned_in_rows(scaling, model, first, stop, tile)
    else:
        aligned_in_columns(scaling, model, first, stop, tile)


cdef bint suits_broad(const Source* source, const Model* model) noexcept nogil:
    """Whether transposing a tile would cost more than adding across each score's lanes."""
    cdef index D = model.D
    # Broad blocks also hold fewer components, which costs a little for each feature.
    cdef double adding = LANES * log2(LANES) / 4 + round_up(D, LANES) - D + 0.04 * D
    return (model.metric != TRIANGULAR and not source.has_holes and LANES > 1 and 2 * D > 3 * LANES
            and (model.K - model.relative) * adding <= D * REGISTERS // 16)


cdef void prepare_to_score(Tile* tile, const Source* source, const Model* model) noexcept nogil:
    """For a pass without moments, whose scores have all of the next tile to fetch."""
    tile.broad, tile.pace = suits_broad(source, model), 2 * tile.pace


cdef void score_components(const Model* model, index first, index stop, Tile* tile) noexcept nogil:
    """Write the scores of components first to stop."""
    cdef bint white = model.whitened_means != NULL
    cdef index k
    if white:
        triangular(model, model.heaviest, tile, True)
    if model.relative:
        aligned(RELATIVE, model, first, stop - 1, tile)
        for k in range(tile.n_vectors):
            tile.scores[(stop - 1) * tile.stride + k] = splat(model.offsets[stop - 1])
    elif model.metric == LINEAR:
        aligned(UNSQUARED, model, first, stop, tile)
    elif white or model.metric == ISOTROPIC:
        aligned(AT_THE_END, model, first, stop, tile)
    elif model.scaled_means != NULL:
        aligned(BEFORE, model, first, stop, tile)
    elif model.metric == AXIS_ALIGNED:
        aligned(AFTER, model, first, stop, tile)
    else:
        for k in range(first, stop):
            triangular(model, k, tile, False)
