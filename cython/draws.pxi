# From uniform and normal noise to draws from a mixture.


def choose(edges, uniforms, out):
    """Write into `out` how many of the ascending edges are at or below each uniform draw."""
    cdef Array given = view_doubles(edges), draws = view_doubles(uniforms)
    cdef const double* edge = <const double*>given.data
    cdef index* labels = indices(out, draws.size)
    cdef index p, low, n
    cdef double draw
    with nogil:
        for p in range(draws.size):
            low, n, draw = 0, given.size + 1, (<double*>draws.data)[p]
            while n > 1:  # a search without branches, which random draws would defeat
                low += n // 2 * (edge[low + n // 2 - 1] <= draw)
                n -= n // 2
            labels[p] = low


cdef inline void colour_row(const Point* at, index k, double* row, double* negated) noexcept nogil:
    cdef const double* root = factor_of(at, k)
    cdef const double* mean = at.means + k * at.D
    cdef index i, j, stop, D = at.D
    cdef double value
    if not at.matrices:
        for j in range(D):
            row[j] = mean[j] + row[j] * root[diagonal_entry(at, j)]
    elif D <= 8:
        for j in range(D - 1, -1, -1):
            value = 0
            for i in range(j + 1):
                value += row[i] * root[i * D + j]
            row[j] = mean[j] + value
    else:
        for j in range(D):
            negated[j], row[j] = -row[j], mean[j]
        for j in range(ceil_div(D, SPAN * LANES)):
            stop = min((j + 1) * SPAN * LANES, D)
            combine_rows(row, negated, 1, root, D, stop, j * SPAN * LANES, stop)


def colour(noise, labels, weights, means, roots):
    """Turn N x D standard normal noise, in place, into draws from the labelled components.

    `roots` are the inverses of the precision factors.
    """
    cdef Point at = point_of(weights, means, roots)
    cdef Array given = view_doubles(noise)
    cdef double* rows = <double*>sized(given, given.length * at.D)
    cdef const index* label = indices(labels, given.length)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double* negated = <double*>arena.take(at.D, sizeof(double))
    cdef index p
    with nogil:
        for p in range(given.length):
            if not 0 <= label[p] < at.K:
                raise IndexError("A label names no component.")
            colour_row(&at, label[p], rows + p * at.D, negated)
