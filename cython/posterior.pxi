# The variational Bayesian update and its bound (Bishop, 2006, section 10.2; Blei and Jordan, 2006).
#
# `strengths` has a column for each component: its mean precision, its degrees of freedom, and its
# Dirichlet parameter or the two of its stick's beta distribution. A covariance is the inverse of
# the Wishart scale over its degrees of freedom.

cdef enum:
    STIRLING = 12  # from which his series and its derivative are exact to rounding

cdef struct Strengths:
    double* mean_precision
    double* degrees
    double* concentration
    double* remainder  # the sticks' second parameters, or NULL


@cython.final
cdef class Prior:
    cdef readonly bint stick_breaking  # a Dirichlet process, rather than a Dirichlet distribution
    cdef readonly double concentration, mean_precision, degrees_of_freedom
    cdef readonly object mean
    cdef readonly object covariance  # shared, in the family's compact layout

    def __init__(self, bint stick_breaking, double concentration, mean, double mean_precision,
                 double degrees_of_freedom, covariance):
        self.stick_breaking, self.concentration = stick_breaking, concentration
        self.mean, self.mean_precision = mean, mean_precision
        self.degrees_of_freedom, self.covariance = degrees_of_freedom, covariance


cdef inline void gamma(vec* argument, vec* digamma) noexcept nogil:
    """Replace x by the logarithm of the gamma function, and write that logarithm's slope."""
    cdef double unit = 2.0 ** 64  # keeps the product normal, however small x is
    cdef vec x = argument[0], product = splat(unit), derivative = splat(0), far = splat(STIRLING)
    cdef int _
    for _ in range(STIRLING if lanes_above(far, x) else 0):
        derivative = if_above(far, x, derivative * x + product, derivative)
        product, x = if_above(far, x, product * x, product), if_above(far, x, x + 1.0, x)
    cdef vec inverse = splat(1) / x, r = inverse * inverse, logarithm = vlog2(x) * LN2
    cdef vec value = 1 / 1680.0 - r * (1 / 1188.0 - r * (691 / 360360.0))
    cdef vec slope = 1 / 240.0 - r * (1 / 132.0 - r * (691 / 32760.0))
    value = inverse * (1 / 12.0 - r * (1 / 360.0 - r * (1 / 1260.0 - r * value)))
    slope = r * (1 / 12.0 - r * (1 / 120.0 - r * (1 / 252.0 - r * slope)))
    if lanes_above(derivative, splat(0)):
        value, slope = value - (vlog2(product) - 64.0) * LN2, slope + derivative / product
    argument[0] = (x - 0.5) * logarithm - x + 0.5 * LN2 * LOG2_TWO_PI + value
    digamma[0] = logarithm - 0.5 * inverse - slope


cdef Strengths strengths_of(array, index K) except *:
    cdef Array given = view_doubles(array)
    cdef double* rows = <double*>sized(given, (4 if given.length == 4 else 3) * K)
    cdef double* remainder = rows + 3 * K if given.length == 4 else NULL
    return Strengths(rows, rows + K, rows + 2 * K, remainder)


cdef int weigh_with_prior(Prior prior, double total, const Point* rows, Strengths at,
                          double* means) except -1:
    """Write the strengths and means, and turn the rows' covariances into the posterior's."""
    cdef index k, c, i, j, K = rows.K, D = rows.D, size = rows.factor_size
    cdef double alpha = prior.concentration
    cdef double beta = prior.mean_precision, nu = prior.degrees_of_freedom
    cdef const double* prior_mean = doubles(prior.mean, D)
    cdef const double* prior_covariance = doubles(prior.covariance, size)
    cdef double* covariances = rows.factors
    cdef bint shared = rows.n_factors < K
    cdef double* gap
    cdef double* out
    cdef double count, pull, share, later = 0
    for k in range(K - 1, -1, -1):
        count = rows.weights[k] * total + 2e-15
        at.concentration[k] = (alpha if at.remainder == NULL else 1) + count
        if at.remainder != NULL:
            at.remainder[k] = alpha + later
        later += count
        at.mean_precision[k] = beta + count
        at.degrees[k] = nu + (total / K if shared else count)
        pull = beta / at.mean_precision[k]
        gap, out = means + k * D, covariances + (0 if shared else k * size)
        for i in range(D):
            gap[i] = rows.means[k * D + i] - prior_mean[i] if rows.weights[k] > 0 else 0
        share = pull * (rows.weights[k] if shared else 1)
        for i in range(D):
            if rows.matrices:
                for j in range(D):
                    out[i * D + j] += share * (gap[i] * gap[j])
            else:
                out[diagonal_entry(rows, i)] += share * (gap[i] * gap[i]) * size / D
        for i in range(D):
            gap[i] = rows.means[k * D + i] - pull * gap[i] if rows.weights[k] > 0 else prior_mean[i]
    for c in range(rows.n_factors):
        count = (1.0 / K if shared else rows.weights[c]) * total + 2e-15
        share, out = 1 / at.degrees[c], covariances + c * size
        for i in range(size):
            out[i] = prior_covariance[i] * share + out[i] * (count * share)
    return 0


