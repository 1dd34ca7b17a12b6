# Sums and products over covariances of any layout, which on small data cost NumPy more than a pass.

cdef struct Stack:  # covariances, or their factors, in one of the compact layouts
    double* values
    index count, D  # D is 1 if they are isotropic
    bint matrices


cdef inline index entries_of(const Stack* stack) noexcept nogil:
    return stack.D * stack.D if stack.matrices else stack.D


cdef inline double* member(const Stack* stack, index k) noexcept nogil:
    return stack.values + (k * entries_of(stack) if stack.count > 1 else 0)


cdef inline double variance_at(const Stack* stack, index k, index j) noexcept nogil:
    return member(stack, k)[j * (stack.D + 1) if stack.matrices else j]


cdef inline bint same_layout(const Stack* one, const Stack* other) noexcept nogil:
    return one.count == other.count and one.D == other.D and one.matrices == other.matrices


cdef Stack stack_of(array, index K=0) except *:
    """With K, there must be one for all of so many components, or one for each."""
    cdef Array given = view_doubles(array)
    cdef index D = given.size // max(given.length, 1)
    if given.ndim == 3:
        D = <index>(sqrt(D) + 0.5)
    cdef Stack stack = Stack(<double*>given.data, given.length, D, given.ndim == 3)
    sized(given, (K if K and stack.count != 1 else stack.count) * entries_of(&stack))
    return stack


cdef object array_of(const Stack* stack):
    array = empty(stack.count, stack.D, stack.D if stack.matrices else 0)
    cdef index size = stack.count * entries_of(stack)
    memcpy(doubles(array, size), stack.values, size * sizeof(double))
    return array


cdef void scale_each(const Stack* stack, const double* numbers, index K,
                     double* out) noexcept nogil:
    cdef index k, i, size = entries_of(stack)
    cdef const double* own
    for k in range(K):
        own = member(stack, k)
        for i in range(size):
            out[k * size + i] = own[i] * numbers[k]


cdef void pool(const Stack* stack, const double* weights, index K, double* out) noexcept nogil:
    cdef index k, i, size = entries_of(stack)
    cdef const double* own
    memset(out, 0, size * sizeof(double))
    for k in range(K):
        own = member(stack, k)
        for i in range(size):
            out[i] += own[i] * weights[k]


cdef void add_to_diagonals(Stack* stack, const double* added) noexcept nogil:
    cdef index k, j, step = stack.D + 1 if stack.matrices else 1
    cdef double* own
    for k in range(stack.count):
        own = member(stack, k)
        for j in range(stack.D):
            own[j * step] += added[j]


def scaled(covariances, numbers):
    """Return each covariance times its own number; a shared one, times each number."""
    covariances, numbers = contiguous(covariances), contiguous(numbers)
    cdef index K = len(numbers)
    cdef Stack given = stack_of(covariances, K)
    result = empty_like(covariances, K)
    scale_each(&given, doubles(numbers, K), K, doubles(result, K * entries_of(&given)))
    return result


def pooled(covariances, weights):
    """Return the weighted sum, as one shared covariance."""
    covariances, weights = contiguous(covariances), contiguous(weights)
    cdef index K = len(weights)
    cdef Stack given = stack_of(covariances, K)
    result = empty_like(covariances, 1)
    pool(&given, doubles(weights, K), K, doubles(result, entries_of(&given)))
    return result


def add_diagonal(covariances, diagonal):
    """Return C x D x D or C x D covariances with D values added to each diagonal."""
    result = copy_of(covariances)
    cdef Stack out = stack_of(result)
    add_to_diagonals(&out, doubles(diagonal, out.D))
    return result
