# From rows of any type and strides into a tile.

from libc.math cimport NAN, ldexp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t

cdef enum:
    LONG_ROW = 16  # features that repay converting a row by vectors
    LEAD = 8  # columns by which the fetching of scattered values runs ahead of their reading
    MANY_COLUMNS = 160  # of which a tile, fetched during the last, is no longer all at hand


cdef double read_any(const Source* source, const char* address) noexcept nogil:
    """One element of any type and byte order: slow, for the rare types."""
    cdef uint64_t bits = 0, probe = 1
    cdef index i, size = source.item_bytes
    cdef bint little_endian = (<char*>&probe)[0] != source.swapped
    cdef uint32_t narrow_bits
    cdef float narrow
    cdef double value
    cdef long double extended = 0
    if size > 8:
        for i in range(min(size, <index>sizeof(extended))):
            (<char*>&extended)[i] = address[size - 1 - i if source.swapped else i]
        return <double>extended
    for i in range(size):
        bits = bits << 8 | <uint8_t>address[size - 1 - i if little_endian else i]
    if source.kind == b"i":
        return <int64_t>(bits << (64 - 8 * size)) >> (64 - 8 * size)
    if source.kind != b"f":
        return bits
    if size == 8:
        memcpy(&value, &bits, 8)
        return value
    if size == 4:
        narrow_bits = <uint32_t>bits
        memcpy(&narrow, &narrow_bits, 4)
        return narrow
    cdef int exponent = bits >> 10 & 31, fraction = bits & 1023
    if exponent == 31:
        value = NAN if fraction else INFINITY
    else:
        value = ldexp(fraction + 1024, exponent - 25) if exponent else ldexp(fraction, -24)
    return -value if bits >> 15 else value


ctypedef fused common_type:
    uint8_t
    uint16_t
    int8_t
    int16_t
    int32_t
    int64_t
    float
    double


cdef void convert_rows(const common_type* data, const Source* source, Tile* tile,
                       bint scattered) noexcept nogil:
    """Long rows are converted a vector at a time, and transposed afterwards."""
    cdef index j, p, t, D = source.n_features, width = ceil_div(D, LANES), stride = tile.stride
    cdef const common_type* row
    cdef real* out
    for p in range(tile.n_vectors * LANES):
        row = <const common_type*>(<const char*>data + tile.offsets[p])
        out = <real*>(tile.copy + p * width)
        if scattered and p + 2 < tile.n_rows:
            fetch_run(<const char*>data + tile.offsets[p + 2], D * sizeof(common_type))
        tile.copy[(p + 1) * width - 1] = splat(0)
        for j in range(D):
            out[j] = <real>row[j]
    if not source.has_holes:
        tile.rows, tile.row_stride = <const char*>tile.copy, width * VEC_BYTES
    for t in range(0 if tile.broad else tile.n_vectors):
        for j in range(width):
            transpose(tile.copy + t * LANES * width + j, width * VEC_BYTES,
                      tile.x + j * LANES * stride + t, stride * VEC_BYTES)


cdef inline index lead_from(const Source* source, index j) noexcept nogil:
    """In bytes; zero at the last columns, and where a row's values share cache lines."""
    return LEAD * source.column_stride * (j + LEAD < source.n_features
                                          and not -64 <= source.column_stride <= 64)


cdef void read_rows(const common_type* data, const Source* source, Tile* tile,
                    bint consecutive) noexcept nogil:
    cdef index j, p, lead, n = tile.n_vectors * LANES
    cdef const index* offsets = tile.offsets
    cdef const char* first
    cdef real* out
    if source.column_stride == sizeof(common_type) and source.n_features >= LONG_ROW and LANES > 1:
        convert_rows(data, source, tile, not consecutive and source.order == NULL)
        return
    for j in range(source.n_features):
        first, out = <const char*>data + j * source.column_stride, column(tile, j)
        if consecutive and source.row_stride == sizeof(common_type):
            first += offsets[0]
            for p in range(n):
                out[p] = <real>(<const common_type*>first)[p]
            continue
        lead = lead_from(source, j)
        for p in range(n if lead else 0):
            prefetch(first + offsets[p] + lead)
        for p in range(n):
            out[p] = <real>(<const common_type*>(first + offsets[p]))[0]


cdef inline bint is_native(const Source* source) noexcept nogil:
    return source.kind == b"f" and source.item_bytes == sizeof(real) and not source.swapped


cdef void transpose_rows(const Source* source, Tile* tile) noexcept nogil:
    cdef index t, j, p, square, D = source.n_features, stride = tile.stride
    cdef const index* offsets = tile.offsets
    cdef const char* data = source.data
    cdef vec* x = tile.x
    for t in range(tile.n_vectors):
        for p in range((t + 2) * LANES, min(t + 3, tile.n_vectors) * LANES):
            fetch_run(data + offsets[p], D * sizeof(real) + 64)
        for square in range(ceil_div(D, LANES)):
            j = max(0, min(square * LANES, D - LANES))
            transpose_at(data + j * sizeof(real), offsets + t * LANES, x + j * stride + t,
                         stride * VEC_BYTES)


