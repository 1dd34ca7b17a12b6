# Components cut in two, and mixtures put together from some of another's components.


cdef void find_typical(const Stack* own, const double* weights, double* typical) noexcept nogil:
    """Each feature's variance: the weighted geometric mean over the components."""
    cdef index j, k
    cdef double total = 0
    for k in range(own.count):
        total += weights[k]
    for j in range(own.D):
        typical[j] = 0
        for k in range(own.count):
            typical[j] += weights[k] / total * log(variance_at(own, k, j))
        typical[j] = exp(typical[j])


cdef void find_step(const Stack* own, index k, const double* typical, double* direction,
                    double* step) noexcept nogil:
    """From the mean to one half's, along the direction in which k is widest for its kind."""
    cdef index j, _, D = own.D, longest = 0
    cdef double scale, relative = 0
    for j in range(D):
        direction[j] = step[j] = 0
        if variance_at(own, k, j) / typical[j] > relative:
            longest, relative = j, variance_at(own, k, j) / typical[j]
    if not own.matrices:
        # With many features no one axis shows two clusters. From a small enough step, EM is the
        # power method, and finds the direction before noise can lock the rows into two groups.
        scale = 1 if relative > 4 else min(max(64.0 / (D * D), 0.02), 1.0)
        step[longest] = 0.8 * scale * sqrt(variance_at(own, k, longest))
        return
    direction[longest] = 1 / sqrt(typical[longest])
    for _ in range(4):  # the power method
        for j in range(D):
            step[j] = inner(member(own, k) + j * D, direction, D)
        scale = 0.8 / sqrt(inner(step, direction, D))
        for j in range(D):
            step[j] *= scale
            direction[j] = step[j] / typical[j] / sqrt(relative)


def halves(weights, means, covariances):
    """Return the same for 2K components: k, with its own covariance, gives k and K + k."""
    weights, means, covariances = contiguous(weights), contiguous(means), contiguous(covariances)
    cdef Stack own = stack_of(covariances)
    cdef index k, i, j, K = own.count, D = own.D, size = entries_of(&own)
    cdef const double* shares = doubles(weights, K)
    cdef const double* centres = doubles(means, K * D)
    result = empty(2 * K), empty(2 * K, D), empty_like(covariances, 2 * K)
    cdef Point out = point_of(result[0], result[1], result[2])
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* typical = <double*>arena.take(3 * D, sizeof(double))
    cdef double* step = typical + D
    cdef double* narrower
    find_typical(&own, shares, typical)
    for k in range(K):
        find_step(&own, k, typical, step + D, step)
        out.weights[k] = out.weights[K + k] = shares[k] / 2
        narrower = <double*>memcpy(factor_of(&out, k), member(&own, k), size * sizeof(double))
        for i in range(D):
            out.means[k * D + i] = centres[k * D + i] + step[i]
            out.means[(K + k) * D + i] = centres[k * D + i] - step[i]
            if not own.matrices:
                narrower[i] -= step[i] * step[i]
            for j in range(D if own.matrices else 0):
                narrower[i * D + j] -= step[i] * step[j]
        memcpy(factor_of(&out, K + k), narrower, size * sizeof(double))
    return result


cdef object rows_of(array, list numbers):
    """Those along the first axis; an array with only one is shared by all, and is itself."""
    cdef Array given = view_doubles(array)
    cdef index place, number, size = given.size // given.length
    if given.length == 1:
        return array
    result = empty_like(array, len(numbers))
    cdef double* out = doubles(result, len(numbers) * size)
    for place, number in enumerate(numbers):
        if not 0 <= number < given.length:
            raise IndexError(f"There is no component {number}.")
        memcpy(out + place * size, <double*>given.data + number * size, size * sizeof(double))
    return result


def chosen(components, list numbers):
    """Return the weights, means, covariances and factors of those components, in that order."""
    weights = copy_of(rows_of(components.weights, numbers))
    cdef index k, K = len(numbers)
    cdef double* shares = doubles(weights, K)
    cdef double total = 0
    for k in range(K):
        shares[k] += 1e-300
        total += shares[k]
    for k in range(K):
        shares[k] /= total
    return (weights, rows_of(components.means, numbers), rows_of(components.covariances, numbers),
            rows_of(components.factors, numbers))
