# Missing values.
#
# With its holes filled by their conditional means, a row has the Mahalanobis distance of its
# observed part. So the tile is filled for one component at a time and goes through the usual
# densities and moments. The score then needs the determinant, and the scatter the inverse, of
# the missing block of the precision. Those blocks are factored with components in the lanes.

from libc.string cimport memcmp

cdef enum:
    LONG_RUN = 16  # rows with the same holes that repay a tile of their own

cdef struct Precisions:
    # In bits, for ceil(K / LANES) groups of components; the last repeats to fill its group.
    index n_groups
    vec* means  # groups x D
    vec* matrices  # groups x D x D, or NULL if the metric is not triangular
    real* variances  # K x D, for the other metrics
    real* corrections  # K x D: what a missing feature adds to the score, for the other metrics

cdef struct Pattern:
    index size
    index* features

cdef struct Holes:
    index n_columns
    index* columns  # those with a hole in this tile
    vec* raw  # those columns as they were read, n_columns x stride
    bint uniform  # every row has the same holes
    index n_missing
    index* missing  # of the row in hand, followed by its observed features
    vec* block  # L D L' of the missing block: L below the diagonal, 1 / D on it
    vec* solution
    vec* gaps
    # Uniform tiles keep regression coefficients, and others each cell's conditional mean.
    vec* fills  # groups x (coefficients or cells)
    index n_fills
    Pattern regressed  # whose coefficients those are
    vec* kept  # each component's filled columns of a uniform tile; or its shifts, like `fills`
    index* cells  # positions in the tile
    index* row_starts  # of each row's cells
    index* cell_features
    vec* corrections  # groups x rows
    real* shares  # one a component
    Pattern run  # of the latest rows, whose conditional covariance is yet to be added
    vec* run_shares
    # groups x D x D: the sum of weighted conditional covariances; or K x D: each feature's holes
    vec* covariances
    vec* shift_sums  # groups x D, for holes that are filled once


cdef inline vec hole_correction(vec pivot) noexcept nogil:
    """log2 of the normalising constant that a missing feature no longer needs."""
    return (<real>(LOG2_TWO_PI - log2(2 * LN2)) - vlog2(pivot)) * <real>0.5


cdef int pack_precisions(Precisions* out, const Model* model, Arena arena) except -1 nogil:
    cdef index k, i, j, c, group, D = model.D
    cdef const double* factor
    cdef vec* factors
    cdef vec total
    cdef double scale
    out.n_groups, out.matrices = ceil_div(model.K, LANES), NULL
    if model.metric != TRIANGULAR:
        out.variances = <real*>arena.take(model.K * D, sizeof(real))
        out.corrections = <real*>arena.take(model.K * D, sizeof(real))
        for k in range(model.K):
            for j in range(D):
                scale = <real>(diagonal_factor(model, k, j) * TO_BITS) / TO_BITS
                out.variances[k * D + j] = <real>(1 / (scale * scale))
                out.corrections[k * D + j] = <real>(0.5 * LOG2_TWO_PI - log2(scale))
        return 0
    out.means = <vec*>arena.take(out.n_groups * D, sizeof(vec))
    out.matrices = <vec*>arena.take(out.n_groups * D * D, sizeof(vec))
    factors = <vec*>arena.take(D * D, sizeof(vec))
    for group in range(out.n_groups):
        for c in range(LANES):
            k = min(group * LANES + c, model.K - 1)
            factor = model.given_factors + k * model.given_step
            for j in range(D):
                (<real*>(out.means + group * D + j))[c] = model.means[k * D + j]
            for j in range(D * D):
                (<real*>(factors + j))[c] = <real>(factor[j] * TO_BITS)
        for i in range(D):
            for j in range(i + 1):
                total = splat(0)
                for c in range(i, D):
                    total += factors[i * D + c] * factors[j * D + c]
                out.matrices[(group * D + i) * D + j] = total
                out.matrices[(group * D + j) * D + i] = total
    return 0


