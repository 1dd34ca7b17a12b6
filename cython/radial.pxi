# A pass for spherical components that gathers no squares.
#
# Their scores already hold each row's squared distance from each mean. The mean of those, less the
# square of the mean's move, is the sum of a component's variances, which is all that it needs.


cdef inline bint suits_radial(const Source* source, const Point* at) noexcept nogil:
    """With few components it is quicker to leave one out; with few features, to take squares."""
    return (at.factor_size == 1 and not source.has_holes and at.K >= 5 and at.D >= 32
            and at.K * at.D >= 640)


cdef bint spread_radii(const Pass* job, const Result* result) noexcept nogil:
    """Give every feature its component's mean variance, and say whether that cancelled too much."""
    cdef const Model* model = job.model
    cdef index k, j, D = model.D
    cdef const double* totals = job.waves.totals + HEADER
    cdef double precision, bits, scatter, floor = 0
    for j in range(0 if result.floor == NULL else D):
        floor += result.floor[j]
    for k in range(model.K):
        scatter = 0
        if result.weights[k] > 0:
            precision = model.factors[k * model.step] * model.factors[k * model.step]
            bits = totals[model.K * (D + 1) + k] / totals[k * (D + 1)]
            scatter = bits / precision
            for j in range(D):
                scatter -= (result.means[k * D + j] - model.means[k * D + j]) ** 2
            # The scores were rounded with their offset in them.
            if not (bits - model.offsets[k]) / AMPLIFICATION <= (
                    scatter + floor) * precision < INFINITY:
                return True
        for j in range(D):
            result.covariances[k * D + j] = max(scatter, 0.0) / D
    return False


cdef int gather_radially(const Source* source, const Point* at, const double* offsets,
                         Result* result, int threads, Arena arena) except -1 nogil:
    """As `gather_statistics`, and say whether the result is accurate."""
    cdef Model model
    cdef Pass job
    pack_point(&model, at, offsets, False, arena)
    set_up_pass(&job, source, &model, False, arena)
    choose_centres(&job, DIAGONAL, NULL, arena)
    job.kind, job.radial = MEANS, True
    run_pass(&job, threads, arena)
    summarise(&job, MEANS, result, <double*>arena.take(at.D, sizeof(double)))
    if spread_radii(&job, result) or offsets == NULL and left_out_too_much(&job, result):
        return False
    result.log_likelihood = mean_log_likelihood(&job)
    return isfinite(result.log_likelihood)
