# The components, rounded to the lanes' type and laid out in the order in which they are read.
#
# Scores are in bits: score = offset - |factor (x - mean)|^2, which makes the exponential cheap.

cdef enum:
    PANEL = REGISTERS // 4  # whitened features in a register block

cdef enum Metric:
    ISOTROPIC  # one factor a component
    AXIS_ALIGNED  # one a feature
    TRIANGULAR  # an upper triangular matrix

cdef double LN2 = log(2.0)
cdef double LOG2_TWO_PI = log2(6.283185307179586)
cdef double TO_BITS = sqrt(0.5 / LN2)
cdef double EPSILON = 2.0 ** (-24 if REAL_BYTES == 4 else -53)
# A row may be left out of a component whose share of it is below this times its weight. Even all
# the rows together then change the component's count by less than adding them up does.
cdef double NEGLIGIBLE = 2.0 ** (-20 if REAL_BYTES == 4 else -46)
# The most by which a shortcut may amplify rounding error.
cdef double AMPLIFICATION = 400 if REAL_BYTES == 4 else 1e5

cdef struct Model:
    index K, D
    Metric metric
    const double* weights  # K; these three are as given
    const double* given_means
    const double* given_factors
    index given_step, step  # from one component's factor to the next; 0 if they share one
    real* means  # K x D
    real* factors
    real* offsets  # K, less `base`
    double base
    double* offset_errors  # K: what rounding took from the offsets
    index heaviest
    # A shared triangular factor may whiten each row once, about the heaviest component's mean.
    double amplification  # of rounding error in a square, by working about that one origin
    real* whitened_means  # K x D, or NULL
    real* scaled_means  # K x D, or NULL: means times axis-aligned factors
    bint relative  # `factors` and `scaled_means` are those of scores less the last component's


cdef inline index first_block(index D, index size) noexcept nogil:
    """Features go in blocks of `size` with the odd ones first, where blocks do least work."""
    return <size_t>(D - 1) % <size_t>size + 1


cdef void pack_triangle(const double* factor, index D, real* out) noexcept nogil:
    """For each block of columns: its triangle, then the rows above."""
    cdef index j, a, start = 0, size = first_block(D, PANEL)
    while start < D:
        for j in range(size):
            for a in range(j, size):
                out[0] = <real>(factor[(start + j) * D + start + a] * TO_BITS)
                out += 1
        for j in range(start):
            for a in range(PANEL):
                out[a] = <real>(factor[j * D + start + a] * TO_BITS)
            out += PANEL
        start, size = start + size, PANEL


cdef inline double diagonal_factor(const Model* model, index k, index j) noexcept nogil:
    cdef const double* factor = model.given_factors + k * model.given_step
    if model.metric == TRIANGULAR:
        return factor[j * (model.D + 1)]
    return factor[j if model.metric == AXIS_ALIGNED else 0]


cdef double log2_determinant(const Model* model, index k) noexcept nogil:
    """Of the factor as rounded, so that the density that the lanes compute integrates to one."""
    cdef double product = 1, total = 0, from_bits = 1 / TO_BITS
    cdef index j
    for j in range(model.D):
        product *= <real>(diagonal_factor(model, k, j) * TO_BITS) * from_bits
        if not 1e-100 < product < 1e100:
            total += log2(product)
            product = 1
    return total + log2(product)


cdef void round_offsets(Model* model, double base) noexcept nogil:
    """From the exact ones, which `offset_errors` holds until now."""
    cdef double* exact = model.offset_errors
    cdef index k
    model.base = base
    for k in range(model.K):
        model.offsets[k] = <real>(exact[k] - model.base)
        exact[k] = exact[k] - model.base - model.offsets[k] if isfinite(exact[k]) else 0


cdef void set_offsets(Model* model, const double* extra) noexcept nogil:
    cdef double* exact = model.offset_errors
    cdef double determinant = 0, highest = -INFINITY
    cdef index k
    for k in range(model.K):
        if k == 0 or model.step:
            determinant = log2_determinant(model, k)
        exact[k] = log2(model.weights[k]) + determinant - 0.5 * model.D * LOG2_TWO_PI
        if extra != NULL:
            exact[k] += extra[k] / LN2
        highest = max(highest, exact[k])
    round_offsets(model, highest)


