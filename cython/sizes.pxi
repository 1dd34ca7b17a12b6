# The sizes of covariances, for the families that make volumes or shapes equal.

from libc.math cimport exp


def volumes(covariances):
    """Return the D-th root of each determinant, or None if a covariance is singular."""
    covariances = contiguous(covariances)
    cdef Array given = view_doubles(covariances)
    cdef bint matrices = given.ndim == 3
    cdef index j, k, size = given.size // given.length
    cdef index D = matrix_size(given) if matrices else size
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* root = <double*>arena.take(size, sizeof(double))
    result = empty(given.length)
    cdef double* out = doubles(result, given.length)
    cdef const double* own
    cdef double total
    for k in range(given.length):
        own, total = <const double*>given.data + k * size, 0
        if matrices and not cholesky(own, D, root):
            return None
        for j in range(D):
            total += 2 * log(root[j * (D + 1)]) if matrices else log(own[j])
        if not isfinite(total):
            return None
        out[k] = exp(total / D)
    return result


def relative_sizes(covariances, factor):
    """Return trace(covariance P) / D for each, where P is the precision with this one factor."""
    covariances = contiguous(covariances)
    cdef Array given = view_doubles(covariances)
    cdef bint matrices = given.ndim == 3
    cdef index i, j, k, p, size = given.size // given.length
    cdef index D = matrix_size(given) if matrices else size
    cdef const double* upper = doubles(factor, size)
    cdef const double* own = <const double*>given.data
    result = empty(given.length)
    cdef double* out = doubles(result, given.length)
    cdef double precision
    memset(out, 0, given.length * sizeof(double))
    for i in range(D):
        if not matrices:
            for k in range(given.length):
                out[k] += own[k * D + i] * upper[i] * upper[i] / D
            continue
        for j in range(i + 1):
            precision = 0
            for p in range(i, D):
                precision += upper[i * D + p] * upper[j * D + p]
            for k in range(given.length):
                out[k] += own[k * size + i * D + j] * precision * (1.0 if i == j else 2.0) / D
    return result


def mean_variances(covariances):
    """Return the mean of each one's diagonal, as C x 1 isotropic covariances."""
    covariances = contiguous(covariances)
    cdef Array given = view_doubles(covariances)
    cdef index j, k, size = given.size // given.length
    cdef index D = matrix_size(given) if given.ndim == 3 else size
    result = empty(given.length, 1)
    cdef double* out = doubles(result, given.length)
    for k in range(given.length):
        out[k] = 0
        for j in range(D):
            out[k] += (<double*>given.data)[k * size + j * (D + 1 if given.ndim == 3 else 1)] / D
    return result
