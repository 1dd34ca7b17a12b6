# The vector type. Cython takes `vec` for a scalar, so arithmetic on it needs no helper.

from libc.math cimport INFINITY, exp, fabs, frexp, isfinite, isinf, isnan, log, log2, rint, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

cdef extern from "simd.h" nogil:
    ctypedef double real
    ctypedef double vec
    ctypedef double wide
    enum:
        LANES
        DOUBLES
        REGISTERS
        REAL_BYTES
        VEC_BYTES
    wide wide_zero()
    double wide_sum(wide a)
    real lane(vec a, int index)
    vec splat(real x)
    vec either(vec a, vec b)
    vec load_floats(const float* first)
    vec lane_numbers()
    vec unfused(vec a)
    vec gather(const char* first, Py_ssize_t stride)
    void transpose(const void* square, Py_ssize_t stride, void* out, Py_ssize_t out_stride)
    void transpose_at(const void* first, const Py_ssize_t* offsets, void* out, Py_ssize_t stride)
    vec lane_sums(vec* square)
    vec if_above(vec a, vec b, vec yes, vec no)
    vec if_equal(vec a, vec b, vec yes, vec no)
    vec if_nan(vec a, vec yes, vec no)
    vec vmax(vec a, vec b)
    vec vmin(vec a, vec b)
    vec vsqrt(vec a)
    vec vexp2(vec x, real floor)
    vec vlog2(vec x)
    uint64_t lanes_above(vec a, vec b)
    void prefetch(const char* address)
    int lowest_bit(uint64_t bits)
    int count_bits(uint64_t bits)

ctypedef Py_ssize_t index

cdef enum:
    ALL_LANES = (1 << LANES) - 1


cdef inline vec load(const real* first) noexcept nogil:
    return (<const vec*>first)[0]


cdef inline double sum_lanes(vec a) noexcept nogil:
    cdef double total = lane(a, 0)
    cdef int i
    for i in range(1, LANES):
        total += lane(a, i)
    return total


cdef inline bint all_finite(vec a) noexcept nogil:
    return lanes_above(splat(1), a - a) == ALL_LANES


cdef inline index ceil_div(index n, index step) noexcept nogil:
    return (n + step - 1) // step


cdef inline index round_up(index n, index step) noexcept nogil:
    return ceil_div(n, step) * step


cdef inline index first_block(index D, index size) noexcept nogil:
    """Features go in blocks of `size` with the odd ones first, where blocks do least work."""
    return <size_t>(D - 1) % <size_t>size + 1


cdef inline index even_block(index n, const index most) noexcept nogil:
    """The first of the fewest blocks that n can be cut into, none of them needlessly small."""
    return most if n >= most * (most - 1) else <unsigned int>n // <unsigned int>ceil_div(n, most)


cdef inline index triangle(index n) noexcept nogil:
    return n * (n + 1) // 2
