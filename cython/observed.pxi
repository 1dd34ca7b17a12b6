# The moments of each column's observed values.


def observed_sums(Table table not None, origin, scale):
    """Return 3 x D totals over the observed values: of weight, gaps from `origin` and squares.

    The gaps are multiplied by `scale`.
    """
    cdef const Source* source = &table.source
    cdef Arena arena = Arena.__new__(Arena)
    cdef index j, t, start = 0, D = source.n_features
    cdef const double* origins = doubles(origin, D)
    cdef const double* scales = doubles(scale, D)
    cdef vec* lanes = <vec*>arena.zeros(3 * D, sizeof(vec))
    cdef vec weight, gap, count, first, second
    cdef Tile tile
    allocate_tile(&tile, glancing_vectors(D), D, 0, arena)
    with nogil:
        while start < source.n_rows:
            for j in range(D if load_tile(source, start, source.n_rows, &tile) else 0):
                count, first, second = lanes[j], lanes[D + j], lanes[2 * D + j]
                for t in range(tile.n_vectors):
                    gap = (tile.x[j * tile.stride + t] - origins[j]) * scales[j]
                    weight, gap = if_nan(gap, splat(0), tile.weight[t]), if_nan(gap, splat(0), gap)
                    count += weight
                    first += weight * gap
                    second += weight * gap * gap
                lanes[j], lanes[D + j], lanes[2 * D + j] = count, first, second
            start += tile.n_rows
    sums = empty(3, D)
    for j in range(3 * D):
        values_of(sums)[j] = sum_lanes(lanes[j])
    return sums
