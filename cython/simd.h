/* The vector type, and the few operations on it that Cython cannot spell.
 *
 * The compiler's flags choose the width. FASTGMM_SINGLE makes `real` a float.
 * A compiler without vector extensions (MSVC), or FASTGMM_ONE_LANE, gets one lane.
 */
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef FASTGMM_SINGLE
typedef float real;
typedef uint32_t real_bits;
#define REAL_BYTES 4
#define MANTISSA 23
#define BIAS 127
#define X86(name) name##_ps
#define COMPARE _mm512_cmp_ps_mask
#else
typedef double real;
typedef uint64_t real_bits;
#define REAL_BYTES 8
#define MANTISSA 52
#define BIAS 1023
#define X86(name) name##_pd
#define COMPARE _mm512_cmp_pd_mask
#endif

#if defined(FASTGMM_ONE_LANE) || !(defined(__GNUC__) || defined(__clang__))
#define VEC_BYTES REAL_BYTES
#elif defined(__AVX512F__) || defined(FASTGMM_WIDEST) /* the latter: its blocking, on any CPU */
#define VEC_BYTES 64
#elif defined(__AVX2__)
#define VEC_BYTES 32
#else
#define VEC_BYTES 16
#endif
#define LANES (VEC_BYTES / REAL_BYTES)

#if VEC_BYTES == 64 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#ifdef _MSC_VER
#define INLINE static __forceinline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

#if LANES == 1
typedef real vec;
typedef real_bits vec_bits;
#define WHERE(condition) ((vec_bits)0 - (vec_bits)(condition))
#else
typedef real vec __attribute__((vector_size(VEC_BYTES), aligned(REAL_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VEC_BYTES), aligned(REAL_BYTES)));
#define WHERE(condition) ((vec_bits)(condition))
#endif

/* A vector of doubles, for the algebra on the model. */
#if LANES == 1
typedef double wide;
#else
typedef double wide __attribute__((vector_size(VEC_BYTES), aligned(8)));
#endif
#define DOUBLES ((int)(sizeof(wide) / 8))
INLINE wide wide_zero(void) { wide zero = {0}; return zero; }
INLINE double wide_sum(wide a) {
    double all[DOUBLES];
    memcpy(all, &a, sizeof a);
    for (int half = DOUBLES / 2; half; half /= 2)
        for (int i = 0; i < half; i++) all[i] += all[i + half];
    return all[0];
}

#if VEC_BYTES == 64 && defined(__AVX512F__)
#define INTRINSIC(name) X86(_mm512_##name)
#define AVX512
#elif VEC_BYTES == 32
#define INTRINSIC(name) X86(_mm256_##name)
#elif VEC_BYTES == 16 && defined(__SSE2__)
#define INTRINSIC(name) X86(_mm_##name)
#endif
#ifdef INTRINSIC
#include <immintrin.h>
#endif

INLINE vec_bits to_bits(vec a) { vec_bits b; memcpy(&b, &a, sizeof b); return b; }
INLINE vec from_bits(vec_bits b) { vec a; memcpy(&a, &b, sizeof a); return a; }
INLINE real lane(vec a, int i) { real all[LANES]; memcpy(all, &a, sizeof a); return all[i]; }
INLINE vec either(vec a, vec b) { return from_bits(to_bits(a) | to_bits(b)); } /* zero if both are */
INLINE vec splat(real x) { vec zero = {0}; return x - zero; }

#ifdef AVX512
#define SELECT(a, test, code, b) INTRINSIC(mask_blend)(COMPARE(a, b, code), no, yes)
#else
#define SELECT(a, test, code, b) \
    from_bits((WHERE(a test b) & to_bits(yes)) | (~WHERE(a test b) & to_bits(no)))
#endif
INLINE vec if_above(vec a, vec b, vec yes, vec no) { return SELECT(a, >, _CMP_GT_OQ, b); }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return SELECT(a, ==, _CMP_EQ_OQ, b); }
INLINE vec if_nan(vec a, vec yes, vec no) { return SELECT(a, !=, _CMP_UNORD_Q, a); }

/* A value kept in a register. Fused into the operations that use it, a product would hold on to its
   inputs, and a load would be made for each. */
INLINE vec unfused(vec a) {
#if defined(INTRINSIC) && VEC_BYTES >= 32
    __asm__("" : "+v"(a));
#endif
    return a;
}

#define FOUR(F, s, i) F(s, i), F(s, i + 1), F(s, i + 2), F(s, i + 3)
#if LANES == 1
#define EACH_LANE(F, s) F(s, 0)
#elif LANES == 2
#define EACH_LANE(F, s) F(s, 0), F(s, 1)
#elif LANES == 4
#define EACH_LANE(F, s) FOUR(F, s, 0)
#elif LANES == 8
#define EACH_LANE(F, s) FOUR(F, s, 0), FOUR(F, s, 4)
#else
#define EACH_LANE(F, s) FOUR(F, s, 0), FOUR(F, s, 4), FOUR(F, s, 8), FOUR(F, s, 12)
#endif

