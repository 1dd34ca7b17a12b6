# Blocks of rows: the unit of work for a thread, and of the ordered reduction.
#
# Blocks depend on the data's shape alone. Each is totalled by itself and they are added in
# order, so any number of threads gives the same bits.

cdef enum:
    SLICE = 512  # totals in one task of the reduction
    BLOCK_ROWS = 768  # enough to repay clearing and adding their totals

cdef struct Blocks:
    index size, count  # rows in a block; blocks in the table
    index wave  # blocks between two looks for Ctrl-C
    int threads

cdef struct Waves:
    # Blocks are totalled a wave at a time, which bounds the memory that their totals take.
    index n_totals, step, size
    double* parts  # the totals of each block of the wave
    index first_block, n_blocks
    double* totals
    index slice_size, flag_step
    char* begun  # or NULL: for each block, which slices it has added to; the others are unset

cdef double seconds_in_blocks = 0
cdef index latest_count = 0


def block_clock():
    """For benchmarks: the seconds spent in the blocks of passes with many, and the latest's count.

    The rest of an iteration is its serial part. Without OpenMP the clock stands still.
    """
    return seconds_in_blocks, latest_count


cdef Blocks cut_blocks(index n_rows, index tile_rows, double operations, int threads,
                       index least=BLOCK_ROWS) noexcept nogil:
    """Cut rows that cost `operations` each. Only `wave` and `threads` depend on the threads."""
    cdef Blocks blocks
    cdef double worthwhile = max(<double>min(least, n_rows // 8), LANES * 2e4 / operations)
    cdef double size = min(max(n_rows / 256.0, worthwhile), 16384, LANES * 5e8 / operations)
    blocks.count = max(1, <index>(n_rows / max(size, 1.0) + 0.5))
    blocks.size = round_up(max(1, ceil_div(n_rows, blocks.count)), tile_rows)
    blocks.count = ceil_div(n_rows, blocks.size)
    blocks.threads = useful_threads(n_rows * operations, blocks.count, threads)
    blocks.wave = blocks.threads * max(1, <index>(LANES * 2e8 / (blocks.size * operations)))
    return blocks


cdef int run_blocks(Task task, void* job, const Blocks* blocks) except -1:
    cdef index first = 0
    while first < blocks.count:
        run_tasks(task, job, first, min(first + blocks.wave, blocks.count), blocks.threads)
        first += blocks.wave
    return 0


cdef inline double* block_totals(const Waves* waves, index block) noexcept nogil:
    """Where a task adds up its block, set to zero."""
    return <double*>memset(waves.parts + (block - waves.first_block) * waves.step, 0,
                           waves.n_totals * sizeof(double))


cdef inline index count_slices(const Waves* waves) noexcept nogil:
    return ceil_div(waves.n_totals, waves.slice_size)


cdef inline double* slice_totals(const Waves* waves, index block, index piece) noexcept nogil:
    """The same for sparse waves, a slice at a time."""
    cdef index start = (block - waves.first_block) * waves.step + piece * waves.slice_size
    cdef char* begun = waves.begun + (block - waves.first_block) * waves.flag_step + piece
    if not begun[0]:
        memset(waves.parts + start, 0, waves.slice_size * sizeof(double))
        begun[0] = True
    return waves.parts + start


cdef void add_wave(void* address, index piece, int thread) noexcept nogil:
    cdef const Waves* waves = <Waves*>address
    cdef index block, i, start = piece * waves.slice_size
    cdef index stop = min(start + waves.slice_size, waves.n_totals)
    cdef double* totals = waves.totals
    cdef const double* part
    for block in range(waves.n_blocks):
        if waves.begun != NULL and not waves.begun[block * waves.flag_step + piece]:
            continue
        part = waves.parts + block * waves.step
        for i in range(start, stop):
            totals[i] += part[i]


cdef int plan_waves(Waves* waves, const Blocks* blocks, index n_totals,
                    Arena arena) except -1 nogil:
    cdef index threads = blocks.threads, step = round_up(n_totals, 8)
    cdef index wave = threads * max(4 if step < 1 << 20 else 1, (1 << 18) // (step * threads))
    wave = max(1, min(wave, blocks.wave, blocks.count))
    waves[0] = Waves(n_totals, step, wave, NULL, 0, 0, NULL, SLICE, 0, NULL)
    waves.totals = <double*>arena.zeros(n_totals, sizeof(double))
    waves.parts = <double*>arena.take(wave * step, sizeof(double))
    return 0


cdef int plan_sparse_waves(Waves* waves, const Blocks* blocks, index n_slices, index slice_size,
                           Arena arena) except -1:
    """For blocks that each add to few slices."""
    plan_waves(waves, blocks, n_slices * slice_size, arena)
    waves.slice_size, waves.flag_step = slice_size, round_up(n_slices, 64)
    waves.begun = <char*>arena.take(waves.size, waves.flag_step)
    return 0


cdef index count_totals(const Waves* waves) noexcept nogil:
    """How many of the wave's are to be added."""
    cdef index i, n_slices = 0
    if waves.begun == NULL:
        return waves.n_blocks * waves.n_totals
    for i in range(waves.n_blocks * waves.flag_step):
        n_slices += waves.begun[i]
    return n_slices * waves.slice_size


cdef int add_blocks(Task task, void* job, const Blocks* blocks, Waves* waves) except -1:
    """Run the task on every block, and add up the blocks' totals."""
    global seconds_in_blocks, latest_count
    cdef bint timed = blocks.count > 8
    cdef double began
    latest_count = blocks.count
    while waves.first_block < blocks.count:
        waves.n_blocks = min(waves.size, blocks.count - waves.first_block)
        if waves.begun != NULL:
            memset(waves.begun, 0, waves.n_blocks * waves.flag_step)
        began = omp_get_wtime() if timed else 0
        run_tasks(task, job, waves.first_block, waves.first_block + waves.n_blocks, blocks.threads)
        seconds_in_blocks += omp_get_wtime() - began if timed else 0
        run_between_passes(add_wave, waves, count_slices(waves),
                           LANES * 0.5 * count_totals(waves), blocks.threads)
        waves.first_block += waves.n_blocks
    return 0


cdef void add_blocks_alone(Task task, void* job, const Blocks* blocks, Waves* waves) noexcept nogil:
    """The same, within another task."""
    cdef index piece
    waves.n_blocks = 1
    while waves.first_block < blocks.count:
        task(job, waves.first_block, 0)
        for piece in range(count_slices(waves)):
            add_wave(waves, piece, 0)
        waves.first_block += 1
