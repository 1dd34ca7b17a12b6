# The components, rounded to the lanes' type and laid out in the order in which they are read.
#
# Scores are in bits: score = offset - |factor (x - mean)|^2, which makes the exponential cheap.

cdef enum:
    PANEL = REGISTERS // 4  # whitened features in a register block
    BATCH = 32  # factors that are multiplied at once

cdef enum Metric:
    ISOTROPIC  # one factor a component
    AXIS_ALIGNED  # one a feature
    TRIANGULAR  # an upper triangular matrix
    LINEAR  # one slope a feature, in place of the square; see linear.pxi

cdef double LN2 = log(2.0)
cdef double LOG2_TWO_PI = log2(6.283185307179586)
cdef double TO_BITS = sqrt(0.5 / LN2)
cdef double FROM_BITS = 1 / TO_BITS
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
    double* slopes  # K x D: for the linear metric, unrounded and not in bits
    bint relative  # `factors` and `scaled_means` are those of scores less the last component's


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


cdef inline double in_lanes(double factor, bint rounded) noexcept nogil:
    return <real>(factor * TO_BITS) * FROM_BITS if rounded and REAL_BYTES == 4 else factor


cdef inline double batch_product(const double* factors, bint rounded) noexcept nogil:
    """Of BATCH factors, in vectors; or zero, if some are extreme enough to leave the range."""
    cdef double parts[8]
    cdef index i, b, n_extreme = 0
    for i in range(BATCH):
        n_extreme += (factors[i] < 1e-6) | (factors[i] > 1e6)
    for b in range(8):
        parts[b] = 1
        for i in range(BATCH // 8):
            parts[b] *= in_lanes(factors[8 * i + b], rounded)
    return 0 if n_extreme else (parts[0] * parts[1] * (parts[2] * parts[3])
                                * (parts[4] * parts[5] * (parts[6] * parts[7])))


cdef double log2_determinant(const Point* at, index k, bint rounded) noexcept nogil:
    """Of a factor; or of it as rounded, so that the lanes' density integrates to one."""
    cdef const double* factor = factor_of(at, k)
    cdef double batch, product = 1, total = 0
    cdef index j = 0, step = diagonal_entry(at, 1)
    if step == 0:
        return at.D * log2(in_lanes(factor[0], rounded))
    while j < at.D:
        batch = 0
        if step == 1 and j % BATCH == 0 and j + BATCH <= at.D:
            batch = batch_product(factor + j, rounded)
        product *= batch if batch else in_lanes(factor[j * step], rounded)
        j += BATCH if batch else 1
        if not 1e-100 < product < 1e100:
            product, total = 1, total + log2(product)
    return total + log2(product)


cdef void round_offsets(Model* model, double base) noexcept nogil:
    """From the exact ones, which `offset_errors` holds until now."""
    cdef double* exact = model.offset_errors
    cdef index k
    model.base = base
    for k in range(model.K):
        model.offsets[k] = <real>(exact[k] - model.base)
        exact[k] = exact[k] - model.base - model.offsets[k] if isfinite(exact[k]) else 0


cdef void set_offsets(Model* model, const Point* at, const double* extra) noexcept nogil:
    cdef double* exact = model.offset_errors
    cdef double determinant = 0, highest = -INFINITY
    cdef index k
    for k in range(model.K):
        if k < at.n_factors:
            determinant = log2_determinant(at, k, True)
        exact[k] = log2(model.weights[k]) + determinant - 0.5 * model.D * LOG2_TWO_PI
        if extra != NULL:
            exact[k] += extra[k] / LN2
        highest = max(highest, exact[k])
    round_offsets(model, highest)


cdef inline double gap_from_heaviest(const Model* model, index k, index j) noexcept nogil:
    return <double>model.means[k * model.D + j] - model.means[model.heaviest * model.D + j]


cdef void whiten_gap(const Model* model, index k, double* out) noexcept nogil:
    cdef index j
    for j in range(model.D):
        out[j] = gap_from_heaviest(model, k, j)
    whiten(model.given_factors, model.D, out)


cdef double amplification_of(const Model* model, Arena arena) except -1 nogil:
    cdef index k, j, D = model.D
    cdef double* precision = <double*>arena.take(D, sizeof(double))
    cdef double distance, most = 0
    for j in range(D):
        precision[j] = sum_of_squares(model.given_factors + j * (D + 1), D - j)
    for k in range(model.K):
        distance = 0
        for j in range(D):
            distance += gap_from_heaviest(model, k, j) ** 2 * precision[j]
        most = max(most, distance)
    return most


cdef int plan_whitening(Model* model, Arena arena) except -1 nogil:
    cdef index k, j, D = model.D
    model.amplification = amplification_of(model, arena)
    if not model.amplification < AMPLIFICATION * AMPLIFICATION:
        return 0
    cdef double* white = <double*>arena.take(D, sizeof(double))
    model.whitened_means = <real*>arena.take(model.K * D, sizeof(real))
    for k in range(model.K):
        whiten_gap(model, k, white)
        for j in range(D):
            model.whitened_means[k * D + j] = <real>(white[j] * TO_BITS)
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
    if model.metric in (TRIANGULAR, LINEAR):
        return model.amplification < AMPLIFICATION
    for j in range(D):
        gap = (model.given_means[k * D + j] - origin[j]) * diagonal_factor(model, k, j)
        if not gap * gap < AMPLIFICATION / 4:
            return False
    return True


cdef int outline_point(Model* model, const Point* at, const double* extra_offsets, bint bare,
                       Arena arena) except -1 nogil:
    """Set all but the factors. A bare model has no offsets: it measures distances alone."""
    cdef index j, K = at.K, D = at.D
    memset(model, 0, sizeof(Model))
    model.K, model.D, model.weights = K, D, at.weights
    model.given_means, model.given_factors = at.means, at.factors
    model.given_step = at.factor_size if at.n_factors > 1 else 0
    model.heaviest, model.amplification = heaviest_of(at), INFINITY
    if at.matrices or D == 1:
        model.metric = TRIANGULAR
    else:
        model.metric = ISOTROPIC if at.factor_size == 1 else AXIS_ALIGNED
    model.means = <real*>arena.take(K * D, sizeof(real))
    for j in range(K * D):
        model.means[j] = <real>model.given_means[j]
    model.offsets = <real*>arena.zeros(K, sizeof(real))
    model.offset_errors = <double*>arena.zeros(K, sizeof(double))
    if not bare:
        set_offsets(model, at, extra_offsets)
    return 0


cdef int pack_factors(Model* model, bint bare, Arena arena) except -1 nogil:
    cdef index k, j, D = model.D, n_factors = model.K if model.given_step else 1
    cdef index size = triangle(D) if model.metric == TRIANGULAR else (
        D if model.metric == AXIS_ALIGNED else 1)
    model.step = size if n_factors > 1 else 0
    model.factors = <real*>arena.take(n_factors * size, sizeof(real))
    if model.metric == TRIANGULAR:
        for k in range(n_factors):
            pack_triangle(model.given_factors + k * D * D, D, model.factors + k * size)
    else:
        for j in range(n_factors * size):
            model.factors[j] = <real>(model.given_factors[j] * TO_BITS)
    if model.metric == TRIANGULAR and n_factors < model.K and D > 2:
        plan_whitening(model, arena)
    if model.metric == AXIS_ALIGNED and not bare:
        scale_means(model, arena)
    return 0


cdef int pack_point(Model* model, const Point* at, const double* extra_offsets, bint bare,
                    Arena arena) except -1 nogil:
    outline_point(model, at, extra_offsets, bare, arena)
    return pack_factors(model, bare, arena)


cdef Point point_for(const Source* source, components) except *:
    cdef Point at = point_of(components.weights, components.means, components.factors)
    if at.D != source.n_features:
        raise ValueError(f"The kernel expected {source.n_features} features, and was given {at.D}.")
    return at


cdef int pack_metric(Model* model, components, const Source* source, Arena arena) except -1:
    """Pack a `Components` bare."""
    cdef Point at = point_for(source, components)
    return pack_point(model, &at, NULL, True, arena)


cdef double scoring_cost(const Model* model) noexcept nogil:
    """Multiply-adds a row, roughly."""
    if model.whitened_means != NULL:
        return triangle(model.D) + model.K * (2 * model.D + 20.0)
    return model.K * (2 * model.D + 20.0 + (triangle(model.D) if model.metric == TRIANGULAR else 0))
