# The inner loops of the covariance families' updates, which on small data cost more than a pass.

from libc.math cimport atan2, cos, exp, sin


def volumes(covariances):
    """Return the D-th root of each determinant, or None if a covariance is singular."""
    cdef Array given = view_doubles(covariances)
    cdef bint matrices = given.ndim == 3
    cdef index j, k, size = given.size // given.length
    cdef index D = matrix_size(given) if matrices else size
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* root = <double*>arena.take(size, sizeof(double))
    result = empty(given.length)
    cdef double* out = doubles(result, given.length)
    cdef const double* own
    cdef double total
    for k in range(given.length):
        own, total = <const double*>given.data + k * size, 0
        if matrices and not cholesky(own, D, root):
            return None
        for j in range(D):
            total += 2 * log(root[j * (D + 1)]) if matrices else log(own[j])
        if not isfinite(total):
            return None
        out[k] = exp(total / D)
    return result


def relative_sizes(covariances, factor):
    """Return trace(covariance P) / D for each, where P is the precision with this one factor."""
    cdef Array given = view_doubles(covariances)
    cdef bint matrices = given.ndim == 3
    cdef index i, j, k, p, size = given.size // given.length
    cdef index D = matrix_size(given) if matrices else size
    cdef const double* upper = doubles(factor, size)
    cdef const double* own = <const double*>given.data
    result = empty(given.length)
    cdef double* out = doubles(result, given.length)
    cdef double precision
    memset(out, 0, given.length * sizeof(double))
    for i in range(D):
        if not matrices:
            for k in range(given.length):
                out[k] += own[k * D + i] * upper[i] * upper[i] / D
            continue
        for j in range(i + 1):
            precision = 0
            for p in range(i, D):
                precision += upper[i * D + p] * upper[j * D + p]
            for k in range(given.length):
                out[k] += own[k * size + i * D + j] * precision * (1.0 if i == j else 2.0) / D
    return result


def principal_axes(matrices):
    """Return the eigenvalues, ascending, and eigenvectors of C x D x D covariances.

    Jacobi's method is quick for small D, and stays accurate when the features' units differ widely.
    """
    work, axes = copy_of(matrices), empty_like(matrices)
    cdef Array given = view_doubles(work)
    cdef index i, j, k, least, D = matrix_size(given)
    variances = empty(given.length, D)
    cdef double* values = doubles(variances, given.length * D)
    cdef double* basis = doubles(axes, given.size)
    memset(basis, 0, given.size * sizeof(double))
    cdef double* matrix = <double*>given.data
    for k in range(given.length):
        for i in range(D):
            basis[i * (D + 1)] = 1
        for i in range(40):
            if not jacobi_sweep(matrix, basis, D):
                break
        for i in range(D):
            values[i] = fabs(matrix[i * (D + 1)])
        for i in range(D):
            least = i
            for j in range(i + 1, D):
                if values[j] < values[least]:
                    least = j
            if least != i:  # a quarter turn swaps two axes
                values[i], values[least] = values[least], values[i]
                rotate(basis + i, basis + least, D, D, 0, 1)
        matrix, basis, values = matrix + D * D, basis + D * D, values + D
    return variances, axes


cdef bint jacobi_sweep(double* matrix, double* basis, index D) noexcept nogil:
    """Turn each entry off the diagonal to zero, and say whether any needed it."""
    cdef index i, j
    cdef double first, second, between, slope, tangent, cosine
    cdef bint turned = False
    for i in range(D):
        for j in range(i):
            first, second, between = matrix[i * (D + 1)], matrix[j * (D + 1)], matrix[i * D + j]
            if not fabs((between / first) * (between / second)) > 1e-28:
                continue
            slope = (first - second) / (2 * between)
            tangent = (1.0 if slope > 0 else -1.0) / (fabs(slope) + sqrt(1 + slope * slope))
            cosine, turned = 1 / sqrt(1 + tangent * tangent), True
            rotate(basis + i, basis + j, D, D, cosine, cosine * tangent)
            rotate(matrix + i, matrix + j, D, D, cosine, cosine * tangent)
            rotate(matrix + i * D, matrix + j * D, 1, D, cosine, cosine * tangent)
            matrix[i * D + j] = matrix[j * D + i] = 0
    return turned


cdef inline void rotate(double* first, double* second, index step, index D, double cosine,
                        double sine) noexcept nogil:
    cdef index i
    cdef double a, b
    for i in range(D):
        a, b = first[i * step], second[i * step]
        first[i * step], second[i * step] = cosine * a + sine * b, cosine * b - sine * a


def turn_axes(axes, matrices, costs):
    """One sweep of plane rotations, in place, that lowers sum(costs * diagonals of matrices).

    The columns of the D x D `axes` turn, and the K x D x D `matrices`, which are expressed in
    those axes, turn with them. Each rotation is the exact optimum in its plane.
    """
    cdef Array given = view_doubles(matrices)
    cdef index i, j, k, K = given.length, D = matrix_size(given)
    cdef double* basis = doubles(axes, D * D)
    cdef const double* cost = doubles(costs, K * D)
    cdef double* matrix
    cdef double along, across, gap, angle, cosine, sine
    for i in range(D):
        for j in range(i):
            along = across = 0
            for k in range(K):
                matrix, gap = <double*>given.data + k * D * D, cost[k * D + j] - cost[k * D + i]
                along += gap * (matrix[i * D + i] - matrix[j * D + j])
                across += 2 * gap * matrix[i * D + j]
            angle = atan2(across, along) / 2
            cosine, sine = cos(angle), sin(angle)
            rotate(basis + i, basis + j, D, D, cosine, sine)
            for k in range(K):
                matrix = <double*>given.data + k * D * D
                rotate(matrix + i, matrix + j, D, D, cosine, sine)
                rotate(matrix + i * D, matrix + j * D, 1, D, cosine, sine)
