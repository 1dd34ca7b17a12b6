# Cholesky factors, their inverses and their products.

cdef enum:
    SPAN = 4  # vectors in a register block


cdef inline void combine_rows(double* out, const double* weights, index step, const double* rows,
                              index D, index n_rows, index start, index stop) noexcept nogil:
    """out[start:stop] -= the sum over p < n_rows of weights[p * step] * rows[p, start:stop]."""
    cdef vec total[SPAN]
    cdef index p, b
    cdef double value
    while start + SPAN * LANES <= stop:
        for b in range(SPAN):
            total[b] = (<vec*>(out + start))[b]
        for p in range(n_rows):
            for b in range(SPAN):
                total[b] -= (<const vec*>(rows + p * D + start))[b] * weights[p * step]
        for b in range(SPAN):
            (<vec*>(out + start))[b] = total[b]
        start += SPAN * LANES
    while start + LANES <= stop:
        total[0] = (<vec*>(out + start))[0]
        for p in range(n_rows):
            total[0] -= (<const vec*>(rows + p * D + start))[0] * weights[p * step]
        (<vec*>(out + start))[0] = total[0]
        start += LANES
    for b in range(start, stop):
        value = out[b]
        for p in range(n_rows):
            value -= rows[p * D + b] * weights[p * step]
        out[b] = value


