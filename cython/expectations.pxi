# The mean of rows' log-densities, from their moments alone.


def mean_score(statistics, components):
    """Return the mean log of weight times density, for rows shared out as the statistics say."""
    cdef Point rows = point_of(statistics.weights, statistics.means, statistics.covariances)
    cdef Point model = point_of(components.weights, components.means, components.factors)
    cdef index k, D = model.D
    if model.K != rows.K or rows.D != D or rows.matrices != model.matrices or rows.factor_size < D:
        raise ValueError("The statistics and the components are not of one model.")
    given = components.offsets
    cdef const double* offsets = NULL if given is None else doubles(given, model.K)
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
