# What filled holes lack: their conditional covariance, which the second moments need.


cdef void end_run(Holes* holes, const Precisions* precisions, index D) noexcept nogil:
    """Add the inverse of the run's missing block, weighted by each component's share of the run."""
    cdef index group, i, j, m = holes.run.size
    cdef const index* missing = holes.run.features
    cdef vec* out
    for group in range(precisions.n_groups if m else 0):
        factor_block(holes, missing, m, precisions.matrices + group * D * D, D)
        for i in range(m):
            for j in range(m):
                holes.solution[j] = splat(0)
            holes.solution[i] = holes.run_shares[group] * <real>(TO_BITS * TO_BITS)
            solve_block(holes, m)
            out = holes.covariances + (group * D + missing[i]) * D
            for j in range(i + 1):
                out[missing[j]] += holes.solution[j]
        holes.run_shares[group] = splat(0)
    holes.run.size = 0


cdef void add_to_run(Holes* holes, const Precisions* precisions, index D) noexcept nogil:
    """Count `shares` of the conditional covariances of the pattern in hand."""
    cdef index group
    if not is_in_hand(holes, &holes.run):
        end_run(holes, precisions, D)
        remember(holes, &holes.run)
    for group in range(precisions.n_groups):
        holes.run_shares[group] += (<vec*>holes.shares)[group]


cdef void total_shares(Holes* holes, index K, const Tile* tile) noexcept nogil:
    cdef index k
    for k in range(K):
        holes.shares[k] = <real>sum_lanes(lane_products(tile.scores + k * tile.stride, tile.scale,
                                                        tile.n_vectors))


cdef void count_holes(Holes* holes, const Model* model, Tile* tile) noexcept nogil:
    """Weigh each column's holes by each axis-aligned component's share of their rows."""
    cdef index k, c, t, n = tile.n_vectors
    cdef vec* scales = tile.whitened  # of the rows with a hole
    if holes.uniform:
        total_shares(holes, model.K, tile)
    for c in range(holes.n_columns):
        for t in range(0 if holes.uniform else n):
            scales[t] = if_nan(holes.raw[c * tile.stride + t], tile.scale[t], splat(0))
        for k in range(model.K):
            holes.covariances[k * model.D + holes.columns[c]] += (
                splat(holes.shares[k] / LANES) if holes.uniform
                else lane_products(tile.scores + k * tile.stride, scales, n))


cdef void add_conditional_covariances(Holes* holes, const Precisions* precisions,
                                      const Model* model, Tile* tile) noexcept nogil:
    cdef index k, p, D = model.D, stride = tile.stride
    if model.metric != TRIANGULAR:
        count_holes(holes, model, tile)
    elif holes.uniform:
        total_shares(holes, model.K, tile)
        add_to_run(holes, precisions, D)
    else:
        for p in range(tile.n_rows):
            if select_row(holes, p, D):
                for k in range(model.K):
                    holes.shares[k] = ((<real*>(tile.scores + k * stride))[p]
                                       * (<real*>tile.scale)[p])
                add_to_run(holes, precisions, D)


cdef void flush_holes(Holes* holes, const Precisions* precisions, const Model* model, Moments kind,
                      double* entries) noexcept nogil:
    """Move the conditional covariances into the components' second moments."""
    cdef index k, i, j, D = model.D, n_vectors = model.K * D
    cdef double* out
    cdef const real* row
    if model.metric == TRIANGULAR:
        end_run(holes, precisions, D)
    for k in range(model.K):
        out = entries + k * count_entries(kind, D) + 1 + D
        for i in range(D):
            if model.metric != TRIANGULAR:
                out[triangle(i) + i if kind == FULL else i] += (
                    sum_lanes(holes.covariances[k * D + i]) * precisions.variances[k * D + i])
                continue
            row = <const real*>(holes.covariances + (k // LANES * D + i) * D) + k % LANES
            for j in range(0 if kind == FULL else i, i + 1):
                out[triangle(i) + j if kind == FULL else i] += row[j * LANES]
    if model.metric == TRIANGULAR:
        n_vectors = ceil_div(model.K, LANES) * D * D
    memset(holes.covariances, 0, n_vectors * sizeof(vec))