/* One value a lane, `stride` bytes apart. */
INLINE vec gather(const char *first, ptrdiff_t stride) {
#define AT(s, i) *(const real *)(first + (i) * s)
    vec values = {EACH_LANE(AT, stride)};
    return values;
}
INLINE vec load_floats(const float *first) {
#define AT_FLOAT(s, i) s[i]
    vec values = {EACH_LANE(AT_FLOAT, first)};
    return values;
}
INLINE vec lane_numbers(void) {
#define NUMBER(s, i) i
    vec numbers = {EACH_LANE(NUMBER, 0)};
    return numbers;
}

/* Transpose a square of LANES vectors, by swapping ever smaller blocks. Strides are in bytes. */
#if LANES == 1
#define SWAP_BLOCKS(s)
#else
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vec_bits){__VA_ARGS__})
#endif
#define UPPER(s, i) ((i) & (s) ? (i) - (s) + LANES : (i))
#define LOWER(s, i) ((i) & (s) ? (i) + LANES : ((i) + (s)) % LANES)
#define SWAP_BLOCKS(s)                                              \
    for (int i = 0; i + s < LANES; i++)                             \
        if (!(i & s)) {                                             \
            vec a = rows[i], b = rows[(i + s) % LANES];             \
            rows[i] = SHUFFLE(a, b, EACH_LANE(UPPER, s));           \
            rows[(i + s) % LANES] = SHUFFLE(a, b, EACH_LANE(LOWER, s)); \
        }
#endif
#define TRANSPOSE(offset)                                                                 \
    vec rows[LANES];                                                                      \
    for (int i = 0; i < LANES; i++) rows[i] = *(const vec *)((const char *)in + offset);  \
    SWAP_BLOCKS(8) SWAP_BLOCKS(4) SWAP_BLOCKS(2) SWAP_BLOCKS(1)                           \
    for (int i = 0; i < LANES; i++) *(vec *)((char *)out + i * out_stride) = rows[i];
INLINE void transpose(const void *in, ptrdiff_t in_stride, void *out, ptrdiff_t out_stride) {
    TRANSPOSE(i * in_stride)
}
INLINE void transpose_at(const void *in, const intptr_t *offsets, void *out, ptrdiff_t out_stride) {
    TRANSPOSE(offsets[i])
}

/* Lane i is the sum of the lanes of vector i of a square. */
#if LANES == 1
#define FOLD_BLOCKS(s)
#else
#define FOLD_BLOCKS(s)                                                  \
    for (int i = 0; i < s && s < LANES; i++) {                          \
        vec a = rows[i % LANES], b = rows[(i + s) % LANES];             \
        rows[i % LANES] = SHUFFLE(a, b, EACH_LANE(UPPER, s)) + SHUFFLE(a, b, EACH_LANE(LOWER, s)); \
    }
#endif
INLINE vec lane_sums(vec *rows) {
    FOLD_BLOCKS(8) FOLD_BLOCKS(4) FOLD_BLOCKS(2) FOLD_BLOCKS(1)
    return rows[0];
}

/* vmax and vmin give b where a is NaN. Bit i of lanes_above says whether lane i is. */
#ifdef INTRINSIC
INLINE vec vmax(vec a, vec b) { return INTRINSIC(max)(a, b); }
INLINE vec vmin(vec a, vec b) { return INTRINSIC(min)(a, b); }
INLINE vec vsqrt(vec a) { return INTRINSIC(sqrt)(a); }
#else
INLINE vec vmax(vec a, vec b) { return if_above(a, b, a, b); }
INLINE vec vmin(vec a, vec b) { return if_above(b, a, a, b); }
INLINE vec vsqrt(vec a) {
    real roots[LANES];
    for (int i = 0; i < LANES; i++) roots[i] = (real)sqrt(lane(a, i));
    return gather((const char *)roots, sizeof(real));
}
#endif

INLINE uint64_t lanes_above(vec a, vec b) {
#ifdef AVX512
    return COMPARE(a, b, _CMP_GT_OQ);
#elif defined(INTRINSIC)
    return (unsigned)INTRINSIC(movemask)((vec)(a > b));
#else
    uint64_t bits = 0;
    for (int i = 0; i < LANES; i++) bits |= (uint64_t)(lane(a, i) > lane(b, i)) << i;
    return bits;
#endif
}

#ifdef _MSC_VER
#include <intrin.h>
INLINE int lowest_bit(uint64_t bits) { unsigned long i; _BitScanForward64(&i, bits); return i; }
#define prefetch(address)
#else
INLINE int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
#define prefetch(address) __builtin_prefetch(address, 0, 2)
#endif

#ifdef __POPCNT__
INLINE int count_bits(uint64_t bits) { return __builtin_popcountll(bits); }
#else
INLINE int count_bits(uint64_t bits) { int n = 0; for (; bits; bits &= bits - 1) n++; return n; }
#endif

#define R(constant) ((real)(constant))
#define INTEGER_SHIFT R((real_bits)1 << MANTISSA)

/* 2^x for x <= 0, to two units in the last place; zero at or below `floor`, and for NaN.
 * The polynomial interpolates (2^f - 1) / f at the Chebyshev nodes of [-1/2, 1/2]. */
