# Sums of products of float64 rows, whatever the type of the lanes.

cdef enum:
    SPAN = 4  # vectors in a register block
    TIER = REGISTERS // 8  # rows in one


cdef inline void combine_block(const index height, const index size, double* out,
                               const double* weights, index step, index across, const double* rows,
                               index D, index n_rows) noexcept nogil:
    cdef wide total[TIER][SPAN]
    cdef index p, a, b
    for a in range(height):
        for b in range(size):
            total[a][b] = (<wide*>(out + a * D))[b]
    for p in range(n_rows):
        for a in range(height):
            for b in range(size):
                total[a][b] -= (<const wide*>(rows + p * D))[b] * weights[p * step + a * across]
    for a in range(height):
        for b in range(size):
            (<wide*>(out + a * D))[b] = total[a][b]


cdef inline void combine(const index height, double* out, const double* weights, index step,
                         index across, const double* rows, index D, index n_rows, index start,
                         index stop) noexcept nogil:
    """out[a, start:stop] -= the sum over p of weights[p * step + a * across] * rows[p, start:stop].

    That is for a < height and p < n_rows. The rows of both matrices are D long.
    """
    cdef double total[TIER]
    cdef index p, a, j
    while start + SPAN * DOUBLES <= stop:
        combine_block(height, SPAN, out + start, weights, step, across, rows + start, D, n_rows)
        start += SPAN * DOUBLES
    while start + DOUBLES <= stop:
        combine_block(height, 1, out + start, weights, step, across, rows + start, D, n_rows)
        start += DOUBLES
    for j in range(start, stop):
        for a in range(height):
            total[a] = out[a * D + j]
        for p in range(n_rows):
            for a in range(height):
                total[a] -= rows[p * D + j] * weights[p * step + a * across]
        for a in range(height):
            out[a * D + j] = total[a]


cdef inline void combine_rows(double* out, const double* weights, index step, const double* rows,
                              index D, index n_rows, index start, index stop) noexcept nogil:
    combine(1, out, weights, step, 0, rows, D, n_rows, start, stop)


cdef void combine_tier(double* out, const double* weights, index step, index across,
                       const double* rows, index D, index n_rows, index start,
                       index stop) noexcept nogil:
    combine(TIER, out, weights, step, across, rows, D, n_rows, start, stop)


cdef inline double inner(const double* left, const double* right, index n) noexcept nogil:
    cdef wide products = wide_zero(), others = products  # two sums wait half as long
    cdef double total = 0
    cdef index i
    for i in range(n // DOUBLES):
        products, others = others, products + (<const wide*>left)[i] * (<const wide*>right)[i]
    for i in range(n - n % DOUBLES, n):
        total += left[i] * right[i]
    return total + wide_sum(products + others) if n >= DOUBLES else total


cdef inline double sum_of_squares(const double* values, index n) noexcept nogil:
    return inner(values, values, n)
