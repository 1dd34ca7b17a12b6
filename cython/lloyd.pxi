# Assignments: Lloyd's k-means step, skipping rows whose centre cannot have changed (Hamerly, 2010).
#
# A row's margin is how much farther its second centre is than its first. No step can use up more
# of it than its own centre's move plus the largest other move. Each centre keeps the running
# total of that, its drift, so a row need only remember the drift at which it is due for a look.

cdef enum:
    MANY_CENTRES = 12  # that repay sketching a row for one look
    READING = 50  # centres against which a row is screened in the time that reading it takes

cdef struct Looker:
    Tile tile
    index* pending  # rows that are due
    index* doubtful  # those that the screen could not settle
    index n_doubtful
    index* leaving  # rows whose sketches proved another centre nearer, and those centres
    index* destinations
    index n_leaving
    ivec* sketch

cdef struct Reassigning:
    const Source* source
    const Model* model
    const Screen* screen  # or NULL
    Sketches sketches  # with no rows, unless the screen's grid is theirs
    bint sketching, broad  # this step makes those; distances are measured by broad tiles
    Blocks blocks
    Looker* lookers  # one a thread
    int* labels  # N; K for a row that has none yet
    double* due  # N
    const double* drifts  # K + 1
    Movers* movers  # or NULL
    # A centre's totals: rows, weight and D sums gained since the last step. After all of those,
    # by how many the rows that the screen settled outnumber the others.
    Waves waves


cdef void find_two_nearest(index K, Tile* tile) noexcept nogil:
    """Set the labels, in `top` the distances to them, and in `total` the margins."""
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
            tile.top[t + b] = vsqrt(splat(0) - top[b]) * <real>(1 + 64 * EPSILON)
            tile.total[t + b] = vsqrt(splat(0) - second[b]) - tile.top[t + b]
        t += STRIP


cdef inline index list_due(const Reassigning* job, index* start, index stop, index* out,
                           index capacity) noexcept nogil:
    """List rows that are due from `start` on, and move that past them."""
    cdef const double* due = job.due
    cdef const double* drifts = job.drifts
    cdef const int* labels = job.labels
    cdef index n = 0, row = start[0]
    while n < capacity and row < stop:
        out[n] = row
        n += not due[row] > drifts[labels[row]]
        row += 1
    start[0] = row
    return n


cdef inline void add_gaps(double* out, const real* x, const index step, const double* centre,
                          double weight, index D) noexcept nogil:
    cdef index j
    for j in range(D):
        out[j] += weight * (x[j * step] - centre[j])


cdef inline void move_row(const Reassigning* job, const Tile* tile, index p, index k, double sign,
                          double weight, index block) noexcept nogil:
    cdef index D = job.model.D, step = tile.stride * LANES
    cdef const double* centre = job.model.given_means + k * D
    cdef double* out = slice_totals(&job.waves, block, k)
    out[0] += sign
    out[1] += sign * weight
    if tile.rows == NULL:
        add_gaps(out + 2, column(tile, 0) + p, step, centre, sign * weight, D)
    else:
        add_gaps(out + 2, row_of(tile, p), 1, centre, sign * weight, D)


cdef inline void set_bounds(const Reassigning* job, index row, index label, real reach,
                            real margin) noexcept nogil:
    job.due[row] = job.drifts[label] + margin
    if job.movers != NULL:
        job.movers.reaches[row] = reach - job.movers.travels[label]


cdef inline void assign_row(const Reassigning* job, const Tile* tile, index p, index row,
                            index label, index block) noexcept nogil:
    cdef const Source* source = job.source
    if label == job.labels[row]:
        return
    cdef double weight = source.weight_scale
    if source.weights != NULL:
        weight *= source.weights[row]
    if weight == 0:
        job.due[row] = INFINITY
        return
    if job.labels[row] < job.model.K:
        move_row(job, tile, p, job.labels[row], -1, weight, block)
    move_row(job, tile, p, label, 1, weight, block)
    job.labels[row] = <int>label


cdef inline void settle_row(const Reassigning* job, const Tile* tile, index p, index row,
                            index label, real reach, real margin, index block) noexcept nogil:
    set_bounds(job, row, label, reach, margin)
    assign_row(job, tile, p, row, label, block)


cdef void move_leavers(const Reassigning* job, Looker* looker, index block) noexcept nogil:
    cdef Tile* tile = &looker.tile
    cdef index p, n, first = 0
    tile.broad = job.model.D >= LONG_ROW
    while first < looker.n_leaving:
        n = min(looker.n_leaving - first, tile.stride * LANES)
        load_rows(job.source, looker.leaving + first, n, tile)
        for p in range(n):
            if tile.rows != NULL and p + 1 < n:
                fetch_run(<const char*>row_of(tile, p + 1), job.model.D * sizeof(real))
            assign_row(job, tile, p, looker.leaving[first + p], looker.destinations[first + p],
                       block)
        first += n
    looker.n_leaving = 0


