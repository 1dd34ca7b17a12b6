# A few rows, transposed so that they lie in the lanes, and what is worked out for them.

cdef enum:
    STRIP = 3  # vectors of rows in a register block
    STEP = 2 * STRIP  # a tile's vectors come in multiples of this
    SCATTERED = 0  # for a stride: the rows lie at their offsets
    ROWS = 2 + 2 * (LANES > 1) + 4 * (LANES > 2)  # in a register block of a broad tile
    DEPTH = (ROWS + LANES - 1) // LANES  # the vectors that hold their scores; it divides STEP

cdef struct Tile:
    # Lanes are rows: feature j of the tile's row p is element p of the vectors at x + j * stride.
    index stride, n_vectors, n_rows
    index* offsets  # of the rows in the source
    vec* x  # D x stride; the features that pad D to whole vectors hold nothing of use
    # The same with features in the lanes: in the source, or in `copy`; NULL until `find_rows`.
    const char* rows
    index row_stride  # or SCATTERED, which only `row_of` understands
    vec* copy
    bint broad  # only `rows` is read, so x may be left unset
    vec* weight
    bint weighted  # some row of the tile has a weight other than one
    vec* scores  # K x stride: base-2 log-densities, later densities over the row's highest
    vec* top  # each row's highest score
    vec* total  # each row's sum of densities over its highest
    vec* scale  # what turns those ratios into weighted responsibilities
    vec* label
    vec* centred  # D x STRIP, scratch
    vec* whitened  # D x stride, scratch
    # The loops that follow fetch the next tile: from `ahead` on, `pace` bytes for each vector that
    # they handle; or, where it does not lie in one piece, by runs.
    const char* ahead
    index pace
    Runs runs
    char padding[64]  # keeps the next thread's tile off this one's cache lines


cdef int allocate_tile(Tile* tile, index stride, index D, index K, Arena arena) except -1 nogil:
    tile.stride, tile.ahead, tile.pace = stride, NULL, ceil_div(VEC_BYTES, 2 * max(K, 1))
    tile.runs = Runs(NULL, 0, 0, 0, 0, 0)
    tile.offsets = <index*>arena.take(stride * LANES, sizeof(index))
    tile.x = <vec*>arena.take(round_up(D, LANES) * stride, sizeof(vec))
    tile.copy, tile.broad = <vec*>arena.take(round_up(D, LANES) * stride, sizeof(vec)), False
    tile.scores = <vec*>arena.take((K + 8) * stride, sizeof(vec))  # see `clear_sums`
    tile.centred = <vec*>arena.take(D * STRIP, sizeof(vec))
    tile.whitened = <vec*>arena.take(D * stride, sizeof(vec))
    tile.weight = <vec*>arena.take(5 * stride, sizeof(vec))
    tile.top, tile.total = tile.weight + stride, tile.weight + 2 * stride
    tile.scale, tile.label = tile.weight + 3 * stride, tile.weight + 4 * stride
    return 0


cdef inline index glancing_vectors(index D) noexcept nogil:
    """In the tile of a pass that has no model, and looks at each value once."""
    return 4 * STEP if D < 64 else STEP


cdef inline index live_vectors(const Tile* tile) noexcept nogil:
    """Those that hold more than padding, in whole blocks of a broad tile."""
    return round_up(ceil_div(tile.n_rows, LANES), DEPTH)


cdef inline real* column(const Tile* tile, index feature) noexcept nogil:
    return <real*>(tile.x + feature * tile.stride)


cdef inline const real* row_of(const Tile* tile, index p) noexcept nogil:
    return <const real*>(tile.rows + (tile.offsets[p] if tile.row_stride == SCATTERED
                                      else p * tile.row_stride))


cdef void find_rows(Tile* tile, index D) noexcept nogil:
    cdef index t, j, width = ceil_div(D, LANES), stride = tile.stride
    if tile.rows != NULL:
        return
    for t in range(tile.n_vectors):
        for j in range(width):
            transpose(tile.x + j * LANES * stride + t, stride * VEC_BYTES,
                      tile.copy + t * LANES * width + j, width * VEC_BYTES)
    tile.rows, tile.row_stride = <const char*>tile.copy, width * VEC_BYTES
