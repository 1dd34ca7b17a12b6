# A quick look at distances, with rows and centres rounded to a grid of 16-bit integers.
#
# Integer products are four times as quick as float64's, and rounding moves a point by no more than
# half a cell's diagonal. So the look proves which centre is nearest to all but a few rows, and only
# those need exact distances.
#
# In many dimensions, centres lie close together beside their rows. Then they get a finer grid, and
# rounding a row changes all its distances nearly alike.

cdef extern from "simd.h" nogil:
    ctypedef int ivec
    enum:
        PARTS
    ivec isplat(int x)
    ivec pair_products(ivec a, ivec b)
    ivec imax(ivec a, ivec b)
    ivec imin(ivec a, ivec b)
    ivec as_shorts(vec x, int part, int place)
    vec part_as_reals(ivec a, int part)

cdef enum:
    GRID_RADIUS = 32000  # in cells; within it, no sum overflows
    LOWEST_SUM = -2 * GRID_RADIUS * GRID_RADIUS
    SWATH = STRIP * PARTS  # vectors of rows that are screened together

cdef struct Screen:
    index K, D, n_pairs
    real* origin  # D
    real* scales  # D: cells in a unit of each feature
    real cell  # its width, in the units of a score's root
    real farthest, fineness  # of the centres, in cells; and their own cells in one of those
    real blur, haze  # the most that rounding moves a row, and a centre
    real slack  # in a square: room for the labels' bits, and for rounding in float32
    int label_mask  # a label rides in the low bits of its centre's sum
    int* centres  # whole bunches x n_pairs
    int* biases  # whole bunches: minus half each centre's square

cdef struct Bounds:
    # On a swath's distances, in the units of a score's root.
    vec label[SWATH]  # of the nearest centre, it seems
    vec most[SWATH]  # to that centre
    vec least[SWATH]  # to any centre
    vec margin[SWATH]  # how much farther any other is, at least; not positive if in doubt


cdef int allocate_screen(Screen* screen, index K, index D, origin, Arena arena) except -1:
    cdef index j
    cdef const double* given = doubles(origin, D)
    screen.K, screen.D, screen.n_pairs, screen.label_mask = K, D, ceil_div(D, 2), 0
    while screen.label_mask < K + BUNCH:
        screen.label_mask += screen.label_mask + 1
    screen.origin = <real*>arena.take(D, sizeof(real))
    screen.scales = <real*>arena.take(D, sizeof(real))
    screen.centres = <int*>arena.zeros(round_up(K, BUNCH) * screen.n_pairs, sizeof(int))
    screen.biases = <int*>arena.take(round_up(K, BUNCH), sizeof(int))
    for j in range(K, round_up(K, BUNCH)):
        screen.biases[j] = LOWEST_SUM
    for j in range(D):
        screen.origin[j] = <real>given[j]
    return 0


cdef inline double in_cells(const Screen* screen, const real* point, index j) noexcept nogil:
    return (point[j] - screen.origin[j]) * screen.scales[j]


cdef void lay_grid(Screen* screen, const Model* model, double radius) noexcept nogil:
    """Out to this distance, in the model's metric."""
    cdef index j
    screen.cell, screen.blur = <real>(radius * TO_BITS / GRID_RADIUS), <real>(0.51 * sqrt(screen.D))
    for j in range(screen.D):
        screen.scales[j] = <real>(diagonal_factor(model, 0, j) * GRID_RADIUS / radius)