cdef void measure_rows(const Reassigning* job, const index* rows, index n, Tile* tile,
                       index block) noexcept nogil:
    cdef index p
    tile.broad = job.broad
    load_rows(job.source, rows, n, tile)
    score_components(job.model, 0, job.model.K, tile)
    find_two_nearest(job.model.K, tile)
    for p in range(n):
        settle_row(job, tile, p, rows[p], <int>(<real*>tile.label)[p], (<real*>tile.top)[p],
                   (<real*>tile.total)[p], block)


cdef inline void doubt(Looker* looker, index row) noexcept nogil:
    looker.doubtful[looker.n_doubtful] = row
    looker.n_doubtful += 1


cdef void screen_rows(const Reassigning* job, Looker* looker, index n,
                      index block) noexcept nogil:
    cdef Tile* tile = &looker.tile
    cdef const index* rows = looker.pending
    cdef index p, swath, first, before = looker.n_doubtful
    cdef Bounds bounds
    cdef real margin
    cdef ivec* sketch
    tile.broad = False
    load_rows(job.source, rows, n, tile)
    for swath in range(ceil_div(n, SWATH * LANES)):
        first = swath * SWATH * LANES
        sketch = looker.sketch
        if job.sketching and rows[first] < job.sketches.n_rows:  # then every row is due
            sketch = sketch_at(&job.sketches, rows[first])
        sketch_swath(job.screen, tile.x + swath * SWATH, tile.stride, sketch)
        screen_swath(True, job.screen, sketch, &bounds)
        for p in range(first, min(first + SWATH * LANES, n)):
            margin = (<real*>bounds.margin)[p - first]
            if margin > 0:
                settle_row(job, tile, p, rows[p], <int>(<real*>bounds.label)[p - first],
                           (<real*>bounds.most)[p - first], margin, block)
            else:
                doubt(looker, rows[p])
    slice_totals(&job.waves, block, job.model.K)[0] += n - 2 * (looker.n_doubtful - before)


