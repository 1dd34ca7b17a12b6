# accumulate: a pass for its statistics, repeated if they prove inaccurate.

cdef enum:
    N_ATTEMPTS = 4


cdef int gather_statistics(const Source* source, const Point* at, const double* offsets,
                           Moments moments, bint hard, Result* result, int threads,
                           Arena arena) except -1 nogil:
    cdef Model model
    cdef Pass job
    cdef index attempt
    cdef bint repeat
    pack_point(&model, at, offsets, hard, arena)
    set_up_pass(&job, source, &model, hard, arena)
    cdef index n_shifts = at.K if moments == POOLED else 1
    cdef double* shift = <double*>arena.take(n_shifts * at.D, sizeof(double))
    cdef void** mark = arena.newest
    for attempt in range(N_ATTEMPTS):
        arena.free_since(mark)
        choose_centres(&job, moments, result.means if attempt else NULL, arena)
        run_pass(&job, threads, arena)
        repeat = summarise(&job, moments, result, shift)
        # With offsets the weights predict nothing, and a prior outweighs so small a count.
        if not (repeat | (offsets == NULL and left_out_too_much(&job, result))):
            break
    result.log_likelihood = mean_log_likelihood(&job, result)
    return 0


def accumulate(Table table not None, components, Moments moments, bint hard, floor, int threads,
               whole=None):
    """Return the mean log-likelihood and the components' new weights, means and covariances.

    A hard pass gives each row to the nearest component, and returns minus half the mean squared
    distance for the likelihood. The pass is repeated about the new means if they moved too far
    for the variances, plus `floor`, to be accurate. `whole`, the statistics of all the rows as one
    component, spares work in a soft pass without holes.
    """
    cdef Point at = point_for(&table.source, components)
    cdef index K = at.K, D = at.D
    offsets = None if hard else components.offsets
    weights, means, covariances = empty(K), empty(K, D), None
    cdef Result result = Result(0, doubles(weights, K), doubles(means, K * D), NULL, NULL)
    if moments != MEANS:
        covariances = empty(1 if moments == POOLED else K, D, 0 if moments == DIAGONAL else D)
        result.covariances = <double*>view_doubles(covariances).data
    if floor is not None:
        result.floor = doubles(floor, D)
    cdef const double* extra = NULL if offsets is None else doubles(offsets, K)
    cdef Arena arena = Arena.__new__(Arena)
    cdef Whole all_rows
    threads = max(threads, 1)
    cdef bint done = False
    if whole is not None:
        all_rows = whole_of(whole, D)
        if (hard or K < 2 or table.source.has_holes or moments == MEANS
                or all_rows.step != (1 if moments == DIAGONAL else D + 1)):
            raise ValueError("This pass cannot use the moments of all the rows.")
    if whole is not None and keeps_digits(&at, &all_rows):
        if moments != POOLED:
            done = gather_all_but_one(&table.source, &at, extra, moments, &all_rows, &result,
                                      threads, arena)
        elif at.matrices and at.n_factors == 1:
            done = gather_linearly(&table.source, &at, extra, &all_rows, &result, threads, arena)
    if not done:
        arena.free_since(NULL)
        gather_statistics(&table.source, &at, extra, moments, hard, &result, threads, arena)
    return result.log_likelihood, weights, means, covariances
