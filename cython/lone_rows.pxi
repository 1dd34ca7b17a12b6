# Scores of a very few long rows, from the model as it was given: packing it would take longer.

cdef enum:
    LONE_ROWS = 4  # at most


cdef inline bint suits_lone_rows(const Source* source) noexcept nogil:
    return source.n_rows <= LONE_ROWS and source.n_features >= WHITENED and not source.has_holes


cdef void score_lone_rows(const Model* model, const Point* at, Tile* tile) noexcept nogil:
    cdef index k, j, p, t, D = model.D
    cdef double* row = <double*>tile.whitened
    cdef vec* scores
    cdef double square
    cdef real score
    for p in range(tile.n_rows):
        for j in range(D):
            row[j] = column(tile, j)[p]
        for k in range(model.K):
            scores = tile.scores + k * tile.stride
            square = square_from(at, k, row, at.means + k * D, row + D)
            score = <real>(model.offsets[k] - square * (0.5 / LN2))
            for t in range(tile.n_vectors if p == 0 else 0):  # the padding
                scores[t] = splat(score)
            (<real*>scores)[p] = score
