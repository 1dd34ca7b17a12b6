# A pass that leaves out the heaviest component, given the moments of all the rows.
#
# A row's responsibilities add up to one, so that component's moments are what the others leave.
# And only differences between scores decide them, so axis-aligned components are scored relative
# to it. With K components, that saves a K-th of the work.


cdef void exchange(double* values, index size, index first, index second) noexcept nogil:
    cdef index i
    for i in range(size):
        values[first * size + i], values[second * size + i] = (values[second * size + i],
                                                               values[first * size + i])


cdef double* with_last(const double* values, index K, index size, index k,
                       Arena arena) except NULL nogil:
    """A copy in which component k and the last have changed places."""
    cdef double* copy = <double*>arena.copy(values, K * size, sizeof(double))
    exchange(copy, size, k, K - 1)
    return copy


cdef inline double rounded_precision(const Model* model, index k, index j) noexcept nogil:
    """In bits, of an axis-aligned component."""
    cdef double factor = <real>(diagonal_factor(model, k, j) * TO_BITS)
    return factor * factor


cdef bint can_score_relatively(const Model* model) noexcept nogil:
    """Expanded in powers of x, scores cancel if means are far from zero, or widths unlike."""
    cdef index k, j, D = model.D, last = model.K - 1
    cdef const double* means = model.given_means
    cdef double own, base, term, total
    if model.metric == TRIANGULAR:
        return False
    for k in range(last):
        total = 0
        for j in range(D):
            own, base = rounded_precision(model, k, j), rounded_precision(model, last, j)
            term = base / own + max(own, base) * (means[k * D + j] ** 2 + means[last * D + j] ** 2)
            total += term if term < AMPLIFICATION else INFINITY
        if not total < D * AMPLIFICATION / 100:  # noisier scores would delay the stop
            return False
    return True


cdef int score_relatively(Model* model, const Whole* whole, Arena arena) except -1 nogil:
    """Take the last component's squared distance out of every score, and its mean into `base`.

    The offsets suit the coefficients as rounded, so each density still integrates to one.
    """
    cdef index k, j, D = model.D, last = model.K - 1
    cdef const double* origin = model.given_means + last * D
    cdef real* squares = <real*>arena.take(last * D, sizeof(real))
    cdef real* slopes = <real*>arena.take(last * D, sizeof(real))
    cdef double* exact = model.offset_errors
    cdef double base, own, precision, pull, change, distance = 0
    for k in range(model.K):
        exact[k] += model.base + model.offsets[k]
        change = 1
        for j in range(D if k < last else 0):
            base, own = rounded_precision(model, last, j), rounded_precision(model, k, j)
            squares[k * D + j] = <real>(own - base)
            slopes[k * D + j] = <real>(2 * (own * model.given_means[k * D + j] - base * origin[j]))
            precision, pull = base + squares[k * D + j], base * origin[j] + slopes[k * D + j] / 2.0
            exact[k] -= pull / precision * pull - base * origin[j] * origin[j]
            change *= precision / own
        exact[k] += log2(change) / 2
    round_offsets(model, exact[last])  # any other constant would bias the lanes' sums
    for j in range(D):
        distance += rounded_precision(model, last, j) * mean_square(whole, j, origin[j])
    model.base -= distance
    model.factors, model.scaled_means, model.step, model.relative = squares, slopes, D, True
    return 0


cdef void add_remainder(const Pass* job, const Whole* whole, double* gaps) noexcept nogil:
    """Fill in the last component's totals: those of all the rows, less each other component's."""
    cdef index k, i, j, D = job.model.D, last = job.model.K - 1, size = count_entries(job.kind, D)
    cdef bint full = job.kind == FULL
    cdef const real* centre = job.centres + last * job.centre_step
    cdef double* out = job.waves.totals + HEADER + last * size
    cdef double* second = out + 1 + D
    cdef const double* own
    cdef double moved
    total_whole(job, whole, last, job.kind, gaps, out)
    for k in range(last):
        own = job.waves.totals + HEADER + k * size
        out[0] -= own[0]
        for i in range(D):
            gaps[i] = <double>job.centres[k * job.centre_step + i] - centre[i]
            moved = own[1 + i] + own[0] * gaps[i]
            out[1 + i] -= moved
            for j in range(0 if full else i, i + 1):
                second[triangle(i) + j if full else i] -= (
                    own[1 + D + (triangle(i) + j if full else i)]
                    + moved * gaps[j] + gaps[i] * own[1 + j])


cdef bint remainder_cancelled(const Pass* job, const Whole* whole,
                              const Result* result) noexcept nogil:
    """Whether the last component turned out too light or narrow to be had by subtraction."""
    cdef index j, D = job.model.D, last = job.model.K - 1
    cdef const double* own = result.covariances + last * (D * D if job.kind == FULL else D)
    cdef const real* centre = job.centres + last * job.centre_step
    cdef double variance, tolerated = result.weights[last] * AMPLIFICATION
    for j in range(D):
        variance = own[j * whole.step] + (0 if result.floor == NULL else result.floor[j])
        if not mean_square(whole, j, centre[j]) <= tolerated * variance:
            return True
    return tolerated < 1
