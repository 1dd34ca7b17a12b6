# Among many centres, a few move far in each of Lloyd's steps, and would use up every row's margin.
#
# So they are left out of the drift. Instead each row's sketch is screened against those few.

cdef enum:
    CENTRES_A_MOVER = 12

cdef struct Movers:
    index most, count
    index* numbers
    double excess  # what the drifts lack: the largest move, less the largest of the other centres'
    double* travels  # K + 1: the running total of each centre's own moves
    double* reaches  # N: a row's distance from its centre at most, less the centre's travel then
    Screen screen


cdef Movers* allocate_movers(const Source* source, index K, Arena arena) except NULL:
    cdef Movers* movers = <Movers*>arena.zeros(1, sizeof(Movers))
    movers.most = round_up(K // CENTRES_A_MOVER, BUNCH)
    movers.numbers = <index*>arena.take(movers.most + 1, sizeof(index))
    movers.travels = <double*>arena.zeros(K + 1, sizeof(double))
    movers.reaches = <double*>arena.zeros(source.n_rows, sizeof(double))
    return movers


cdef double choose_movers(Movers* movers, const double* moves, index K) noexcept nogil:
    """Return the largest move that is left to the drifts."""
    cdef index* numbers = movers.numbers  # by falling move
    cdef index k, place, n = 0
    for k in range(K):
        movers.travels[k] += moves[k]
        if n > movers.most and moves[k] <= moves[numbers[n - 1]]:
            continue
        n = min(n + 1, movers.most + 1)
        place = n - 1
        while place and moves[numbers[place - 1]] < moves[k]:
            numbers[place], place = numbers[place - 1], place - 1
        numbers[place] = k
    movers.count = movers.most if moves[numbers[0]] > 2 * moves[numbers[movers.most]] else 0
    movers.excess = moves[numbers[0]] - moves[numbers[movers.count]]
    return moves[numbers[movers.count]]


cdef int place_movers(Movers* movers, const Model* model, Grid grid, Arena arena) except -1:
    cdef index i, D = model.D
    cdef real* means = <real*>arena.take(movers.count * D, sizeof(real))
    for i in range(movers.count):
        memcpy(means + i * D, model.means + movers.numbers[i] * D, D * sizeof(real))
    allocate_screen(&movers.screen, movers.count, D, grid.origin, arena)
    lay_grid(&movers.screen, model, grid.radius)
    place_centres(&movers.screen, means)
    return 0


cdef void watch_movers(const Movers* movers, const Sketches* sketches, index start, index stop,
                       const int* labels, const double* drifts, double* due) noexcept nogil:
    """Bring forward the look at each row that a mover has come near to."""
    cdef index p, row = start
    cdef Bounds bounds
    cdef double margin
    while row < min(stop, sketches.n_rows):
        screen_swath(False, &movers.screen, sketch_at(sketches, row), &bounds)
        for p in range(SWATH * LANES):
            margin = (<real*>bounds.least)[p] - movers.reaches[row] - movers.travels[labels[row]]
            due[row] = min(drifts[labels[row]] + margin, due[row])
            row += 1
    for row in range(max(start, sketches.n_rows), stop):
        due[row] = 0
