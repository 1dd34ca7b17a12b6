# Filling a tile: consecutive rows of the lanes' own type by vectors, and any others by gathering.

cdef enum:
    MANY_COLUMNS = 160  # of which a tile, fetched during the last, is no longer all at hand


cdef void read_columns_as_rows(const Source* source, const char* first, Tile* tile) noexcept nogil:
    cdef index j, p, t, outer, inner, D = source.n_features, n = tile.n_vectors
    cdef index across = source.column_stride, width = ceil_div(D, LANES), step = width * VEC_BYTES
    # Otherwise the columns would evict one another from the cache.
    cdef bint by_rows = across % 1024 != 0 and D < MANY_COLUMNS
    cdef char* out = <char*>tile.copy
    for p in range(n * LANES if D % LANES else 0):  # left unset, padding may hold slow denormals
        (<vec*>(out + (p + 1) * step))[-1] = splat(0)
    for outer in range(n if by_rows else width):
        for inner in range(width if by_rows else n):
            t = outer if by_rows else inner
            j = min((inner if by_rows else outer) * LANES, D - LANES)
            for p in range(LANES if D >= MANY_COLUMNS else 0):
                prefetch(first + (j + p + 2 * LEAD) * across + t * VEC_BYTES + 63)
            transpose(first + j * across + t * VEC_BYTES, across,
                      out + t * LANES * step + j * sizeof(real), step)
    tile.rows, tile.row_stride = out, step


cdef void read_consecutive(const Source* source, index start, Tile* tile) noexcept nogil:
    cdef index j, t, square, D = source.n_features, n = tile.n_vectors, stride = tile.stride
    cdef index n_gathered, down = source.row_stride, across = source.column_stride
    cdef const char* first = source.data + start * down
    cdef vec* x = tile.x
    if down == sizeof(real) and tile.broad:
        read_columns_as_rows(source, first, tile)
    elif down == sizeof(real):
        for j in range(D):
            if D >= MANY_COLUMNS:
                fetch_run(first + (j + 2 * LEAD) * across + 63, n * VEC_BYTES)
            for t in range(n):
                x[j * stride + t] = (<const vec*>(first + j * across))[t]
    elif down == 2 * sizeof(real) and across == sizeof(real) and D == 2:
        read_packed(2, <const real*>first, tile)
    elif down == 3 * sizeof(real) and across == sizeof(real) and D == 3:
        read_packed(3, <const real*>first, tile)
    elif down == 4 * sizeof(real) and across == sizeof(real) and D == 4 and D < LANES:
        read_packed(4, <const real*>first, tile)
    elif across == sizeof(real) and (D >= LANES or can_overreach(source)
                                     and start + n * LANES + 3 <= source.n_rows):
        if down >= D * across and start + n * LANES < source.n_rows - 2 and not source.has_holes:
            tile.rows, tile.row_stride = first, down
            if tile.broad:
                return
        # The last square overlaps the one before or, in a short row, reaches into the next rows.
        n_gathered = D % LANES if D > LANES and D % LANES <= LANES // 4 else 0
        for t in range(n):
            fetch_run(first + (t * LANES * down + 4096), D * VEC_BYTES)
            for square in range(ceil_div(D - n_gathered, LANES)):
                j = max(0, min(square * LANES, D - LANES))
                transpose(first + t * LANES * down + j * across, down, x + j * stride + t,
                          stride * VEC_BYTES)
            for j in range(D - n_gathered, D):
                x[j * stride + t] = gather(first + t * LANES * down + j * across, down)
    else:
        for t in range(n):
            for j in range(D):
                x[j * stride + t] = gather(first + t * LANES * down + j * across, down)


cdef void plan_fetching(const Source* source, index start, Tile* tile) noexcept nogil:
    """Of the tile that begins at row `start`."""
    cdef index n = tile.n_vectors * LANES, D = source.n_features, size = source.item_bytes
    cdef index down = source.row_stride, across = source.column_stride
    cdef const char* first = source.data + start * down
    tile.ahead, tile.runs.quota = <const char*>tile.copy, 0
    if down == size and D > 1:  # a run's first line ends the run before it
        plan_runs(&tile.runs, first + 63, across, n * size, D)
    elif across == size and down >= D * size + 128:
        plan_runs(&tile.runs, first, down, D * size + 63, n)
    else:
        tile.ahead = first


