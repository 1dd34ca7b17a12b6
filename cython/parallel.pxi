# Running numbered tasks on threads: OpenMP's where the build has it, otherwise Python's.

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_wtime() 0.0
    #endif
    """
    const bint HAS_OPENMP
    double omp_get_wtime() nogil

# A team waits for its slowest thread, and one that has lost its core to another program comes
# milliseconds late. After that has happened, brief jobs run on one thread for a while.
cdef double crowded_until = 0

ctypedef void (*Task)(void* job, index number, int thread) noexcept nogil


cdef int useful_threads(double operations, index n_tasks, int allowed) noexcept nogil:
    """As many threads as each get enough multiply-adds to repay their waking."""
    cdef double share = LANES * (9e4 if HAS_OPENMP else 1e6)
    if allowed > 1 and operations > 2 * share and omp_get_wtime() < crowded_until:
        share *= 300
    return <int>max(1.0, min(operations / share, <double>min(n_tasks, allowed)))


@cython.final
@cython.internal
cdef class Portion:
    """Called with a thread's number, runs that thread's share of the tasks without the GIL."""

    cdef Task task
    cdef void* job
    cdef index first, stop, threads

    def __call__(self, int thread):
        cdef index number = self.first + thread
        with nogil:
            while number < self.stop:
                self.task(self.job, number, thread)
                number += self.threads


cdef void run_team(Task task, void* job, index first, index stop, int threads) noexcept:
    global crowded_until
    cdef index number
    cdef double times[3]  # the start, when this thread's last task ended, and the end
    with nogil:
        times[0] = times[1] = omp_get_wtime()
        for number in prange(first, stop, num_threads=threads, schedule="dynamic"):
            task(job, number, threadid())
            if threadid() == 0:
                times[1] = omp_get_wtime()
        times[2] = omp_get_wtime()
    if times[2] - times[1] > max(1e-3, times[1] - times[0]):
        crowded_until = times[2] + min(10 * (times[2] - times[1]), 0.1)


cdef int run_tasks(Task task, void* job, index first, index stop, int threads) except -1:
    """Run tasks first to stop, then let Python handle Ctrl-C."""
    cdef index number
    cdef Portion portion
    if threads == 1:
        with nogil:
            for number in range(first, stop):
                task(job, number, 0)
    elif HAS_OPENMP:
        run_team(task, job, first, stop, threads)
    else:
        from fastgmm._native.pool import run_on_threads
        portion = Portion()
        portion.task, portion.job = task, job
        portion.first, portion.stop, portion.threads = first, stop, threads
        run_on_threads(portion, threads)
    return PyErr_CheckSignals()


cdef int run_between_passes(Task task, void* job, index n_tasks, double operations,
                            int allowed) except -1:
    """On all the threads or one: a smaller team would end threads that the next pass needs."""
    cdef index number
    if operations > LANES * 1e4:
        return run_tasks(task, job, 0, n_tasks,
                         allowed if useful_threads(operations, n_tasks, allowed) > 1 else 1)
    for number in range(n_tasks):  # over sooner than another thread would give the GIL back
        task(job, number, 0)
    return 0