cdef int allocate_holes(Holes* holes, const Model* model, index stride,
                        Arena arena) except -1 nogil:
    cdef index D = model.D, n_groups = ceil_div(model.K, LANES), n_rows = stride * LANES
    holes.columns = <index*>arena.take(D, sizeof(index))
    holes.raw = <vec*>arena.take(D * stride, sizeof(vec))
    holes.shares = <real*>arena.zeros(n_groups, sizeof(vec))
    if model.metric != TRIANGULAR:
        holes.covariances = <vec*>arena.zeros(model.K * D, sizeof(vec))
        return 0
    holes.missing = <index*>arena.take(D, sizeof(index))
    holes.block = <vec*>arena.take(D * D, sizeof(vec))
    holes.solution = <vec*>arena.take(D, sizeof(vec))
    holes.gaps = <vec*>arena.take(D, sizeof(vec))
    holes.fills = <vec*>arena.take(n_groups * D * max(D, n_rows), sizeof(vec))
    holes.regressed = Pattern(0, <index*>arena.take(D, sizeof(index)))
    holes.run = Pattern(0, <index*>arena.take(D, sizeof(index)))
    holes.run_shares = <vec*>arena.zeros(n_groups, sizeof(vec))
    holes.kept = <vec*>arena.take(n_groups * D * max(D, n_rows), sizeof(vec))
    holes.cells = <index*>arena.take(D * n_rows, sizeof(index))
    holes.cell_features = <index*>arena.take(D * n_rows, sizeof(index))
    holes.row_starts = <index*>arena.take(n_rows + 1, sizeof(index))
    holes.corrections = <vec*>arena.take(n_groups * n_rows, sizeof(vec))
    holes.covariances = <vec*>arena.zeros(n_groups * D * D, sizeof(vec))
    holes.shift_sums = <vec*>arena.zeros(n_groups * D, sizeof(vec))
    return 0


