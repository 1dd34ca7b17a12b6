# Sums and products over covariances of any layout, which on small data cost NumPy more than a pass.


def scaled(covariances, numbers):
    """Return each covariance times its own number; a shared one, times each number."""
    covariances, numbers = contiguous(covariances), contiguous(numbers)
    cdef Array given = view_doubles(covariances), factors = view_doubles(numbers)
    cdef index k, i, K = factors.size, size = given.size // given.length
    cdef const double* own = <double*>sized(given, size if given.length == 1 else K * size)
    result = empty_like(covariances, K)
    cdef double* out = doubles(result, K * size)
    for k in range(K):
        for i in range(size):
            out[k * size + i] = own[i] * (<double*>factors.data)[k]
        own += size if given.length > 1 else 0
    return result


def pooled(covariances, weights):
    """Return the weighted sum, as one shared covariance."""
    covariances, weights = contiguous(covariances), contiguous(weights)
    cdef Array given = view_doubles(covariances), shares = view_doubles(weights)
    cdef index k, i, K = shares.size, size = given.size // given.length
    cdef const double* own = <double*>sized(given, size if given.length == 1 else K * size)
    result = empty_like(covariances, 1)
    cdef double* out = <double*>memset(doubles(result, size), 0, size * sizeof(double))
    for k in range(K):
        for i in range(size):
            out[i] += own[i] * (<double*>shares.data)[k]
        own += size if given.length > 1 else 0
    return result
