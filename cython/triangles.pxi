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


cdef struct Factoring:
    const double* covariances
    double* factors
    index D
    double* scratch  # D a matrix
    char* failed


cdef void factor_matrix(void* address, index k, int thread) noexcept nogil:
    cdef const Factoring* job = <Factoring*>address
    cdef double* factor = job.factors + k * job.D * job.D
    job.failed[k] = not cholesky(job.covariances + k * job.D * job.D, job.D, factor)
    if not job.failed[k]:
        invert_triangle(factor, job.D, job.scratch + k * job.D)


cdef index matrix_size(Array matrices) except -1:
    cdef index D = <index>(sqrt(matrices.size // max(matrices.length, 1)) + 0.5)
    sized(matrices, matrices.length * D * D)
    return D


cpdef factorise(covariances, int threads):
    """Return the precision factors of C x D x D or C x D covariances, or None if one is singular.

    A matrix's factor U is upper triangular, with U U' its inverse.
    """
    covariances = contiguous(covariances)
    cdef Array given = view_doubles(covariances)
    cdef Factoring job
    cdef index i
    factors = empty_like(covariances)
    job.covariances, job.factors = <const double*>given.data, doubles(factors, given.size)
    if given.ndim < 3:
        for i in range(given.size):
            job.factors[i] = 1 / sqrt(job.covariances[i])
        for i in range(given.size):  # apart, so that the roots are taken a vector at a time
            if not 0 < job.covariances[i] < INFINITY:
                return None
        return factors
    cdef Arena arena = Arena.__new__(Arena)
    job.D = matrix_size(given)
    job.scratch = <double*>arena.take(given.length * job.D, sizeof(double))
    job.failed = <char*>arena.take(given.length, 1)
    run_between_passes(factor_matrix, &job, given.length, given.size * (job.D + 8.0 * LANES),
                       threads)
    for i in range(given.length):
        if job.failed[i]:
            return None
    return factors


def add_diagonal(covariances, diagonal):
    """Return C x D x D or C x D covariances with D values added to each diagonal."""
    result = copy_of(covariances)
    cdef Array out = view_doubles(result), values = view_doubles(diagonal)
    cdef index k, j, D = values.size, size = D * D if out.ndim == 3 else D
    cdef double* entries = <double*>sized(out, out.length * size)
    cdef const double* added = <double*>values.data
    for k in range(out.length):
        for j in range(D):
            entries[k * size + (j * (D + 1) if size > D else j)] += added[j]
    return result


def invert(triangles):
    """Return the inverses of C x D x D upper triangular matrices."""
    inverses = copy_of(triangles)
    cdef Array out = view_doubles(inverses)
    cdef index k, D = matrix_size(out)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* scratch = <double*>arena.take(D, sizeof(double))
    for k in range(out.length):
        invert_triangle(<double*>out.data + k * D * D, D, scratch)
    return inverses


cdef void cross_one(const double* left, const double* right, index D, bint symmetric,
                    double* out) noexcept nogil:
    """Write L' R. If that is known to be symmetric, it is made exactly so."""
    cdef index i, j
    memset(out, 0, D * D * sizeof(double))
    for i in range(D):
        combine_rows(out + i * D, left + i, D, right, D, D, 0,
                     min(round_up(i + 1, LANES), D) if symmetric else D)
        for j in range(i + 1 if symmetric else D):
            out[i * D + j] = 0 - out[i * D + j]
            if symmetric:
                out[j * D + i] = out[i * D + j]


def squared(roots):
    """Return R' R for each of C x D x D matrices."""
    cdef Array given = view_doubles(roots)
    cdef index k, D = matrix_size(given)
    products = empty_like(roots)
    cdef double* out = doubles(products, given.size)
    cdef const double* root = <const double*>given.data
    for k in range(given.length):
        cross_one(root + k * D * D, root + k * D * D, D, True, out + k * D * D)
    return products


cdef inline double precision_at(const double* factor, index i, index D, bint matrix) noexcept nogil:
    """Entry i of the diagonal of the precision with this factor."""
    if matrix:
        return inner(factor + i * (D + 1), factor + i * (D + 1), D - i)
    return factor[i] * factor[i]


def traces(factors, diagonal):
    """Return the trace of each precision, given by its factor, times a diagonal matrix."""
    cdef Array given = view_doubles(factors), values = view_doubles(diagonal)
    cdef index k, i, D = values.size, size = given.size // given.length
    sized(given, given.length * (D * D if given.ndim == 3 else D if size > 1 else 1))
    result = empty(given.length)
    cdef double* out = doubles(result, given.length)
    cdef double total
    for k in range(given.length):
        total = 0
        for i in range(D):
            total += (<double*>values.data)[i] * precision_at(
                <double*>given.data + k * size, i if size > 1 else 0, D, given.ndim == 3)
        out[k] = total
    return result


def precision_diagonals(factors):
    """Return the diagonal of each precision, given by its factor."""
    factors = contiguous(factors)
    cdef Array given = view_doubles(factors)
    cdef bint matrices = given.ndim == 3
    cdef index k, i, size = given.size // given.length, D = matrix_size(given) if matrices else size
    result = empty(given.length, D)
    cdef double* out = doubles(result, given.length * D)
    for k in range(given.length):
        for i in range(D):
            out[k * D + i] = precision_at(<double*>given.data + k * size, i, D, matrices)
    return result
