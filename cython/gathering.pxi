# Rows of any type and strides, from the offsets that a tile lists.

from libc.math cimport NAN, ldexp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t

cdef enum:
    LONG_ROW = 16  # features that repay converting a row by vectors
    LEAD = 8  # columns by which the fetching of scattered values runs ahead of their reading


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
