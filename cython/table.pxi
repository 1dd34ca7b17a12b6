# The user's rows, where they lie.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint16_t

cdef enum:
    WINDOW = 65536  # rows within which `order` rearranges

ORDER_WINDOW = <index>WINDOW

cdef struct Source:
    const char* data
    index n_rows, n_features, row_stride, column_stride, item_bytes
    char kind  # NumPy's letter
    bint swapped  # not in this machine's byte order
    const double* weights  # or NULL
    double weight_scale  # keeps weighted sums of squares within range
    const uint16_t* order  # or NULL; brings rows with the same holes together
    bint has_holes


@cython.final
cdef class Table:
    """A two-dimensional array of any numeric type and strides, with its row weights."""

    cdef Source source
    cdef Py_buffer buffer
    cdef object keep_alive

    def __cinit__(self, X, weights, double weight_scale, order, bint has_holes):
        cdef Source* source = &self.source
        dtype = X.dtype
        PyObject_GetBuffer(X, &self.buffer, PyBUF_STRIDES)
        source.kind = ord(dtype.kind)
        if self.buffer.ndim != 2 or source.kind not in b"biuf":
            raise TypeError("The kernel reads two-dimensional arrays of real numbers.")
        source.data = <const char*>self.buffer.buf
        source.n_rows, source.n_features = self.buffer.shape[0], self.buffer.shape[1]
        source.row_stride, source.column_stride = self.buffer.strides[0], self.buffer.strides[1]
        source.item_bytes = self.buffer.itemsize
        source.swapped = not dtype.isnative
        source.weight_scale = weight_scale
        source.has_holes = has_holes
        if weights is not None:
            source.weights = doubles(weights, source.n_rows)
        if order is not None:
            source.order = <const uint16_t*>elements(order, np.NPY_UINT16, source.n_rows)
        self.keep_alive = weights, order

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)
