# Holes filled once for all components, which then keep the shortcuts of complete data.
#
# The heaviest component's conditional means stand in. With axis-aligned or tied covariances, those
# of another component differ from them by shifts that depend on which values are missing, and not
# on the others. Scores and moments are corrected for the shifts afterwards.

cdef struct StandIn:
    Model model  # the heaviest component alone
    Precisions precisions  # its own
    Precisions all  # every component's, with what the shifts add to axis-aligned scores
    vec* pulls  # groups x D: the tied precision times each mean's gap from the heaviest


cdef bint can_fill_once(const Model* model, Moments moments) noexcept nogil:
    """Whether the moments are of the model's kind, and the corrections would cancel few digits."""
    cdef index k, j
    cdef double square, gap
    if model.metric == TRIANGULAR:
        return moments == POOLED and model.amplification < AMPLIFICATION
    for k in range(model.K):
        square = 0
        for j in range(model.D):
            gap = gap_from_heaviest(model, k, j) * diagonal_factor(model, k, j)
            square += gap * gap
        if not square < AMPLIFICATION:
            return False
    return moments == DIAGONAL


cdef StandIn* new_stand_in(const Model* model, Arena arena) except NULL nogil:
    cdef StandIn* out = <StandIn*>arena.take(1, sizeof(StandIn))
    cdef index k, i, j, D = model.D
    cdef double total, gap
    out.model = model[0]
    out.model.K, out.model.means = 1, model.means + model.heaviest * D
    if model.metric != TRIANGULAR:
        pack_precisions(&out.all, model, arena)
        for k in range(model.K):
            for j in range(D):
                gap = gap_from_heaviest(model, k, j) * diagonal_factor(model, k, j) * TO_BITS
                out.all.corrections[k * D + j] += <real>(gap * gap)
        return out
    pack_precisions(&out.precisions, &out.model, arena)
    out.all = out.precisions
    out.all.n_groups = ceil_div(model.K, LANES)
    out.pulls = <vec*>arena.zeros(out.all.n_groups * D, sizeof(vec))
    for k in range(model.K):
        for i in range(D):
            total = 0
            for j in range(D):  # in whitened form, since the precision's entries would cancel
                total += model.given_factors[i * D + j] * model.whitened_means[k * D + j]
            (<real*>(out.pulls + k // LANES * D + i))[k % LANES] = <real>(total * TO_BITS)
    return out


cdef inline index first_cell(const Holes* holes, index p) noexcept nogil:
    return 0 if holes.uniform else holes.row_starts[p]


cdef void find_shifts(Holes* holes, const StandIn* stand_in, index D,
                      const Tile* tile) noexcept nogil:
    """Put the tied components' shifts in `kept`, and what they add to scores in `corrections`."""
    cdef index p, group, i, n_rows = 1 if holes.uniform else tile.n_vectors * LANES
    cdef const vec* pulls
    cdef vec* shifts
    cdef vec correction, gain
    for p in range(n_rows):
        if not holes.uniform and not select_row(holes, p, D):
            holes.n_missing = 0
        correction = factor_block(holes, holes.missing, holes.n_missing,
                                  stand_in.precisions.matrices, D)
        for group in range(stand_in.all.n_groups):
            pulls, gain = stand_in.pulls + group * D, correction
            shifts = holes.kept + group * holes.n_fills + first_cell(holes, p)
            for i in range(holes.n_missing):
                holes.solution[i] = pulls[holes.missing[i]]
            solve_block(holes, holes.n_missing)
            for i in range(holes.n_missing):
                shifts[i] = holes.solution[i]
                gain += shifts[i] * pulls[holes.missing[i]]
            holes.corrections[group * n_rows + p] = gain


cdef void score_filled_once(const Model* model, const StandIn* stand_in, Holes* holes,
                            Tile* tile) noexcept nogil:
    """The stand-ins stay in the tile."""
    cdef index k, D = model.D
    regress(holes, &stand_in.precisions, &stand_in.model, tile)
    fill_holes(holes, &stand_in.model, 0, tile)
    score_components(model, 0, model.K, tile)
    if model.metric == TRIANGULAR:
        find_shifts(holes, stand_in, D, tile)
    for k in range(model.K):
        correct_scores(holes, &stand_in.all, D, k, tile)


cdef void add_shifts(Holes* holes, const StandIn* stand_in, index D, index p) noexcept nogil:
    """Add row p's shifts, their products and its conditional covariance, weighted by `shares`.

    The covariance is pooled, so it does not matter in which lane a component's part lands.
    """
    cdef index group, i, j
    cdef vec* shares = <vec*>holes.shares
    cdef const vec* shifts
    cdef vec weighted
    for group in range(stand_in.all.n_groups):
        shifts = holes.kept + group * holes.n_fills + first_cell(holes, p)
        for i in range(holes.n_missing):
            weighted = shares[group] * shifts[i]
            holes.shift_sums[group * D + holes.missing[i]] += weighted
            for j in range(i + 1):
                holes.covariances[holes.missing[i] * D + holes.missing[j]] += weighted * shifts[j]
        if group:
            shares[0] += shares[group]
    add_to_run(holes, &stand_in.precisions, D)


cdef void weigh_uniform_shifts(Holes* holes, const StandIn* stand_in, const Model* model,
                               Tile* tile) noexcept nogil:
    cdef index c, k, b, t, stride = tile.stride
    cdef vec total[STEP]
    cdef real shift
    for c in range(holes.n_missing):
        t = 0
        while t < tile.n_vectors:
            for b in range(STEP):
                total[b] = splat(0)
            for k in range(model.K):
                shift = (<real*>(holes.kept + k // LANES * holes.n_fills + c))[k % LANES]
                for b in range(STEP):
                    total[b] += tile.scores[k * stride + t + b] * shift
            for b in range(STEP):
                tile.whitened[holes.missing[c] * stride + t + b] = total[b]
            t += STEP
    total_shares(holes, model.K, tile)
    add_shifts(holes, stand_in, model.D, 0)


cdef void weigh_each_rows_shifts(Holes* holes, const StandIn* stand_in, const Model* model,
                                 Tile* tile) noexcept nogil:
    cdef index p, k, group, cell
    cdef vec* shares = <vec*>holes.shares
    cdef vec total
    memset(tile.whitened, 0, model.D * tile.stride * sizeof(vec))
    for p in range(tile.n_rows):
        if not select_row(holes, p, model.D):
            continue
        for k in range(model.K):
            holes.shares[k] = (<real*>(tile.scores + k * tile.stride))[p]
        for cell in range(holes.row_starts[p], holes.row_starts[p + 1]):
            total = splat(0)
            for group in range(stand_in.all.n_groups):
                total += shares[group] * holes.kept[group * holes.n_fills + cell]
            (<real*>tile.whitened)[holes.cells[cell]] = <real>sum_lanes(total)
        for group in range(stand_in.all.n_groups):
            shares[group] *= (<real*>tile.scale)[p]
        add_shifts(holes, stand_in, model.D, p)


cdef void weigh_shifts(Holes* holes, const StandIn* stand_in, const Model* model,
                       Tile* tile) noexcept nogil:
    """Total the tied shifts, and leave in `whitened` each hole's sum of ratios times shifts."""
    if holes.uniform:
        weigh_uniform_shifts(holes, stand_in, model, tile)
    else:
        weigh_each_rows_shifts(holes, stand_in, model, tile)


cdef void apply_mean_shifts(Holes* holes, index D, Tile* tile) noexcept nogil:
    """Move the stand-ins by those sums. Then the rows' own products hold the mean shifts'."""
    cdef index a, c, t, i, j, stride = tile.stride
    cdef vec* means = tile.whitened
    cdef vec* weighted = holes.raw
    tile.rows = NULL
    for a in range(holes.n_columns):
        i = holes.columns[a]
        for t in range(tile.n_vectors):
            means[i * stride + t] /= tile.total[t]
            tile.x[i * stride + t] += means[i * stride + t]
            weighted[t] = means[i * stride + t] * tile.weight[t]
        for c in range(a + 1):
            j = holes.columns[c]
            holes.covariances[i * D + j] -= lane_products(weighted, means + j * stride,
                                                          tile.n_vectors)


cdef void flush_shifts(Holes* holes, const Model* model, const StandIn* stand_in,
                       double* entries) noexcept nogil:
    """Correct the totals, which are about the heaviest mean."""
    cdef index k, i, j, K = model.K, D = model.D
    cdef double count, gap
    if model.metric != TRIANGULAR:
        for k in range(K):
            for j in range(D):
                count, gap = sum_lanes(holes.covariances[k * D + j]), gap_from_heaviest(model, k, j)
                entries[1 + j] += count * gap
                entries[1 + D + j] += count * (gap * gap + stand_in.all.variances[k * D + j])
            entries += count_entries(DIAGONAL, D)
        memset(holes.covariances, 0, K * D * sizeof(vec))
        return
    end_run(holes, &stand_in.precisions, D)
    for k in range(K):
        for j in range(D):
            entries[1 + j] += lane(holes.shift_sums[k // LANES * D + j], k % LANES)
        entries += count_entries(MEANS, D)
    for i in range(D):
        for j in range(i + 1):
            entries[1 + D + triangle(i) + j] += sum_lanes(holes.covariances[i * D + j])
    memset(holes.shift_sums, 0, stand_in.all.n_groups * D * sizeof(vec))
    memset(holes.covariances, 0, D * D * sizeof(vec))
