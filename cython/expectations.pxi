# Averages over rows, from their components' moments alone.


def mean_score(shares, row_means, covariances, weights, means, factors, given_offsets):
    """Return the mean log of weight times density, for rows shared out with these moments.

    Looking up so many attributes here would take longer than a small model's arithmetic.
    """
    cdef Point rows = point_of(shares, row_means, covariances)
    cdef Point model = point_of(weights, means, factors)
    cdef index k, D = model.D
    if model.K != rows.K or rows.D != D or rows.matrices != model.matrices or rows.factor_size < D:
        raise ValueError("The statistics and the components are not of one model.")
    cdef const double* offsets = NULL if given_offsets is None else doubles(given_offsets, model.K)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* gaps = <double*>arena.take(TIER * D, sizeof(double))
    cdef double spread = 0, squares, total = 0
    for k in range(model.K):
        if k < rows.n_factors:
            spread = square_within(&model, k, factor_of(&rows, k), gaps)
        squares = square_from(&model, k, rows.means + k * D, model.means + k * D, gaps)
        total += rows.weights[k] * (
            log(model.weights[k]) + (0 if offsets == NULL else offsets[k])
            + LN2 * (log2_determinant(&model, k, False) - D * LOG2_TWO_PI / 2)
            - (spread + squares) / 2)
    return total


def whole_moments(statistics, centres):
    """Return the mean and covariance of all the rows of a pass that was made about these centres.

    Return None if its means moved by over four deviations, which cost digits.
    """
    cdef Point rows = point_of(statistics.weights, statistics.means, statistics.covariances)
    cdef Stack own = stack_of(statistics.covariances, rows.K)
    cdef index k, i, j, K = rows.K, D = rows.D
    cdef const double* before = doubles(centres, K * D)
    mean, covariance = empty(1, D), empty(1, D, D if rows.matrices else 0)
    cdef double* middle = doubles(mean, D)
    cdef double* out = doubles(covariance, entries_of(&own))
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* gaps = <double*>arena.take(D, sizeof(double))
    cdef double* moved = <double*>arena.zeros(D, sizeof(double))
    for j in range(D):
        gaps[j] = 0
        for k in range(K):
            gaps[j] += rows.weights[k] * (rows.means[k * D + j] - rows.means[j])
            moved[j] += rows.weights[k] * (rows.means[k * D + j] - before[k * D + j]) ** 2
        middle[j] = rows.means[j] + gaps[j]
    pool(&own, rows.weights, K, out)
    for k in range(K):
        for j in range(D):
            gaps[j] = sqrt(rows.weights[k]) * (rows.means[k * D + j] - middle[j])
        for i in range(D):
            for j in range(0 if rows.matrices else i, D if rows.matrices else i + 1):
                out[i * D + j if rows.matrices else j] += gaps[i] * gaps[j]
    for j in range(D):
        if moved[j] / 16 > out[diagonal_entry(&rows, j)]:
            return None
    return mean, covariance
