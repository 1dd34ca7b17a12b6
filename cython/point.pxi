# A mixture's arrays, checked against one another.

cdef enum:
    WHITENED = 32  # features of one row in a register block

cdef struct Point:
    index K, D, n_factors, factor_size
    bint matrices
    double* weights
    double* means
    double* factors


cdef Point point_of(weights, means, factors, bint single=False) except *:
    """If `single`, the means and factors are floats, and their pointers are to be cast."""
    cdef int dtype = np.NPY_FLOAT if single else np.NPY_DOUBLE
    cdef Array shares = view_doubles(weights), centres = view(means, dtype)
    cdef Array given = view(factors, dtype)
    if shares.size == 0 or centres.size == 0 or given.length == 0:
        raise ValueError("The kernel needs components, features and factors.")
    cdef index K = shares.size, D = centres.size // K, size = given.size // given.length
    cdef index expected = D * D if given.ndim == 3 else D if size > 1 else 1
    if given.length != 1 and given.length != K:
        raise ValueError("The kernel needs one factor, or one for each component.")
    sized(given, given.length * expected)
    return Point(K, D, given.length, size, given.ndim == 3, <double*>shares.data,
                 <double*>sized(centres, K * D), <double*>given.data)


cdef inline double* factor_of(const Point* at, index k) noexcept nogil:
    return at.factors + (k * at.factor_size if at.n_factors > 1 else 0)


cdef inline index diagonal_entry(const Point* at, index j) noexcept nogil:
    return j * (at.D + 1) if at.matrices else j if at.factor_size > 1 else 0


cdef index heaviest_of(const Point* at) noexcept nogil:
    cdef index k, heaviest = 0
    for k in range(at.K):
        if at.weights[k] > at.weights[heaviest]:
            heaviest = k
    return heaviest


cdef void whiten(const double* factor, index D, double* gaps) noexcept nogil:
    """Multiply by an upper triangular factor, in place: no feature depends on a later one."""
    cdef double white[WHITENED]
    cdef double gap
    cdef index i, j, stop = D
    while stop >= WHITENED:
        for i in range(WHITENED):
            white[i] = 0
        for j in range(stop):
            for i in range(WHITENED):
                white[i] += gaps[j] * factor[j * D + stop - WHITENED + i]
        stop -= WHITENED
        for i in range(WHITENED):
            gaps[stop + i] = white[i]
    for j in range(stop - 1, -1, -1):
        gap, gaps[j] = gaps[j], 0
        for i in range(j, stop):
            gaps[i] += gap * factor[j * D + i]


cdef double square_from(const Point* at, index k, const double* row, const double* origin,
                        double* gaps) noexcept nogil:
    """A row's squared distance from an origin, by component k's factor."""
    cdef const double* factor = factor_of(at, k)
    cdef index j, D = at.D
    for j in range(D):
        gaps[j] = row[j] - origin[j]
    if at.matrices:
        whiten(factor, D, gaps)
    else:
        for j in range(D):
            gaps[j] *= factor[j] if at.factor_size > 1 else factor[0]
    return sum_of_squares(gaps, D)


cdef double square_within(const Point* at, index k, const double* covariance,
                          double* scratch) noexcept nogil:
    """The mean of that about the rows' own mean: the trace of precision times covariance.

    The scratch is for TIER rows.
    """
    cdef const double* factor = factor_of(at, k)
    cdef index i, j, D = at.D, top = 0, bottom = first_block(D, TIER)
    cdef double total = 0
    if not at.matrices:
        for i in range(D):
            total += factor[diagonal_entry(at, i)] ** 2 * covariance[i]
        return total
    while top < D:
        if top:  # the terms that pair these rows with all earlier ones
            memset(scratch, 0, TIER * D * sizeof(double))
            combine_tier(scratch, covariance + top * D, 1, D, factor, D, top,
                         top - top % DOUBLES, D)
            total -= 2 * inner(scratch, factor + top * D, TIER * D)
        for i in range(top, bottom):
            for j in range(top, i + 1):
                total += (1 + (j < i)) * covariance[i * D + j] * inner(
                    factor + i * D + i, factor + j * D + i, D - i)
        top, bottom = bottom, bottom + TIER
    return total
