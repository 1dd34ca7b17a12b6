# How much of a group of rows sits on one value.


def tied_shares(X, labels, index K, index least):
    """Return, for each label and feature, the share of its rows that hold the commonest value.

    That is exact if over a half (Boyer and Moore, 1991), and 0 for fewer than `least` rows.
    """
    X = contiguous(X)
    cdef index p, j, k, n = len(X), D = X.shape[1]
    cdef const double* rows = doubles(X, n * D)
    cdef const index* groups = indices(labels, n)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* leaders = <double*>arena.zeros(K * D, sizeof(double))
    cdef index* leads = <index*>arena.zeros(K * D, sizeof(index))
    cdef index* counts = <index*>arena.zeros(K, sizeof(index))
    result = empty(K, D)
    cdef double* shares = <double*>memset(doubles(result, K * D), 0, K * D * sizeof(double))
    for p in range(n):
        k = groups[p]
        if not 0 <= k < K:
            raise ValueError(f"There is no component {k}.")
        counts[k] += 1
        for j in range(D):
            leaders[k * D + j] = leaders[k * D + j] if leads[k * D + j] else rows[p * D + j]
            leads[k * D + j] += 2 * (leaders[k * D + j] == rows[p * D + j]
                                     or leads[k * D + j] == 0) - 1
    for p in range(n):
        for j in range(D):
            shares[groups[p] * D + j] += leaders[groups[p] * D + j] == rows[p * D + j]
    for k in range(K):
        for j in range(D):
            shares[k * D + j] = shares[k * D + j] / counts[k] if counts[k] >= least else 0
    return result
