# Sums and squares about one centre: the responsibilities times the features' powers.
#
# That takes two operations where a centre for each component takes four, once the powers are there.

cdef enum:
    SHORT = 3 * HEIGHT // 4  # components in a register block that saves padding
    CROWD = 6  # and in one that reads the rows where they lie
    PANEL_COMPONENTS = 3 * REGISTERS // 2  # that repay making a panel of the powers


cdef bint suits_product(Sums* sums, const Tile* tile, real least) noexcept nogil:
    """Whether most rows count for most components, judging by a few of each."""
    cdef index i, n_marked = 0
    if not sums.by_product or sums.matrices == NULL:
        return sums.by_product
    for i in range(8):
        n_marked += mark_rows(sums, STEP, tile.scores + i * sums.K // 8 * tile.stride, least)
    return n_marked >= 3 * STEP * LANES


cdef inline void pack_powers(const index size, const bint by_lane, bint squares, const real* centre,
                             index start, const Tile* tile, vec* panel) noexcept nogil:
    """Write `size` centred features, or vectors of them; or square those that are there."""
    cdef index p, b, n = tile.n_vectors * (1 if by_lane else LANES)
    cdef index step = tile.stride if by_lane else tile.row_stride
    cdef const vec* x = tile.x + start * tile.stride
    cdef const char* rows = tile.rows
    cdef vec shift[STRIP]
    if squares:
        for p in range(n):
            for b in range(size):
                panel[p * STRIP + b] *= panel[p * STRIP + b]
        return
    for b in range(size):
        shift[b] = splat(centre[start + b]) if by_lane else (<const vec*>centre)[start + b]
    for p in range(n):
        for b in range(size):
            panel[p * STRIP + b] = (x[b * step + p] if by_lane
                                    else (<const vec*>(rows + p * step))[start + b]) - shift[b]


cdef inline void add_powers(const bint by_lane, Sums* sums, const Tile* tile,
                            const real* centre) noexcept nogil:
    """A panel of features at a time, which stays in the nearest cache."""
    cdef index width = sums.D if by_lane else sums.width, n_powers = 1 + (sums.kind == DIAGONAL)
    cdef index n_columns = sums.n_entries if by_lane else n_powers * width
    cdef index n = tile.n_vectors * (1 if by_lane else LANES), down = LANES if by_lane else 1
    cdef index k, power, size, start = 0, across = tile.stride * LANES
    cdef const real* shares = <real*>tile.scores
    cdef vec* out
    while start < width:
        size = even_block(width - start, STRIP)
        for power in range(n_powers):
            if size == 1:
                pack_powers(1, by_lane, power, centre, start, tile, sums.packed)
            elif size == 2:
                pack_powers(2, by_lane, power, centre, start, tile, sums.packed)
            else:
                pack_powers(STRIP, by_lane, power, centre, start, tile, sums.packed)
            k, out = 0, (sums.lanes + 1 if by_lane else sums.matrices) + power * width + start
            while k < sums.K:
                if round_up(sums.K - k, HEIGHT) - (sums.K - k) >= HEIGHT - SHORT:
                    multiply(SHORT, size, by_lane, n, shares + k * across, across, down,
                             sums.packed, out + k * n_columns, n_columns)
                    k += SHORT
                else:
                    multiply(HEIGHT, size, by_lane, n, shares + k * across, across, down,
                             sums.packed, out + k * n_columns, n_columns)
                    k += HEIGHT
        start += size


cdef inline void add_crowd_block(const index count, const index span, const bint by_lane,
                                 Sums* sums, index k, index j, const real* centre,
                                 Tile* tile) noexcept nogil:
    """Add `span` features, or vectors of them, from j on to `count` components from k on.

    With fewer than a crowd, several rows go at once.
    """
    cdef index p = 0, a, b, c, depth = CROWD // count, across = tile.stride * LANES
    cdef index n = tile.n_vectors * (1 if by_lane else LANES), pace = count * tile.pace
    cdef index width = sums.D if by_lane else sums.width, size = 2 * width + by_lane
    cdef index step = VEC_BYTES if by_lane else tile.row_stride
    cdef index gap = tile.stride * VEC_BYTES if by_lane else VEC_BYTES
    cdef const real* shares = <real*>tile.scores + k * across
    cdef const char* x = (<const char*>tile.x if by_lane else tile.rows) + j * gap
    cdef const char* ahead = tile.ahead
    cdef vec first[2][CROWD]
    cdef vec second[2][CROWD]
    cdef vec shift[2]
    cdef vec d[2]
    cdef vec share
    cdef vec* out = (sums.lanes + 1 if by_lane else sums.matrices) + k * size + j
    fetch_quota(&tile.runs)
    for c in range(span):
        shift[c] = splat(centre[j + c]) if by_lane else load(centre + (j + c) * LANES)
        for a in range(depth * count):
            first[c][a], second[c][a] = splat(0), splat(0)
    while p < n:
        ahead = fetch(span * depth * VEC_BYTES // 2, ahead, span * depth * pace)
        for b in range(depth):
            for c in range(span):
                d[c] = shift[c] - (<const vec*>(x + b * step + c * gap))[0]
            for a in range(count):
                share = (unfused(load(shares + a * across + (p + b) * LANES)) if by_lane
                         else splat(shares[a * across + p + b]))
                for c in range(span):
                    first[c][b * count + a] -= d[c] * share
                    second[c][b * count + a] += d[c] * d[c] * share
        p, x = p + depth, x + depth * step
    for c in range(span):
        for a in range(count):
            for b in range(1, depth):
                first[c][a] += first[c][b * count + a]
                second[c][a] += second[c][b * count + a]
            out[a * size + c] += first[c][a]
            out[a * size + width + c] += second[c][a]
    tile.ahead = ahead


cdef inline void add_crowd(const index count, const bint by_lane, Sums* sums, index k,
                           const real* centre, Tile* tile) noexcept nogil:
    cdef index j = 0, width = sums.D if by_lane else sums.width
    while REGISTERS > 16 and 2 * count > CROWD and j + 2 <= width:
        add_crowd_block(count, 2, by_lane, sums, k, j, centre, tile)
        j += 2
    for j in range(j, width):
        add_crowd_block(count, 1, by_lane, sums, k, j, centre, tile)


cdef inline void add_crowds(const bint by_lane, Sums* sums, Tile* tile,
                            const real* centre) noexcept nogil:
    """The powers are taken on the way, by each crowd for itself."""
    cdef index count, k = 0
    while k < sums.K:
        count = even_block(sums.K - k, CROWD)
        if count == 2:
            add_crowd(2, by_lane, sums, k, centre, tile)
        elif count == 3:
            add_crowd(3, by_lane, sums, k, centre, tile)
        elif count == 4:
            add_crowd(4, by_lane, sums, k, centre, tile)
        elif count == 5:
            add_crowd(5, by_lane, sums, k, centre, tile)
        else:
            add_crowd(CROWD, by_lane, sums, k, centre, tile)
        k += count


cdef inline void add_product(const bint by_lane, Sums* sums, Tile* tile,
                             const real* centre) noexcept nogil:
    if sums.kind == DIAGONAL and (by_lane or sums.K < PANEL_COMPONENTS):
        add_crowds(by_lane, sums, tile, centre)
    else:
        add_powers(by_lane, sums, tile, centre)


cdef void add_about_one_centre(Sums* sums, Tile* tile, const char* chosen,
                               index origin) noexcept nogil:
    """Add the tile to the chosen components, whose centre is that of component `origin`."""
    cdef const real* centre = sums.centres + origin * sums.width * LANES
    cdef index k, t
    cdef vec* shares
    cdef vec count
    for k in range(sums.K):
        shares, count = tile.scores + k * tile.stride, splat(0)
        if not chosen[k]:
            memset(shares, 0, tile.n_vectors * sizeof(vec))
            continue
        for t in range(tile.n_vectors):
            shares[t] *= tile.scale[t]
            count += shares[t]
        if sums.product_by_lane:
            sums.lanes[k * sums.n_entries] += count
        else:
            sums.counts[k] += sum_lanes(count)
        sums.used[k] |= 1 if sums.product_by_lane else 2
    if sums.product_by_lane:
        add_product(True, sums, tile, centre)
    else:
        find_rows(tile, sums.D)
        add_product(False, sums, tile, centre)
