# Assignments: Lloyd's k-means step, skipping rows whose centre cannot have changed (Hamerly, 2010).
#
# A row's margin is how much farther its second centre is than its first. No step can use up more
# of it than its own centre's move plus the largest other move. Each centre keeps the running
# total of that, its drift, so a row need only remember the drift at which it is due for a look.

cdef struct Expansion:
    # -|x - m|^2 = 2 m.x - |m|^2 - |x|^2 about the centres' mean: half the work, but less exact.
    real* origin  # D
    real* scales  # D
    real* doubled  # K x D, padded to whole register blocks; NULL if it is not worth while
    real* squares  # K
    real reach  # the largest square

cdef struct Reassigning:
    Expansion expansion
    const Source* source
    const Model* model
    Blocks blocks
    Tile* tiles  # one a thread
    index** pending  # for each thread, the rows that are due
    int* labels  # N; K for a row that has none yet
    double* due  # N
    const double* drifts  # K + 1
    Waves waves  # a centre's totals: rows, weight and D sums gained since the last step


cdef int expand(Expansion* out, const Model* model, Arena arena) except -1:
    cdef index k, j, K = model.K, D = model.D
    cdef double total
    cdef real white
    out.doubled, out.reach = NULL, 0
    if D < 12 or K < 12:
        return 0
    out.origin = <real*>arena.take(D, sizeof(real))
    out.scales = <real*>arena.take(D, sizeof(real))
    out.doubled = <real*>arena.zeros(round_up(K, HEIGHT) * D, sizeof(real))
    out.squares = <real*>arena.zeros(K, sizeof(real))
    for j in range(D):
        total = 0
        for k in range(K):
            total += model.means[k * D + j]
        out.origin[j] = <real>(total / K)
        out.scales[j] = <real>(diagonal_factor(model, 0, j) * TO_BITS)
    for k in range(K):
        for j in range(D):
            white = (model.means[k * D + j] - out.origin[j]) * out.scales[j]
            out.doubled[k * D + j] = 2 * white
            out.squares[k] += white * white
        out.reach = max(out.reach, out.squares[k])
    return 0


cdef void score_expanded(const Expansion* expansion, index K, index D, Tile* tile) noexcept nogil:
    """Write the scores, and into `scale` the most by which they can be wrong."""
    cdef index t = 0, j, k, b, stride = tile.stride
    cdef vec squares[STRIP]
    cdef vec white
    while t < tile.n_vectors:
        for b in range(STRIP):
            squares[b] = splat(0)
        for j in range(D):
            for b in range(STRIP):
                white = (tile.x[j * stride + t + b] - expansion.origin[j]) * expansion.scales[j]
                tile.centred[j * STRIP + b] = white
                squares[b] -= white * white
        for b in range(STRIP):
            tile.scale[t + b] = (expansion.reach - squares[b]) * <real>(4 * (D + 4) * EPSILON)
        for k in range(K):
            for b in range(STRIP):
                tile.scores[k * stride + t + b] = squares[b] - expansion.squares[k]
        for k in range(ceil_div(K, HEIGHT)):
            multiply_block(STRIP, D, expansion.doubled + k * HEIGHT * D, D, 1, tile.centred,
                           tile.scores + k * HEIGHT * stride + t, stride)
        t += STRIP


cdef bint find_two_nearest(index K, Tile* tile, bint exact) noexcept nogil:
    """Set the labels and, in `total`, the margins. Say whether every margin is positive."""
    cdef bint clear = True
    cdef vec error
    cdef vec top[STRIP]
    cdef vec second[STRIP]
    cdef vec label[STRIP]
    cdef vec score, number
    cdef index t = 0, k, b
    while t < tile.n_vectors:
        number = splat(0)
        for b in range(STRIP):
            top[b], second[b], label[b] = splat(-INFINITY), splat(-INFINITY), number
        for k in range(K):
            for b in range(STRIP):
                score = tile.scores[k * tile.stride + t + b]
                label[b] = relabelled(label[b], top[b], score, number)
                second[b] = vmax(vmin(score, top[b]), second[b])
                top[b] = vmax(score, top[b])
            number += splat(1)
        for b in range(STRIP):
            tile.label[t + b] = label[b]
            error = splat(0) if exact else tile.scale[t + b]
            score = (vsqrt(vmax(splat(0) - second[b] - error, splat(0))) * <real>(1 - 64 * EPSILON)
                     - vsqrt(error - top[b]))
            tile.total[t + b] = score
            clear &= lanes_above(score, splat(0)) == ALL_LANES
        t += STRIP
    return clear


cdef inline void move_row(const Model* model, const Tile* tile, index p, index k, double sign,
                          double weight, double* totals) noexcept nogil:
    cdef index j, D = model.D, step = tile.stride * LANES
    cdef const real* x = column(tile, 0) + p
    cdef const double* centre = model.given_means + k * D
    cdef double* out = totals + k * (D + 2)
    out[0] += sign
    out[1] += sign * weight
    for j in range(D):
        out[2 + j] += sign * weight * (x[j * step] - centre[j])


