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


cdef void find_own_axes(void* address, index k, int thread) noexcept nogil:
    """NaN variances mark a failure."""
    cdef const Update* update = <Update*>address
    cdef index D = update.taken_apart.D
    if not principal_axes(member(update.taken_apart, k), D, update.variances + k * D,
                          update.axes + k * D * D, update.root + k * D * D, update.row + k * D):
        update.variances[k * D] = NAN


cdef bint resize_along_own_axes(Stack* own, const Stack* last, Update* update) noexcept nogil:
    """Each component keeps its principal axes, matched by rank."""
    cdef index k, D = own.D
    cdef Stack variances = Stack(update.variances, update.K, D, False)
    if update.taken_apart == NULL:
        update.taken_apart = own
        for k in range(update.K):
            find_own_axes(update, k, 0)
    update.taken_apart = NULL
    for k in range(update.K):
        if isnan(variances.values[k * D]):
            return False
    if not resize(&variances, last, update):
        return False
    for k in range(update.K):
        assemble(update.axes + k * D * D, member(&variances, k), D, update.root, member(own, k))
    return True


cdef bint resize_along_common_axes(Stack* own, const Stack* last, Update* update) noexcept nogil:
    """Alternate between the variances and plane rotations; neither lowers the likelihood."""
    cdef index k, turn, K = update.K, D = own.D
    cdef Stack variances = Stack(update.variances, K, D, False)
    cdef double* before = variances.values + K * D
    if last == NULL:
        pool(own, update.weights, K, update.shape)
    else:  # any irregular blend of the last covariances has their axes
        for k in range(K):
            update.volumes[k] = sqrt(k + 2.0) / mean_variance(last, k)
        pool(last, update.volumes, K, update.shape)
    if not principal_axes(update.shape, D, variances.values, update.axes, update.root, update.row):
        return False
    for k in range(K):
        find_images(member(own, k), update.axes, D, update.root)
        memcpy(member(own, k), update.root, D * D * sizeof(double))
    for turn in range(1 + count_rounds(last)):
        if turn:
            turn_axes(update.axes, own, variances.values, update.weights)
            memcpy(before, variances.values, K * D * sizeof(double))
        for k in range(K):
            read_variances(member(own, k), update.axes, D, member(&variances, k))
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
    update.sizing, update.K, update.weights, update.taken_apart = family.sizing, K, weights, NULL
    if (n_axes and not own.matrices) or (own.count < K and (n_axes or update.sizing > ALL_EQUAL)):
        raise ValueError("These are not the moments that the family needs.")
    update.volumes = <double*>arena.take(3 * K, sizeof(double))
    update.row = <double*>arena.take(max(n_axes, TIER) * D, sizeof(double))
    update.shape = <double*>arena.take(size, sizeof(double))
    update.root = <double*>arena.take(max(n_axes, 1) * size, sizeof(double))
    if n_axes:
        update.axes = <double*>arena.take(n_axes * size, sizeof(double))
        update.variances = <double*>arena.take(2 * K * D, sizeof(double))
    return 0


def estimate(family, own, weights, last, int threads):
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
    cdef Frame frame = family.frame
    if frame == OWN_AXES:  # by far the dearest part, and each component's own
        update.taken_apart = &given
        run_between_passes(find_own_axes, &update, K, 25.0 * K * given.D ** 3, threads)
    if not constrain(frame, &result, start, &update):
        return None
    return work if same_layout(&given, &result) else array_of(&result)
