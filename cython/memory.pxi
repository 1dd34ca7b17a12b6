# Scratch memory.

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define FORBID(start, size) ASAN_POISON_MEMORY_REGION(start, size)
    #else
    #define FORBID(start, size)
    #endif
    """
    void FORBID(void* start, size_t size)


@cython.final
@cython.internal
cdef class Arena:
    """Hands out memory on cache lines of its own, and frees it all when it goes."""

    cdef void** newest  # each allocation starts with the address of the one before

    cdef void* take(self, index count, index item_bytes) except NULL:
        cdef void** block = NULL
        if <double>count * item_bytes < 1e18:
            block = <void**>PyMem_Malloc(count * item_bytes + 72)
        if block == NULL:
            raise MemoryError(f"Could not allocate {<double>count * item_bytes:.3g} bytes.")
        block[0] = self.newest
        self.newest = block
        cdef char* start = <char*>((<size_t>block + 71) & ~<size_t>63)
        # The padding would hide small overruns from the checked build.
        FORBID(block + 1, start - <char*>(block + 1))
        FORBID(start + count * item_bytes, <char*>block + 72 - start)
        return start

    cdef void* zeros(self, index count, index item_bytes) except NULL:
        return memset(self.take(count, item_bytes), 0, count * item_bytes)

    def __dealloc__(self):
        cdef void** block
        while self.newest != NULL:
            block = self.newest
            self.newest = <void**>block[0]
            PyMem_Free(block)