cdef void reassign_rows(const Reassigning* job, const index* rows, index n, Tile* tile,
                        double* totals) noexcept nogil:
    cdef const Source* source = job.source
    cdef index p, row, label, K = job.model.K
    cdef double weight = source.weight_scale
    load_rows(source, rows, n, tile)
    if job.expansion.doubled != NULL:
        score_expanded(&job.expansion, K, job.model.D, tile)
    if job.expansion.doubled == NULL or not find_two_nearest(K, tile, False):
        score_components(job.model, 0, K, tile)
        find_two_nearest(K, tile, True)
    for p in range(n):
        row, label = rows[p], <int>(<real*>tile.label)[p]
        job.due[row] = job.drifts[label] + (<real*>tile.total)[p]
        if label != job.labels[row]:
            if source.weights != NULL:
                weight = source.weights[row] * source.weight_scale
            if weight == 0:
                job.due[row] = INFINITY
                continue
            if job.labels[row] < K:
                move_row(job.model, tile, p, job.labels[row], -1, weight, totals)
            move_row(job.model, tile, p, label, 1, weight, totals)
            job.labels[row] = <int>label


cdef void reassign_block(void* address, index block, int thread) noexcept nogil:
    cdef const Reassigning* job = <Reassigning*>address
    cdef Tile* tile = job.tiles + thread
    cdef index* pending = job.pending[thread]
    cdef double* totals = block_totals(&job.waves, block)
    cdef const double* due = job.due
    cdef const double* drifts = job.drifts
    cdef const int* labels = job.labels
    cdef index row, n = 0, capacity = tile.stride * LANES, start = block * job.blocks.size
    for row in range(start, min(start + job.blocks.size, job.source.n_rows)):
        pending[n] = row
        n += not due[row] > drifts[labels[row]]
        if n == capacity:
            reassign_rows(job, pending, n, tile, totals)
            n = 0
    if n:
        reassign_rows(job, pending, n, tile, totals)


@cython.final
cdef class Assignments:
    """The state of Lloyd's algorithm on a table without holes: a label and a number a row."""

    cdef Table table
    cdef Arena arena
    cdef index K
    cdef int* labels
    cdef double* due
    cdef double* drifts
    cdef double* sizes  # K x 2: rows and weight

    def __cinit__(self, Table table not None, index K):
        cdef index row, n_rows = table.source.n_rows
        self.table, self.K, self.arena = table, K, Arena.__new__(Arena)
        self.labels = <int*>self.arena.take(n_rows, sizeof(int))
        self.due = <double*>self.arena.zeros(n_rows, sizeof(double))
        self.drifts = <double*>self.arena.zeros(K + 1, sizeof(double))
        self.sizes = <double*>self.arena.zeros(2 * K, sizeof(double))
        for row in range(n_rows):
            self.labels[row] = <int>K

    def step(self, centres, int threads):
        """Return each centre's weight, the mean of its rows, and the squared distance moved in all.

        After the first step, the centres' means must be those that the last step returned.
        """
        cdef Arena arena = Arena.__new__(Arena)
        cdef Model model
        cdef Reassigning job
        job.source, job.model = &self.table.source, &model
        job.labels, job.due, job.drifts = self.labels, self.due, self.drifts
        pack_model(&model, centres, job.source, True, arena)
        cdef index k, j, K = self.K, D = model.D, stride = tile_vectors(job.source, &model, MEANS)
        if model.K != K or model.step or model.metric == TRIANGULAR and D > 1:
            raise ValueError("The centres must be K, and share an axis-aligned metric.")
        expand(&job.expansion, &model, arena)
        job.blocks = cut_blocks(job.source.n_rows, stride * LANES, scoring_cost(&model) / 4,
                                threads)
        job.tiles = allocate_tiles(job.blocks.threads, stride, D, K, arena)
        job.pending = <index**>arena.take(job.blocks.threads, sizeof(void*))
        for k in range(job.blocks.threads):
            job.pending[k] = <index*>arena.take(stride * LANES, sizeof(index))
        plan_waves(&job.waves, &job.blocks, K * (D + 2), arena)
        add_blocks(reassign_block, &job, &job.blocks, &job.waves)
        cdef const double* totals = job.waves.totals

        weights, means = empty(K), empty(K, D)
        cdef double* weight = doubles(weights, K)
        cdef double* mean = doubles(means, K * D)
        cdef double* moves = <double*>arena.zeros(K, sizeof(double))
        cdef double shift, in_all = 0, largest = 0, second = 0
        for k in range(K):
            self.sizes[2 * k] += totals[k * (D + 2)]
            self.sizes[2 * k + 1] += totals[k * (D + 2) + 1]
            weight[k] = max(self.sizes[2 * k + 1], 0.0) if self.sizes[2 * k] else 0
            for j in range(D):
                shift = totals[k * (D + 2) + 2 + j] / weight[k] if weight[k] else 0
                mean[k * D + j] = model.given_means[k * D + j] + shift
                shift *= diagonal_factor(&model, 0, j)
                moves[k] += shift * shift
            weight[k] /= job.source.weight_scale
            in_all += moves[k]
            moves[k] = sqrt(moves[k]) * TO_BITS
            largest, second = max(largest, moves[k]), max(second, min(largest, moves[k]))
        for k in range(K):
            self.drifts[k] += moves[k] + (second if moves[k] == largest else largest)
        return weights, means, in_all
