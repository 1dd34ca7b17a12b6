# One register block of a matrix product.

cdef extern from *:
    "#define HEIGHT (LANES >= REGISTERS / 4 ? REGISTERS / 4 : LANES > 1 ? 3 * REGISTERS / 16 : 3)"
    enum:
        HEIGHT  # matrix rows in a register block of full moments; it divides STRIP * LANES


cdef inline void multiply_block(
    const index height, const index size, const bint by_lane, index n, const real* left,
    index across, index down, const vec* right, vec* out, index width,
) noexcept nogil:
    """out[a, b] += the sum over n rows p of left[a * across + p * down] * right[p, b].

    Each entry of `left` is one number for all lanes, or the first of one for each.
    """
    cdef vec products[HEIGHT][STRIP]
    cdef vec factor
    cdef const real* entry
    cdef index p, a, b
    for a in range(height):
        for b in range(size):
            products[a][b] = splat(0)
    for p in range(n):
        for a in range(height):
            entry = left + a * across + p * down
            factor = load(entry) if by_lane else splat(entry[0])
            for b in range(size):
                products[a][b] += right[p * STRIP + b] * factor
    for a in range(height):
        for b in range(size):
            out[a * width + b] += products[a][b]


cdef inline void multiply(
    const index height, index size, const bint by_lane, index n, const real* left, index across,
    index down, const vec* right, vec* out, index width,
) noexcept nogil:
    if size == 1:
        multiply_block(height, 1, by_lane, n, left, across, down, right, out, width)
    elif size == 2:
        multiply_block(height, 2, by_lane, n, left, across, down, right, out, width)
    else:
        multiply_block(height, STRIP, by_lane, n, left, across, down, right, out, width)
