"""What the CPU and OpenMP offer. Built with baseline flags, so that it loads on any CPU."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))

    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_THREADS omp_get_max_threads()
    #else
    #define OPENMP_THREADS 0
    #endif
    #if defined(_OPENMP) && !defined(_WIN32)
    #define STOP_THREADS() omp_pause_resource_all(omp_pause_hard)
    #else
    #define STOP_THREADS()
    #endif
    """
    const bint HAS_AVX2
    const bint HAS_AVX512
    const int OPENMP_THREADS
    void STOP_THREADS()


def instruction_sets():
    """Return the instruction sets that this CPU has, fastest first."""
    return ["avx512"] * (HAS_AVX512 != 0) + ["avx2"] * (HAS_AVX2 != 0) + ["baseline"]


def openmp_threads():
    """Return OpenMP's limit for the calling thread, or 0 in a build without OpenMP."""
    return OPENMP_THREADS


def stop_threads():
    """End this thread's OpenMP team. A forked child would wait for ever on its parent's."""
    STOP_THREADS()