cdef inline index row_number(const uint16_t* order, index start, index p) noexcept nogil:
    """Of a tile's row p. With an order, a tile lies within one window."""
    return start + p if order == NULL else start - start % WINDOW + order[start + p]


cdef bint read_tile(const Source* source, index start, index stop, Tile* tile) noexcept nogil:
    """Read as many rows from start to stop as fit, and say whether any has weight.

    A live row stands in for the padding and for weightless rows, so their values never matter.
    """
    cdef index* offsets = tile.offsets
    cdef index p, t, live = 0, step = source.row_stride, n = min(stop - start, tile.stride * LANES)
    cdef real* weight = <real*>tile.weight
    cdef double scale = source.weight_scale
    cdef const double* weights = source.weights
    cdef const uint16_t* order = source.order
    if order != NULL:
        n = min(n, WINDOW - start % WINDOW)
    tile.n_rows = n
    tile.rows = NULL
    tile.n_vectors = round_up(ceil_div(n, LANES), STEP)
    cdef index padded = tile.n_vectors * LANES, n_weightless = padded - n

    if weights == NULL:
        for t in range(tile.n_vectors):
            tile.weight[t] = splat(<real>scale)
    else:
        for p in range(n):
            weight[p] = <real>(weights[row_number(order, start, p)] * scale)
        for p in range(n):
            n_weightless += weight[p] == 0
        if n_weightless == padded:
            return False
    for p in range(n, padded):
        weight[p] = 0
    tile.weighted = weights != NULL or n < padded or scale != 1

    if is_native(source) and order == NULL and n_weightless == 0:
        read_consecutive(source, start, tile)
        return True
    for p in range(n):
        offsets[p] = row_number(order, start, p) * step
    for p in range(n, padded):
        offsets[p] = offsets[0]
    if n_weightless:
        while weight[live] == 0:
            live += 1
        live = offsets[live]
        for p in range(padded):  # without a branch, which scattered zeros would defeat
            offsets[p] += (weight[p] == 0) * (live - offsets[p])
    read_at_offsets(source, tile, order == NULL and n_weightless == 0)
    return True


cdef bint load_tile(const Source* source, index start, index stop, Tile* tile) noexcept nogil:
    """The same, with the next tile to be fetched. A common pattern's rows lie close together."""
    if not read_tile(source, start, stop, tile):
        return False
    plan_fetching(source, row_number(source.order, min(start + tile.n_rows, source.n_rows - 1), 0),
                  tile)
    return True


cdef void read_long_rows(const Source* source, Tile* tile) noexcept nogil:
    """As `read_at_offsets`, but the padding, which may be most of the tile, is not read."""
    cdef index j, t, n_vectors = tile.n_vectors, n_live = live_vectors(tile)
    tile.n_vectors = n_live
    read_at_offsets(source, tile, False)
    if tile.broad:
        find_rows(tile, source.n_features)
    for j in range(0 if tile.broad else source.n_features):
        for t in range(n_live, n_vectors):
            tile.x[j * tile.stride + t] = tile.x[j * tile.stride]
    tile.n_vectors = n_vectors


cdef void load_rows(const Source* source, const index* rows, index n, Tile* tile) noexcept nogil:
    """Read n distinct rows, without their weights."""
    cdef index p
    cdef bint consecutive = n % (STEP * LANES) == 0 and rows[n - 1] - rows[0] == n - 1
    for p in range(n if consecutive else 0):
        consecutive &= rows[p] == rows[0] + p
    tile.n_rows, tile.n_vectors, tile.rows = n, round_up(ceil_div(n, LANES), STEP), NULL
    if consecutive and is_native(source):
        plan_fetching(source, rows[0] + n, tile)
        read_consecutive(source, rows[0], tile)
        return
    for p in range(tile.n_vectors * LANES):
        tile.offsets[p] = rows[min(p, n - 1)] * source.row_stride
    if tile.broad and is_native(source) and source.column_stride == sizeof(real):
        tile.rows, tile.row_stride = source.data, SCATTERED
        for p in range(n):  # the processor takes it from there
            fetch_run(<const char*>row_of(tile, p), min(source.n_features * REAL_BYTES + 63, 320))
    elif source.n_features >= LONG_ROW:
        read_long_rows(source, tile)
    else:
        read_at_offsets(source, tile, False)
