# The mean of rows' log-densities, from their moments alone.


def mean_score(statistics, components):
    """Return the mean log of weight times density, for rows shared out as the statistics say."""
    cdef Point rows = point_of(statistics.weights, statistics.means, statistics.covariances)
    cdef Point model = point_of(components.weights, components.means, components.factors)
    cdef index k, i, j, D = model.D
    if model.K != rows.K or rows.D != D or rows.matrices != model.matrices or rows.factor_size < D:
        raise ValueError("The statistics and the components are not of one model.")
    given = components.offsets
    cdef const double* offsets = NULL if given is None else doubles(given, model.K)
    cdef const double* factor
    cdef const double* own
    cdef double white, spread = 0, squares, total = 0
    for k in range(model.K):
        factor, own, squares = factor_of(&model, k), factor_of(&rows, k), 0
        if k < rows.n_factors:  # the trace of the precision times the rows' covariance
            spread = 0
            for i in range(D):
                if not model.matrices:
                    spread += factor[diagonal_entry(&model, i)] ** 2 * own[i]
                for j in range(i + 1 if model.matrices else 0):
                    spread += (1 + (j < i)) * own[i * D + j] * inner(
                        factor + i * D + i, factor + j * D + i, D - i)
        for i in range(D):
            white = 0
            for j in range(0 if model.matrices else i, i + 1):
                white += (rows.means[k * D + j] - model.means[k * D + j]) * factor[
                    j * D + i if model.matrices else diagonal_entry(&model, i)]
            squares += white * white
        total += rows.weights[k] * (
            log(model.weights[k]) + (0 if offsets == NULL else offsets[k])
            + LN2 * (log2_determinant(&model, k, False) - D * LOG2_TWO_PI / 2)
            - (spread + squares) / 2)
    return total
