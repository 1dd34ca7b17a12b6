# Strata with tied components, scored linearly.
#
# Gaps are from the heaviest component's mean, and holes are completed as that one expects them.
# What another component expects differs by a shift, which is the same for a whole stratum.


cdef int score_marginal_linearly(Stratum* stratum, const Model* given, const Point* at,
                                 Arena arena) except -1 nogil:
    """Set the stratum's scores, regression and shifts; and say whether that could be done."""
    cdef index k, a, j, K = at.K, D = at.D, m = stratum.n_missing
    cdef Model* model = &stratum.model
    cdef double* pulls = <double*>arena.take(m, sizeof(double))
    cdef double* slopes = <double*>arena.take(D, sizeof(double))
    cdef double* exact = <double*>arena.take(K, sizeof(double))
    stratum.swept = <double*>arena.take(m * D, sizeof(double))
    stratum.shifts = <double*>arena.take(K * m, sizeof(double))
    cdef double determinant = sweep_holes(stratum, at.factors, D, stratum.swept)
    if isnan(determinant):
        return False
    model[0] = given[0]
    model.factors = <real*>arena.take(K * D, sizeof(real))
    model.offsets, model.offset_errors = <real*>arena.take(K, sizeof(real)), exact
    for k in range(K):
        memcpy(slopes, given.slopes + k * D, D * sizeof(double))
        for a in range(m):
            pulls[a], slopes[stratum.missing[a]] = slopes[stratum.missing[a]], 0
        combine_rows(slopes, pulls, 1, stratum.swept, D, m, 0, D)
        for a in range(m):
            stratum.shifts[k * m + a], slopes[stratum.missing[a]] = -slopes[stratum.missing[a]], 0
        for j in range(D):
            model.factors[k * D + j] = <real>(slopes[j] / LN2)
        exact[k] = given.base + given.offsets[k] + given.offset_errors[k] + (
            m * LOG2_TWO_PI - determinant - inner(pulls, stratum.shifts + k * m, m) / LN2) / 2
    round_offsets(model, exact[model.heaviest])
    return True


cdef int add_completed_products(const Stratum* stratum, const double* origin, double share,
                                double* products, Arena arena) except -1 nogil:
    """Add `share` times the mean products of the stratum's gaps."""
    cdef index i, j, D = stratum.model.D
    cdef const double* covariance = stratum.whole.covariance
    cdef double* gaps = <double*>arena.take(D, sizeof(double))
    cdef double* scratch = <double*>arena.take(stratum.n_missing, sizeof(double))
    cdef double* border = <double*>arena.take(stratum.n_missing * D, sizeof(double))
    for j in range(D):
        gaps[j] = stratum.whole.mean[j] - origin[j]
    complete_gaps(stratum, stratum.swept, D, gaps, scratch)
    for i in range(D):
        for j in range(D):
            products[i * D + j] += share * (covariance[i * D + j] + gaps[i] * gaps[j])
    find_border(stratum, stratum.swept, covariance, D, border, scratch)
    add_border(stratum, border, share, D, products)
    return 0


cdef int complete_sums(const Stratum* stratum, const Pass* job, const double* origin, double scale,
                       double* products, Arena arena) except -1 nogil:
    """Of each component; and add `scale` times what the shifts and the doubt add to products."""
    cdef index k, a, j, D = job.model.D, m = stratum.n_missing
    cdef double* totals = stratum.job.waves.totals
    cdef double* gaps = <double*>arena.take(D, sizeof(double))
    cdef double* scratch = <double*>arena.take(m, sizeof(double))
    cdef double* border = <double*>arena.zeros(m * D, sizeof(double))
    cdef const double* shifts
    cdef const real* centre
    cdef double* own
    for k in range(job.model.K if m else 0):
        own, shifts = totals + HEADER + k * count_entries(MEANS, D), stratum.shifts + k * m
        centre = job.centres + k * job.centre_step
        for j in range(D):
            gaps[j] = own[1 + j] + own[0] * (centre[j] - origin[j])
        complete_gaps(stratum, stratum.swept, D, gaps, scratch)
        for a in range(m):
            j = stratum.missing[a]
            own[1 + j] = gaps[j] + own[0] * (shifts[a] - (centre[j] - origin[j]))
            gaps[j] += own[0] * shifts[a] / 2
        for a in range(m):
            for j in range(D):
                border[a * D + j] += shifts[a] * gaps[j]
    add_doubt(stratum, stratum.swept, totals[0], D, border)
    add_border(stratum, border, scale, D, products)
    return 0


cdef int total_strata_linearly(Strata* strata, Pass* job, Model* model, const Point* at,
                               Whole* whole, int threads, Arena arena) except -1 nogil:
    """Set the pass's totals, and its rows' expected products; say whether that could be done."""
    cdef index s, D = at.D
    cdef const double* origin = heaviest_mean(model, arena)
    cdef double* products = <double*>arena.zeros(D * D, sizeof(double))
    cdef double* scratch = <double*>arena.take(D, sizeof(double))
    cdef Stratum* stratum
    cdef double total = 0
    plan_strata(strata, job, threads, arena)
    for s in range(strata.count):
        if not score_marginal_linearly(strata.each + s, model, at, arena):
            return False
        total += strata.each[s].weight
    expect_in_strata(strata, arena)
    for s in range(strata.count):
        stratum = strata.each + s
        add_completed_products(stratum, origin, stratum.weight / total, products, arena)
    whole[0] = Whole(origin, products, D + 1)  # which has the right products about the origin
    cdef double left_out = left_out_of_scores(model, at, whole, arena)
    for s in range(strata.count):
        stratum = strata.each + s
        if at.K == 1:
            total_whole(&stratum.job, &stratum.whole, 0, MEANS, scratch,
                        stratum.job.waves.totals + HEADER)
        complete_sums(stratum, job, origin, 1 / total, products, arena)
    join_strata(strata, job, model, arena)
    model.base = left_out
    return True
