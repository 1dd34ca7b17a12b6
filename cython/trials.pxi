# Many short fits at once. Their passes are too brief to share, so each fit gets a thread.

cdef enum:
    MEMORY = 8  # levels that a stop keeps

cdef double TURN = LANES * 2e6  # multiply-adds that a fit runs before the threads are dealt again


@cython.final
cdef class OutOfReach:
    """Stops when the gain an iteration, over a stretch, is small, or small beside a target's lead.

    A fit goes on only while it is on course to reach the target within `patience` iterations.
    """

    cdef double target, patience, tolerance
    cdef double levels[MEMORY]
    cdef index stretch, count

    def __init__(self, double target, double patience, double tolerance, index stretch):
        if not 0 < stretch < MEMORY:
            raise ValueError(f"The stretch must be from 1 to {MEMORY - 1}.")
        self.target, self.patience, self.tolerance = target, patience, tolerance
        self.stretch = stretch

    cdef bint stops_at(self, double level) noexcept nogil:
        self.levels[self.count % MEMORY] = level
        self.count += 1
        if self.count <= self.stretch:
            return False
        cdef double gain = level - self.levels[(self.count - 1 - self.stretch) % MEMORY]
        return gain / self.stretch < max(self.tolerance, (self.target - level) / self.patience)

    def __call__(self, move):
        return self.stops_at(move.objective)

    def shortfall(self):
        return "the likelihood was still rising"


@cython.final
cdef class Trial:
    """Plain EM in float64, from a start of any layout, with a ridge that is simply added."""

    cdef readonly double log_likelihood  # of the parameters before the last iteration
    cdef readonly bint converged, failed  # a covariance became singular, or memory ran out
    cdef Table table
    cdef OutOfReach stop
    cdef object keep_alive
    cdef Arena arena, scratch
    cdef Moments moments
    cdef Frame frame
    cdef Update update
    cdef Point at
    cdef Result result
    cdef Stack covariances, own
    cdef double* spares[3]  # for the covariances, which take turns, and the factors
    cdef double cost  # of an iteration
    cdef index n_iterations, max_iter

    def __init__(self, Table table not None, start, family, ridge, OutOfReach stop not None,
                 index max_iter):
        covariances = contiguous(start.covariances)
        self.table, self.stop, self.keep_alive = table, stop, (start, covariances, ridge)
        self.arena, self.scratch = Arena.__new__(Arena), Arena.__new__(Arena)
        self.scratch.without_gil = True
        self.moments, self.frame, self.max_iter = family.moments, family.frame, max_iter
        self.at = point_for(&table.source, start)
        cdef index i, K = self.at.K, D = self.at.D
        self.covariances = stack_of(covariances, K)
        self.own = Stack(NULL, 1 if self.moments == POOLED else K, D, self.moments != DIAGONAL)
        cdef index size = self.own.count * entries_of(&self.own)
        cdef double* memory = <double*>self.arena.take(2 * K * (1 + D) + 4 * size, sizeof(double))
        self.at.weights = <double*>memcpy(memory, self.at.weights, K * sizeof(double))
        self.at.means = <double*>memcpy(memory + K, self.at.means, K * D * sizeof(double))
        memory += K * (1 + D)
        self.own.values = memory + K * (1 + D)
        self.result = Result(0, memory, memory + K, self.own.values, doubles(ridge, D))
        for i in range(3):
            self.spares[i] = self.own.values + (1 + i) * size
        prepare_update(&self.update, family, &self.own, K, self.at.weights, self.arena)
        cdef double rows = table.source.n_rows * (1 + table.source.has_holes * sqrt(D))
        rows += 16 * LANES + D * (60 if self.frame >= OWN_AXES else 1)  # what the update is worth
        self.cost = rows * (2.0 * size + K * (4.0 * D + 40))
        self.n_iterations = -1  # the first is not counted: the start may be of another family

    cdef bint is_running(self) noexcept nogil:
        return not (self.converged or self.failed) and self.n_iterations < self.max_iter

    cdef bint maximise(self) noexcept nogil:
        """The steps of `MaximumLikelihood.update`, on memory that is already there."""
        cdef Point* at = &self.at
        cdef Stack estimate = self.own
        memcpy(at.weights, self.result.weights, at.K * (1 + at.D) * sizeof(double))  # and the means
        add_to_diagonals(&self.own, self.result.floor)
        estimate.values = self.spares[self.n_iterations & 1]
        memcpy(estimate.values, self.own.values,
               estimate.count * entries_of(&estimate) * sizeof(double))
        if not constrain(self.frame, &estimate, starting_point(&self.own, &self.covariances),
                         &self.update):
            return False
        self.covariances, at.factors, at.n_factors = estimate, self.spares[2], estimate.count
        at.factor_size, at.matrices = entries_of(&estimate), estimate.matrices
        return find_factors(&estimate, at.factors, self.update.row)

    cdef int take_turn(self, int threads) except -1 nogil:
        cdef double spent = 0
        while spent < TURN and self.is_running():
            self.failed = True  # until the iteration proves otherwise
            gather_statistics(&self.table.source, &self.at, NULL, self.moments, False, &self.result,
                              threads, self.scratch)
            self.scratch.free_since(NULL)
            self.log_likelihood = self.result.log_likelihood
            self.failed = not (isfinite(self.log_likelihood) and self.maximise())
            self.n_iterations += 1
            self.converged = self.n_iterations > 0 and self.stop.stops_at(self.log_likelihood)
            spent += self.cost
        return 0

    cdef Stack factors(self) except *:
        if self.failed or self.n_iterations < 0:
            raise ValueError("The trial has no result.")
        cdef Stack stack = self.covariances
        stack.values = self.at.factors
        return stack

    def flattest(self):
        """Return about the most directions in which one covariance is nothing but the ridge."""
        cdef Stack factors = self.factors()
        cdef double most = 0
        cdef index k
        for k in range(factors.count):
            most = max(most, trace_with(&factors, k, self.result.floor, self.at.D))
        return most

    def parameters(self):
        """Return the weights, means, covariances and precision factors."""
        cdef Stack factors = self.factors()
        cdef Stack means = Stack(self.at.means, self.at.K, self.at.D, False)
        weights = empty(means.count)
        memcpy(doubles(weights, means.count), self.at.weights, means.count * sizeof(double))
        return weights, array_of(&means), array_of(&self.covariances), array_of(&factors)


cdef void take_turn_alone(void* address, index number, int thread) noexcept nogil:
    (<Trial>(<void**>address)[number]).take_turn(ALONE)


def run_trials(trials, int threads):
    """Run each to its end. The number of threads does not change a bit."""
    cdef Arena arena = Arena.__new__(Arena)
    cdef list kept = list(trials)
    cdef void** running = <void**>arena.take(len(kept), sizeof(void*))
    cdef Trial trial
    cdef index n = 1
    cdef double operations
    while n:
        n, operations = 0, 0
        for trial in kept:
            if trial.is_running():
                running[n], n, operations = <void*>trial, n + 1, operations + trial.cost
        if n == 1 or operations > n * 8 * TURN or (n < threads and operations > n * TURN):
            for trial in kept:  # the threads are better spent within each pass
                trial.take_turn(max(threads, 1))
        elif n:
            # A turn is several iterations, and the team is still awake from the one before.
            run_between_passes(take_turn_alone, running, n, 32 * operations, threads)
