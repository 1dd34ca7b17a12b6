# Strata in a pass that leaves out the heaviest component.

from libc.math cimport hypot


cdef void set_apart(double* factor, index D, index i, double* turns) noexcept nogil:
    """Make feature i independent of the others, and keep their marginal, by Givens's rotations.

    They gather the feature's row of the factor into its own column, and that column is dropped.
    """
    cdef index r, j
    cdef double* row = factor + i * D
    cdef double before, gathered, length = row[i]
    for j in range(i + 1, D):
        before, length = length, hypot(length, row[j])
        turns[2 * j], turns[2 * j + 1] = before / length, row[j] / length
    for r in range(D):
        row, gathered = factor + r * D, factor[r * D + i]
        for j in range(max(r, i + 1), D):
            row[j], gathered = (turns[2 * j] * row[j] - turns[2 * j + 1] * gathered,
                                turns[2 * j] * gathered + turns[2 * j + 1] * row[j])
        row[i] = 0
    memset(factor + i * D, 0, D * sizeof(double))
    factor[i * (D + 1)] = length


cdef int pack_marginal(Stratum* stratum, const Point* given, Arena arena) except -1 nogil:
    """Set apart and centred on zero, a missing feature adds a constant, which offsets take back."""
    cdef Point at = given[0]
    cdef double* offsets = <double*>arena.zeros(at.K, sizeof(double))
    cdef double* turns = <double*>arena.take(2 * at.D, sizeof(double))
    cdef index k, a, j
    at.means = <double*>arena.copy(at.means, at.K * at.D, sizeof(double))
    at.factors = <double*>arena.copy(at.factors, at.n_factors * at.factor_size, sizeof(double))
    for k in range(at.K):
        for a in range(stratum.n_missing):
            j = stratum.missing[a]
            if at.matrices and k < at.n_factors:
                set_apart(factor_of(&at, k), at.D, j, turns)
            at.means[k * at.D + j] = 0
            offsets[k] += LN2 * LOG2_TWO_PI / 2 - log(
                in_lanes(factor_of(&at, k)[diagonal_entry(&at, j)], True))
    return pack_point(&stratum.model, &at, offsets, False, arena)


cdef void complete_squares(const Stratum* stratum, const Pass* job) noexcept nogil:
    """Axis-aligned components expect a missing feature to have their own mean and variance."""
    cdef index k, a, j, D = job.model.D
    cdef double* own
    cdef double gap
    for k in range(job.model.K):
        own = stratum.job.waves.totals + HEADER + k * count_entries(DIAGONAL, D)
        for a in range(stratum.n_missing):
            j = stratum.missing[a]
            gap = job.model.given_means[k * D + j] - job.centres[k * job.centre_step + j]
            own[1 + j] = own[0] * gap
            own[1 + D + j] = own[0] * (gap * gap + diagonal_factor(job.model, k, j) ** -2)


cdef int complete_products(const Stratum* stratum, index D, Arena arena) except -1 nogil:
    """Of each component's totals, which are about its own mean."""
    cdef index k, i, m = stratum.n_missing
    cdef double* products = <double*>arena.take(D * D, sizeof(double))
    cdef double* border = <double*>arena.take(m * D, sizeof(double))
    cdef double* scratch = <double*>arena.take(m, sizeof(double))
    cdef const double* swept
    cdef double* own
    for k in range(stratum.model.K):
        own = stratum.job.waves.totals + HEADER + k * count_entries(FULL, D)
        swept = stratum.swept + k * m * D
        for i in range(D):
            memcpy(products + i * D, own + 1 + D + triangle(i), (i + 1) * sizeof(double))
        mirror_lower(products, D)
        complete_gaps(stratum, swept, D, own + 1, scratch)
        find_border(stratum, swept, products, D, border, scratch)
        add_doubt(stratum, swept, own[0], D, border)
        add_border(stratum, border, 1, D, products)
        for i in range(D):
            memcpy(own + 1 + D + triangle(i), products + i * D, (i + 1) * sizeof(double))
    return 0


cdef int total_strata_but_one(Strata* strata, Pass* job, Model* model, const Point* at, int threads,
                              Arena arena) except -1 nogil:
    """Set the pass's totals, the last component's too; and say whether that could be done."""
    cdef index s, k, size, D = at.D
    cdef double* gaps = <double*>arena.take(D, sizeof(double))
    cdef Stratum* stratum
    plan_strata(strata, job, threads, arena)
    for s in range(strata.count):
        stratum = strata.each + s
        size = stratum.n_missing * D if at.matrices else 0
        stratum.swept = <double*>arena.take(at.K * size, sizeof(double))
        for k in range(at.K if size else 0):
            if isnan(sweep_holes(stratum, factor_of(at, k), D, stratum.swept + k * size)):
                return False
        pack_marginal(stratum, at, arena)
        if model.relative:
            score_relatively(&stratum.model, &stratum.whole, arena)
    expect_in_strata(strata, arena)
    for s in range(strata.count):
        stratum = strata.each + s
        add_remainder(&stratum.job, &stratum.whole, gaps)
        if not at.matrices:
            complete_squares(stratum, job)
        elif stratum.n_missing:
            complete_products(stratum, D, arena)
    join_strata(strata, job, model, arena)
    return True
