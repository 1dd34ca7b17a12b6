# Cholesky factors, their inverses and their products.

from libc.string cimport memchr


cdef bint cholesky(const double* matrix, index D, double* root) noexcept nogil:
    """Write the upper triangular root with root' root = matrix, if it is positive definite."""
    cdef index i, j, top = 0, bottom = first_block(D, TIER)
    cdef double* row
    cdef double scale
    while top < D:
        memcpy(root + top * D, matrix + top * D, (bottom - top) * D * sizeof(double))
        if top:
            combine_tier(root + top * D, root + top, D, 1, root, D, top, top - top % LANES, D)
        for i in range(top, bottom):
            row = root + i * D
            combine_rows(row, root + top * D + i, D, root + top * D, D, i - top, i - i % LANES, D)
            memset(row, 0, i * sizeof(double))
            if not 0 < row[i] < INFINITY:
                return False
            scale = 1 / sqrt(row[i])
            for j in range(i, D):
                row[j] *= scale
        top, bottom = bottom, bottom + TIER
    return True


cdef void invert_triangle(double* triangle, index D, double* weights) noexcept nogil:
    """Invert an upper triangular matrix in place, from the bottom up, in TIER rows of scratch."""
    cdef index i, j, start, stop, top = D - first_block(D, TIER), bottom = D
    cdef double* out
    cdef double scale
    while top >= 0:
        for i in range(top, bottom):
            out = triangle + i * D
            scale = out[i] = 1 / out[i]
            for j in range(i + 1, D):
                weights[(i - top) * D + j], out[j] = out[j] * scale, 0
        start = bottom - bottom % LANES
        while bottom < D and start < D:  # rows below `stop` are zero in these columns
            stop = min(start + SPAN * LANES, D)
            combine_tier(triangle + top * D, weights + bottom, 1, D, triangle + bottom * D, D,
                         stop - bottom, start, stop)
            start = stop
        for i in range(bottom - 2, top - 1, -1):
            combine_rows(triangle + i * D, weights + (i - top) * D + i + 1, 1,
                         triangle + (i + 1) * D, D, bottom - i - 1, i - i % LANES, D)
        top, bottom = top - TIER, top


cdef bint find_factors(const Stack* covariances, double* factors, double* rows) noexcept nogil:
    """Write the precision factors, and say whether every covariance has one.

    The scratch is for TIER rows.
    """
    cdef index i, D = covariances.D, n = covariances.count
    cdef const double* values = covariances.values
    if covariances.matrices:
        for i in range(n):
            if not cholesky(values + i * D * D, D, factors + i * D * D):
                return False
            invert_triangle(factors + i * D * D, D, rows)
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
    double* rows  # scratch for each matrix
    char* failed


cdef void factor_matrix(void* address, index k, int thread) noexcept nogil:
    cdef const Factoring* job = <Factoring*>address
    cdef Stack one = Stack(member(&job.covariances, k), 1, job.covariances.D, True)
    job.failed[k] = not find_factors(&one, job.factors + k * one.D * one.D,
                                     job.rows + k * TIER * one.D)


cdef int factor_stack(Stack given, double* factors, int threads, Arena arena) except -1:
    """As `find_factors`, on threads."""
    cdef Factoring job = Factoring(given, factors, NULL, NULL)
    if not given.matrices:
        return find_factors(&given, factors, NULL)
    job.rows = <double*>arena.take(given.count * TIER * given.D, sizeof(double))
    job.failed = <char*>arena.take(given.count, 1)
    run_between_passes(factor_matrix, &job, given.count,
                       given.count * entries_of(&given) * (given.D + 8.0 * LANES), threads)
    return memchr(job.failed, True, given.count) == NULL


def factorise(covariances, int threads):
    """Return the precision factors of C x D x D or C x D covariances, or None if one is singular.

    A matrix's factor U is upper triangular, with U U' its inverse.
    """
    covariances = contiguous(covariances)
    factors = empty_like(covariances)
    return factors if factor_stack(stack_of(covariances), values_of(factors), threads,
                                   Arena.__new__(Arena)) else None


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
    cdef double* scratch = <double*>arena.take(TIER * out.D, sizeof(double))
    for k in range(out.count):
        invert_triangle(member(&out, k), out.D, scratch)
    return inverses


cdef void square_one(const double* root, index D, double* out) noexcept nogil:
    """Write R' R, exactly symmetric."""
    cdef index i, j, n_tiers = D // TIER
    memset(out, 0, D * D * sizeof(double))
    for i in range(n_tiers):
        combine_tier(out + i * TIER * D, root + i * TIER, D, 1, root, D, D, 0,
                     min(round_up((i + 1) * TIER, LANES), D))
    for i in range(n_tiers * TIER, D):
        combine_rows(out + i * D, root + i, D, root, D, D, 0, D)
    for i in range(D):
        for j in range(i + 1):
            out[i * D + j] = 0 - out[i * D + j]
    mirror_lower(out, D)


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
