# The axes of covariance matrices, for the families that treat shape and orientation apart.
#
# Axes are the rows of D x D orthogonal matrices. Everything here combines whole rows, which keeps
# the features apart. So, unlike LAPACK's methods, it stays accurate when their units differ widely.

from libc.math cimport atan2, cos, sin

cdef enum:
    BAND = 8  # rows that meet all later ones together


cdef inline void rotate(double* first, double* second, index D, double cosine,
                        double sine) noexcept nogil:
    cdef index i
    for i in range(D):
        first[i], second[i] = (cosine * first[i] + sine * second[i],
                               cosine * second[i] - sine * first[i])


cdef bint is_rounding(double between, const double* first, const double* second,
                      index D) noexcept nogil:
    """Of an inner product. The least lean towards a far wider axis would swamp a narrow one."""
    cdef double total = 0
    cdef index i
    for i in range(D):
        total += fabs(first[i] * second[i])
    return not fabs(between) > 1e-14 * total


cdef inline bint make_orthogonal(double* rows, index D, index i, index j,
                                 double* squares) noexcept nogil:
    """Rotate two rows, keep their squared lengths up to date, and say whether they needed it."""
    cdef double first = squares[i], second = squares[j]
    cdef double between = inner(rows + i * D, rows + j * D, D)
    if not (between / first) * (between / second) > 1e-28 and (
            1e-4 < first / second < 1e4 or is_rounding(between, rows + i * D, rows + j * D, D)):
        return False
    cdef double slope = (first - second) / (2 * between), tangent = 0.5 / slope
    if fabs(slope) < 1e8:  # beyond that its square might overflow, and makes no difference
        tangent = (1.0 if slope > 0 else -1.0) / (fabs(slope) + sqrt(1 + slope * slope))
    cdef double cosine = 1 / sqrt(1 + tangent * tangent)
    rotate(rows + i * D, rows + j * D, D, cosine, cosine * tangent)
    squares[i], squares[j] = first + tangent * between, second - tangent * between
    if squares[i] < first / 16 or squares[j] < second / 16:  # they cancelled
        squares[i] = inner(rows + i * D, rows + i * D, D)
        squares[j] = inner(rows + j * D, rows + j * D, D)
    return True


cdef bint jacobi_sweep(double* rows, index D, double* squares) noexcept nogil:
    cdef index i, total, band = 0
    cdef bint turned = False
    for i in range(D):
        squares[i] = inner(rows + i * D, rows + i * D, D)
    while band < D:
        # Pairs with one sum share no row, so the processor overlaps their work.
        for total in range(2 * band + 1, band + BAND + D):
            for i in range(max(band, total - D + 1), min(band + BAND, (total + 1) // 2)):
                turned |= make_orthogonal(rows, D, i, total - i, squares)
        band += BAND
    return turned


cdef const double* thickened(const double* matrix, index D, double* out) noexcept nogil:
    """A singular covariance has axes too: nearly those of this regular one."""
    cdef index j
    memcpy(out, matrix, D * D * sizeof(double))
    for j in range(D):
        out[j * (D + 1)] = max(matrix[j * (D + 1)] * (1 + 1e-13 * D), 1e-300)
    return out


cdef bint principal_axes(const double* matrix, index D, double* variances, double* axes,
                         double* rows, double* squares) noexcept nogil:
    """Write a covariance's eigenvalues, ascending, and eigenvectors. The last two are scratch.

    Jacobi's rotations make the rows of a root orthogonal (Veselic and Hari, 1989).
    """
    cdef index i, j, rank
    cdef bint regular = cholesky(matrix, D, rows)
    cdef double scale
    if not regular and not cholesky(thickened(matrix, D, axes), D, rows):
        return False
    for i in range(60):
        if not jacobi_sweep(rows, D, squares):
            break
    for i in range(D):
        if not 0 < squares[i] < INFINITY:
            return False
        rank, scale = 0, 1 / sqrt(squares[i])
        for j in range(D):
            rank += squares[j] < squares[i] or (squares[j] == squares[i] and j < i)
        variances[rank] = squares[i]
        for j in range(D):
            axes[rank * D + j] = rows[i * D + j] * scale
    if not regular:
        find_images(matrix, axes, D, rows)
        read_variances(rows, axes, D, variances)
    return True


cdef void find_images(const double* matrix, const double* axes, index D,
                      double* out) noexcept nogil:
    """The matrix times each axis."""
    cdef index i
    memset(out, 0, D * D * sizeof(double))
    for i in range(D):
        combine_rows(out + i * D, axes + i * D, 1, matrix, D, D, 0, D)
    for i in range(D * D):
        out[i] = -out[i]


cdef void read_variances(const double* images, const double* axes, index D,
                         double* out) noexcept nogil:
    """Along each axis. Rounding may have made one negative."""
    cdef index j
    for j in range(D):
        out[j] = fabs(inner(images + j * D, axes + j * D, D))


cdef void turn_axes(double* axes, Stack* images, const double* variances,
                    const double* weights) noexcept nogil:
    """One sweep of plane rotations that lowers sum(weights * variances along the axes / variances).

    Each covariance's images turn with the axes. Each rotation is the exact optimum in its plane.
    """
    cdef index i, j, k, K = images.count, D = images.D
    cdef double* first
    cdef double* second
    cdef double* own
    cdef double along, across, gap, angle, cosine, sine
    for i in range(D):
        for j in range(i):
            first, second, along, across = axes + i * D, axes + j * D, 0, 0
            for k in range(K):
                own = member(images, k)
                gap = weights[k] / variances[k * D + j] - weights[k] / variances[k * D + i]
                along += gap * (inner(own + i * D, first, D) - inner(own + j * D, second, D))
                across += 2 * gap * inner(own + i * D, second, D)
            # Near a quarter turn the small one is the cosine, which must keep its digits too.
            angle = atan2(across, fabs(along)) / 2
            cosine, sine = (cos(angle), sin(angle)) if along >= 0 else (sin(angle), cos(angle))
            rotate(first, second, D, cosine, sine)
            for k in range(K):
                rotate(member(images, k) + i * D, member(images, k) + j * D, D, cosine, sine)


cdef void assemble(const double* axes, const double* variances, index D, double* root,
                   double* out) noexcept nogil:
    """Write the matrix that has these variances along these axes."""
    cdef index i, j
    cdef double deviation
    for i in range(D):
        deviation = sqrt(variances[i])
        for j in range(D):
            root[i * D + j] = deviation * axes[i * D + j]
    square_one(root, D, out)
