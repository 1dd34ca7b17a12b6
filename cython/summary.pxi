# From a pass's totals to weights, means and covariances.

cdef struct Result:
    double log_likelihood
    double* weights
    double* means
    double* covariances
    const double* floor  # or NULL: variances below this do not matter


cdef void mirror_lower(double* matrix, index D) noexcept nogil:
    """A few columns at a time, which share their cache lines."""
    cdef index band, i, j
    for band in range(ceil_div(D, 8)):
        for i in range(8 * band, D):
            for j in range(8 * band, min(8 * band + 8, i)):
                matrix[j * D + i] = matrix[i * D + j]


cdef bint add_covariance(const double* entries, Moments kind, index D, double share,
                         const double* floor, const double* shift, double* out) noexcept nogil:
    """Add `share` times the covariance, and say whether the mean's `shift` cancelled too much."""
    cdef const double* second = entries + 1 + D
    cdef double variance, value, scale = 1 / entries[0], tolerated = 1 / AMPLIFICATION
    cdef bint cancelled = False
    cdef index i, j
    for i in range(D):
        variance = second[triangle(i) + i if kind == FULL else i] * scale - shift[i] * shift[i]
        variance = 0 if variance < 0 else variance
        cancelled |= (shift[i] * shift[i] * tolerated
                      > variance + (0 if floor == NULL else floor[i]))
        out[i * (D + 1) if kind == FULL else i] += share * variance
        if kind == FULL:
            for j in range(i):
                value = second[triangle(i) + j] * scale - shift[i] * shift[j]
                out[i * D + j] += share * value
    return cancelled


cdef bint unpool(const Pass* job, const double* entries, const Result* result,
                 double* gaps) noexcept nogil:
    """Covariance within = that of all the rows, whose totals are given, less that of the means.

    The scratch is K x D.
    """
    cdef index k, i, j, K = job.model.K, D = job.model.D
    cdef const real* origin
    cdef const double* own
    cdef double* out = result.covariances
    cdef double root, scale = 1 / entries[0]
    cdef bint cancelled = False
    for k in range(K):
        own = job.waves.totals + HEADER + k * (D + 1)
        origin = job.centres + job.centre_step * (
            k if job.pooling == OWN_CENTRES else job.model.heaviest)
        root = sqrt(own[0] * scale)
        for i in range(D):
            gaps[k * D + i] = 0 if not own[0] > 0 else root * (
                <double>job.centres[k * job.centre_step + i] - origin[i] + own[1 + i] / own[0])
    for i in range(D):
        for j in range(i + 1):
            out[i * D + j] = entries[1 + D + triangle(i) + j] * scale
        combine_rows(out + i * D, gaps + i, D, gaps, D, K, 0, min(round_up(i + 1, DOUBLES), D))
        cancelled |= (entries[1 + D + triangle(i) + i] * scale / AMPLIFICATION
                      > out[i * (D + 1)] + (0 if result.floor == NULL else result.floor[i]))
    mirror_lower(out, D)
    return cancelled


cdef bint summarise(const Pass* job, Moments asked, const Result* result,
                    double* shift) noexcept nogil:
    """Turn the totals into weights, means and covariances; say if the pass needs repeating."""
    cdef index k, j, K = job.model.K, D = job.model.D, n_entries = count_entries(job.kind, D)
    cdef index size = 0 if asked == MEANS else D if asked == DIAGONAL else D * D
    cdef index step = 0 if asked == POOLED else size
    cdef const double* entries
    cdef double count, total = 0
    cdef bint cancelled = False
    if size:
        memset(result.covariances, 0, (size + (K - 1) * step) * sizeof(double))
    for k in range(K):
        total += job.waves.totals[HEADER + k * n_entries]
    for k in range(K):
        entries = job.waves.totals + HEADER + k * n_entries
        count = entries[0]
        if not count > 1e-290:
            result.weights[k] = 0
            memcpy(result.means + k * D, job.model.given_means + k * D, D * sizeof(double))
            continue
        result.weights[k] = count / total
        for j in range(D):
            shift[j] = entries[1 + j] / count
            result.means[k * D + j] = job.centres[k * job.centre_step + j] + shift[j]
        if job.kind != MEANS:
            cancelled |= add_covariance(entries, job.kind, D, 1 if step else result.weights[k],
                                        result.floor, shift, result.covariances + k * step)
    for k in range((K if step else 1) if job.kind == FULL else 0):
        mirror_lower(result.covariances + k * step, D)
    if job.pooling:
        return unpool(job, job.waves.totals + HEADER + K * n_entries, result, shift)
    return cancelled
