# Passes that use the moments of all the rows, or of their strata.
#
# Each is as `gather_statistics`, and says whether its result is accurate.


cdef int gather_all_but_one(const Source* source, Strata* strata, const Point* given,
                            const double* offsets, Moments moments, const Whole* whole,
                            Result* result, int threads, Arena arena) except -1 nogil:
    cdef index K = given.K, D = given.D, heaviest = heaviest_of(given)
    cdef Point at = given[0]
    cdef Model model
    cdef Pass job
    at.weights = with_last(at.weights, K, 1, heaviest, arena)
    at.means = with_last(at.means, K, D, heaviest, arena)
    if at.n_factors > 1:
        at.factors = with_last(at.factors, K, at.factor_size, heaviest, arena)
    if offsets != NULL:
        offsets = with_last(offsets, K, 1, heaviest, arena)
    pack_point(&model, &at, offsets, False, arena)
    if moments == DIAGONAL and can_score_relatively(&model):
        score_relatively(&model, whole, arena)
    set_up_pass(&job, source, &model, False, arena)
    job.n_gathered = K - 1
    choose_centres(&job, moments, NULL, arena)
    cdef double* scratch = <double*>arena.take(D, sizeof(double))
    if strata == NULL:
        run_pass(&job, threads, arena)
        add_remainder(&job, whole, scratch)
    elif not total_strata_but_one(strata, &job, &model, &at, threads, arena):
        return False
    if (summarise(&job, moments, result, scratch) or remainder_cancelled(&job, whole, result)
            or offsets == NULL and left_out_too_much(&job, result)):
        return False
    result.log_likelihood = mean_log_likelihood(&job)
    exchange(result.weights, 1, heaviest, K - 1)
    exchange(result.means, D, heaviest, K - 1)
    exchange(result.covariances, D * D if moments == FULL else D, heaviest, K - 1)
    return isfinite(result.log_likelihood)


cdef int gather_linearly(const Source* source, Strata* strata, const Point* at,
                         const double* offsets, Whole whole, Result* result, int threads,
                         Arena arena) except -1 nogil:
    cdef Model model
    cdef Pass job
    outline_point(&model, at, offsets, False, arena)
    if not score_linearly(&model, at, arena):
        return False
    set_up_pass(&job, source, &model, False, arena)
    choose_centres(&job, POOLED, NULL, arena)
    job.pooling = NO_POOL
    if strata == NULL:
        model.base += left_out_of_scores(&model, at, &whole, arena)
        run_pass(&job, threads, arena)
    elif not total_strata_linearly(strata, &job, &model, at, &whole, threads, arena):
        return False
    cdef double* scratch = <double*>arena.take(at.K * at.D, sizeof(double))
    cdef double* pooled = <double*>arena.take(count_entries(FULL, at.D), sizeof(double))
    total_whole(&job, &whole, model.heaviest, FULL, scratch, pooled)
    summarise(&job, MEANS, result, scratch)
    if unpool(&job, pooled, result, scratch) or offsets == NULL and left_out_too_much(&job, result):
        return False
    result.log_likelihood = mean_log_likelihood(&job)
    return isfinite(result.log_likelihood)


cdef int take_shortcut(const Source* source, Strata* strata, const Point* at, const double* offsets,
                       Moments moments, statistics, Result* result, int threads,
                       Arena arena) except -1:
    """`statistics` are those of all the rows, as one component. `strata` may be NULL."""
    cdef Whole whole = whole_of(statistics, at.D)
    if moments == MEANS or whole.step != (1 if moments == DIAGONAL else at.D + 1):
        raise ValueError("This pass cannot use the moments of all the rows.")
    if not keeps_digits(at, &whole):
        return False
    if moments != POOLED:
        return gather_all_but_one(source, strata, at, offsets, moments, &whole, result, threads,
                                  arena)
    return at.matrices and at.n_factors == 1 and gather_linearly(source, strata, at, offsets, whole,
                                                                 result, threads, arena)
