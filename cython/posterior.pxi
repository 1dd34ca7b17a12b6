# The variational Bayesian update and its bound (Bishop, 2006, section 10.2; Blei and Jordan, 2006).
#
# `strengths` has a column for each component: its mean precision, its degrees of freedom, and its
# Dirichlet parameter or the two of its stick's beta distribution. A covariance is the inverse of
# the Wishart scale over its degrees of freedom.

cdef struct Gamma:
    double log, slope  # of the gamma function: its logarithm, and the digamma

cdef struct Strengths:
    double* mean_precision
    double* degrees
    double* concentration
    double* remainder  # the sticks' second parameters, or NULL


cdef Gamma gamma(double x) noexcept nogil:
    """By recurrence up to where Stirling's series and its derivative are exact to rounding."""
    cdef double product = 1, derivative = 0
    while x < 12:
        product, derivative = product * x, derivative * x + product
        x += 1
    cdef double inverse = 1 / x, r = inverse * inverse, logarithm = log(x)
    cdef double value = 1 / 1680.0 - r * (1 / 1188.0 - r * (691 / 360360.0))
    cdef double slope = 1 / 240.0 - r * (1 / 132.0 - r * (691 / 32760.0))
    value = inverse * (1 / 12.0 - r * (1 / 360.0 - r * (1 / 1260.0 - r * value)))
    slope = r * (1 / 12.0 - r * (1 / 120.0 - r * (1 / 252.0 - r * slope)))
    if derivative:
        value, slope = value - log(product), slope + derivative / product
    return Gamma((x - 0.5) * logarithm - x + 0.5 * LN2 * LOG2_TWO_PI + value,
                 logarithm - 0.5 * inverse - slope)


cdef Strengths strengths_of(array, index K) except *:
    cdef Array given = view_doubles(array)
    cdef double* rows = <double*>sized(given, (4 if given.length == 4 else 3) * K)
    cdef double* remainder = rows + 3 * K if given.length == 4 else NULL
    return Strengths(rows, rows + K, rows + 2 * K, remainder)


def posterior(prior, statistics, own):
    """Return the strengths and means, and turn `own` into the covariances.

    Those begin as the covariances of the components' rows, in the layout of the prior's.
    """
    cdef Point rows = point_of(statistics.weights, statistics.means, own)
    cdef index k, c, i, j, K = rows.K, D = rows.D, size = rows.factor_size
    cdef double total = statistics.total, alpha = prior.concentration
    cdef double beta = prior.mean_precision, nu = prior.degrees_of_freedom
    cdef const double* prior_mean = doubles(prior.mean, D)
    cdef const double* prior_covariance = doubles(prior.covariance, size)
    strengths = empty(4 if prior.stick_breaking else 3, K)
    centres = empty(K, D)
    cdef Strengths at = strengths_of(strengths, K)
    cdef double* means = doubles(centres, K * D)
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
                out[diagonal_entry(&rows, i)] += share * (gap[i] * gap[i]) * size / D
        for i in range(D):
            gap[i] = rows.means[k * D + i] - pull * gap[i] if rows.weights[k] > 0 else prior_mean[i]
    for c in range(rows.n_factors):
        count = (1.0 / K if shared else rows.weights[c]) * total + 2e-15
        share, out = 1 / at.degrees[c], covariances + c * size
        for i in range(size):
            out[i] = prior_covariance[i] * share + out[i] * (count * share)
    return strengths, centres


cdef double expect_log_weights(const Strengths* at, index K, double* out) noexcept nogil:
    """Write them, and return the logarithm of their distribution's normalising constant."""
    cdef Gamma own, rest, whole
    cdef double total = 0, passed = 0, normaliser = 0
    cdef index k
    if at.remainder == NULL:
        for k in range(K):
            total += at.concentration[k]
        whole = gamma(total)
        normaliser = -whole.log
    for k in range(K):
        own = gamma(at.concentration[k])
        out[k] = own.slope + passed
        normaliser += own.log
        if at.remainder != NULL:
            rest, whole = gamma(at.remainder[k]), gamma(at.concentration[k] + at.remainder[k])
            passed += rest.slope - whole.slope
            normaliser += rest.log - whole.log
        out[k] -= whole.slope
    return normaliser


def expectations(strengths, means, factors):
    """Return the weights and offsets that make a Gaussian's score its expected log-density.

    Then the logarithm of the posterior's normalising constant, less the terms that no fit changes.
    """
    cdef index k, j, K = view_doubles(means).length
    weights, offsets = empty(K), empty(K)
    cdef Point model = point_of(weights, means, factors)
    cdef Strengths at = strengths_of(strengths, K)
    cdef double* offset = doubles(offsets, K)
    cdef double normaliser = expect_log_weights(&at, K, offset), wishart = 0, expected = 0, half
    cdef Gamma term
    for k in range(K):
        if k < model.n_factors:
            half = at.degrees[k] / 2
            expected = -model.D * log(half)
            wishart = half * (2 * LN2 * log2_determinant(&model, k, False) + expected)
            for j in range(model.D):
                term = gamma(half - j / 2.0)
                wishart, expected = wishart + term.log, expected + term.slope
        normaliser += wishart - model.D * log(at.mean_precision[k]) / 2
        model.weights[k] = exp(max(offset[k], -700.0))
        offset[k] = min(offset[k] + 700, 0.0) + (expected - model.D / at.mean_precision[k]) / 2
    return weights, offsets, normaliser
