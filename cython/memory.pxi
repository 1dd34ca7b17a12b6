# Scratch memory.

cimport cython
from libc.stdlib cimport free, malloc

cdef extern from "Python.h" nogil:  # see `Arena.without_gil`
    void* PyMem_Malloc(size_t size)
    void PyMem_Free(void* block)

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define FORBID(start, size) ASAN_POISON_MEMORY_REGION(start, size)
    #define SLAB 0
    #else
    #define FORBID(start, size)
    #define SLAB 32768
    #endif
    """
    void FORBID(void* start, size_t size) nogil
    const index SLAB  # bytes in an allocation that small requests share


@cython.final
@cython.internal
cdef class Arena:
    """Hands out memory on cache lines of its own, and frees it all when it goes."""

    cdef void** newest  # each allocation starts with the address of the one before
    cdef bint without_gil  # then it takes from C's heap, and not from the one that tracemalloc sees
    cdef char* slab_end
    cdef index room  # before that

    cdef void* take(self, index count, index item_bytes) except NULL nogil:
        if not 0 < <double>count * item_bytes <= SLAB // 4:
            return self.allocate(count, item_bytes)
        cdef index slab, size = round_up(count * item_bytes, 64)
        if size > self.room:
            slab = 384 if self.newest == NULL and size <= 384 else SLAB  # Python has a quick heap
            self.slab_end, self.room = <char*>self.allocate(slab, 1) + slab, slab
        self.room -= size
        return self.slab_end - self.room - size

    cdef void* allocate(self, index count, index item_bytes) except NULL nogil:
        cdef void** block = NULL
        cdef size_t size
        if <double>count * item_bytes < 1e18:
            size = count * item_bytes + 72
            block = <void**>(malloc(size) if self.without_gil else PyMem_Malloc(size))
        if block == NULL:
            with gil:
                raise MemoryError(f"Could not allocate {<double>count * item_bytes:.3g} bytes.")
        block[0] = self.newest
        self.newest = block
        cdef char* start = <char*>((<size_t>block + 71) & ~<size_t>63)
        # The padding would hide small overruns from the checked build.
        FORBID(block + 1, start - <char*>(block + 1))
        FORBID(start + count * item_bytes, <char*>block + 72 - start)
        if SLAB == 0:  # NaN, so that the checked build's tests notice what is read unset
            memset(start, 0xff, count * item_bytes)
        return start

    cdef void* zeros(self, index count, index item_bytes) except NULL nogil:
        return memset(self.take(count, item_bytes), 0, count * item_bytes)

    cdef void* copy(self, const void* values, index count, index item_bytes) except NULL nogil:
        return memcpy(self.take(count, item_bytes), values, count * item_bytes)

    cdef void free_since(self, void** mark) noexcept nogil:
        """Free what was allocated after `newest` was this."""
        cdef void** block
        if self.newest != mark:
            self.room = 0
        while self.newest != mark:
            block = self.newest
            self.newest = <void**>block[0]
            if self.without_gil:
                free(block)
            else:
                PyMem_Free(block)

    def __dealloc__(self):
        self.free_since(NULL)