cdef inline void gather_columns(const index count, const Source* source, index first,
                                Tile* tile) noexcept nogil:
    """Values are moved one by one, which is quicker than building vectors of them."""
    cdef index p, j, b, step = tile.stride * LANES, across = source.column_stride
    cdef const char* data = source.data + first * across
    cdef const index* offsets = tile.offsets
    cdef const char* row
    cdef real* out = column(tile, first)
    cdef index lead = lead_from(source, first)
    for p in range(tile.n_vectors * LANES // 2):
        for b in range(2):
            row = data + offsets[2 * p + b]
            for j in range(count if lead else 0):
                prefetch(row + j * across + lead)
            for j in range(count):
                memcpy(out + j * step + 2 * p + b, row + j * across, sizeof(real))


cdef void gather_rows(const Source* source, Tile* tile) noexcept nogil:
    cdef index count, j = 0
    while j < source.n_features:
        count = even_block(source.n_features - j, 4)
        if count == 1:
            gather_columns(1, source, j, tile)
        elif count == 2:
            gather_columns(2, source, j, tile)
        elif count == 3:
            gather_columns(3, source, j, tile)
        else:
            gather_columns(4, source, j, tile)
        j += count


cdef inline void read_packed(const index D, const real* rows, Tile* tile) noexcept nogil:
    """With D a constant, the compiler transposes by shuffles."""
    cdef index p, j, step = tile.stride * LANES
    cdef real* out = column(tile, 0)
    for p in range(tile.n_vectors * LANES):
        for j in range(D):
            out[j * step + p] = rows[p * D + j]


cdef inline void gather_packed(const index D, const Source* source, Tile* tile) noexcept nogil:
    cdef const index* offsets = tile.offsets
    cdef const char* data = source.data
    cdef real* rows = <real*>tile.copy
    cdef index p, b
    for p in range(tile.n_vectors * LANES // STEP):
        for b in range(STEP):
            memcpy(rows + (p * STEP + b) * D, data + offsets[p * STEP + b], D * sizeof(real))
    read_packed(D, rows, tile)


cdef inline bint can_overreach(const Source* source) noexcept nogil:
    """Whether rows that are shorter than a vector repay one, which reaches into the next three."""
    return (3 * source.n_features > LANES and source.column_stride == sizeof(real)
            and source.row_stride >= source.n_features * source.column_stride)


cdef inline bint nears_the_end(const Source* source, const Tile* tile) noexcept nogil:
    cdef index p, last = 0
    for p in range(tile.n_vectors * LANES):
        last = max(last, tile.offsets[p])
    return last >= (source.n_rows - 3) * source.row_stride


cdef void read_at_offsets(const Source* source, Tile* tile, bint consecutive) noexcept nogil:
    cdef index j, p, size = 0 if source.swapped else source.item_bytes
    cdef bint floating = source.kind == b"f", signed = source.kind == b"i"
    cdef index D = source.n_features
    cdef bint in_one_piece = is_native(source) and source.column_stride == sizeof(real)
    if in_one_piece and D == 2 and D < LANES:
        gather_packed(2, source, tile)
    elif in_one_piece and D == 3 and D < LANES:
        gather_packed(3, source, tile)
    elif in_one_piece and D == 4 and D < LANES:
        gather_packed(4, source, tile)
    elif is_native(source) and not (in_one_piece and (
            D >= LANES or can_overreach(source) and not nears_the_end(source, tile))):
        gather_rows(source, tile)
    elif in_one_piece and not (tile.broad and D >= LONG_ROW):
        transpose_rows(source, tile)
    elif floating and size == 8:
        read_rows(<const double*>source.data, source, tile, consecutive)
    elif floating and size == 4:
        read_rows(<const float*>source.data, source, tile, consecutive)
    elif signed and size == 8:
        read_rows(<const int64_t*>source.data, source, tile, consecutive)
    elif signed and size == 4:
        read_rows(<const int32_t*>source.data, source, tile, consecutive)
    elif signed and size == 2:
        read_rows(<const int16_t*>source.data, source, tile, consecutive)
    elif signed and size == 1:
        read_rows(<const int8_t*>source.data, source, tile, consecutive)
    elif not floating and size == 2:
        read_rows(<const uint16_t*>source.data, source, tile, consecutive)
    elif size == 1:
        read_rows(<const uint8_t*>source.data, source, tile, consecutive)
    else:
        for j in range(source.n_features):
            for p in range(tile.n_vectors * LANES):
                column(tile, j)[p] = <real>read_any(
                    source, source.data + j * source.column_stride + tile.offsets[p])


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
