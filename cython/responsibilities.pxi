# From a tile's scores to labels, responsibilities and the likelihood.

# Ratios below 2 ** floor become zero: in a fit, soon enough that no product is denormal.
cdef real FIT_FLOOR = -64 if REAL_BYTES == 4 else -200
cdef real SCORING_FLOOR = -120 if REAL_BYTES == 4 else -1000


cdef inline vec relabelled(vec label, vec top, vec score, vec number) noexcept nogil:
    # Later numbers are larger, so a maximum selects them, and is cheaper than a blend.
    return vmax(if_above(score, top, number, splat(0)), label)


cdef inline void top_scores(const bint with_labels, index K, Tile* tile) noexcept nogil:
    cdef vec top[STEP]
    cdef vec label[STEP]
    cdef vec score, number
    cdef index t = 0, k, b, stride = tile.stride
    while t < tile.n_vectors:
        number = splat(0)
        for b in range(STEP):
            top[b], label[b] = splat(-INFINITY), number
        for k in range(K):
            for b in range(STEP):
                score = tile.scores[k * stride + t + b]
                if with_labels:
                    label[b] = relabelled(label[b], top[b], score, number)
                top[b] = vmax(score, top[b])
            number += splat(1)
        for b in range(STEP):
            tile.top[t + b] = top[b]
            if with_labels:
                tile.label[t + b] = label[b]
        t += STEP


cdef void find_top(index K, Tile* tile, bint with_labels) noexcept nogil:
    if with_labels:
        top_scores(True, K, tile)
    else:
        top_scores(False, K, tile)


cdef inline void exponentiate_pair(index t, Tile* tile, real floor) noexcept nogil:
    """Of two components, one has the ratio one."""
    cdef vec* scores = tile.scores + t
    cdef vec top = tile.top[t], first = scores[0], second = scores[tile.stride]
    cdef vec ratio = vexp2((first - top) + (second - top), floor)
    scores[0] = if_equal(first, top, splat(1), ratio)
    scores[tile.stride] = if_equal(second, top, splat(1), ratio)
    tile.total[t], tile.scale[t] = ratio + splat(1), tile.weight[t] / (ratio + splat(1))


cdef inline void exponentiate_step(index K, index t, Tile* tile, real floor) noexcept nogil:
    cdef vec totals[STEP]
    cdef const vec* top = tile.top + t
    cdef vec* scores = tile.scores + t
    cdef index k, b, stride = tile.stride
    for b in range(STEP):
        totals[b] = splat(0)
    for k in range(K):
        for b in range(STEP):
            scores[k * stride + b] = vexp2(scores[k * stride + b] - top[b], floor)
            totals[b] += scores[k * stride + b]
    for b in range(STEP):
        tile.total[t + b], tile.scale[t + b] = totals[b], tile.weight[t + b] / totals[b]


cdef void exponentiate(index K, Tile* tile, real floor) noexcept nogil:
    """Replace scores by densities over the row's highest, and set `total` and `scale`."""
    cdef index t
    if K == 2:
        for t in range(tile.n_vectors):
            exponentiate_pair(t, tile, floor)
    else:
        for t in range(tile.n_vectors // STEP):
            exponentiate_step(K, t * STEP, tile, floor)


cdef void harden(index K, Tile* tile) noexcept nogil:
    """Give each row wholly to its label."""
    cdef index k, t, n = tile.n_vectors
    cdef const vec* label = tile.label
    cdef vec* scores
    for k in range(K):
        scores = tile.scores + k * tile.stride
        for t in range(n):
            scores[t] = if_equal(label[t], splat(<real>k), splat(1), splat(0))
    for t in range(n):
        tile.total[t], tile.scale[t] = splat(1), tile.weight[t]


cdef void add_likelihood(index K, const Tile* tile, double* totals) noexcept nogil:
    """Add the tile's weight to totals[0], and its weighted log2-likelihood to totals[1]."""
    # Totals lie in [1, K], so one logarithm serves as many as can be multiplied within range.
    cdef bint at_once = tile.n_vectors <= 48 and K < (6 if REAL_BYTES == 4 else 1 << 20)
    cdef index t = 0, b
    cdef vec weights = splat(0), bits = splat(0), product = splat(1), part, piece
    while t < tile.n_vectors:
        part = splat(0)
        if tile.weighted:
            piece = splat(0)
            for b in range(t, t + STEP):
                piece += tile.weight[b]
                part += tile.weight[b] * (tile.top[b] + vlog2(tile.total[b]))
            weights += piece
        else:
            piece = splat(1)
            for b in range(t, t + STEP):
                part += tile.top[b]
                piece *= tile.total[b]
            weights, product = weights + splat(STEP), product * piece
            if t + STEP == tile.n_vectors or not at_once:
                part, product = part + vlog2(product), splat(1)
        bits += part
        t += STEP
    totals[0] += sum_lanes(weights)
    totals[1] += sum_lanes(bits)
