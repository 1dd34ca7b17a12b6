# Moments with features in the lanes.


cdef index mark_rows(Sums* sums, index n_vectors, const vec* ratio, real least) noexcept nogil:
    """Set a bit for each row whose ratio is above `least`, and count them."""
    cdef index word, t, first, count = 0
    cdef uint64_t bits
    for word in range(ceil_div(n_vectors * LANES, 64)):
        bits, first = 0, word * (64 // LANES)
        for t in range(min(64 // LANES, n_vectors - first)):
            bits |= lanes_above(ratio[first + t], splat(least)) << (t * LANES)
        sums.masks[word] = bits
        count += count_bits(bits)
    return count


cdef inline void add_squares(const index size, const bint squares, const bint all_rows, Sums* sums,
                             index k, index start, index n, const Tile* tile) noexcept nogil:
    """The sums and squares of `size` vectors of features, over all n rows or n chosen ones."""
    cdef vec* out = sums.matrices + k * sums.height * sums.width + start
    cdef const vec* centre = <const vec*>sums.centres + k * sums.width + start
    cdef const vec* row
    cdef vec first[CHUNK]
    cdef vec second[CHUNK]
    cdef vec d, rd
    cdef index p, b, pace = size * tile.pace
    cdef const char* ahead = tile.ahead + (k * sums.width + start) * tile.n_rows * tile.pace
    for b in range(size):
        first[b], second[b] = splat(0), splat(0)
    for p in range(n):
        row = <const vec*>(tile.rows + p * tile.row_stride) if all_rows else sums.chosen[p]
        ahead = fetch(size * VEC_BYTES // 2, ahead, pace)
        for b in range(size):
            d = centre[b] - row[start + b]  # this way round, the subtraction does the load
            rd = d * sums.shares[p]
            first[b] -= rd
            if squares:
                second[b] += rd * d
    for b in range(size):
        out[b] += first[b]
        if squares:
            out[sums.width + b] += second[b]


cdef inline void add_all_squares(const bint squares, const bint all_rows, Sums* sums, index k,
                                 index n, const Tile* tile) noexcept nogil:
    cdef index size, start = 0
    while start < sums.width:
        size = even_block(sums.width - start, CHUNK)
        if size == 1:
            add_squares(1, squares, all_rows, sums, k, start, n, tile)
        elif size == 2:
            add_squares(2, squares, all_rows, sums, k, start, n, tile)
        elif size == 3:
            add_squares(3, squares, all_rows, sums, k, start, n, tile)
        else:
            add_squares(CHUNK, squares, all_rows, sums, k, start, n, tile)
        start += size


cdef inline void pack_rows(const index size, Sums* sums, index k, index start,
                           index n) noexcept nogil:
    """Centre `size` vectors of features and scale them by the shares' roots; add up the sums."""
    cdef vec* out = sums.matrices + k * sums.height * sums.width + start
    cdef const vec** chosen = sums.chosen
    cdef const vec* row
    cdef const real* roots = sums.shares
    cdef vec* packed = sums.packed + start * n
    cdef vec centre[STRIP]
    cdef vec first[STRIP]
    cdef vec d, root
    cdef index p, b
    for b in range(size):
        centre[b] = (<const vec*>sums.centres)[k * sums.width + start + b]
        first[b] = splat(0)
    for p in range(n):
        row, root = chosen[p] + start, splat(roots[p])
        for b in range(size):
            d = (row[b] - centre[b]) * root
            packed[p * STRIP + b] = d
            first[b] += d * root
    for b in range(size):
        out[b] += first[b]


cdef void add_all_products(Sums* sums, index k, index n) noexcept nogil:
    cdef index t, row, size, start = 0
    cdef const real* panel
    for t in range(ceil_div(n, LANES)):
        (<vec*>sums.shares)[t] = vsqrt((<vec*>sums.shares)[t])
    while start < sums.width:
        size = sums.width - start
        if size == 1:
            pack_rows(1, sums, k, start, n)
        elif size == 2:
            pack_rows(2, sums, k, start, n)
        else:
            pack_rows(STRIP, sums, k, start, n)
        start += STRIP
    start = 0
    while start < sums.width:
        row = start * LANES
        while row < sums.D:
            panel = <const real*>(sums.packed + row // (STRIP * LANES) * STRIP * n)
            multiply(HEIGHT, ceil_div(min(row + HEIGHT, sums.D), LANES) - start, False, n,
                     panel + row % (STRIP * LANES), 1, STRIP * LANES, sums.packed + start * n,
                     sums.matrices + (k * sums.height + 1 + row) * sums.width + start, sums.width)
            row += HEIGHT
        start += STRIP


cdef void list_marked_rows(Sums* sums, const Tile* tile, const real* ratio,
                           const real* scale) noexcept nogil:
    cdef index word, p, n = 0, step = tile.row_stride
    cdef const vec** chosen = sums.chosen
    cdef const char* rows = tile.rows
    cdef real* shares = sums.shares
    cdef uint64_t bits
    for word in range(ceil_div(tile.n_vectors * LANES, 64)):
        bits = sums.masks[word]
        while bits:
            p = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            chosen[n], shares[n] = <const vec*>(rows + p * step), ratio[p] * scale[p]
            n += 1
    for p in range(n, round_up(n, LANES)):
        shares[p] = 0


cdef void add_with_features_in_lanes(Sums* sums, index k, index n, Tile* tile, const vec* ratio,
                                     const vec* scale) noexcept nogil:
    """Add the n marked rows; or all, where listing those would cost more than the rest do."""
    cdef bint all_rows = (sums.kind == DIAGONAL
                          and n * (sums.width + 3) > tile.n_vectors * LANES * sums.width)
    cdef vec* shares = <vec*>sums.shares
    cdef vec count = splat(0)
    cdef index t
    find_rows(tile, sums.D)
    if all_rows:
        n = tile.n_vectors * LANES
        for t in range(tile.n_vectors):
            shares[t] = ratio[t] * scale[t]
    else:
        list_marked_rows(sums, tile, <const real*>ratio, <const real*>scale)
    for t in range(ceil_div(n, LANES)):
        count += shares[t]
    sums.counts[k] += sum_lanes(count)
    sums.used[k] |= 2
    if sums.kind == FULL:
        add_all_products(sums, k, n)
    elif all_rows:
        add_all_squares(True, True, sums, k, n, tile)
    elif sums.kind == DIAGONAL:
        add_all_squares(True, False, sums, k, n, tile)
    else:
        add_all_squares(False, False, sums, k, n, tile)
