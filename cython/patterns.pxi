# sort_by_pattern: within each window, an order that brings rows with the same holes together.

cdef enum:
    LISTED_RUN = 96  # rows with one pattern, in one window

cdef struct Group:
    uint64_t key
    index place  # its count of rows, and later the next one's place in the order

cdef struct Sorter:
    Tile tile
    Group* groups
    int32_t* slots  # a hash table: one more than a key's group, or zero
    uint16_t* group_of  # each row

cdef struct Sorting:
    const Source* source
    int slot_bits
    uint16_t* order
    index* runs
    Sorter* sorters


cdef void find_keys(Tile* tile, index D) noexcept nogil:
    """Leave in `total` the sum of a random whole number for each missing feature."""
    cdef uint64_t state = 1
    cdef index j, t
    cdef vec number
    memset(tile.total, 0, tile.n_vectors * sizeof(vec))
    for j in range(D):
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        number = splat(state >> 30)
        for t in range(tile.n_vectors):
            tile.total[t] += if_nan(tile.x[j * tile.stride + t], number, splat(0))


cdef index group_rows(const Sorting* job, Sorter* sorter, index first, index stop) noexcept nogil:
    """Number the patterns as they come, count their rows, and return how many there are."""
    cdef Tile* tile = &sorter.tile
    cdef Group* groups = sorter.groups
    cdef int32_t* slots = sorter.slots
    cdef index p, slot, n_groups = 0, start = first, n_slots = 1 << job.slot_bits
    cdef uint64_t key
    memset(slots, 0, n_slots * sizeof(int32_t))
    while start < stop:
        load_tile(job.source, start, stop, tile)
        find_keys(tile, job.source.n_features)
        for p in range(tile.n_rows):
            key = <int64_t>(<double*>tile.total)[p]
            slot = key & (n_slots - 1)
            while slots[slot] and groups[slots[slot] - 1].key != key:
                slot = (slot + 1) & (n_slots - 1)
            if slots[slot] == 0:
                groups[n_groups] = Group(key, 0)
                n_groups += 1
                slots[slot] = <int32_t>n_groups
            groups[slots[slot] - 1].place += 1
            sorter.group_of[start - first + p] = <uint16_t>(slots[slot] - 1)
        start += tile.n_rows
    return n_groups


cdef void sort_window(void* address, index window, int thread) noexcept nogil:
    cdef const Sorting* job = <Sorting*>address
    cdef Sorter* sorter = job.sorters + thread
    cdef index p, count, first = window * WINDOW, stop = min(first + WINDOW, job.source.n_rows)
    cdef index place = first
    cdef index* run = job.runs + 3 * window * (WINDOW // LISTED_RUN)
    cdef Group* group
    for p in range(group_rows(job, sorter, first, stop)):
        group = sorter.groups + p
        count, group.place = group.place, place
        if count >= LISTED_RUN:
            run[0], run[1], run[2] = <index>group.key, place, place + count
            run += 3
        place += count
    for p in range(stop - first):
        group = sorter.groups + sorter.group_of[p]
        job.order[group.place] = <uint16_t>p
        group.place += 1


def sort_by_pattern(Table table not None, order, int threads):
    """Write the order, and return each long run's key, beginning and end, among rows of zeros.

    The table must have no weights. Two patterns may share a key, so whatever relies on one checks.
    """
    cdef Arena arena = Arena.__new__(Arena)
    cdef index N = table.source.n_rows, D = table.source.n_features, n = min(N, WINDOW)
    cdef index stride = glancing_vectors(D), n_windows = ceil_div(N, WINDOW)
    cdef np.npy_intp[2] shape = [N // LISTED_RUN, 3]
    runs = np.PyArray_ZEROS(2, shape, np.NPY_INTP, 0)
    cdef Sorting job = Sorting(&table.source, 1, <uint16_t*>elements(order, np.NPY_UINT16, N),
                               indices(runs, 3 * shape[0]), NULL)
    cdef Sorter* sorter
    cdef int thread
    if table.source.weights != NULL or table.source.order != NULL:
        raise ValueError("Only a plain table can be sorted.")
    while 1 << job.slot_bits < 2 * n:
        job.slot_bits += 1
    cdef Blocks blocks = Blocks(WINDOW, n_windows, 64 * threads,
                                useful_threads(N * 4.0 * LANES * (D + 4), n_windows, threads))
    job.sorters = <Sorter*>arena.take(blocks.threads, sizeof(Sorter))
    for thread in range(blocks.threads):
        sorter = job.sorters + thread
        allocate_tile(&sorter.tile, stride, D, 0, arena)
        sorter.groups = <Group*>arena.take(n, sizeof(Group))
        sorter.slots = <int32_t*>arena.take(1 << job.slot_bits, sizeof(int32_t))
        sorter.group_of = <uint16_t*>arena.take(n, sizeof(uint16_t))
    run_blocks(sort_window, &job, &blocks)
    return runs