cdef inline double inner(const double* left, const double* right, index n) noexcept nogil:
    cdef vec products = splat(0), others = splat(0)  # two sums wait half as long
    cdef double total = 0
    cdef index i
    for i in range(n // LANES):
        products, others = others, products + (<const vec*>left)[i] * (<const vec*>right)[i]
    for i in range(n - n % LANES, n):
        total += left[i] * right[i]
    return total + sum_lanes(products + others)


cdef bint cholesky(const double* matrix, index D, double* root) noexcept nogil:
    """Write the upper triangular root with root' root = matrix, if it is positive definite."""
    cdef index i, j
    cdef double* row
    cdef double scale
    for i in range(D):
        row = root + i * D
        memcpy(row, matrix + i * D, D * sizeof(double))
        combine_rows(row, root + i, D, root, D, i, i - i % LANES, D)
        memset(row, 0, i * sizeof(double))
        if not 0 < row[i] < INFINITY:
            return False
        scale = 1 / sqrt(row[i])
        for j in range(i, D):
            row[j] *= scale
    return True


cdef void invert_triangle(double* triangle, index D, double* row) noexcept nogil:
    """Invert an upper triangular matrix in place, from its last row up."""
    cdef index i, j, start, stop
    cdef double* out
    cdef double scale
    for i in range(D - 1, -1, -1):
        out = triangle + i * D
        scale = 1 / out[i]
        for j in range(i + 1, D):
            row[j], out[j] = out[j] * scale, 0
        start = i - i % LANES
        while start < D:  # rows below `stop` are zero in these columns
            stop = min(start + SPAN * LANES, D)
            combine_rows(out, row + i + 1, 1, out + D, D, stop - i - 1, start, stop)
            start = stop
        out[i] = scale


cdef bint find_factors(const Stack* covariances, double* factors, double* row) noexcept nogil:
    """Write the precision factors, and say whether every covariance has one."""
    cdef index i, D = covariances.D, n = covariances.count
    cdef const double* values = covariances.values
    if covariances.matrices:
        for i in range(n):
            if not cholesky(values + i * D * D, D, factors + i * D * D):
                return False
            invert_triangle(factors + i * D * D, D, row)
        return True
    for i in range(n * D):
        factors[i] = 1 / sqrt(values[i])
    for i in range(n * D):  # apart, so that the roots are taken a vector at a time
        if not 0 < values[i] < INFINITY:
            return False
    return True


cdef struct Factoring:
    Stack covariances
    double* factors
    double* rows  # scratch: one a matrix
    char* failed


cdef void factor_matrix(void* address, index k, int thread) noexcept nogil:
    cdef const Factoring* job = <Factoring*>address
    cdef Stack one = Stack(member(&job.covariances, k), 1, job.covariances.D, True)
    job.failed[k] = not find_factors(&one, job.factors + k * one.D * one.D, job.rows + k * one.D)


def factorise(covariances, int threads):
    """Return the precision factors of C x D x D or C x D covariances, or None if one is singular.

    A matrix's factor U is upper triangular, with U U' its inverse.
    """
    covariances = contiguous(covariances)
    cdef Stack given = stack_of(covariances)
    cdef index k, size = given.count * entries_of(&given)
    factors = empty_like(covariances)
    cdef Factoring job = Factoring(given, doubles(factors, size), NULL, NULL)
    if not given.matrices:
        return factors if find_factors(&given, job.factors, NULL) else None
    cdef Arena arena = Arena.__new__(Arena)
    job.rows = <double*>arena.take(given.count * given.D, sizeof(double))
    job.failed = <char*>arena.take(given.count, 1)
    run_between_passes(factor_matrix, &job, given.count, size * (given.D + 8.0 * LANES), threads)
    for k in range(given.count):
        if job.failed[k]:
            return None
    return factors


cdef Stack matrices_of(array) except *:
    cdef Stack stack = stack_of(array)
    if not stack.matrices:
        raise ValueError("The kernel expected square matrices.")
    return stack


def invert(triangles):
    """Return the inverses of C x D x D upper triangular matrices."""
    inverses = copy_of(triangles)
    cdef Stack out = matrices_of(inverses)
    cdef index k
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* scratch = <double*>arena.take(out.D, sizeof(double))
    for k in range(out.count):
        invert_triangle(member(&out, k), out.D, scratch)
    return inverses


cdef void square_one(const double* root, index D, double* out) noexcept nogil:
    """Write R' R, exactly symmetric."""
    cdef index i, j
    memset(out, 0, D * D * sizeof(double))
    for i in range(D):
        combine_rows(out + i * D, root + i, D, root, D, D, 0, min(round_up(i + 1, LANES), D))
        for j in range(i + 1):
            out[j * D + i] = out[i * D + j] = 0 - out[i * D + j]


def squared(roots):
    """Return R' R for each of C x D x D matrices."""
    products = empty_like(roots)
    cdef Stack given = matrices_of(roots), out = stack_of(products)
    cdef index k
    for k in range(given.count):
        square_one(member(&given, k), given.D, member(&out, k))
    return products


cdef inline double precision_at(const Stack* factors, index k, index i) noexcept nogil:
    """Entry i of the diagonal of component k's precision."""
    cdef const double* factor = member(factors, k)
    cdef index D = factors.D
    if factors.matrices:
        return inner(factor + i * (D + 1), factor + i * (D + 1), D - i)
    return factor[i] * factor[i] if D > 1 else factor[0] * factor[0]


cdef double trace_with(const Stack* factors, index k, const double* diagonal,
                       index D) noexcept nogil:
    cdef double total = 0
    cdef index i
    for i in range(D):
        total += diagonal[i] * precision_at(factors, k, i)
    return total


def traces(factors, diagonal):
    """Return the trace of each precision, given by its factor, times a diagonal matrix."""
    cdef Stack given = stack_of(factors)
    cdef index k, D = given.D if given.D > 1 or given.matrices else len(diagonal)
    cdef const double* values = doubles(diagonal, D)
    result = empty(given.count)
    cdef double* out = doubles(result, given.count)
    for k in range(given.count):
        out[k] = trace_with(&given, k, values, D)
    return result


def precision_diagonals(factors):
    """Return the diagonal of each precision, given by its factor."""
    factors = contiguous(factors)
    cdef Stack given = stack_of(factors)
    cdef index k, i
    result = empty(given.count, given.D)
    cdef double* out = doubles(result, given.count * given.D)
    for k in range(given.count):
        for i in range(given.D):
            out[k * given.D + i] = precision_at(&given, k, i)
    return result
