# The axes of covariance matrices, for the families that treat shape and orientation apart.
#
# Axes are the columns of D x D orthogonal matrices.

from libc.math cimport atan2, cos, sin

from numpy.linalg import LinAlgError, eigh

cdef enum:
    JACOBI_FEATURES = 10  # with more, LAPACK is faster


cdef bint principal_axes(Stack* matrices, double* variances, double* axes,
                         double* scratch) noexcept nogil:
    """Write each one's eigenvalues, ascending, and eigenvectors. The matrices are overwritten."""
    cdef index k, D = matrices.D
    if D > JACOBI_FEATURES and not axes_by_lapack(matrices, axes):
        return False
    for k in range(matrices.count):
        if D > JACOBI_FEATURES:  # LAPACK's own eigenvalues are poor if the units differ widely
            turn_matrix(member(matrices, k), axes + k * D * D, D, scratch)
            read_variances(member(matrices, k), D, variances + k * D)
        else:
            axes_by_jacobi(member(matrices, k), D, variances + k * D, axes + k * D * D)
    return True


cdef void axes_by_jacobi(double* matrix, index D, double* variances, double* axes) noexcept nogil:
    """Quick for small D, and accurate in any units."""
    cdef index i, j, least
    memset(axes, 0, D * D * sizeof(double))
    for i in range(D):
        axes[i * (D + 1)] = 1
    for i in range(40):
        if not jacobi_sweep(matrix, axes, D):
            break
    read_variances(matrix, D, variances)
    for i in range(D):
        least = i
        for j in range(i + 1, D):
            if variances[j] < variances[least]:
                least = j
        if least != i:  # a quarter turn swaps two axes
            variances[i], variances[least] = variances[least], variances[i]
            rotate(axes + i, axes + least, D, D, 0, 1)


cdef bint axes_by_lapack(const Stack* matrices, double* axes) noexcept with gil:
    cdef index size = matrices.count * entries_of(matrices)
    try:
        vectors = contiguous(eigh(array_of(matrices))[1])
    except LinAlgError:
        return False
    memcpy(axes, doubles(vectors, size), size * sizeof(double))
    return True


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


cdef void turn_axes(double* basis, Stack* matrices, const double* variance,
                    const double* weight) noexcept nogil:
    """One sweep of plane rotations that lowers sum(weights * diagonals / variances).

    The axes turn, and the matrices, which are expressed in those axes, turn with them. Each
    rotation is the exact optimum in its plane.
    """
    cdef index i, j, k, K = matrices.count, D = matrices.D
    cdef double* matrix
    cdef double along, across, gap, angle, cosine, sine
    for i in range(D):
        for j in range(i):
            along = across = 0
            for k in range(K):
                matrix = member(matrices, k)
                gap = weight[k] / variance[k * D + j] - weight[k] / variance[k * D + i]
                along += gap * (matrix[i * D + i] - matrix[j * D + j])
                across += 2 * gap * matrix[i * D + j]
            angle = atan2(across, along) / 2
            cosine, sine = cos(angle), sin(angle)
            rotate(basis + i, basis + j, D, D, cosine, sine)
            for k in range(K):
                matrix = member(matrices, k)
                rotate(matrix + i, matrix + j, D, D, cosine, sine)
                rotate(matrix + i * D, matrix + j * D, 1, D, cosine, sine)


cdef void turn_matrix(double* matrix, const double* axes, index D, double* scratch) noexcept nogil:
    """Express the matrix in the axes."""
    cross_one(matrix, axes, D, False, scratch)
    cross_one(axes, scratch, D, True, matrix)


cdef void read_variances(const double* matrix, index D, double* out) noexcept nogil:
    """The diagonal, which rounding may have made negative."""
    cdef index j
    for j in range(D):
        out[j] = fabs(matrix[j * (D + 1)])


cdef void assemble(const double* axes, const double* variances, index D, double* root,
                   double* out) noexcept nogil:
    """Write the matrix that has these variances along these axes."""
    cdef index i, j
    cdef double deviation
    for i in range(D):
        deviation = sqrt(variances[i])
        for j in range(D):
            root[i * D + j] = deviation * axes[j * D + i]
    cross_one(root, root, D, True, out)
