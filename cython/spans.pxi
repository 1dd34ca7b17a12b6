# How closely each feature's values lie where they are densest.

from libc.math cimport NAN


cdef index keep_distinct(double* values, index n, double rounding) noexcept nogil:
    """Move the distinct ones of some sorted values to the front, and count them. NaN is none."""
    cdef index i, m = 1
    cdef double value, before = values[0]
    for i in range(1, n):
        value = values[m] = values[i]
        m += value - before > rounding * fabs(value)
        before = value
    return m


cdef double narrowest_span(const double* values, index m, index h) noexcept nogil:
    cdef vec spans = splat(INFINITY)
    cdef double least = INFINITY
    cdef index i, whole = (m - h) // LANES
    for i in range(whole):
        spans = vmin(load(values + h + i * LANES) - load(values + i * LANES), spans)
    for i in range(LANES):
        least = min(least, lane(spans, i))
    for i in range(whole * LANES, m - h):
        least = min(least, values[h + i] - values[i])
    return least


def local_deviations(columns, double rounding):
    """Return the deviation of a Gaussian as dense as each sorted row is at most; NaN for one value.

    Values that differ by no more than `rounding`, relatively, are one. The rows are overwritten.
    """
    cdef Array given = view_doubles(columns)
    cdef index j, m, h, n = given.size // given.length
    cdef double* values
    result = empty(given.length)
    cdef double* out = doubles(result, given.length)
    for j in range(given.length):
        values = <double*>given.data + j * n
        m = keep_distinct(values, n, rounding)
        h = max(min(16, m // 2), m // 32)
        out[j] = 0.4 * m / h * narrowest_span(values, m, h) if h else NAN
    return result
