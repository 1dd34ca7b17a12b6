# accumulate: a pass for its statistics, repeated if they prove inaccurate.

cdef enum:
    N_ATTEMPTS = 4
    ALONE = 0  # for the threads: the pass runs within another task, and takes no GIL


cdef bint left_out_too_much(Pass* job, const Result* result) noexcept nogil:
    """What was negligible beside a component's old weight may not be beside its new one."""
    cdef bint found = False
    cdef index k
    for k in range(job.model.K if job.model.D > GROUP and not job.hard else 0):
        if job.negligible[k] > 100 * NEGLIGIBLE * result.weights[k]:
            job.negligible[k], found = 0, True
    return found


cdef int choose_centres(Pass* job, Moments moments, const double* new_means,
                        Arena arena) except -1 nogil:
    """Centre on the given means, with shortcuts; or in a repeat, on the new means and without."""
    cdef const Model* model = job.model
    cdef const double* centres = model.given_means if new_means == NULL else new_means
    cdef const double* centre
    cdef index k, j, K = model.K, D = model.D
    cdef bint shortcuts = new_means == NULL and not job.hard
    job.stand_in = NULL
    if job.source.has_holes and shortcuts and can_fill_once(model, moments):
        job.stand_in = <StandIn*>arena.take(1, sizeof(StandIn))
        pack_stand_in(job.stand_in, model, arena)
    elif job.source.has_holes:
        pack_precisions(&job.precisions, model, arena)
        shortcuts = False
    job.pooling = shortcuts and moments == POOLED and model.amplification < AMPLIFICATION
    job.kind = MEANS if job.pooling else FULL if moments == POOLED else moments
    job.near = NULL
    if job.stand_in != NULL or (shortcuts and (job.pooling or moments == DIAGONAL)
                                and K > 2 and D > GROUP):
        job.near = <char*>arena.take(K, 1)
    for k in range(K):
        centre = centres + k * D
        if job.near != NULL:
            job.near[k] = k == model.heaviest or job.stand_in != NULL or is_near_heaviest(model, k)
            centre = centres + (model.heaviest if job.near[k] else k) * D
        for j in range(D):
            job.centres[k * job.centre_step + j] = <real>centre[j]
    return 0


cdef int run_pass(Pass* job, int threads, Arena arena) except -1 nogil:
    plan_pass(job, max(threads, 1), arena)
    equip_workers(job, arena)
    if threads == ALONE:
        add_blocks_alone(accumulate_block, job, &job.blocks, &job.waves)
    else:
        with gil:
            add_blocks(accumulate_block, job, &job.blocks, &job.waves)
    return 0


cdef int gather_statistics(const Source* source, const Point* at, const double* offsets,
                           Moments moments, bint hard, Result* result, int threads,
                           Arena arena) except -1 nogil:
    cdef Model model
    cdef Pass job
    cdef index k, attempt, K = at.K, D = at.D
    cdef bint repeat
    pack_point(&model, at, offsets, hard, arena)
    job.source, job.model, job.hard, job.centre_step = source, &model, hard, round_up(D, LANES)
    job.centres = <real*>arena.zeros(K * job.centre_step, sizeof(real))
    job.negligible = <real*>arena.take(K, sizeof(real))
    for k in range(K):
        job.negligible[k] = <real>(NEGLIGIBLE * min(model.weights[k], 1.0))
    cdef double* shift = <double*>arena.take(D, sizeof(double))
    cdef void** mark = arena.newest
    for attempt in range(N_ATTEMPTS):
        arena.free_since(mark)
        choose_centres(&job, moments, result.means if attempt else NULL, arena)
        run_pass(&job, threads, arena)
        repeat = summarise(&job, moments, result, shift)
        # With offsets the weights predict nothing, and a prior outweighs so small a count.
        if not (repeat | (offsets == NULL and left_out_too_much(&job, result))):
            break
    cdef double bits = job.waves.totals[1] / job.waves.totals[0] + model.base
    for k in range(K):
        bits += result.weights[k] * model.offset_errors[k]
    result.log_likelihood = bits * LN2
    return 0


def accumulate(Table table not None, components, Moments moments, bint hard, floor, int threads):
    """Return the mean log-likelihood and the components' new weights, means and covariances.

    A hard pass gives each row to the nearest component, and returns minus half the mean squared
    distance for the likelihood. The pass is repeated about the new means if they moved too far
    for the variances, plus `floor`, to be accurate.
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
    gather_statistics(&table.source, &at, NULL if offsets is None else doubles(offsets, K), moments,
                      hard, &result, max(threads, 1), Arena.__new__(Arena))
    return result.log_likelihood, weights, means, covariances