cdef bint place_centres(Screen* screen, const real* means) noexcept nogil:
    """Say whether it could be done: they may lie twice as far out as rows, on a coarser grid."""
    cdef index k, j, D = screen.D
    cdef double value, square, highest = 0
    cdef int* pairs
    for k in range(screen.K):
        square = 0
        for j in range(D):
            square += in_cells(screen, means + k * D, j) ** 2
        if not sqrt(square) + 2 * sqrt(D) <= 2 * GRID_RADIUS:
            return False
        highest = max(highest, square)
    screen.farthest = <real>(sqrt(highest) + 2 * sqrt(D))
    screen.fineness = GRID_RADIUS / screen.farthest
    screen.haze = screen.blur / screen.fineness
    screen.slack = (2.0 * screen.label_mask + 4e3) * (1 if screen.fineness >= 1 else 4)
    for k in range(screen.K):
        pairs, square = screen.centres + k * screen.n_pairs, 0
        for j in range(D):
            value = rint(in_cells(screen, means + k * D, j) * screen.fineness)
            square += value * value
            pairs[j // 2] = pairs[j // 2] + <int>value * 65536 if j % 2 else <int>value & 0xffff
        screen.biases[k] = -<int>(square / screen.fineness / 2)
    return True


cdef inline index sketch_size(index D) noexcept nogil:
    """Vectors in a swath's sketch: its pairs of features, then its squares."""
    return ceil_div(D, 2) * STRIP + SWATH


cdef inline vec* squares_in(const Screen* screen, const ivec* sketch) noexcept nogil:
    return <vec*>(sketch + screen.n_pairs * STRIP)


cdef void sketch_swath(const Screen* screen, const vec* x, index stride, ivec* out) noexcept nogil:
    """Round a swath of rows to the grid. One that is off it gets a square of minus infinity."""
    cdef index pair, j, b, part, place, D = screen.D
    cdef const real* origin = screen.origin
    cdef const real* scales = screen.scales
    cdef vec* squares = squares_in(screen, out)
    cdef vec exact[PARTS]
    cdef vec value
    cdef ivec word, rounded
    for b in range(STRIP):
        rounded = isplat(0)
        for part in range(PARTS):
            exact[part] = splat(0)
        for pair in range(screen.n_pairs):
            word = isplat(0)
            for place in range(2):
                j = 2 * pair + place
                for part in range(PARTS if j < D else 0):
                    value = (x[j * stride + b * PARTS + part] - origin[j]) * scales[j]
                    exact[part] += value * value
                    word |= as_shorts(value, part, place)
            out[pair * STRIP + b] = word
            rounded += pair_products(word, word)
        for part in range(PARTS):
            squares[b * PARTS + part] = if_above(splat(GRID_RADIUS * GRID_RADIUS), exact[part],
                                                 part_as_reals(rounded, part), splat(-INFINITY))


cdef inline void sum_products(const index count, const Screen* screen, index k, const ivec* sketch,
                              ivec* out) noexcept nogil:
    """Write fineness * (x.c - c.c / 2), highest for the nearest, for `count` centres from k on."""
    cdef index pair, a, b, n_pairs = screen.n_pairs
    cdef index pace = ceil_div(STRIP * VEC_BYTES, ceil_div(screen.K, BUNCH))
    cdef const int* centres = screen.centres + k * n_pairs
    cdef const char* next_swath = <const char*>(sketch + sketch_size(screen.D))
    cdef const char* ahead = next_swath + k // BUNCH * n_pairs * pace
    cdef ivec sums[BUNCH][STRIP]
    for a in range(count):
        for b in range(STRIP):
            sums[a][b] = isplat(screen.biases[k + a])
    for pair in range(n_pairs):
        ahead = fetch(2 * VEC_BYTES, ahead, pace)
        for a in range(count):
            for b in range(STRIP):
                sums[a][b] += pair_products(sketch[pair * STRIP + b],
                                            isplat(centres[a * n_pairs + pair]))
    for a in range(BUNCH):
        for b in range(STRIP):
            out[a * STRIP + b] = sums[a][b] if a < count else isplat(LOWEST_SUM)


cdef void sum_bunch(const Screen* screen, index k, const ivec* sketch, ivec* out) noexcept nogil:
    if screen.K - k <= BUNCH // 3:
        sum_products(BUNCH // 3, screen, k, sketch, out)
    elif screen.K - k <= 2 * BUNCH // 3:
        sum_products(2 * BUNCH // 3, screen, k, sketch, out)
    else:
        sum_products(BUNCH, screen, k, sketch, out)


cdef inline void screen_swath(const bint margins, const Screen* screen, const ivec* sketch,
                              Bounds* out) noexcept nogil:
    cdef index k = 0, a, b, part, t
    cdef int mask = screen.label_mask
    cdef ivec sums[BUNCH * STRIP]
    cdef ivec top[STRIP]
    cdef ivec second[STRIP]
    cdef ivec key
    for b in range(STRIP):
        top[b] = second[b] = isplat(LOWEST_SUM)
    while k < screen.K:
        sum_bunch(screen, k, sketch, sums)
        for a in range(BUNCH):
            for b in range(STRIP):
                key = sums[a * STRIP + b] & ~mask | <int>(k + a) if margins else sums[a * STRIP + b]
                second[b], top[b] = imax(imin(key, top[b]), second[b]), imax(key, top[b])
        k += BUNCH

    cdef const vec* squares = squares_in(screen, sketch)
    cdef real slack = screen.slack, blur = screen.blur, haze = screen.haze
    cdef real sway = 4 * blur * screen.farthest  # rounding's, on a difference of squared distances
    cdef real scale = 2 / screen.fineness, cell = screen.cell
    cdef vec nearest, near, far, gap
    for b in range(STRIP):
        for part in range(PARTS):
            t = b * PARTS + part
            nearest = squares[t] - part_as_reals(top[b], part) * scale
            if not margins:
                out.least[t] = vmax(vsqrt(nearest - slack) - (blur + haze), splat(0)) * cell
                continue
            near = vsqrt(nearest + slack) + haze
            far = vsqrt(squares[t] - part_as_reals(second[b], part) * scale - slack) - haze
            out.label[t] = part_as_reals(top[b] & mask, part)
            out.most[t] = (near + blur) * cell
            gap = ((far - near) * (far + near) - sway) / (far + near + (blur + blur))
            out.margin[t] = vmax(gap, far - near - (blur + blur)) * cell
