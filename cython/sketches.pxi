# Rows rounded to the screen's grid, which seeding and Lloyd's steps keep and share.

cdef enum:
    SKETCH_BYTES = 1 << 25  # at most

cdef struct Sketches:  # of the first rows, in whole swaths
    ivec* swaths
    index n_rows, size  # vectors in a swath's


@cython.final
cdef class Grid:
    """For a table and one metric: a point, and a distance from it within which most rows lie.

    The first pass that wants sketches of the rows makes them on its way, and leaves them here.
    """

    cdef Table table
    cdef object origin
    cdef double radius
    cdef Sketches sketches
    cdef bint is_sketched
    cdef Arena arena

    def __cinit__(self, Table table not None, origin, double radius):
        self.table, self.origin, self.radius = table, origin, radius
        self.sketches.size = sketch_size(table.source.n_features)
        self.sketches.n_rows = SWATH * LANES * min(
            table.source.n_rows // (SWATH * LANES),
            SKETCH_BYTES // (self.sketches.size * VEC_BYTES))
        self.arena = Arena.__new__(Arena)

    cdef int make_room(self) except -1:
        if self.sketches.swaths == NULL:
            self.sketches.swaths = <ivec*>self.arena.take(
                self.sketches.n_rows // (SWATH * LANES) * self.sketches.size, sizeof(vec))
        return 0


cdef Grid usable(Grid grid, Table table):
    if grid is not None and grid.table is not table:
        raise ValueError("The grid is another table's.")
    return grid if LANES > 1 else None


cdef inline ivec* sketch_at(const Sketches* kept, index row) noexcept nogil:
    return kept.swaths + row // (SWATH * LANES) * kept.size
