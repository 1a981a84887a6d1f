"""What translated C needs beyond C99, with a plain C99 form of each for any other compiler."""

EXTENSIONS = """\
#if defined(__GNUC__) && !defined(VDP_PLAIN_C99)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define LIKELY(test) __builtin_expect(test, 1)
#define ADD_OVERFLOWS __builtin_add_overflow
#define SUB_OVERFLOWS __builtin_sub_overflow
#define MUL_OVERFLOWS __builtin_mul_overflow
#if !defined(VECTOR_LANES) && defined(__AVX__)
#define VECTOR_LANES 4
#elif !defined(VECTOR_LANES) && (defined(__SSE2__) || defined(__aarch64__))
#define VECTOR_LANES 2
#endif
#else
#define ALWAYS_INLINE inline
#define NEVER_INLINE
#define LIKELY(test) (test)
#define ADD_OVERFLOWS(a, b, sum) \\
    ((b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) || (*(sum) = a + b, 0))
#define SUB_OVERFLOWS(a, b, difference) \\
    ((b > 0 ? a < INT64_MIN + b : a > INT64_MAX + b) || (*(difference) = a - b, 0))
#define MUL_OVERFLOWS(a, b, product) \\
    ((a > 0 ? (b > 0 ? a > INT64_MAX / (b ? b : 1) : b < INT64_MIN / (a ? a : 1)) \\
            : (b > 0 ? a < INT64_MIN / (b ? b : 1) : a && b < INT64_MAX / (a ? a : 1))) \\
     || (*(product) = a * b, 0))
#endif

#if defined(__GNUC__) && !defined(VDP_PLAIN_C99) && \\
    (defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA))
#define MULTIPLY_ADD __builtin_fmaf
#elif defined(VDP_NO_EMULATED_FMA)
#define MULTIPLY_ADD(a, b, c) (a * b + c)
#else
#define MULTIPLY_ADD(a, b, c) ((float)((double)a * (double)b + (double)c))
#endif

#ifdef VECTOR_LANES
typedef double lanes __attribute__((vector_size(8 * VECTOR_LANES), aligned(8), may_alias));
#define LANE(vector, i) vector[i]
#else
#define VECTOR_LANES 1
typedef double lanes;
#define LANE(vector, i) vector
#endif
"""
"""Begins every unit.

The type `lanes` holds as many doubles as a vector register does, or one. `MULTIPLY_ADD` of floats
rounds once. Without an instruction for that it goes through doubles, which hold a product exactly.
"""

PORTABLE = """\
#if defined(__GNUC__)
/* Generated code has variables and cases that this problem does not use. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wtype-limits"
#endif
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wunused-but-set-variable"
#pragma clang diagnostic ignored "-Wparentheses-equality"
#pragma clang diagnostic ignored "-Wtautological-compare"
#pragma clang diagnostic ignored "-Wliteral-conversion"
#pragma clang diagnostic ignored "-Wconstant-logical-operand"
#pragma STDC FP_CONTRACT OFF
#pragma clang attribute push(__attribute__((no_builtin("memcpy", "memmove", "memset"))), \\
                             apply_to = function)
#elif defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wint-in-bool-context"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
/* Loops stay loops. As memcpy and memset they would need a C library, and GCC 12.2 for AVX-512
 * miscompiles a memcpy of constants that end in zeros. */
#pragma GCC optimize("no-tree-loop-distribute-patterns")
/* The compiler fuses no product with a sum, so that every target rounds alike. */
#pragma GCC optimize("fp-contract=off")
#endif
"""
"""Precedes the functions of a unit that others will compile, with flags of their own."""
END_PORTABLE = """\
#if defined(__clang__)
#pragma clang attribute pop
#endif
"""
