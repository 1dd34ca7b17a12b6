# The regression of a stratum's missing features on its others, applied to sums and products.
#
# It is linear, so it can complete a stratum's totals, and need never touch its rows. It is held
# as `swept`, with a row for each missing feature: minus the coefficients in the observed columns,
# and the conditional covariance in the missing ones.


cdef double sweep_holes(const Stratum* stratum, const double* factor, index D,
                        double* swept) noexcept nogil:
    """Sweep the precision's missing rows on their own block (Goodnight, 1979).

    Return the block's log2-determinant; or NaN, if the missing features are nearly collinear.
    """
    cdef index a, b, i, j
    cdef double* row
    cdef double scale, bits = 0
    for a in range(stratum.n_missing):
        i = stratum.missing[a]
        for j in range(D):
            b = max(i, j)
            swept[a * D + j] = inner(factor + i * D + b, factor + j * D + b, D - b)
    for a in range(stratum.n_missing):
        i, row = stratum.missing[a], swept + a * D
        if not 1e-5 * sum_of_squares(factor + i * (D + 1), D - i) < row[i] < INFINITY:
            return NAN
        bits, scale, row[i] = bits + log2(row[i]), 1 / row[i], 1
        for j in range(D):
            row[j] *= scale
        for b in range(stratum.n_missing):
            if b != a:
                scale, swept[b * D + i] = swept[b * D + i], 0
                combine_rows(swept + b * D, &scale, 0, row, D, 1, 0, D)
    return bits


cdef void complete_gaps(const Stratum* stratum, const double* swept, index D, double* gaps,
                        double* scratch) noexcept nogil:
    """Replace the missing ones among these gaps from the mean by their expectations."""
    cdef index a
    for a in range(stratum.n_missing):
        gaps[stratum.missing[a]] = 0
    for a in range(stratum.n_missing):
        scratch[a] = -inner(swept + a * D, gaps, D)
    for a in range(stratum.n_missing):
        gaps[stratum.missing[a]] = scratch[a]


cdef void add_border(const Stratum* stratum, const double* border, double scale, index D,
                     double* matrix) noexcept nogil:
    """Add rows for the missing features to a symmetric matrix, and again as its columns."""
    cdef index a, i, j
    for a in range(stratum.n_missing):
        i = stratum.missing[a]
        for j in range(D):
            matrix[i * D + j] += scale * border[a * D + j]
            matrix[j * D + i] += scale * border[a * D + j]


cdef void find_border(const Stratum* stratum, const double* swept, const double* products, index D,
                      double* border, double* scratch) noexcept nogil:
    """The one that completes products of gaps, which are zero for the missing features."""
    cdef index a, b
    memset(border, 0, stratum.n_missing * D * sizeof(double))
    for a in range(stratum.n_missing):
        combine_rows(border + a * D, swept + a * D, 1, products, D, D, 0, D)
        complete_gaps(stratum, swept, D, border + a * D, scratch)
        for b in range(stratum.n_missing):
            border[a * D + stratum.missing[b]] /= 2


cdef void add_doubt(const Stratum* stratum, const double* swept, double weight, index D,
                    double* border) noexcept nogil:
    """Add to a border the conditional covariance of rows that weigh so much."""
    cdef index a, b, cell
    for a in range(stratum.n_missing):
        for b in range(stratum.n_missing):
            cell = a * D + stratum.missing[b]
            border[cell] += weight / 2 * swept[cell]
