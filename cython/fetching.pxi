# Asking memory for the next tile while this one is worked on. Asked for all at once, it would stall
# the arithmetic, which with few components takes no longer than the reading.

cdef struct Runs:  # equal stretches of memory, such as a tile's part of each column
    const char* next
    index step, n_bytes, n_left
    index quota, n_calls  # runs to fetch at each call, and the calls since they were planned


cdef inline void fetch_run(const char* first, index n_bytes) noexcept nogil:
    cdef index line
    for line in range(ceil_div(n_bytes, 64)):
        prefetch(first + 64 * line)


cdef inline const char* fetch(const index most, const char* ahead, index n_bytes) noexcept nogil:
    """Ask for n_bytes, of `most` at most, from `ahead` on; and return where they end."""
    fetch_run(ahead, most)
    return ahead + n_bytes


cdef inline void fetch_runs(Runs* runs, index n) noexcept nogil:
    cdef index _
    for _ in range(min(n, runs.n_left)):
        fetch_run(runs.next, runs.n_bytes)
        runs.next += runs.step
    runs.n_left -= n


cdef inline void fetch_quota(Runs* runs) noexcept nogil:
    if runs.quota:
        runs.n_calls += 1
        fetch_runs(runs, runs.quota)


cdef void plan_runs(Runs* runs, const char* first, index step, index n_bytes,
                    index count) noexcept nogil:
    """Spread them over as many calls as the last tile made; if it made none, fetch them now."""
    cdef index n_calls = runs.n_calls
    runs[0] = Runs(first, step, n_bytes, count, ceil_div(count, max(n_calls, 1)), 0)
    if n_calls == 0:
        fetch_runs(runs, count)
