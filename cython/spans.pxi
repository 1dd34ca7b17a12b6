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


def deviations(columns, double rounding):
    """Return two measures of each sorted row's distinct values; NaN where it has only one.

    They are the deviations of a Gaussian as dense as the row is at most, and of one whose quartiles
    are as near to its median as the row's nearer one is, which skew does not inflate. Values within
    `rounding`, relatively, are one. The rows are overwritten.
    """
    cdef Array given = view_doubles(columns)
    cdef index j, m, h, D = given.length, n = given.size // D
    cdef double* values
    cdef double half
    result = empty(2, D)
    cdef double* out = doubles(result, 2 * D)
    for j in range(D):
        values = <double*>given.data + j * n
        m = keep_distinct(values, n, rounding)
        h = max(min(16, m // 2), m // 32)
        out[j] = 0.4 * m / h * narrowest_span(values, m, h) if h else NAN
        half = min(values[3 * m // 4] - values[m // 2], values[m // 2] - values[m // 4])
        out[D + j] = half / 0.6745 if h else NAN
    return result
