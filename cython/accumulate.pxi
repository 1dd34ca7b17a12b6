# accumulate: a pass for its statistics, repeated if they prove inaccurate; or many passes at once.

cdef enum:
    N_ATTEMPTS = 4
    SIDE_BY_SIDE = 64  # passes at a time


cdef bint left_out_too_much(Pass* job, const Result* result) noexcept nogil:
    """What was negligible beside a component's old weight may not be beside its new one."""
    cdef bint found = False
    cdef index k
    for k in range(job.model.K if job.model.D > GROUP and not job.hard else 0):
        if job.negligible[k] > 100 * NEGLIGIBLE * result.weights[k]:
            job.negligible[k], found = 0, True
    return found


@cython.final
@cython.internal
cdef class Accumulation:
    cdef Arena arena, scratch
    cdef Model model
    cdef Pass job
    cdef Result result
    cdef Moments moments
    cdef bint has_offsets
    cdef object weights, means, covariances

    cdef int set_up(self, Table table, components, Moments moments, bint hard, floor) except -1:
        cdef Arena arena = Arena.__new__(Arena)
        cdef Pass* job = &self.job
        pack_model(&self.model, components, &table.source, hard, arena)
        cdef index k, K = self.model.K, D = self.model.D
        self.arena, self.scratch, self.moments = arena, Arena.__new__(Arena), moments
        self.has_offsets = not hard and components.offsets is not None
        job.source, job.model, job.hard = &table.source, &self.model, hard
        job.centre_step = round_up(D, LANES)
        job.centres = <real*>arena.zeros(K * job.centre_step, sizeof(real))
        job.negligible = <real*>arena.take(K, sizeof(real))
        for k in range(K):
            job.negligible[k] = <real>(NEGLIGIBLE * min(self.model.weights[k], 1.0))

        self.weights, self.means = empty(K), empty(K, D)
        self.result = Result(doubles(self.weights, K), doubles(self.means, K * D), NULL, NULL)
        if moments != MEANS:
            self.covariances = empty(1 if moments == POOLED else K, D,
                                     0 if moments == DIAGONAL else D)
            self.result.covariances = <double*>view_doubles(self.covariances).data
        if floor is not None:
            self.result.floor = doubles(floor, D)
        return 0

    cdef int plan(self, bint again, int threads) except -1:
        """Centre on the given means, with shortcuts; or again, on the new means and without."""
        cdef Pass* job = &self.job
        cdef const Model* model = &self.model
        cdef const double* centres = model.given_means
        cdef const double* centre
        cdef index k, j, K = model.K, D = model.D
        if again:
            centres = self.result.means
        cdef bint shortcuts = not (again or job.hard)
        job.stand_in = NULL
        if job.source.has_holes and shortcuts and can_fill_once(model, self.moments):
            job.stand_in = <StandIn*>self.arena.take(1, sizeof(StandIn))
            pack_stand_in(job.stand_in, model, self.arena)
        elif job.source.has_holes:
            pack_precisions(&job.precisions, model, self.arena)
            shortcuts = False
        job.pooling = shortcuts and self.moments == POOLED and model.amplification < AMPLIFICATION
        job.kind = MEANS if job.pooling else FULL if self.moments == POOLED else self.moments
        job.near = NULL
        if job.stand_in != NULL or (shortcuts and (job.pooling or self.moments == DIAGONAL)
                                    and K > 2 and D > GROUP):
            job.near = <char*>self.arena.take(K, 1)
        for k in range(K):
            centre = centres + k * D
            if job.near != NULL:
                job.near[k] = (k == model.heaviest or job.stand_in != NULL
                               or is_near_heaviest(model, k))
                centre = centres + (model.heaviest if job.near[k] else k) * D
            for j in range(D):
                job.centres[k * job.centre_step + j] = <real>centre[j]
        return plan_pass(job, threads, self.arena)

    cdef void run_alone(self) noexcept nogil:
        """The thread takes the scratch memory itself, and so gets what is already in its cache."""
        self.scratch.without_gil = True
        equip_workers(&self.job, self.scratch)
        add_blocks_alone(accumulate_block, &self.job, &self.job.blocks, &self.job.waves)
        self.scratch.clear()

    cdef tuple finish(self, int threads):
        """Run what is left of the planned pass, and any repeats."""
        cdef Pass* job = &self.job
        cdef double* shift = <double*>self.arena.take(self.model.D, sizeof(double))
        cdef index k, attempt
        cdef bint repeat
        for attempt in range(N_ATTEMPTS):
            if attempt:
                self.plan(True, threads)
            if job.waves.first_block < job.blocks.count:
                equip_workers(job, self.scratch)
                add_blocks(accumulate_block, job, &job.blocks, &job.waves)
                self.scratch.clear()
            repeat = summarise(job, self.moments, &self.result, shift)
            # With offsets the weights predict nothing, and a prior outweighs so small a count.
            if not (repeat | (not self.has_offsets and left_out_too_much(job, &self.result))):
                break
        cdef double bits = job.totals[1] / job.totals[0] + self.model.base
        for k in range(self.model.K):
            bits += self.result.weights[k] * self.model.offset_errors[k]
        return bits * LN2, self.weights, self.means, self.covariances


def accumulate(Table table not None, components, Moments moments, bint hard, floor, int threads):
    """Return the mean log-likelihood and the components' new weights, means and covariances.

    A hard pass gives each row to the nearest component, and returns minus half the mean squared
    distance for the likelihood. The pass is repeated about the new means if they moved too far
    for the variances, plus `floor`, to be accurate.
    """
    cdef Accumulation one = Accumulation.__new__(Accumulation)
    one.set_up(table, components, moments, hard, floor)
    one.plan(False, threads)
    return one.finish(threads)


cdef void run_whole_pass(void* address, index number, int thread) noexcept nogil:
    (<Accumulation>(<void**>address)[number]).run_alone()


def accumulate_each(Table table not None, list requests, int threads):
    """Return what `accumulate` does for each (components, moments, floor), to the bit.

    Passes that are too brief to share among the threads get a thread each.
    """
    cdef void* jobs[SIDE_BY_SIDE]
    cdef Accumulation one
    cdef double operations = 0, cost
    cdef list results = [None] * len(requests), waiting = []
    cdef index number
    for number in range(len(requests)):
        components, moments, floor = requests[number]
        one = Accumulation.__new__(Accumulation)
        one.set_up(table, components, moments, False, floor)
        cost = 2 * table.source.n_rows * scoring_cost(&one.model)
        if len(requests) == 1 or cost > LANES * 2e6 * min(threads, 8):
            one.plan(False, threads)
            results[number] = one.finish(threads)
        else:
            one.plan(False, 1)
            jobs[len(waiting)], operations = <void*>one, operations + cost
            waiting.append((number, one))
        if len(waiting) == SIDE_BY_SIDE or number == len(requests) - 1:
            # These need no reduction, and the team is still awake from the round before.
            run_between_passes(run_whole_pass, jobs, len(waiting), 4 * operations, threads)
            for place, one in waiting:
                results[place] = one.finish(threads)
            operations, waiting = 0, []
    return results
