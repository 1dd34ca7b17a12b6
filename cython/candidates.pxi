# Candidates for a seed, and the potential that each would leave: the rows' weighted squared
# distances from their nearest seeds.
#
# Slot 0 of the model is the newest seed, and the others are the candidates for the next.

cdef struct Seeding:
    const Source* source
    Model model
    index n_slots  # that are in use
    Blocks blocks
    Tile* tiles  # one a thread
    index tile_rows, n_tiles
    vec* closest  # each row's score for its nearest seed, but perhaps the newest; in whole tiles
    double* potentials  # slots x tiles
    Sketches sketches
    const Screen* sketching  # the grid on which a pass is to make those, or NULL


cdef inline double* potentials_of(const Seeding* job, index slot) noexcept nogil:
    return job.potentials + slot * job.n_tiles


cdef double total_potential(const Seeding* job, index slot) noexcept nogil:
    cdef double total = 0
    cdef index number
    for number in range(job.n_tiles):
        total += potentials_of(job, slot)[number]
    return total


cdef inline bint is_lower(double potential, double other) noexcept nogil:
    """Two outliers that are each other's nearest leave the same potential, but for rounding."""
    return potential < other * (1 - 2 * EPSILON)


cdef void measure_tile(const Seeding* job, index start, Tile* tile) noexcept nogil:
    cdef vec* closest = job.closest + start // LANES
    cdef vec total
    cdef index c, t
    if not load_tile(job.source, start, job.source.n_rows, tile):
        return
    score_components(&job.model, 0, job.n_slots, tile)
    for t in range(tile.n_vectors):
        closest[t] = vmax(tile.scores[t], closest[t])
    for c in range(1, job.n_slots):
        total = splat(0)
        for t in range(tile.n_vectors):
            total -= vmax(tile.scores[c * tile.stride + t], closest[t]) * tile.weight[t]
        potentials_of(job, c)[start // job.tile_rows] = sum_lanes(total)
    if job.sketching != NULL:
        for t in range(min(tile.n_rows, job.sketches.n_rows - start) // (SWATH * LANES)):
            sketch_swath(job.sketching, tile.x + t * SWATH, tile.stride,
                         sketch_at(&job.sketches, start + t * SWATH * LANES))


cdef void measure_block(void* address, index block, int thread) noexcept nogil:
    cdef const Seeding* job = <Seeding*>address
    cdef index start = block * job.blocks.size
    while start < min((block + 1) * job.blocks.size, job.source.n_rows):
        measure_tile(job, start, job.tiles + thread)
        start += job.tile_rows


cdef index choose_by_measuring(Seeding* job) except -1:
    """Return the slot of the best candidate, whose potentials are then set."""
    cdef index c, best = 1
    cdef double potential, lowest = INFINITY
    run_blocks(measure_block, job, &job.blocks)
    for c in range(1, job.n_slots):
        potential = total_potential(job, c)
        if is_lower(potential, lowest):
            best, lowest = c, potential
    return best
