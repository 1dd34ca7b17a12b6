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
    for k in range(model.K):
        whiten_gap(model, k, white)
        exact[k] += model.base + model.offsets[k] + sum_of_squares(white, D) / (2 * LN2)
        for j in range(D):
            model.factors[k * D + j] = <real>(inner(at.factors + j * (D + 1), white + j, D - j)
                                              / LN2)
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


cdef int restore_distance(Model* model, const Point* at, const Whole* whole,
                          Arena arena) except -1 nogil:
    """Put into `base` the mean of what linear scores leave out."""
    cdef index j, D = model.D
    cdef double* white = <double*>arena.take(TIER * D, sizeof(double))
    cdef double* origin = <double*>arena.take(D, sizeof(double))
    for j in range(D):
        origin[j] = model.means[model.heaviest * D + j]
    model.base += log2_determinant(at, 0, False) - log2_determinant(at, 0, True)
    model.base -= (square_from(at, 0, whole.mean, origin, white)
                   + square_within(at, 0, whole.covariance, white)) / (2 * LN2)
    return 0


cdef int gather_linearly(const Source* source, const Point* at, const double* offsets,
                         const Whole* whole, Result* result, int threads,
                         Arena arena) except -1 nogil:
    """As `gather_statistics` for POOLED moments, and say whether the result is accurate."""
    cdef Model model
    cdef Pass job
    outline_point(&model, at, offsets, False, arena)
    if not score_linearly(&model, at, arena):
        return False
    restore_distance(&model, at, whole, arena)
    set_up_pass(&job, source, &model, False, arena)
    choose_centres(&job, POOLED, NULL, arena)
    job.pooling = False
    run_pass(&job, threads, arena)
    cdef double* scratch = <double*>arena.take(at.K * at.D, sizeof(double))
    cdef double* pooled = <double*>arena.take(count_entries(FULL, at.D), sizeof(double))
    total_whole(&job, whole, model.heaviest, scratch, pooled)
    summarise(&job, MEANS, result, scratch)
    if unpool(&job, pooled, result, scratch) or offsets == NULL and left_out_too_much(&job, result):
        return False
    result.log_likelihood = mean_log_likelihood(&job, result)
    return isfinite(result.log_likelihood)
