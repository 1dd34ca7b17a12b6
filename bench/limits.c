/* What a core can do at most, on its widest vectors. */
#if defined(__AVX512F__)
enum { LANES = 8, CHAINS = 16 };
#elif defined(__AVX__)
enum { LANES = 4, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 2, CHAINS = 24 };
#else
enum { LANES = 2, CHAINS = 12 };
#endif

typedef double vector __attribute__((vector_size(LANES * sizeof(double))));

/* Volatile, so that the compiler can neither foresee nor drop the work. */
static volatile vector source, sink;

/* Independent chains. Returns the number of float64 multiply-adds done. */
double multiply_add(long steps) {
    vector factor = source + 0.5, term = source + 1.0, chains[CHAINS];
    for (int i = 0; i < CHAINS; i++) chains[i] = source;
    for (long step = 0; step < steps; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * factor + term;
    }
    for (int i = 0; i < CHAINS; i++) sink = chains[i];
    return (double)steps * CHAINS * LANES;
}

/* Reads the values and does next to nothing with them: the most that memory can deliver. */
void read_all(const double *values, long count) {
    typedef vector loose __attribute__((aligned(sizeof(double))));
    vector totals[4] = {source, source, source, source};
    for (long i = 0; i + 4 * LANES <= count; i += 4 * LANES)
        for (int j = 0; j < 4; j++) totals[j] += *(const loose *)(values + i + j * LANES);
    sink = totals[0] + totals[1] + totals[2] + totals[3];
}