cdef void list_arguments(const Strengths* at, const Point* model, double* out) noexcept nogil:
    """Of the gamma function: K concentrations, remainders and their sums; then the Wisharts'."""
    cdef index k, j, K = model.K
    cdef double total = 0
    for k in range(K):
        total += at.concentration[k]
    for k in range(K):
        out[k] = at.concentration[k]
        out[K + k] = STIRLING if at.remainder == NULL else at.remainder[k]
        out[2 * K + k] = total if at.remainder == NULL else out[k] + out[K + k]
    for k in range(model.n_factors):
        for j in range(model.D):
            out[3 * K + k * model.D + j] = (at.degrees[k] - j) / 2


cdef double expect_log_weights(bint sticks, index K, const double* logs, const double* slopes,
                               double* out) noexcept nogil:
    """Write them, and return the logarithm of their distribution's normalising constant."""
    cdef double passed = 0, normaliser = 0 if sticks else -logs[2 * K]
    cdef index k
    for k in range(K):
        out[k] = slopes[k] + passed - slopes[2 * K + k]
        normaliser += logs[k]
        if sticks:
            passed += slopes[K + k] - slopes[2 * K + k]
            normaliser += logs[K + k] - logs[2 * K + k]
    return normaliser


cdef tuple expect_scores(Strengths at, Point model, Arena arena):
    """As `expectations`; the model's weights are ignored."""
    cdef index k, j, K = model.K, D = model.D, width = ceil_div(3 * K + model.n_factors * D, LANES)
    weights, offsets = empty(K), empty(K)
    cdef double* offset = values_of(offsets)
    model.weights = values_of(weights)
    cdef vec* gammas = <vec*>arena.take(2 * width, sizeof(vec))
    cdef double* logs = <double*>gammas
    cdef double* slopes = <double*>(gammas + width)
    gammas[width - 1] = splat(STIRLING)
    list_arguments(&at, &model, logs)
    for j in range(width):
        gamma(gammas + j, gammas + width + j)
    cdef double normaliser = expect_log_weights(at.remainder != NULL, K, logs, slopes, offset)
    cdef double wishart = 0, expected = 0, half
    for k in range(K):
        if k < model.n_factors:
            half = at.degrees[k] / 2
            expected = -D * log(half)
            wishart = half * (2 * LN2 * log2_determinant(&model, k, False) + expected)
            for j in range(3 * K + k * D, 3 * K + (k + 1) * D):
                wishart, expected = wishart + logs[j], expected + slopes[j]
        normaliser += wishart - D * log(at.mean_precision[k]) / 2
        model.weights[k] = exp(max(offset[k], -700.0))
        offset[k] = min(offset[k] + 700, 0.0) + (expected - D / at.mean_precision[k]) / 2
    return weights, offsets, normaliser


def expectations(strengths, means, factors):
    """Return the weights and offsets that make a Gaussian's score its expected log-density.

    Then the logarithm of the posterior's normalising constant, less the terms that no fit changes.
    """
    cdef Point model = point_of(strengths[0], means, factors)
    return expect_scores(strengths_of(strengths, model.K), model, Arena.__new__(Arena))


def posterior(Prior prior not None, double total, shares, row_means, own, int threads):
    """Return the strengths, means, factors and expectations; turn `own` into the covariances.

    Those begin as the covariances of the components' rows, in the layout of the prior's. If one
    ends singular, the last two results are None.
    """
    cdef Point model = point_of(shares, row_means, own)
    cdef Arena arena = Arena.__new__(Arena)
    strengths = empty(4 if prior.stick_breaking else 3, model.K)
    means, factors = empty(model.K, model.D), empty_like(own)
    cdef Strengths at = strengths_of(strengths, model.K)
    weigh_with_prior(prior, total, &model, at, values_of(means))
    model.factors = values_of(factors)
    if not factor_stack(stack_of(own), model.factors, threads, arena):
        return strengths, means, None, None
    return strengths, means, factors, expect_scores(at, model, arena)
