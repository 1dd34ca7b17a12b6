# The moments of all the rows, which spare a fit's later passes some of their work.

cdef struct Whole:  # all the rows, as one component
    const double* mean
    const double* covariance  # a matrix, or only the variances
    index step  # from one variance to the next


cdef Whole whole_of(statistics, index D) except *:
    cdef Array covariance = view_doubles(statistics.covariances)
    cdef bint matrix = covariance.ndim == 3
    return Whole(doubles(statistics.means, D), <double*>sized(covariance, D * D if matrix else D),
                 D + 1 if matrix else 1)


cdef inline double mean_square(const Whole* whole, index j, double centre) noexcept nogil:
    return whole.covariance[j * whole.step] + (whole.mean[j] - centre) * (whole.mean[j] - centre)


cdef bint keeps_digits(const Point* at, const Whole* whole) noexcept nogil:
    """Whether the heaviest component's covariance could be had from these by subtraction."""
    cdef index j, k = heaviest_of(at), D = at.D
    cdef double share = 1 if at.matrices and at.n_factors < at.K else at.weights[k]
    cdef double precision, tolerated = share * AMPLIFICATION / 4  # with room to narrow
    for j in range(D):
        precision = sum_of_squares(factor_of(at, k) + diagonal_entry(at, j),
                                   D - j if at.matrices else 1)
        if not mean_square(whole, j, at.means[k * D + j]) * precision < tolerated:
            return False
    return True


def can_use_whole(components, statistics):
    """Return whether a pass with these moments of all the rows is likely to prove accurate."""
    cdef Point at = point_of(components.weights, components.means, components.factors)
    cdef Whole whole = whole_of(statistics, at.D)
    return keeps_digits(&at, &whole)


cdef void total_whole(const Pass* job, const Whole* whole, index k, Moments kind, double* gaps,
                      double* out) noexcept nogil:
    """Write the totals that all the rows have about component k's centre."""
    cdef index i, j, D = job.model.D
    cdef bint full = kind != DIAGONAL
    cdef double weight = job.waves.totals[0]
    out[0] = weight
    for i in range(D):
        gaps[i] = whole.mean[i] - job.centres[k * job.centre_step + i]
        out[1 + i] = weight * gaps[i]
        for j in range(0 if full else i, i + 1 if kind != MEANS else 0):
            out[1 + D + (triangle(i) + j if full else i)] = weight * (
                whole.covariance[i * D + j if full else i] + gaps[i] * gaps[j])
