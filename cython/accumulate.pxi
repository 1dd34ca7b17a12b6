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
    result.log_likelihood = mean_log_likelihood(&job)
    return 0


cdef tuple new_result(Result* result, const Point* at, Moments moments, floor):
    """Return the weights, means and covariances that `result` then points into."""
    cdef index K = at.K, D = at.D
    weights, means, covariances = empty(K), empty(K, D), None
    result[0] = Result(0, values_of(weights), values_of(means), NULL, NULL)
    if moments != MEANS:
        covariances = empty(1 if moments == POOLED else K, D, 0 if moments == DIAGONAL else D)
        result.covariances = values_of(covariances)
    if floor is not None:
        result.floor = doubles(floor, D)
    return weights, means, covariances


def accumulate(Table table not None, components, Moments moments, bint hard, floor, int threads,
               whole=None):
    """Return the mean log-likelihood and the components' new weights, means and covariances.

    A hard pass gives each row to the nearest component, and returns minus half the mean squared
    distance for the likelihood. The pass is repeated about the new means if they moved too far
    for the variances, plus `floor`, to be accurate. `whole`, the statistics of all the rows as one
    component, spares work in a soft pass without holes.
    """
    cdef Point at = point_for(&table.source, components)
    cdef Result result
    weights, means, covariances = new_result(&result, &at, moments, floor)
    offsets = None if hard else components.offsets
    cdef const double* extra = NULL if offsets is None else doubles(offsets, at.K)
    cdef Arena arena = Arena.__new__(Arena)
    threads = max(threads, 1)
    if whole is not None and (hard or at.K < 2 or table.source.has_holes):
        raise ValueError("This pass cannot use the moments of all the rows.")
    if whole is None or not take_shortcut(&table.source, NULL, &at, extra, moments, whole, &result,
                                          threads, arena):
        arena.free_since(NULL)
        gather_statistics(&table.source, &at, extra, moments, hard, &result, threads, arena)
    return result.log_likelihood, weights, means, covariances


def accumulate_radially(Table table not None, components, floor, int threads):
    """The same for spherical components, but each feature gets its component's mean variance.

    None if it would lose digits, or time.
    """
    cdef Point at = point_for(&table.source, components)
    if not suits_radial(&table.source, &at):
        return None
    cdef Result result
    weights, means, covariances = new_result(&result, &at, DIAGONAL, floor)
    offsets = components.offsets
    if not gather_radially(&table.source, &at, NULL if offsets is None else doubles(offsets, at.K),
                           &result, max(threads, 1), Arena.__new__(Arena)):
        return None
    return result.log_likelihood, weights, means, covariances


def accumulate_strata(Table table not None, patterns, wholes, components, Moments moments, floor,
                      int threads, whole):
    """The same for the rows in strata, whose moments are `wholes`; None if it would lose digits."""
    cdef Point at = point_for(&table.source, components)
    cdef Result result
    weights, means, covariances = new_result(&result, &at, moments, floor)
    cdef Arena arena = Arena.__new__(Arena)
    cdef Strata strata
    if at.D < 2 or at.matrices == (moments == DIAGONAL) or components.offsets is not None:
        return None
    if at.K == 1 and at.matrices:
        moments = POOLED
    read_strata(&strata, &table.source, patterns, arena)
    read_wholes(&strata, wholes, at.matrices)
    if not take_shortcut(&strata.source, &strata, &at, NULL, moments, whole, &result,
                         max(threads, 1), arena):
        return None
    return result.log_likelihood, weights, means, covariances