cdef int plan_whitening(Model* model, Arena arena) except -1 nogil:
    cdef index k, i, j, D = model.D
    cdef const double* factor = model.given_factors
    cdef const real* origin = model.means + model.heaviest * D
    cdef double* precision = <double*>arena.take(D, sizeof(double))
    cdef double* white = <double*>arena.take(D, sizeof(double))
    cdef real* whitened_means = <real*>arena.take(model.K * D, sizeof(real))
    cdef double distance, gap
    for j in range(D):
        precision[j] = sum_of_squares(factor + j * (D + 1), D - j)
    model.amplification = 0
    for k in range(model.K):
        distance = 0
        memset(white, 0, D * sizeof(double))
        for j in range(D):
            gap = <double>model.means[k * D + j] - origin[j]
            distance += gap * gap * precision[j]
            for i in range(j, D):
                white[i] += gap * factor[j * D + i]
        for i in range(D):
            whitened_means[k * D + i] = <real>(white[i] * TO_BITS)
        model.amplification = max(model.amplification, distance)
    if model.amplification < AMPLIFICATION * AMPLIFICATION:
        model.whitened_means = whitened_means
    return 0


cdef int scale_means(Model* model, Arena arena) except -1 nogil:
    """factor * x - factor * mean is one operation, and accurate if no mean is far from zero."""
    cdef real* scaled = <real*>arena.take(model.K * model.D, sizeof(real))
    cdef index k, j, D = model.D
    cdef bint far = False
    for k in range(model.K):
        for j in range(D):
            scaled[k * D + j] = model.means[k * D + j] * model.factors[k * model.step + j]
            far |= scaled[k * D + j] * scaled[k * D + j] > <real>AMPLIFICATION
    model.scaled_means = NULL if far else scaled
    return 0


cdef bint is_near_heaviest(const Model* model, index k) noexcept nogil:
    """Whether component k's moments may be gathered about the heaviest component's mean."""
    cdef index j, D = model.D
    cdef const double* origin = model.given_means + model.heaviest * D
    cdef double gap
    if model.metric == TRIANGULAR:
        return model.amplification < AMPLIFICATION
    for j in range(D):
        gap = (model.given_means[k * D + j] - origin[j]) * diagonal_factor(model, k, j)
        if not gap * gap < AMPLIFICATION / 4:
            return False
    return True


cdef int pack_point(Model* model, const Point* at, const double* extra_offsets, bint bare,
                    Arena arena) except -1 nogil:
    """A bare model has no offsets: it measures distances alone."""
    cdef index k, j, K = at.K, D = at.D, n_factors = at.n_factors
    cdef index given_size = at.factor_size, size = given_size
    memset(model, 0, sizeof(Model))
    model.K, model.D, model.weights = K, D, at.weights
    model.given_means, model.given_factors = at.means, at.factors
    if at.matrices or D == 1:
        model.metric, size = TRIANGULAR, triangle(D)
    else:
        model.metric = ISOTROPIC if size == 1 else AXIS_ALIGNED
    if n_factors > 1:
        model.given_step, model.step = given_size, size

    model.means = <real*>arena.take(K * D, sizeof(real))
    for j in range(K * D):
        model.means[j] = <real>model.given_means[j]
    model.factors = <real*>arena.take(n_factors * size, sizeof(real))
    if model.metric == TRIANGULAR:
        for k in range(n_factors):
            pack_triangle(model.given_factors + k * given_size, D, model.factors + k * size)
    else:
        for j in range(n_factors * size):
            model.factors[j] = <real>(model.given_factors[j] * TO_BITS)

    model.offsets = <real*>arena.zeros(K, sizeof(real))
    model.offset_errors = <double*>arena.zeros(K, sizeof(double))
    if not bare:
        set_offsets(model, extra_offsets)
    model.heaviest = heaviest_of(at)
    model.amplification = INFINITY
    if model.metric == TRIANGULAR and n_factors < K and D > 2:
        plan_whitening(model, arena)
    if model.metric == AXIS_ALIGNED and not bare:
        scale_means(model, arena)
    return 0


cdef Point point_for(const Source* source, components) except *:
    cdef Point at = point_of(components.weights, components.means, components.factors)
    if at.D != source.n_features:
        raise ValueError(f"The kernel expected {source.n_features} features, and was given {at.D}.")
    return at


cdef int pack_model(Model* model, components, const Source* source, bint bare,
                    Arena arena) except -1:
    """Pack a `Components`."""
    cdef Point at = point_for(source, components)
    extra = None if bare else components.offsets
    return pack_point(model, &at, NULL if extra is None else doubles(extra, at.K), bare, arena)


cdef double scoring_cost(const Model* model) noexcept nogil:
    """Multiply-adds a row, roughly."""
    if model.whitened_means != NULL:
        return triangle(model.D) + model.K * (2 * model.D + 20.0)
    return model.K * (2 * model.D + 20.0 + (triangle(model.D) if model.metric == TRIANGULAR else 0))
