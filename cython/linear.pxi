# Tied components, without ever multiplying a row by the matrix.
#
# Less its squared distance from the heaviest mean, a row's scores are linear in it, and that is all
# that labels and responsibilities need. Given the moments of all the rows, so does a pass: they
# yield that distance's average, and the covariance within the components. A row then costs KD
# operations, and not D².


cdef int score_linearly(Model* model, const Point* at, Arena arena) except -1 nogil:
    """Give each component the slope of its score, and the score at its own mean for an offset.

    Say whether it did: not if they lie so far apart that their differences would lose digits.
    """
    model.amplification = amplification_of(model, arena)
    if not model.amplification < AMPLIFICATION:
        return False
    cdef index k, j, D = model.D
    cdef double* white = <double*>arena.take(D, sizeof(double))
    cdef double* exact = model.offset_errors
    model.factors, model.step = <real*>arena.take(model.K * D, sizeof(real)), D
    model.slopes = <double*>arena.take(model.K * D, sizeof(double))
    for k in range(model.K):
        whiten_gap(model, k, white)
        exact[k] += model.base + model.offsets[k] + sum_of_squares(white, D) / (2 * LN2)
        for j in range(D):
            model.slopes[k * D + j] = inner(at.factors + j * (D + 1), white + j, D - j)
            model.factors[k * D + j] = <real>(model.slopes[k * D + j] / LN2)
    round_offsets(model, exact[model.heaviest])
    model.metric = LINEAR
    return True


cdef void mark_overflows(const Model* model, Tile* tile) noexcept nogil:
    """Spoil the top of a row with any score that overflowed, for the heaviest's never does."""
    cdef index k, t
    cdef const vec* scores
    for k in range(model.K):
        scores = tile.scores + k * tile.stride
        for t in range(tile.n_vectors if isfinite(model.offsets[k]) else 0):
            tile.top[t] += scores[t] - scores[t]


cdef double* heaviest_mean(const Model* model, Arena arena) except NULL nogil:
    """As the lanes have it."""
    cdef double* mean = <double*>arena.take(model.D, sizeof(double))
    cdef index j
    for j in range(model.D):
        mean[j] = model.means[model.heaviest * model.D + j]
    return mean


cdef double left_out_of_scores(const Model* model, const Point* at, const Whole* whole,
                               Arena arena) except? -1 nogil:
    """The mean of what linear scores leave out, in bits."""
    cdef double* white = <double*>arena.take(TIER * model.D, sizeof(double))
    cdef const double* origin = heaviest_mean(model, arena)
    return log2_determinant(at, 0, False) - log2_determinant(at, 0, True) - (
        square_from(at, 0, whole.mean, origin, white)
        + square_within(at, 0, whole.covariance, white)) / (2 * LN2)
