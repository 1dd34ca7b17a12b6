# A very few rows, scored from the model's arrays as they are: checking, converting or packing
# those would each take longer. Whatever is wrong with them shows as a row is scored.

ctypedef fused stored:
    float
    double

cdef enum:
    RUN = 8  # factors above 1e-37, whose product cannot underflow

cdef struct Terms:  # of one row's scores, for LANES components
    index width  # vectors for each component
    vec* gaps  # from the mean, then zeros
    vec* white  # the same, whitened
    vec* scales  # the factor's diagonal, the weight, then ones


cdef inline vec widened(const stored* first) noexcept nogil:
    if stored is float:
        return load_floats(first)
    else:
        return load(<const real*>first)


cdef inline vec whiten_band(const stored* factor, index D, index band, index first, index stop,
                            const Terms* terms) noexcept nogil:
    """Add LANES rows of a factor to components first to stop; return what is below the diagonal.

    The last vector of a row overlaps the one before, and goes in the last vector of `white`.
    """
    cdef const stored* rows[LANES]
    cdef vec entries[LANES]
    cdef vec total, below = splat(0)
    cdef index i, a, c, start, width = terms.width
    for i in range(LANES):
        rows[i] = factor + min(band * LANES + i, D - 1) * D
    for c in range(ceil_div(D, LANES)):
        start = min(c * LANES, D - LANES)
        for i in range(LANES):
            entries[i] = widened(rows[i] + start)
        if c < band:
            for i in range(LANES):
                below = either(below, entries[i])
            continue
        for i in range(LANES if c == band else 0):
            below = either(below, if_above(splat(min(band * LANES + i, D - 1) - start),
                                           lane_numbers(), entries[i], splat(0)))
        for a in range(first, stop):
            total = terms.white[a * width + c]
            for i in range(LANES):
                total += entries[i] * (<double*>(terms.gaps + a * width + band))[i]
            terms.white[a * width + c] = total
    return below


cdef inline bint whiten_if_upper(const stored* factor, index D, index first, index stop,
                                 const Terms* terms) noexcept nogil:
    """Whiten the gaps of components first to stop, which share this factor. D >= LANES."""
    cdef index a, i, width = terms.width
    cdef vec tail, below = splat(0)
    memset(terms.white + first * width, 0, (stop - first) * width * sizeof(vec))
    for i in range(ceil_div(D, LANES)):
        below = either(below, whiten_band(factor, D, i, first, stop, terms))
    for a in range(first, stop):
        tail, terms.white[(a + 1) * width - 1] = terms.white[(a + 1) * width - 1], splat(0)
        if D % LANES:
            (<vec*>(<double*>(terms.white + a * width) + D - LANES))[0] = tail
        for i in range(D):
            (<double*>(terms.scales + a * width))[i] = factor[i * (D + 1)]
    return sum_lanes(if_equal(below, splat(0), splat(0), splat(1))) == 0


