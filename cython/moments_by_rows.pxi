# Moments with rows in the lanes.


cdef inline vec* lanes_of(const Sums* sums, index k) noexcept nogil:
    return sums.lanes + (0 if sums.lanes_shared else k * sums.n_entries)


cdef inline void add_own_group(
    const index size, const Moments kind, const bint alone, Sums* sums, index k, index start,
    const Tile* tile, const vec* ratio, const vec* scale,
) noexcept nogil:
    """The sums of features start to start + size, and their products with one another."""
    cdef index t, a, b, D = sums.D, stride = tile.stride
    cdef bint has_later = not alone and kind == FULL and start + size < D
    cdef bint has_earlier = not alone and kind == FULL and start > 0
    cdef const real* centre = sums.centres + k * sums.width * LANES + start
    cdef const vec* x = tile.x + start * stride
    cdef vec* centred = sums.centred + start * stride
    cdef vec* weighted = sums.weighted
    cdef vec* out = lanes_of(sums, k)
    cdef vec first[GROUP]
    cdef vec second[GROUP][GROUP]
    cdef vec d[GROUP]
    cdef vec count = splat(0), r, rd
    for a in range(size):
        first[a] = splat(0)
        for b in range(size):
            second[a][b] = splat(0)
    cdef index pace = size * tile.pace
    cdef const char* ahead = tile.ahead + (k * D + start) * tile.n_vectors * tile.pace
    for t in range(tile.n_vectors):
        prefetch(ahead + t * pace)
        r = ratio[t] * scale[t]
        count += r
        for a in range(size):
            d[a] = x[a * stride + t] - centre[a]
            rd = r * d[a]
            first[a] += rd
            for b in range(size):
                if kind == FULL and b <= a or kind == DIAGONAL and b == a:
                    second[a][b] += rd * d[b]
            if has_later:
                centred[a * stride + t] = d[a]
            if has_earlier:
                weighted[t * GROUP + a] = rd
    if start == 0:
        out[0] += count
    for a in range(size):
        out[1 + start + a] += first[a]
        if kind == DIAGONAL:
            out[1 + D + start + a] += second[a][a]
        for b in range(size):
            if kind == FULL and b <= a:
                out[1 + D + triangle(start + a) + start + b] += second[a][b]


cdef inline void add_cross_group(const index size, Sums* sums, index k, index start,
                                 index earlier, const Tile* tile) noexcept nogil:
    """The products of the group at `start` with `size` earlier features."""
    cdef index t, a, b, stride = tile.stride
    cdef const vec* centred = sums.centred + earlier * stride
    cdef const vec* weighted = sums.weighted
    cdef vec* out = lanes_of(sums, k) + 1 + sums.D + earlier
    cdef vec products[GROUP][GROUP + 1]
    for a in range(GROUP):
        for b in range(size):
            products[a][b] = splat(0)
    for t in range(tile.n_vectors):
        for a in range(GROUP):
            for b in range(size):
                products[a][b] += weighted[t * GROUP + a] * centred[b * stride + t]
    for a in range(GROUP):
        for b in range(size):
            out[triangle(start + a) + b] += products[a][b]


cdef void add_cross_groups(Sums* sums, index k, index start, const Tile* tile) noexcept nogil:
    """With all earlier features, in blocks as large as the registers allow and never tiny."""
    cdef index size, earlier = 0, n_blocks = ceil_div(start, GROUP + 1)
    while n_blocks:
        size = (start - earlier) // n_blocks
        if size == GROUP + 1:
            add_cross_group(GROUP + 1, sums, k, start, earlier, tile)
        elif size == GROUP:
            add_cross_group(GROUP, sums, k, start, earlier, tile)
        elif size == 3:
            add_cross_group(3, sums, k, start, earlier, tile)
        elif size == 2:
            add_cross_group(2, sums, k, start, earlier, tile)
        else:
            add_cross_group(1, sums, k, start, earlier, tile)
        earlier, n_blocks = earlier + size, n_blocks - 1


cdef inline void add_groups(const index odd, const Moments kind, Sums* sums, index k,
                            const Tile* tile, const vec* ratio, const vec* scale) noexcept nogil:
    cdef index start = odd
    if odd == sums.D:
        add_own_group(odd, kind, True, sums, k, 0, tile, ratio, scale)
        return
    add_own_group(odd, kind, False, sums, k, 0, tile, ratio, scale)
    while start < sums.D:
        add_own_group(GROUP, kind, False, sums, k, start, tile, ratio, scale)
        if kind == FULL:
            add_cross_groups(sums, k, start, tile)
        start += GROUP


cdef inline void add_groups_of_kind(const Moments kind, Sums* sums, index k, const Tile* tile,
                                    const vec* ratio, const vec* scale) noexcept nogil:
    cdef index odd = first_block(sums.D, GROUP)
    if odd == 1:
        add_groups(1, kind, sums, k, tile, ratio, scale)
    elif odd == 2:
        add_groups(2, kind, sums, k, tile, ratio, scale)
    elif odd == 3:
        add_groups(3, kind, sums, k, tile, ratio, scale)
    else:
        add_groups(GROUP, kind, sums, k, tile, ratio, scale)


cdef void add_with_rows_in_lanes(Sums* sums, index k, const Tile* tile, const vec* ratio,
                                 const vec* scale) noexcept nogil:
    if sums.kind == FULL:
        add_groups_of_kind(FULL, sums, k, tile, ratio, scale)
    elif sums.kind == DIAGONAL:
        add_groups_of_kind(DIAGONAL, sums, k, tile, ratio, scale)
    else:
        add_groups_of_kind(MEANS, sums, k, tile, ratio, scale)
    if sums.lanes_shared:
        flush_lanes(sums.lanes, sums.n_entries, sums.entries + k * sums.n_entries)
    else:
        sums.used[k] |= 1