INLINE vec vexp2(vec x, real floor) {
#ifdef AVX512
    vec whole = INTRINSIC(roundscale)(x, _MM_FROUND_NO_EXC), f = x - whole;
#else
    vec shifted = x + R(1.5) * INTEGER_SHIFT, f = x - (shifted - R(1.5) * INTEGER_SHIFT);
#endif
#ifdef FASTGMM_SINGLE
    vec p = f * R(0.0013381302537320797) + R(0.009666368515385448);
    p = p * f + R(0.05550381013796457);
    p = p * f + R(0.2402234903802036);
    p = p * f + R(0.6931471805599453);
#else
    vec square = f * f; /* two half-length chains wait less than one */
    vec odd = square * 7.070977866508138e-09 + 1.3215451633221434e-06;
    vec even = square * 1.0205905413765595e-07 + 1.5252672924850737e-05;
    odd = odd * square + 0.00015403530424776529;
    even = even * square + 0.0013333558200794592;
    odd = odd * square + 0.009618129107618665;
    even = even * square + 0.05550410866465167;
    odd = odd * square + 0.24022650695910075;
    even = even * square + 0.6931471805599462;
    vec p = odd * f + even;
#endif
    p = p * f + R(1);
#ifdef AVX512
    return INTRINSIC(maskz_scalef)(COMPARE(x, splat(floor), _CMP_GT_OQ), p, whole);
#else
    return from_bits(WHERE(x > floor) & (to_bits(p) + (to_bits(shifted) << MANTISSA)));
#endif
}

/* log2(x) for positive, normal x: the exponent, plus the series of artanh for the rest. */
INLINE vec vlog2(vec x) {
    vec_bits root_half = to_bits(splat(R(0.7071067811865476)));
    vec_bits moved = to_bits(x) + (to_bits(splat(1)) - root_half);
    vec exponent = from_bits((moved >> MANTISSA) | to_bits(splat(INTEGER_SHIFT)));
    vec rest = from_bits((moved & (((real_bits)1 << MANTISSA) - 1)) + root_half);
    vec s = (rest - R(1)) / (rest + R(1)), square = s * s;
    int power = REAL_BYTES == 4 ? 9 : 19;
    vec series = splat(R(2.8853900817779268 / power));
    for (power -= 2; power > 0; power -= 2) series = series * square + R(2.8853900817779268 / power);
    return series * s + (exponent - (INTEGER_SHIFT + BIAS));
}

/* 32-bit integer lanes, which hold a pair of 16-bit values or a sum of their products. One such
 * vector has a lane for each lane of PARTS real ones. */
#define PARTS (REAL_BYTES / 4)
#if LANES == 1
typedef int32_t ivec; /* never used; it only has to compile */
#else
typedef int32_t ivec __attribute__((vector_size(VEC_BYTES), aligned(REAL_BYTES)));
#endif
#if LANES > 1 && defined(__aarch64__)
#include <arm_neon.h>
#endif

INLINE ivec isplat(int32_t x) { ivec zero = {0}; return zero + x; }

/* In each lane, the first values' product plus the second values'. */
INLINE ivec pair_products(ivec a, ivec b) {
#ifdef AVX512
    return (ivec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(INTRINSIC) && VEC_BYTES == 32
    return (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(INTRINSIC)
    return (ivec)_mm_madd_epi16((__m128i)a, (__m128i)b);
#elif VEC_BYTES == 16 && defined(__aarch64__)
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (ivec)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
    return (a >> 16) * (b >> 16) + ((a & 0x7fff) - (a & 0x8000)) * ((b & 0x7fff) - (b & 0x8000));
#endif
}

#ifdef AVX512
INLINE ivec imax(ivec a, ivec b) { return (ivec)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE ivec imin(ivec a, ivec b) { return (ivec)_mm512_min_epi32((__m512i)a, (__m512i)b); }
#elif defined(INTRINSIC) && VEC_BYTES == 32
INLINE ivec imax(ivec a, ivec b) { return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE ivec imin(ivec a, ivec b) { return (ivec)_mm256_min_epi32((__m256i)a, (__m256i)b); }
#else
INLINE ivec imax(ivec a, ivec b) { return b ^ ((a ^ b) & (a > b)); }
INLINE ivec imin(ivec a, ivec b) { return a ^ ((a ^ b) & (a > b)); }
#endif

/* The lanes of x, rounded to 16 bits, as first (0) or second (1) values of one part. */
INLINE ivec as_shorts(vec x, int part, int place) {
    return (ivec)((to_bits(x + R(1.5) * INTEGER_SHIFT) & 0xffff) << (32 * part + 16 * place));
}

INLINE vec part_as_reals(ivec a, int part) {
#if defined(FASTGMM_SINGLE) && LANES > 1
    return __builtin_convertvector(a, vec);
#else
    vec_bits raised = (((vec_bits)a >> 32 * part) & 0xffffffff) ^ 0x80000000;
    return from_bits(raised | to_bits(splat(INTEGER_SHIFT))) - (INTEGER_SHIFT + R(0x80000000));
#endif
}