cdef inline void scale_gaps(const stored* factor, index step, const stored* mean, const double* row,
                            index D, vec* gaps, vec* scales) noexcept nogil:
    """By a factor for each feature, or with no step by one for all."""
    cdef index j, c
    cdef vec own = splat(factor[0])
    for c in range(D // LANES):
        if step:
            own = widened(factor + c * LANES)
        gaps[c], scales[c] = (widened(row + c * LANES) - widened(mean + c * LANES)) * own, own
    for j in range(D - D % LANES, D):
        (<double*>gaps)[j] = (row[j] - mean[j]) * factor[j * step]
        (<double*>scales)[j] = factor[j * step]


cdef inline bint add_terms(const Terms* terms, bint bare, vec* out) noexcept nogil:
    """Write the scores in bits, and say whether all the terms were ordinary numbers."""
    cdef vec scores[LANES]
    cdef vec product, squares, least = splat(1), probe = splat(0)
    cdef index a, c, run, first, width = terms.width
    for a in range(LANES):
        scores[a] = splat(0)
        for run in range(ceil_div(width, RUN)):
            product, squares, first = splat(1), splat(0), a * width + run * RUN
            for c in range(first, min(first + RUN, (a + 1) * width)):
                product, least = product * terms.scales[c], vmin(terms.scales[c], least)
                squares += terms.white[c] * terms.white[c]
            probe += product
            scores[a] += (splat(0) if bare else vlog2(product)) - squares * (0.5 / LN2)
    out[0] = lane_sums(scores)
    return all_finite(out[0] + probe) and lanes_above(least, splat(1e-37)) == ALL_LANES


cdef bint score_lone_row(const stored* factors, const stored* means, const double* row,
                         const Point* at, const Terms* terms, bint bare, vec* out) noexcept nogil:
    cdef index group, a, k, count, D = at.D, width = terms.width
    cdef index step = at.factor_size if at.n_factors > 1 else 0
    cdef stored one = 1
    for group in range(ceil_div(at.K, LANES)):
        count = min(LANES, at.K - group * LANES)
        for a in range(count):
            k = group * LANES + a
            (<double*>(terms.scales + a * width))[D] = at.weights[k]
            if not at.matrices:
                scale_gaps(factors + k * step, at.factor_size > 1, means + k * D, row, D,
                           terms.white + a * width, terms.scales + a * width)
                continue
            scale_gaps(&one, 0, means + k * D, row, D, terms.gaps + a * width,
                       terms.scales + a * width)
            if (step or a == count - 1) and not whiten_if_upper(factors + k * step, D,
                                                                a if step else 0, a + 1, terms):
                return False
        if not add_terms(terms, bare, out + group):
            return False
    return True


cdef void write_lone_row(vec* scores, index K, index D, Output output, void* out,
                         index p) noexcept nogil:
    cdef double* each = <double*>scores
    cdef double* by_component = <double*>out + p * K
    cdef double base = -0.5 * D * LOG2_TWO_PI
    cdef index k, label = 0
    for k in range(K, round_up(K, LANES)):
        each[k] = -INFINITY
    cdef double top = each[0]
    cdef vec totals = splat(0)
    for k in range(K):
        if each[k] > top:
            label, top = k, each[k]
    for k in range(ceil_div(K, LANES) if output in (LOG_DENSITY, RESPONSIBILITIES) else 0):
        scores[k] = vexp2(scores[k] - splat(top), SCORING_FLOOR)
        totals += scores[k]
    cdef double total = sum_lanes(totals)
    if output == LABEL:
        (<index*>out)[p] = label
    elif output == LOG_DENSITY:
        (<double*>out)[p] = (top + log2(total) + base) * LN2
    for k in range(K if is_by_component(output) else 0):
        by_component[k] = (each[k] / total if output == RESPONSIBILITIES
                           else (each[k] + base) * LN2 if output == SCORES
                           else sqrt(0 - 2 * LN2 * each[k]))


def evaluate_lone(X, components, Output output):
    """Return the output for float64 rows, or None if they and the model are better left to a pass.

    The model's means and factors may both be float32, and its values need not have been checked.
    """
    cdef np.ndarray factors = components.factors
    cdef bint single = np.PyArray_TYPE(factors) == np.NPY_FLOAT, bare = output == DISTANCES, sound
    cdef Point at = point_of(components.weights, components.means, factors, single)
    cdef index p, k, n = len(X), K = at.K, D = at.D, width = D // LANES + 1
    if at.matrices and D < LANES or output in (CERTAINTY, NEAREST, IMPUTED):
        return None
    cdef const double* rows = doubles(X, n * D)
    extra = None if bare else components.offsets
    cdef const double* offsets = NULL if extra is None else doubles(extra, K)
    cdef Arena arena = Arena.__new__(Arena)
    cdef vec* scores = <vec*>arena.take(ceil_div(K, LANES), sizeof(vec))
    cdef vec* scratch = <vec*>arena.zeros(3 * LANES * width, sizeof(vec))
    cdef Terms terms = Terms(width, scratch, scratch + LANES * width, scratch + 2 * LANES * width)
    for k in range(LANES * width):
        terms.scales[k] = splat(1)
    out = empty_indices(n) if output == LABEL else empty(n, K if is_by_component(output) else 0)
    for p in range(n):
        if single:
            sound = score_lone_row(<const float*>at.factors, <const float*>at.means, rows + p * D,
                                   &at, &terms, bare, scores)
        else:
            sound = score_lone_row(at.factors, at.means, rows + p * D, &at, &terms, bare, scores)
        # So far out, tied components' squares round to the same, and only linear scores differ.
        if not sound or at.matrices and at.n_factors < K and lane(scores[0], 0) < -1e6:
            return None
        for k in range(0 if offsets == NULL else K):
            (<double*>scores)[k] += offsets[k] / LN2
        write_lone_row(scores, K, D, output, np.PyArray_DATA(<np.ndarray>out), p)
    return out
