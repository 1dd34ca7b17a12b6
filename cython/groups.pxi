# A few labelled rows, group by group.


cdef const index* checked_labels(labels, index n, index K) except NULL:
    cdef const index* groups = indices(labels, n)
    cdef index p
    for p in range(n):
        if not 0 <= groups[p] < K:
            raise ValueError(f"There is no component {groups[p]}.")
    return groups


def group_moments(X, weights, labels, index K, bint matrices):
    """Return each label's weight, mean and covariance. Every label must have weight."""
    cdef index p, i, j, k, n = len(X), D = X.shape[1]
    cdef const double* rows = doubles(X, n * D)
    cdef const double* weight = doubles(weights, n)
    cdef const index* groups = checked_labels(labels, n, K)
    result = empty(K), empty(K, D), empty(K, D, D if matrices else 0)
    cdef Point out = point_of(result[0], result[1], result[2])
    cdef const double* mean
    cdef double* own
    cdef double share, gap
    memset(out.weights, 0, K * sizeof(double))
    memset(out.means, 0, K * D * sizeof(double))
    memset(out.factors, 0, K * out.factor_size * sizeof(double))
    for p in range(n):
        out.weights[groups[p]] += weight[p]
    for p in range(n):
        k = groups[p]
        for i in range(D):
            out.means[k * D + i] += weight[p] / out.weights[k] * rows[p * D + i]
    for p in range(n):
        k = groups[p]
        mean, own, share = out.means + k * D, factor_of(&out, k), weight[p] / out.weights[k]
        for i in range(D):
            gap = rows[p * D + i] - mean[i]
            if not matrices:
                own[i] += share * (gap * gap)
            for j in range(D if matrices else 0):
                own[i * D + j] += share * (gap * (rows[p * D + j] - mean[j]))
    return result


def tied_shares(X, labels, index K, index least):
    """Return, for each label and feature, the share of its rows that hold the commonest value.

    That is exact if over a half (Boyer and Moore, 1991), and 0 for fewer than `least` rows.
    """
    X = contiguous(X)
    cdef index p, j, k, n = len(X), D = X.shape[1]
    cdef const double* rows = doubles(X, n * D)
    cdef const index* groups = checked_labels(labels, n, K)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* leaders = <double*>arena.zeros(K * D, sizeof(double))
    cdef index* leads = <index*>arena.zeros(K * D, sizeof(index))
    cdef index* counts = <index*>arena.zeros(K, sizeof(index))
    result = empty(K, D)
    cdef double* shares = <double*>memset(doubles(result, K * D), 0, K * D * sizeof(double))
    for p in range(n):
        k = groups[p]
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
