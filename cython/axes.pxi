# The axes of covariance matrices, for the families that treat shape and orientation apart.
#
# Axes are the columns of C x D x D orthogonal matrices: one for each covariance, or one for all.

from libc.math cimport atan2, cos, sin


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


def turn_axes(axes, matrices, variances, weights):
    """One sweep of plane rotations, in place, that lowers sum(weights * diagonals / variances).

    The columns of the D x D `axes` turn, and the K x D x D `matrices`, which are expressed in
    those axes, turn with them. Each rotation is the exact optimum in its plane.
    """
    cdef Array given = view_doubles(matrices)
    cdef index i, j, k, K = given.length, D = matrix_size(given)
    cdef double* basis = doubles(axes, D * D)
    cdef const double* variance = doubles(variances, K * D)
    cdef const double* weight = doubles(weights, K)
    cdef double* matrix
    cdef double along, across, gap, angle, cosine, sine
    for i in range(D):
        for j in range(i):
            along = across = 0
            for k in range(K):
                matrix = <double*>given.data + k * D * D
                gap = weight[k] / variance[k * D + j] - weight[k] / variance[k * D + i]
                along += gap * (matrix[i * D + i] - matrix[j * D + j])
                across += 2 * gap * matrix[i * D + j]
            angle = atan2(across, along) / 2
            cosine, sine = cos(angle), sin(angle)
            rotate(basis + i, basis + j, D, D, cosine, sine)
            for k in range(K):
                matrix = <double*>given.data + k * D * D
                rotate(matrix + i, matrix + j, D, D, cosine, sine)
                rotate(matrix + i * D, matrix + j * D, 1, D, cosine, sine)


def turned(matrices, axes):
    """Return the matrices as they are along the axes."""
    matrices = contiguous(matrices)
    cdef Array given = view_doubles(matrices), bases = view_doubles(axes)
    cdef index k, D = matrix_size(given), step = 0 if bases.length == 1 else D * D
    cdef const double* basis = <double*>sized(bases, given.size if step else D * D)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* half = <double*>arena.take(D * D, sizeof(double))
    result = empty_like(matrices)
    cdef double* out = doubles(result, given.size)
    for k in range(given.length):
        cross_one(<double*>given.data + k * D * D, basis + k * step, D, False, half)
        cross_one(basis + k * step, half, D, True, out + k * D * D)
    return result


def variances_of(matrices):
    """Return the diagonals, which rounding may have made negative, as C x D variances."""
    cdef Array given = view_doubles(matrices)
    cdef index k, j, D = matrix_size(given)
    result = empty(given.length, D)
    cdef double* out = doubles(result, given.length * D)
    for k in range(given.length):
        for j in range(D):
            out[k * D + j] = fabs((<double*>given.data)[k * D * D + j * (D + 1)])
    return result


def assembled(axes, variances):
    """Return the matrices that have these variances along these axes."""
    cdef Array bases = view_doubles(axes), given = view_doubles(variances)
    cdef index k, i, j, D = matrix_size(bases), K = max(bases.length, given.length)
    cdef const double* basis = <double*>sized(bases, (K if bases.length > 1 else 1) * D * D)
    cdef const double* variance = <double*>sized(given, (K if given.length > 1 else 1) * D)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* root = <double*>arena.take(D * D, sizeof(double))
    cdef double deviation
    result = empty(K, D, D)
    cdef double* out = doubles(result, K * D * D)
    for k in range(K):
        for i in range(D):
            deviation = sqrt(variance[i])
            for j in range(D):
                root[i * D + j] = deviation * basis[j * D + i]
        cross_one(root, root, D, True, out + k * D * D)
        basis += D * D if bases.length > 1 else 0
        variance += D if given.length > 1 else 0
    return result
