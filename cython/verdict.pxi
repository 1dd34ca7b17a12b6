# Whether a model is valid, and whether float32 can hold it.

cpdef enum Verdict:
    NOT_FINITE  # or a weight or a factor's diagonal is negative
    NOT_UPPER  # a factor has entries below its diagonal
    WIDE  # the model needs float64
    NARROW  # float32 can hold it


cdef bint is_upper(const double* factor, index D, double* diagonal,
                   double* precisions) noexcept nogil:
    """Write its diagonal, and the sums of its rows' squares."""
    cdef const double* row
    cdef uint64_t below = 0
    cdef index i, j, start
    for i in range(D):
        row, start = factor + i * D, i - i % LANES
        for j in range(start):
            below |= (<const uint64_t*>row)[j]
        for j in range(i % LANES):
            below |= (<const uint64_t*>row)[start + j]
        diagonal[i], precisions[i] = row[i], inner(row + start, row + start, D - start)
        for j in range(D if precisions[i] == INFINITY else 0):  # that may be mere overflow
            precisions[i] += row[j] - row[j]
    return below << 1 == 0  # any bit but the sign


def inspect(weights, means, factors):
    """Return a `Verdict` on K weights, K x D means and their precision factors."""
    cdef Point at = point_of(weights, means, factors)
    cdef index k, i, D = at.D
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* precisions = <double*>arena.take(2 * D, sizeof(double))
    cdef double* diagonal = precisions + D
    cdef const double* factor
    cdef double mean, own, total = 0
    cdef index invalid = 0, wide = 0  # counts, which unlike branches go in vectors
    for k in range(at.K):
        total += at.weights[k]
        invalid += not at.weights[k] >= 0
        if k < at.n_factors:
            factor = factor_of(&at, k)
            if not at.matrices:
                for i in range(D):
                    own = factor[i] if at.factor_size > 1 else factor[0]
                    diagonal[i], precisions[i] = own, own * own
            elif not is_upper(factor, D, diagonal, precisions):
                return <int>NOT_UPPER
            for i in range(D):
                own = diagonal[i]
                invalid += not ((0 < own) & (own < INFINITY) & (precisions[i] >= 0))
                # A feature that the later ones explain almost wholly marks a near-singular matrix.
                wide += not ((1e-12 < own) & (precisions[i] < 1e24)
                             & (precisions[i] < 1e4 * own * own))
        for i in range(D):
            mean = at.means[k * D + i]
            invalid += not fabs(mean) < INFINITY
            # Rounding a mean to float32 must move it by very little of its deviation.
            wide += not mean * mean * precisions[i] < 2e7
    if invalid or not 0 < total < INFINITY:
        return <int>NOT_FINITE
    return <int>(WIDE if wide else NARROW)
