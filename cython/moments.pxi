# Weighted moments of one tile, about each component's centre.
#
# There are two ways. With rows in the lanes, every row counts for every component and no lane
# is wasted: best for few features. With features in the lanes, only the rows that a component
# explains at all are read: best for many features, or clusters that lie apart.

cpdef enum Moments:
    MEANS  # counts and sums
    DIAGONAL  # and squares
    FULL  # and all products
    POOLED  # and all products, summed over the components

cdef enum:
    GROUP = 2 + REGISTERS // 16  # features in a register block, with rows in the lanes
    CHUNK = 4  # vectors of features in a register block of diagonal moments

cdef struct Sums:
    # A component's entries are its count, D sums, then D squares or a packed lower triangle.
    Moments kind
    index K, D, n_entries
    index width, height  # vectors in a row of `matrices`, and rows a component
    const real* centres  # K x width vectors
    vec* lanes  # K x n_entries, or NULL: totals with rows in the lanes
    bint lanes_shared  # there are only one component's, which go to `entries` after each use
    double* entries  # K x n_entries: the block's totals
    vec* matrices  # K x height x width, or NULL: sums, then squares or products
    index n_lanes, n_matrices  # their vectors, with room for a last, partial block of components
    double* counts  # K, beside `matrices`
    char* used  # K: bit 0 for `lanes`, bit 1 for `matrices`
    bint by_product  # with one centre for all, a matrix product is quicker
    bint product_by_lane  # and is best made with rows in the lanes
    double break_even  # the share of a tile's rows above which `lanes` is quicker
    # Scratch.
    vec* centred
    vec* weighted
    vec* packed
    uint64_t* masks
    const vec** chosen
    real* shares


cdef inline index count_entries(Moments kind, index D) noexcept nogil:
    return 1 + D + (triangle(D) if kind == FULL else D if kind == DIAGONAL else 0)


cdef int allocate_sums(Sums* sums, Moments kind, index K, index D, const real* centres,
                       const Tile* tile, Arena arena) except -1 nogil:
    cdef index width = ceil_div(D, LANES), stride = tile.stride, n_rows = stride * LANES
    memset(sums, 0, sizeof(Sums))
    sums.kind, sums.K, sums.D, sums.width, sums.centres = kind, K, D, width, centres
    sums.n_entries = count_entries(kind, D)
    sums.height = 1 + round_up(D, HEIGHT) if kind == FULL else 2 if kind == DIAGONAL else 1
    sums.used = <char*>arena.zeros(K, 1)
    cdef index room = K if kind == FULL else K + HEIGHT
    cdef double by_rows = (sums.n_entries + 2.0 * D) / LANES, by_features = 6 + 3 * width
    by_features += 4.0 * width / K  # each component's share of the transposition
    if kind == FULL:
        by_features += 6 + width * (D + max(HEIGHT, LANES)) / 2.0
    sums.break_even = by_rows / by_features
    # Triangles of vectors soon outgrow the caches, however few their operations.
    cdef bint bulky = kind == FULL and D > 7 * REAL_BYTES
    if not (tile.broad or bulky) and (D <= GROUP or sums.break_even < 1):
        sums.lanes_shared = kind == FULL and K * sums.n_entries * VEC_BYTES > 3e6
        sums.n_lanes = (1 if sums.lanes_shared else room) * sums.n_entries
        sums.lanes = <vec*>arena.take(sums.n_lanes, sizeof(vec))
        sums.centred = <vec*>arena.take(D * stride, sizeof(vec))
        sums.weighted = <vec*>arena.take(GROUP * stride, sizeof(vec))
    # A product takes one vector from each row at a time, which long rows make slow to fetch.
    sums.by_product = kind != FULL and K >= (2 if kind == DIAGONAL and width <= 32 else 5)
    sums.product_by_lane = sums.lanes != NULL and (
        K < 20 or width == 1 or width * LANES > 1.12 * D and sums.n_lanes * VEC_BYTES < 320_000)
    if kind == FULL or sums.by_product:
        sums.packed = <vec*>arena.take(n_rows * round_up(width if kind == FULL else 1, STRIP),
                                       sizeof(vec))
    if sums.lanes == NULL or D > GROUP and (sums.by_product and not sums.product_by_lane
                                            or sums.break_even > 0.15):
        sums.n_matrices = room * sums.height * width
        sums.matrices = <vec*>arena.take(sums.n_matrices, sizeof(vec))
        sums.counts = <double*>arena.zeros(K, sizeof(double))
        sums.masks = <uint64_t*>arena.take(ceil_div(n_rows, 64), sizeof(uint64_t))
        sums.chosen = <const vec**>arena.take(n_rows, sizeof(void*))
        sums.shares = <real*>arena.zeros(n_rows, sizeof(real))
    return 0


