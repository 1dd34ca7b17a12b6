# The stages of a pass for statistics: its centres, its run, and what it says of the likelihood.

cdef enum:
    ALONE = 0  # for the threads: the pass runs within another task, and takes no GIL


cdef int set_up_pass(Pass* job, const Source* source, const Model* model, bint hard,
                     Arena arena) except -1 nogil:
    cdef index k
    job.source, job.model, job.hard, job.n_gathered = source, model, hard, model.K
    job.radial, job.centre_step = False, round_up(model.D, LANES)
    job.centres = <real*>arena.zeros(model.K * job.centre_step, sizeof(real))
    job.negligible = <real*>arena.take(model.K, sizeof(real))
    for k in range(model.K):
        job.negligible[k] = <real>(NEGLIGIBLE * min(model.weights[k], 1.0))
    return 0


cdef double tied_variance(const double* factor, index D, index j, double* column) noexcept nogil:
    """From column j of the factor's inverse."""
    cdef index i
    column[j] = 1 / factor[j * (D + 1)]
    for i in range(j - 1, -1, -1):
        column[i] = -inner(factor + i * (D + 1) + 1, column + i + 1, j - i) / factor[i * (D + 1)]
    return sum_of_squares(column, j + 1)


cdef int can_pool_at_once(const Model* model, Arena arena) except -1 nogil:
    """Whether products about the heaviest mean lose few digits, or few more than any would.

    The latter is for collinear features, which lose digits about any centre.
    """
    if model.amplification < AMPLIFICATION or not isfinite(model.amplification):
        return model.amplification < AMPLIFICATION
    cdef index k, j, D = model.D
    cdef const double* factor = model.given_factors
    cdef double* column = <double*>arena.take(D, sizeof(double))
    cdef double square
    for j in range(D):
        square = 0
        for k in range(model.K):
            square = max(square, gap_from_heaviest(model, k, j) ** 2)
        if not (square * sum_of_squares(factor + j * (D + 1), D - j) < AMPLIFICATION
                or square < 25 * tied_variance(factor, D, j, column)):
            return False
    return True


cdef int choose_centres(Pass* job, Moments moments, const double* new_means,
                        Arena arena) except -1 nogil:
    """Centre on the given means, with shortcuts; or in a repeat, on the new means and without."""
    cdef const Model* model = job.model
    cdef const double* centres = model.given_means if new_means == NULL else new_means
    cdef const double* centre
    cdef index k, j, K = model.K, D = model.D
    cdef bint shortcuts = new_means == NULL and not job.hard
    plan_filling(&job.filling, job.source, model, shortcuts, moments, arena)
    cdef bint once = job.filling.stand_in != NULL
    shortcuts &= once or not job.source.has_holes
    cdef bint at_once = shortcuts and moments == POOLED and can_pool_at_once(model, arena)
    cdef bint bulky = K * triangle(D) > 100_000  # a matrix each would cost more than their rows
    job.pooling = ONE_CENTRE if at_once else (
        OWN_CENTRES if moments == POOLED and bulky and not job.source.has_holes else NO_POOL)
    job.kind = MEANS if job.pooling else FULL if moments == POOLED else moments
    job.near = NULL
    if once or shortcuts and (job.pooling == ONE_CENTRE or moments == DIAGONAL) and (
            K > 2 and D > GROUP):
        job.near = <char*>arena.take(K, 1)
    for k in range(K):
        centre = centres + k * D
        if job.near != NULL:
            job.near[k] = k == model.heaviest or once or is_near_heaviest(model, k)
            centre = centres + (model.heaviest if job.near[k] else k) * D
        for j in range(D):
            job.centres[k * job.centre_step + j] = <real>centre[j]
    return 0


cdef int run_pass(Pass* job, int threads, Arena arena) except -1 nogil:
    plan_pass(job, max(threads, 1), arena)
    equip_workers(job, NULL, arena)
    if threads == ALONE:
        add_blocks_alone(accumulate_block, job, &job.blocks, &job.waves)
    else:
        with gil:
            add_blocks(accumulate_block, job, &job.blocks, &job.waves)
    return 0


cdef bint left_out_too_much(Pass* job, const Result* result) noexcept nogil:
    """What was negligible beside a component's old weight may not be beside its new one."""
    cdef bint found = False
    cdef index k
    for k in range(job.model.K if job.model.D > GROUP and not job.hard else 0):
        if job.negligible[k] > 100 * NEGLIGIBLE * result.weights[k]:
            job.negligible[k], found = 0, True
    return found


cdef double total_bits(const Pass* job) noexcept nogil:
    """The rows' log2-likelihood, with what the lanes' scores left out."""
    cdef const double* totals = job.waves.totals
    cdef double bits = totals[1] + totals[0] * job.model.base
    cdef index k, size = count_entries(job.kind, job.model.D)
    for k in range(job.model.K):
        bits += totals[HEADER + k * size] * job.model.offset_errors[k]
    return bits


cdef inline double mean_log_likelihood(const Pass* job) noexcept nogil:
    return total_bits(job) / job.waves.totals[0] * LN2
