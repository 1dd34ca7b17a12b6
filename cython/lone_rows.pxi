# Scores of a very few long rows, from the model as it was given: packing it would take longer.

cdef enum:
    LONE_ROWS = 4  # at most
    LONE_PANEL = 32  # whitened features in a register block, and the fewest that a row may have


cdef inline bint suits_lone_rows(const Source* source) noexcept nogil:
    return source.n_rows <= LONE_ROWS and source.n_features >= LONE_PANEL and not source.has_holes


cdef double whitened_squares(const double* factor, index D, const double* gaps) noexcept nogil:
    cdef double white[LONE_PANEL]
    cdef double total = 0
    cdef index j, a, start, stop = D
    while stop > 0:
        start = max(stop - LONE_PANEL, 0)
        for a in range(LONE_PANEL):
            white[a] = 0
        for j in range(stop):
            for a in range(LONE_PANEL):
                white[a] += gaps[j] * factor[j * D + start + a]
        total += sum_of_squares(white, stop - start)
        stop = start
    return total


cdef double lone_distance(const Model* model, index k, const double* row,
                          double* gaps) noexcept nogil:
    cdef index j, D = model.D
    cdef const double* mean = model.given_means + k * D
    cdef const double* factor = model.given_factors + k * model.given_step
    for j in range(D):
        gaps[j] = row[j] - mean[j]
    if model.metric == TRIANGULAR:
        return whitened_squares(factor, D, gaps)
    for j in range(D):
        gaps[j] *= factor[j] if model.metric == AXIS_ALIGNED else factor[0]
    return sum_of_squares(gaps, D)


cdef void score_lone_rows(const Model* model, Tile* tile) noexcept nogil:
    cdef index k, j, p, t, D = model.D
    cdef double* row = <double*>tile.whitened
    cdef vec* scores
    cdef real score
    for p in range(tile.n_rows):
        for j in range(D):
            row[j] = column(tile, j)[p]
        for k in range(model.K):
            scores = tile.scores + k * tile.stride
            score = <real>(model.offsets[k] - lone_distance(model, k, row, row + D) * (0.5 / LN2))
            for t in range(tile.n_vectors if p == 0 else 0):  # the padding
                scores[t] = splat(score)
            (<real*>scores)[p] = score
