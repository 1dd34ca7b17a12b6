# Maximum-likelihood volumes and shapes (Celeux and Govaert, 1995).
#
# Each rule replaces the components' own covariances, as matrices or as variances along given
# axes. Functions that return a truth value say whether all the covariances were regular.

cpdef enum Sizing:
    UNCONSTRAINED
    ALL_EQUAL
    EQUAL_VOLUMES
    EQUAL_SHAPES

cdef struct Update:  # of K components' covariances
    Sizing sizing
    index K
    const double* weights
    # Scratch.
    double* volumes  # 3 x K
    double* shape  # one covariance
    double* root  # one covariance, or one for each set of axes
    double* row  # D for each set of axes, and for TIER at least
    double* axes  # a matrix for each set of axes
    double* variances  # 2 x K x D
    const Stack* taken_apart  # the covariances whose own axes and variances those are, or NULL


cdef inline index count_rounds(const Stack* last) noexcept nogil:
    """An alternation goes on from the last estimate, so EM itself finishes it."""
    return 500 if last == NULL else 1


cdef bint has_settled(const double* now, const double* before, index n,
                      double tolerance) noexcept nogil:
    cdef index i
    for i in range(n):
        if not fabs(now[i] - before[i]) <= tolerance * fabs(before[i]):
            return False
    return True


cdef bint find_volumes(const Stack* stack, Update* update) noexcept nogil:
    """The D-th root of each determinant."""
    cdef index j, k, D = stack.D
    cdef const double* own
    cdef double total
    for k in range(update.K):
        own, total = member(stack, k), 0
        if stack.matrices and not cholesky(own, D, update.root):
            return False
        for j in range(D):
            total += 2 * log(update.root[j * (D + 1)]) if stack.matrices else log(own[j])
        if not isfinite(total):
            return False
        update.volumes[k] = exp(total / D)
    return True


cdef void relative_sizes(const Stack* own, const double* factor, double* out) noexcept nogil:
    """trace(covariance P) / D for each, where P is the precision with this one factor."""
    cdef index i, j, k, D = own.D
    cdef double precision
    memset(out, 0, own.count * sizeof(double))
    for i in range(D):
        if not own.matrices:
            for k in range(own.count):
                out[k] += own.values[k * D + i] * factor[i] * factor[i] / D
            continue
        for j in range(i + 1):
            precision = inner(factor + i * (D + 1), factor + j * D + i, D - i) / D
            for k in range(own.count):
                out[k] += own.values[(k * D + i) * D + j] * precision * (1.0 if i == j else 2.0)


cdef void make_all_equal(Stack* own, Update* update) noexcept nogil:
    if own.count > 1:
        pool(own, update.weights, update.K, update.shape)
        memcpy(own.values, update.shape, entries_of(own) * sizeof(double))
        own.count = 1


cdef bint make_volumes_equal(Stack* own, Update* update) noexcept nogil:
    cdef index k
    if not find_volumes(own, update):
        return False
    cdef double common = inner(update.weights, update.volumes, update.K)
    for k in range(update.K):
        update.volumes[k] = common / update.volumes[k]
    scale_each(own, update.volumes, update.K, own.values)
    return True


cdef bint make_shapes_equal(Stack* own, const Stack* last, Update* update) noexcept nogil:
    """Alternate between the one shape and the volumes; each step is exact given the other."""
    cdef index k, _, K = update.K
    cdef double* volumes = update.volumes
    cdef double* before = volumes + K
    cdef double* shares = before + K
    cdef Stack shape = Stack(update.shape, 1, own.D, own.matrices)
    for k in range(K):
        volumes[k] = 1
    if last != NULL and not find_volumes(last, update):
        return False
    cdef double mean = inner(update.weights, volumes, K)
    for k in range(K):
        volumes[k] /= mean
    for _ in range(count_rounds(last)):
        for k in range(K):
            before[k], shares[k] = volumes[k], update.weights[k] / volumes[k]
        pool(own, shares, K, shape.values)
        if not find_factors(&shape, update.root, update.row):
            return False
        relative_sizes(own, update.root, volumes)
        if has_settled(volumes, before, K, 1e-12):
            break
    scale_each(&shape, volumes, K, own.values)
    return True


cdef bint resize(Stack* own, const Stack* last, Update* update) noexcept nogil:
    if update.sizing == ALL_EQUAL:
        make_all_equal(own, update)
    elif update.sizing == EQUAL_VOLUMES:
        return make_volumes_equal(own, update)
    elif update.sizing == EQUAL_SHAPES:
        return make_shapes_equal(own, last, update)
    return True