cdef void confirm_labels(const Reassigning* job, Looker* looker, index start, index stop,
                         index block) noexcept nogil:
    """Where many rows are due, their sketches settle most. Only those that leave are read."""
    cdef index swath, i, n, p, row, label, vote = 0, K = job.model.K, size = SWATH * LANES
    cdef Bounds bounds
    cdef real margin
    for swath in range(start // size, min(stop, job.sketches.n_rows) // size):
        row = swath * size
        n = list_due(job, &row, row + size, looker.pending, size)
        if n * (K + READING) <= size * K:
            continue
        screen_swath(True, job.screen, sketch_at(&job.sketches, swath * size), &bounds)
        for i in range(n):
            row, p = looker.pending[i], looker.pending[i] - swath * size
            label, margin = <int>(<real*>bounds.label)[p], (<real*>bounds.margin)[p]
            if not margin > 0:
                job.due[row] = INFINITY  # until it is measured
                doubt(looker, row)
                vote -= 1
                continue
            set_bounds(job, row, label, (<real*>bounds.most)[p], margin)
            looker.leaving[looker.n_leaving], looker.destinations[looker.n_leaving] = row, label
            looker.n_leaving += label != job.labels[row]
            vote += 1
    move_leavers(job, looker, block)
    slice_totals(&job.waves, block, K)[0] += vote


cdef void reassign_block(void* address, index block, int thread) noexcept nogil:
    cdef const Reassigning* job = <Reassigning*>address
    cdef Looker* looker = job.lookers + thread
    cdef index* pending = looker.pending
    cdef index n, capacity = looker.tile.stride * LANES, row = block * job.blocks.size
    cdef index stop = min(row + job.blocks.size, job.source.n_rows)
    if job.movers != NULL and job.movers.count:
        watch_movers(job.movers, &job.sketches, row, stop, job.labels, job.drifts, job.due)
    if job.sketches.n_rows and not job.sketching:
        confirm_labels(job, looker, row, stop, block)
    while row < stop:
        n = list_due(job, &row, stop, pending, capacity)
        if n and job.screen != NULL and (job.model.K >= MANY_CENTRES
                                         or job.sketching and pending[0] < job.sketches.n_rows):
            screen_rows(job, looker, n, block)
        elif n:
            measure_rows(job, pending, n, &looker.tile, block)
    for row in range(ceil_div(looker.n_doubtful, capacity)):
        n = min(capacity, looker.n_doubtful - row * capacity)
        measure_rows(job, looker.doubtful + row * capacity, n, &looker.tile, block)
    looker.n_doubtful = 0


cdef Looker* allocate_lookers(const Reassigning* job, index stride, Arena arena) except NULL:
    cdef Looker* lookers = <Looker*>arena.zeros(job.blocks.threads, sizeof(Looker))
    cdef int thread
    for thread in range(job.blocks.threads):
        allocate_tile(&lookers[thread].tile, stride, job.model.D, job.model.K, arena)
        lookers[thread].pending = <index*>arena.take(stride * LANES, sizeof(index))
        if job.screen != NULL:
            lookers[thread].doubtful = <index*>arena.take(job.blocks.size, sizeof(index))
            lookers[thread].leaving = <index*>arena.take(job.blocks.size, sizeof(index))
            lookers[thread].destinations = <index*>arena.take(job.blocks.size, sizeof(index))
            lookers[thread].sketch = <ivec*>arena.take(sketch_size(job.model.D), sizeof(vec))
    return lookers


@cython.final
cdef class Assignments:
    """The state of Lloyd's algorithm on a table without holes. With a grid, rows are screened."""

    cdef Table table
    cdef Arena arena
    cdef Grid grid
    cdef index K
    cdef int* labels
    cdef double* due
    cdef double* drifts
    cdef Movers* movers
    cdef bint has_begun
    cdef double* sizes  # K x 2: rows and weight

    def __cinit__(self, Table table not None, index K, Grid grid):
        cdef index row, n_rows = table.source.n_rows
        self.table, self.K, self.arena = table, K, Arena.__new__(Arena)
        self.grid = usable(grid, table)
        self.labels = <int*>self.arena.take(n_rows, sizeof(int))
        self.due = <double*>self.arena.zeros(n_rows, sizeof(double))
        self.drifts = <double*>self.arena.zeros(K + 1, sizeof(double))
        self.sizes = <double*>self.arena.zeros(2 * K, sizeof(double))
        for row in range(n_rows):
            self.labels[row] = <int>K

    cdef int prepare(self, Reassigning* job, Screen* screen, Arena arena) except -1:
        """Set up the screen, if the centres are within reach; and more, if on the grid itself."""
        cdef const Model* model = job.model
        cdef Grid grid = self.grid
        cdef bint fine = False, placed = False
        cdef index k
        if grid is not None:
            allocate_screen(screen, model.K, model.D, grid.origin, arena)
            lay_grid(screen, model, grid.radius)
            placed = fine = place_centres(screen, model.means)
        if grid is not None and not fine:
            lay_grid(screen, model, 8 * grid.radius)
            placed = place_centres(screen, model.means)
        job.sketching = False
        if fine and not self.has_begun:
            job.sketching = self.wants_sketches() and not grid.is_sketched
        elif fine and self.movers != NULL and self.movers.count:
            place_movers(self.movers, model, grid, arena)
        elif self.movers != NULL:
            for k in range(self.K):
                self.drifts[k] += self.movers.excess
            self.movers.count = 0
        job.screen, job.movers, self.has_begun = screen if placed else NULL, self.movers, True
        job.sketches.n_rows = 0
        if fine and (job.sketching or grid.is_sketched):
            job.sketches = grid.sketches
        return 0

    cdef int wants_sketches(self) except -1:
        """If so, make room for them, and for the movers that they allow."""
        cdef const Source* source = &self.table.source
        cdef bint many = self.K >= 8 * CENTRES_A_MOVER and source.weights == NULL
        if not many and source.n_features < LONG_ROW:
            return False
        self.grid.make_room()
        if many and source.n_rows - SWATH * LANES < self.grid.sketches.n_rows > 0:
            self.movers = allocate_movers(source, self.K, self.arena)
        return True

    def step(self, centres, int threads):
        """Return each centre's weight, the mean of its rows, and the squared distance moved in all.

        After the first step, the centres' means must be those that the last step returned.
        """
        cdef Arena arena = Arena.__new__(Arena)
        cdef Model model
        cdef Screen screen
        cdef Reassigning job
        job.source, job.model = &self.table.source, &model
        job.labels, job.due, job.drifts = self.labels, self.due, self.drifts
        pack_metric(&model, centres, job.source, arena)
        cdef index k, j, K = self.K, D = model.D, stride = tile_vectors(job.source, &model, MEANS)
        if model.K != K or model.step or model.metric == TRIANGULAR and D > 1:
            raise ValueError("The centres must be K, and share an axis-aligned metric.")
        self.prepare(&job, &screen, arena)
        job.broad = D >= LONG_ROW and suits_broad(job.source, &model)
        # Most rows are skipped or screened, so it takes more of them to repay a block's totals.
        job.blocks = cut_blocks(job.source.n_rows, stride * LANES,
                                scoring_cost(&model) / 4 + 2 * LANES * D, threads, 2 * BLOCK_ROWS)
        job.lookers = allocate_lookers(&job, stride, arena)
        plan_sparse_waves(&job.waves, &job.blocks, K + 1, D + 2, arena)
        add_blocks(reassign_block, &job, &job.blocks, &job.waves)
        if job.sketching:
            self.grid.is_sketched = True
        cdef const double* totals = job.waves.totals
        if totals[K * (D + 2)] < 0:  # the grid is too coarse for these clusters
            self.grid = None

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
        if self.movers != NULL:
            largest = second = choose_movers(self.movers, moves, K)
        for k in range(K):
            self.drifts[k] += moves[k] + (second if moves[k] == largest else largest)
        return weights, means, in_all
