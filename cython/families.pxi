# The update of every covariance family: a sizing rule, applied along the axes of a frame.

cpdef enum Frame:
    AS_GIVEN
    NO_AXES  # each covariance is a single variance
    OWN_AXES
    COMMON_AXES


cdef inline double mean_variance(const Stack* stack, index k) noexcept nogil:
    cdef double total = 0
    cdef index j
    for j in range(stack.D):
        total += variance_at(stack, k, j) / stack.D
    return total


cdef bint resize_isotropic(Stack* own, Update* update) noexcept nogil:
    cdef index k
    for k in range(own.count):
        own.values[k] = mean_variance(own, k)
    own.D, own.matrices = 1, False
    return resize(own, NULL, update)


cdef bint resize_along_own_axes(Stack* own, const Stack* last, Update* update) noexcept nogil:
    """Each component keeps its principal axes, matched by rank."""
    cdef index k, D = own.D
    cdef Stack variances = Stack(update.variances, update.K, D, False)
    if not (principal_axes(own, variances.values, update.axes, update.root)
            and resize(&variances, last, update)):
        return False
    for k in range(update.K):
        assemble(update.axes + k * D * D, member(&variances, k), D, update.root, member(own, k))
    return True


cdef bint resize_along_common_axes(Stack* own, const Stack* last, Update* update) noexcept nogil:
    """Alternate between the variances and plane rotations; neither lowers the likelihood."""
    cdef index k, turn, K = update.K, D = own.D
    cdef Stack variances = Stack(update.variances, K, D, False), blend = Stack(update.shape, 1, D, True)
    cdef double* before = variances.values + K * D
    if last == NULL:
        pool(own, update.weights, K, blend.values)
    else:  # any irregular blend of the last covariances has their axes
        for k in range(K):
            update.volumes[k] = sqrt(k + 2.0) / mean_variance(last, k)
        pool(last, update.volumes, K, blend.values)
    if not principal_axes(&blend, update.row, update.axes, update.root):
        return False
    for k in range(K):
        turn_matrix(member(own, k), update.axes, D, update.root)
    for turn in range(1 + count_rounds(last)):
        if turn:
            turn_axes(update.axes, own, variances.values, update.weights)
            memcpy(before, variances.values, K * D * sizeof(double))
        for k in range(K):
            read_variances(member(own, k), D, member(&variances, k))
        if not resize(&variances, NULL, update):
            return False
        if turn and has_settled(variances.values, before, K * D, 1e-11):
            break
    for k in range(K):
        assemble(update.axes, member(&variances, k), D, update.root, member(own, k))
    return True


cdef bint constrain(Frame frame, Stack* own, const Stack* last, Update* update) noexcept nogil:
    """Replace the components' own covariances by the likeliest in the family, if none is singular.

    An alternation starts from `last`, the estimate before, or without one runs to its end.
    """
    if frame == NO_AXES:
        return resize_isotropic(own, update)
    if frame == OWN_AXES:
        return resize_along_own_axes(own, last, update)
    if frame == COMMON_AXES:
        return resize_along_common_axes(own, last, update)
    return resize(own, last, update)


cdef inline const Stack* starting_point(const Stack* own, const Stack* last) noexcept nogil:
    """The last estimate, unless its layout shows that EM came here from another family."""
    return last if same_layout(own, last) else own


cdef int prepare_update(Update* update, family, const Stack* own, index K, const double* weights,
                        Arena arena) except -1:
    cdef Frame frame = family.frame
    cdef index D = own.D, size = entries_of(own)
    cdef index n_axes = K if frame == OWN_AXES else frame == COMMON_AXES
    update.sizing, update.K, update.weights = family.sizing, K, weights
    if (n_axes and not own.matrices) or (own.count < K and (n_axes or update.sizing > ALL_EQUAL)):
        raise ValueError("These are not the moments that the family needs.")
    update.volumes = <double*>arena.take(3 * K + D + (2 + n_axes) * size
                                         + (2 * K * D if n_axes else 0), sizeof(double))
    update.row = update.volumes + 3 * K
    update.shape, update.root = update.row + D, update.row + D + size
    update.axes, update.variances = update.root + size, update.root + (1 + n_axes) * size
    return 0


def estimate(family, own, weights, last):
    """Return the family's likeliest covariances for rows that have `own`; None if one is singular.

    `last` is the estimate before, or None.
    """
    own, weights = contiguous(own), contiguous(weights)
    work = copy_of(own)
    cdef index K = len(weights)
    cdef Stack given = stack_of(own, K), result = stack_of(work), earlier
    cdef const Stack* start = NULL
    cdef Arena arena = Arena.__new__(Arena)
    cdef Update update
    prepare_update(&update, family, &given, K, doubles(weights, K), arena)
    if last is not None:
        last = contiguous(last)
        earlier = stack_of(last)
        start = starting_point(&given, &earlier)
    if not constrain(family.frame, &result, start, &update):
        return None
    return work if same_layout(&given, &result) else array_of(&result)