cdef inline vec lane_products(const vec* left, const vec* right, index n) noexcept nogil:
    """In each lane, the sum of products over a tile's n vectors."""
    cdef vec totals[STRIP]
    cdef index t, b
    for b in range(STRIP):
        totals[b] = splat(0)
    for t in range(n // STRIP):
        for b in range(STRIP):
            totals[b] += left[t * STRIP + b] * right[t * STRIP + b]
    return totals[0] + totals[1] + totals[2]


cdef index count_alike(const uint16_t* order, index n) noexcept nogil:
    """Of n rows, how many make a long run of one pattern of holes, or come before the first such.

    A pattern's rows ascend, so a descent marks the next. A change without one only costs time.
    """
    cdef index p, first = 0
    cdef uint16_t descents = 0
    for p in range(1, n):
        descents |= order[p] < order[p - 1]
    for p in range(1, n if descents else 0):
        if order[p] < order[p - 1]:
            if p - first >= LONG_RUN:
                return p
            first = p
        elif first and p - first >= LONG_RUN:
            return first
    return n


cdef inline index end_of_tile(const Source* source, const Model* model, index start,
                              index stop) noexcept nogil:
    """Matrices are much quicker on a tile with one pattern, so one may stop short."""
    if source.order == NULL or model.metric != TRIANGULAR:
        return stop
    return start + count_alike(source.order + start, stop - start)


cdef bint find_holes(Holes* holes, index D, const Tile* tile) noexcept nogil:
    cdef index j, t, n = tile.n_vectors
    cdef const vec* x
    cdef vec found
    cdef double count
    holes.n_columns, holes.uniform = 0, True
    for j in range(D):
        x = tile.x + j * tile.stride
        if all_finite(lane_products(x, x, n)):
            continue
        found = splat(0)
        for t in range(n):
            found += if_nan(x[t], splat(1), splat(0))
        count = sum_lanes(found)
        if count > 0:
            holes.uniform &= count == n * LANES
            memcpy(holes.raw + holes.n_columns * tile.stride, x, n * sizeof(vec))
            holes.columns[holes.n_columns] = j
            holes.n_columns += 1
    return holes.n_columns > 0


cdef void select_pattern(Holes* holes, const index* features, index n, index D) noexcept nogil:
    """List these n ascending features as missing, and then the others."""
    cdef index j, n_found = 0
    for j in range(D):
        if n_found < n and features[n_found] == j:
            holes.missing[n_found] = j
            n_found += 1
        else:
            holes.missing[n + j - n_found] = j
    holes.n_missing = n


cdef inline bint is_in_hand(const Holes* holes, const Pattern* pattern) noexcept nogil:
    return pattern.size == holes.n_missing and memcmp(
        pattern.features, holes.missing, pattern.size * sizeof(index)) == 0


cdef inline void remember(const Holes* holes, Pattern* pattern) noexcept nogil:
    pattern.size = holes.n_missing
    memcpy(pattern.features, holes.missing, pattern.size * sizeof(index))


cdef vec factor_block(Holes* holes, const index* missing, index m, const vec* precision,
                      index D) noexcept nogil:
    """Factor the missing block, and return what that adds to the score."""
    cdef index i, j, c
    cdef vec* block = holes.block
    cdef vec* scaled = holes.solution
    cdef vec correction = splat(0), diagonal, pivot, value
    for i in range(m):
        diagonal = precision[missing[i] * (D + 1)]
        pivot = diagonal
        for j in range(i):
            value = precision[missing[i] * D + missing[j]]
            for c in range(j):
                value -= scaled[c] * block[j * m + c]
            scaled[j] = value
            block[i * m + j] = value * block[j * m + j]
            pivot -= value * block[i * m + j]
        pivot = vmax(pivot, diagonal * <real>EPSILON)
        block[i * m + i] = splat(1) / pivot
        correction += hole_correction(pivot)
    return correction


cdef void solve_block(Holes* holes, index m) noexcept nogil:
    """Multiply `solution` by the inverse of the missing block."""
    cdef index i, j
    cdef const vec* block = holes.block
    cdef vec* x = holes.solution
    cdef vec value
    for i in range(1, m):
        value = x[i]
        for j in range(i):
            value -= block[i * m + j] * x[j]
        x[i] = value
    for i in range(m - 1, -1, -1):
        value = x[i] * block[i * m + i]
        for j in range(i + 1, m):
            value -= block[j * m + i] * x[j]
        x[i] = value


cdef void regress_uniform(Holes* holes, const Precisions* precisions, index D) noexcept nogil:
    cdef index group, i, j, m = holes.n_columns
    cdef const vec* precision
    select_pattern(holes, holes.columns, m, D)
    holes.n_fills = m * D
    if is_in_hand(holes, &holes.regressed):
        return
    remember(holes, &holes.regressed)
    for group in range(precisions.n_groups):
        precision = precisions.matrices + group * D * D
        holes.corrections[group] = factor_block(holes, holes.missing, m, precision, D)
        for j in range(m, D):
            for i in range(m):
                holes.solution[i] = precision[holes.missing[i] * D + holes.missing[j]]
            solve_block(holes, m)
            for i in range(m):
                holes.fills[group * holes.n_fills + i * D + j] = holes.solution[i]


cdef void list_cells(Holes* holes, const Tile* tile) noexcept nogil:
    cdef index p, c, j, n = 0, n_rows = tile.n_vectors * LANES
    for p in range(n_rows):
        holes.row_starts[p] = n
        for c in range(holes.n_columns):
            j = holes.columns[c]
            holes.cells[n], holes.cell_features[n] = j * tile.stride * LANES + p, j
            n += isnan(column(tile, j)[p]) != 0
    holes.row_starts[n_rows] = holes.n_fills = n


cdef inline bint select_row(Holes* holes, index p, index D) noexcept nogil:
    cdef index first = holes.row_starts[p], count = holes.row_starts[p + 1] - first
    if count:
        select_pattern(holes, holes.cell_features + first, count, D)
    return count > 0


cdef void regress_each_row(Holes* holes, const Precisions* precisions, index D,
                           const Tile* tile) noexcept nogil:
    cdef index p, group, i, j, m, n_rows = tile.n_vectors * LANES
    cdef const index* features = holes.missing
    cdef const vec* precision
    cdef const vec* mean
    cdef vec* fills
    cdef vec total
    holes.regressed.size = 0
    list_cells(holes, tile)
    memset(holes.corrections, 0, precisions.n_groups * n_rows * sizeof(vec))
    for p in range(n_rows):
        if not select_row(holes, p, D):
            continue
        m = holes.n_missing
        for group in range(precisions.n_groups):
            precision, mean = precisions.matrices + group * D * D, precisions.means + group * D
            holes.corrections[group * n_rows + p] = factor_block(holes, features, m, precision, D)
            for j in range(m, D):
                holes.gaps[j] = column(tile, features[j])[p] - mean[features[j]]
            for i in range(m):
                total = splat(0)
                for j in range(m, D):
                    total += precision[features[i] * D + features[j]] * holes.gaps[j]
                holes.solution[i] = total
            solve_block(holes, m)
            fills = holes.fills + group * holes.n_fills + holes.row_starts[p]
            for i in range(m):
                fills[i] = mean[features[i]] - holes.solution[i]


cdef void regress(Holes* holes, const Precisions* precisions, const Model* model,
                  const Tile* tile) noexcept nogil:
    if model.metric == TRIANGULAR and holes.uniform:
        regress_uniform(holes, precisions, model.D)
    elif model.metric == TRIANGULAR:
        regress_each_row(holes, precisions, model.D, tile)


cdef void fill_holes(const Holes* holes, const Model* model, index k, Tile* tile) noexcept nogil:
    """Put component k's conditional means into the tile's holes."""
    cdef index c, j, t, b, D = model.D, stride = tile.stride, n = tile.n_vectors
    cdef const real* mean = model.means + k * D
    cdef const real* fills
    cdef const vec* raw
    cdef vec* x = tile.x
    cdef vec pull[STEP]
    if model.metric != TRIANGULAR:
        for c in range(holes.n_columns):
            j, raw = holes.columns[c], holes.raw + c * stride
            for t in range(n):
                x[j * stride + t] = if_nan(raw[t], splat(mean[j]), raw[t])
        return
    fills = <const real*>(holes.fills + k // LANES * holes.n_fills) + k % LANES
    if not holes.uniform:
        for c in range(holes.n_fills):
            (<real*>x)[holes.cells[c]] = fills[c * LANES]
        return
    for c in range(holes.n_missing):
        t = 0
        while t < n:
            for b in range(STEP):
                pull[b] = splat(0)
            for j in range(holes.n_missing, D):
                for b in range(STEP):
                    pull[b] += ((x[holes.missing[j] * stride + t + b] - mean[holes.missing[j]])
                                * fills[(c * D + j) * LANES])
            for b in range(STEP):
                pull[b] = mean[holes.missing[c]] - pull[b]
                x[holes.missing[c] * stride + t + b] = pull[b]
                holes.kept[(k * holes.n_missing + c) * stride + t + b] = pull[b]
            t += STEP


cdef void fill_holes_again(const Holes* holes, const Model* model, index k,
                           Tile* tile) noexcept nogil:
    cdef index c, p, j, stride = tile.stride
    if model.metric == TRIANGULAR and holes.uniform:
        for c in range(holes.n_missing):
            memcpy(column(tile, holes.missing[c]), holes.kept + (k * holes.n_missing + c) * stride,
                   tile.n_vectors * sizeof(vec))
    else:
        fill_holes(holes, model, k, tile)
    for c in range(0 if tile.rows == NULL else holes.n_columns):
        j = holes.columns[c]
        for p in range(tile.n_vectors * LANES):
            (<real*>(<char*>tile.copy + p * tile.row_stride))[j] = column(tile, j)[p]


cdef void correct_scores(const Holes* holes, const Precisions* precisions, index D, index k,
                         Tile* tile) noexcept nogil:
    cdef index c, t, n = tile.n_vectors
    cdef vec* scores = tile.scores + k * tile.stride
    cdef const vec* corrections
    cdef vec correction
    if precisions.matrices == NULL and holes.uniform:
        correction = splat(0)
        for c in range(holes.n_columns):
            correction += splat(precisions.corrections[k * D + holes.columns[c]])
        for t in range(n):
            scores[t] += correction
    elif precisions.matrices == NULL:
        for c in range(holes.n_columns):
            correction = splat(precisions.corrections[k * D + holes.columns[c]])
            for t in range(n):
                scores[t] += if_nan(holes.raw[c * tile.stride + t], correction, splat(0))
    elif holes.uniform:
        correction = splat((<const real*>holes.corrections)[k])
        for t in range(n):
            scores[t] += correction
    else:
        corrections = holes.corrections + k // LANES * n * LANES
        for t in range(n):
            scores[t] += gather(<const char*>(<const real*>(corrections + t * LANES) + k % LANES),
                                sizeof(vec))


cdef void score_filled_in_turn(const Model* model, const Precisions* precisions, Holes* holes,
                               Tile* tile, bint bare) noexcept nogil:
    cdef index k
    regress(holes, precisions, model, tile)
    for k in range(model.K):
        fill_holes(holes, model, k, tile)
        score_components(model, k, k + 1, tile)
        if not bare:
            correct_scores(holes, precisions, model.D, k, tile)


cdef void drop_empty_rows(const Holes* holes, index D, Tile* tile) noexcept nogil:
    """Take the weight from rows with nothing observed."""
    cdef index c, t
    cdef vec weight
    if holes.n_columns < D:
        return
    tile.weighted = True
    for t in range(tile.n_vectors):
        weight = splat(0)
        for c in range(D):
            weight = if_nan(holes.raw[c * tile.stride + t], weight, tile.weight[t])
        tile.weight[t] = weight
