# Checked access to NumPy's arrays, through its C API: a small pass handles dozens of them.

cimport numpy as np

np.import_array()

cdef struct Array:
    void* data
    index size, length  # elements in all, and along the first axis
    int ndim


cdef void* memory_of(array, int dtype) except NULL:
    """The memory of a C-contiguous array, valid for as long as the caller holds the array."""
    if not (np.PyArray_Check(array) and np.PyArray_ISCARRAY_RO(<np.ndarray>array)
            and np.PyArray_NDIM(<np.ndarray>array) > 0
            and np.PyArray_TYPE(<np.ndarray>array) == dtype):
        raise TypeError("The kernel was given an array of the wrong type.")
    return np.PyArray_DATA(<np.ndarray>array)


cdef inline Array view(array, int dtype) except *:
    cdef void* data = memory_of(array, dtype)
    cdef const np.npy_intp* shape = np.PyArray_DIMS(<np.ndarray>array)
    cdef int axis, ndim = np.PyArray_NDIM(<np.ndarray>array)
    cdef index size = 1
    for axis in range(ndim):
        size *= shape[axis]
    return Array(data, size, shape[0], ndim)


cdef void* sized(Array array, index size) except NULL:
    if array.size != size:
        raise ValueError(f"The kernel expected {size} values, and was given {array.size}.")
    return array.data


cdef Array view_doubles(array) except *:
    return view(array, np.NPY_DOUBLE)


cdef void* elements(array, int dtype, index size) except NULL:
    return sized(view(array, dtype), size)


cdef double* doubles(array, index size) except NULL:
    return <double*>elements(array, np.NPY_DOUBLE, size)


cdef index* indices(array, index size) except NULL:
    return <index*>elements(array, np.NPY_INTP, size)


cdef object empty(index length, index width=0, index depth=0):
    """A new float64 array, with as many axes as there are arguments."""
    cdef np.npy_intp[3] shape = [length, width, depth]
    return np.PyArray_EMPTY(1 + (width > 0) + (depth > 0), shape, np.NPY_DOUBLE, 0)


cdef inline double* values_of(fresh) noexcept:
    """Of an array that `empty` has just made, and so unchecked."""
    return <double*>np.PyArray_DATA(<np.ndarray>fresh)


cdef object empty_indices(np.npy_intp length):
    return np.PyArray_EMPTY(1, &length, np.NPY_INTP, 0)


cdef object empty_like(array, index length=0):
    """With a length, the first axis has that one."""
    cdef int ndim = view_doubles(array).ndim
    cdef np.npy_intp* shape = np.PyArray_DIMS(<np.ndarray>array)
    return empty(length or shape[0], shape[1] if ndim > 1 else 0, shape[2] if ndim > 2 else 0)


cdef object contiguous(array):
    """The array as C-contiguous float64, copied only if need be."""
    return np.PyArray_FROM_OTF(array, np.NPY_DOUBLE, np.NPY_ARRAY_IN_ARRAY)


cdef object copy_of(array):
    given = contiguous(array)
    result = empty_like(given)
    cdef Array source = view_doubles(given)
    memcpy(doubles(result, source.size), source.data, source.size * sizeof(double))
    return result
