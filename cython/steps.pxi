# Steps from one mixture to another, as vectors.
#
# A step is in log-weights, whitened means and log-Cholesky factors, all relative to the mixture
# that it starts from, and scaled so that its square is the complete-data Fisher information.
# Any step leads to a valid mixture.


cdef inline index step_size(const Point* at) noexcept nogil:
    return at.K * (1 + at.D) + at.n_factors * (triangle(at.D) if at.matrices else at.factor_size)


cdef inline double importance(const Point* at, index k, index among) noexcept nogil:
    return sqrt(at.weights[k] + 1e-100) if among > 1 else 1


cdef inline double log_unit(const Point* at) noexcept nogil:
    """The information in the logarithm of a factor's diagonal entry, as a length."""
    return sqrt(2.0 if at.matrices else 2.0 * at.D / at.factor_size)


def displacement(before, after):
    """Return the step from one `Components` to another of the same layout."""
    cdef Point a = point_of(before.weights, before.means, before.factors)
    cdef index k, i, j, D = a.D, size = a.factor_size
    cdef const double* weights = doubles(after.weights, a.K)
    cdef const double* means = doubles(after.means, a.K * D)
    cdef const double* factors = doubles(after.factors, a.n_factors * size)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* ratio = <double*>arena.take(size, sizeof(double))
    step = empty(step_size(&a))
    cdef double* out = doubles(step, step_size(&a))
    cdef const double* factor
    cdef double scale, gap
    for k in range(a.K):
        scale, factor = importance(&a, k, a.K), factor_of(&a, k)
        memset(out, 0, (1 + D) * sizeof(double))
        out[0] = scale * max(log((weights[k] + 1e-100) / (a.weights[k] + 1e-100)), -5.0)
        for i in range(D):
            gap = scale * (means[k * D + i] - a.means[k * D + i])
            out[1 + i] += gap * factor[diagonal_entry(&a, i)]
            for j in range(i + 1, D if a.matrices else 0):
                out[1 + j] += gap * factor[i * D + j]
        out += 1 + D
    for k in range(a.n_factors):
        scale, factor = importance(&a, k, a.n_factors), a.factors + k * size
        if not a.matrices:
            for i in range(size):
                out[i] = scale * log_unit(&a) * log(factors[k * size + i] / factor[i])
            out += size
            continue
        memcpy(ratio, factors + k * size, size * sizeof(double))
        for i in range(D - 1, -1, -1):  # solve factor * ratio = the later factor
            combine_rows(ratio + i * D, factor + i * (D + 1) + 1, 1, ratio + (i + 1) * D, D,
                         D - i - 1, i - i % LANES, D)
            gap = 1 / factor[i * (D + 1)]
            for j in range(i, D):
                ratio[i * D + j] *= gap
                out[j - i] = scale * ratio[i * D + j]
            out[0] = scale * log_unit(&a) * log(ratio[i * (D + 1)])
            out += D - i
    return step


def displaced(before, step):
    """Return the weights, means and precision factors to which the step leads."""
    cdef Point a = point_of(before.weights, before.means, before.factors)
    weights, means = copy_of(before.weights), copy_of(before.means)
    factors = copy_of(before.factors)
    cdef Point b = point_of(weights, means, factors)
    cdef index k, i, j, D = a.D, size = a.factor_size
    cdef const double* move = doubles(step, step_size(&a))
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* gaps = <double*>arena.take(D, sizeof(double))
    cdef double* negated = <double*>arena.zeros(size, sizeof(double))
    cdef const double* factor
    cdef double scale, total = 0
    for k in range(a.K):
        scale, factor = 1 / importance(&a, k, a.K), factor_of(&a, k)
        b.weights[k] *= exp(scale * move[0])
        total += b.weights[k]
        memcpy(gaps, move + 1, D * sizeof(double))
        for i in range(D):
            gaps[i] /= factor[diagonal_entry(&a, i)]
            b.means[k * D + i] += scale * gaps[i]
            for j in range(i + 1, D if a.matrices else 0):
                gaps[j] -= gaps[i] * factor[i * D + j]
        move += 1 + D
    for k in range(a.K):
        b.weights[k] /= total
    for k in range(a.n_factors):
        scale, factor = 1 / importance(&a, k, a.n_factors), a.factors + k * size
        if not a.matrices:
            for i in range(size):
                b.factors[k * size + i] *= exp(scale * move[i] / log_unit(&a))
            move += size
            continue
        memset(b.factors + k * size, 0, size * sizeof(double))
        for i in range(D - 1, -1, -1):
            negated[i * (D + 1)] = -exp(scale * move[0] / log_unit(&a))
            for j in range(i + 1, D):
                negated[i * D + j] = -scale * move[j - i]
            combine_rows(b.factors + k * size + i * D, factor + i * (D + 1), 1, negated + i * D, D,
                         D - i, i - i % LANES, D)
            move += D - i
    return weights, means, factors


def dot(left, right):
    """Return the inner product of two vectors."""
    cdef Array given = view_doubles(left)
    return inner(<double*>given.data, doubles(right, given.size), given.size)


def quasi_newton(gradient, list history):
    """Return the L-BFGS direction, given (step, fall in gradient, their product), oldest first."""
    direction = copy_of(gradient)
    cdef index i, j, n = len(direction), depth = len(history)
    cdef double* out = doubles(direction, n)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* shares = <double*>arena.take(depth, sizeof(double))
    cdef double** vectors = <double**>arena.take(2 * depth, sizeof(double*))
    cdef double share
    for i in range(depth - 1, -1, -1):
        vectors[2 * i], vectors[2 * i + 1] = doubles(history[i][0], n), doubles(history[i][1], n)
        share = shares[i] = inner(vectors[2 * i], out, n) / <double>history[i][2]
        for j in range(n):
            out[j] -= share * vectors[2 * i + 1][j]
    for i in range(depth):
        share = shares[i] - inner(vectors[2 * i + 1], out, n) / <double>history[i][2]
        for j in range(n):
            out[j] += share * vectors[2 * i][j]
    return direction
