# Whether a model is valid, and whether float32 can hold it.

cpdef enum Verdict:
    NOT_FINITE  # or a weight or a factor's diagonal is negative
    NOT_UPPER  # a factor has entries below its diagonal
    WIDE  # the model needs float64
    NARROW  # float32 can hold it


def inspect(weights, means, factors):
    """Return a `Verdict` on K weights, K x D means and their precision factors."""
    cdef Point at = point_of(weights, means, factors)
    cdef index k, i, j, D = at.D
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* precisions = <double*>arena.take(D, sizeof(double))
    cdef const double* row
    cdef double mean, total = 0
    cdef uint64_t below = 0
    cdef bint narrow = True
    for k in range(at.K):
        total += at.weights[k]
        if not at.weights[k] >= 0:
            return <int>NOT_FINITE
        for i in range(D if k < at.n_factors else 0):
            row = factor_of(&at, k) + diagonal_entry(&at, i)
            precisions[i] = inner(row, row, D - i if at.matrices else 1)
            for j in range(i if at.matrices else 0):
                below |= (<const uint64_t*>row)[j - i] << 1  # any bit but the sign
            if below:
                return <int>NOT_UPPER
            if not 0 < row[0] < INFINITY or isnan(precisions[i]):
                return <int>NOT_FINITE
            # A feature that the later ones explain almost wholly marks a near-singular matrix.
            narrow &= 1e-12 < row[0] and precisions[i] < min(1e24, 1e4 * row[0] * row[0])
        for i in range(D):
            mean = at.means[k * D + i]
            if not isfinite(mean):
                return <int>NOT_FINITE
            # Rounding a mean to float32 must move it by very little of its deviation.
            narrow &= mean * mean * precisions[i] < 2e7
    if not 0 < total < INFINITY:
        return <int>NOT_FINITE
    return <int>(NARROW if narrow else WIDE)