cdef void clear_sums(Sums* sums, Tile* tile) noexcept nogil:
    """Left to the thread that uses them: done for all threads by one, it could outlast the pass.

    The tile's padding is cleared where whole vectors and blocks will read it.
    """
    cdef index row = tile.stride * sizeof(vec)
    if sums.lanes != NULL:
        memset(sums.lanes, 0, sums.n_lanes * sizeof(vec))
    if sums.matrices != NULL:
        memset(sums.matrices, 0, sums.n_matrices * sizeof(vec))
        memset(column(tile, sums.D), 0, (sums.width * LANES - sums.D) * row)
    if sums.by_product:
        memset(tile.scores + sums.K * tile.stride, 0, HEIGHT * row)


cdef inline void flush_lanes(vec* lanes, index n, double* out) noexcept nogil:
    cdef vec square[LANES]
    cdef vec totals
    cdef index i, start = 0
    while start + LANES <= n:
        for i in range(LANES):
            square[i], lanes[start + i] = lanes[start + i], splat(0)
        totals = lane_sums(square)
        for i in range(LANES):
            out[start + i] += lane(totals, i)
        start += LANES
    for i in range(start, n):
        out[i] += sum_lanes(lanes[i])
        lanes[i] = splat(0)


include "moments_by_rows.pxi"
include "moments_by_features.pxi"
include "moments_by_product.pxi"


cdef void add_moments(Sums* sums, index k, Tile* tile, const vec* ratio, const vec* scale,
                      real least) noexcept nogil:
    """Add the tile's rows to component k with weights ratio * scale.

    Rows whose ratio is `least` or less may be left out.
    """
    cdef index n, n_rows = tile.n_vectors * LANES
    fetch_quota(&tile.runs)
    if sums.matrices == NULL:
        add_with_rows_in_lanes(sums, k, tile, ratio, scale)
    elif sums.lanes != NULL and n_rows > 64 and (
            mark_rows(sums, 32 // LANES, ratio, least) > 32 * sums.break_even):
        add_with_rows_in_lanes(sums, k, tile, ratio, scale)
    else:
        n = mark_rows(sums, tile.n_vectors, ratio, least)
        if sums.lanes != NULL and n >= sums.break_even * n_rows:
            add_with_rows_in_lanes(sums, k, tile, ratio, scale)
        elif n:
            add_with_features_in_lanes(sums, k, n, tile, ratio, scale)


cdef void flush_sums(Sums* sums) noexcept nogil:
    """Move the totals out of the lanes and into float64."""
    cdef index k, i, j, length, D = sums.D
    cdef real* row
    cdef double* out
    for k in range(sums.K):
        out = sums.entries + k * sums.n_entries
        if sums.used[k] & 1:
            flush_lanes(sums.lanes + k * sums.n_entries, sums.n_entries, out)
        if sums.used[k] & 2:
            out[0] += sums.counts[k]
            sums.counts[k] = 0
            out += 1
            for i in range(D + 1 if sums.kind == FULL else sums.height):
                row = <real*>(sums.matrices + (k * sums.height + i) * sums.width)
                length = i if i > 0 and sums.kind == FULL else D
                for j in range(length):
                    out[j] += row[j]
                    row[j] = 0
                out += length
        sums.used[k] = 0
