// Functions of vectors of real numbers, with IEEE's results for zeros, infinities and NaNs.
#pragma once

#include <cmath>
#include <limits>

#include "cpu/kernels/fusion/micro_op.h"
#include "cpu/runtime/vector_library.h"

namespace jaxops::JAXOPS_ISA {

// The integer vector that a comparison of two V's gives.
template <class V>
using Mask = decltype(V{} == V{});
template <class V>
using RealOf = std::decay_t<decltype(V{}[0])>;

template <class M>
JAXOPS_INLINE bool any_lane(M mask) {
#if defined(__AVX512BW__)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8((__m256i)mask) != 0;
#else
  const auto halves = (Vector<int64_t>)mask;
  return (halves[0] | halves[1]) != 0;
#endif
}

template <class V>
JAXOPS_INLINE Mask<V> sign_bits(V x) {
  return (Mask<V>)x & (Mask<V>)-V{};
}

template <class V>
JAXOPS_INLINE V magnitude(V x) {
  return (V)((Mask<V>)x ^ sign_bits(x));
}

template <class V>
JAXOPS_INLINE V copy_sign(V x, V sign) {
  return (V)((Mask<V>)magnitude(x) | sign_bits(sign));
}

template <class V>
JAXOPS_INLINE V maximum(V a, V b) {
  const V greater = ((a > b) | (a != a)) ? a : b;
  return a == b ? (V)((Mask<V>)a & (Mask<V>)b) : greater;
}

template <class V>
JAXOPS_INLINE V square_root(V x) {
  [[maybe_unused]] constexpr bool kIsFloat = sizeof(x[0]) == 4;
#if defined(__AVX512BW__)
  return kIsFloat ? (V)_mm512_sqrt_ps((__m512)x) : (V)_mm512_sqrt_pd((__m512d)x);
#elif defined(__AVX2__)
  return kIsFloat ? (V)_mm256_sqrt_ps((__m256)x) : (V)_mm256_sqrt_pd((__m256d)x);
#elif defined(__SSE2__)
  return kIsFloat ? (V)_mm_sqrt_ps((__m128)x) : (V)_mm_sqrt_pd((__m128d)x);
#else
  for (int lane = 0; lane < kLanes<RealOf<V>>; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
#endif
}

// Rounds x to the nearest multiple of the last binary place of `unit`, which is a power of two
// above |x|.
template <class V>
JAXOPS_INLINE V round_beside(V x, V unit) {
  return copy_sign((magnitude(x) + unit) - unit, x);
}

template <class V>
JAXOPS_INLINE V round_to_integer(V x) {
  const V unit = splat(1 / std::numeric_limits<RealOf<V>>::epsilon());
  return magnitude(x) < unit ? round_beside(x, unit) : x;
}

template <class V>
using Floats = Vector<float, sizeof(V) / sizeof(RealOf<V>) * sizeof(float)>;

template <class V>
JAXOPS_INLINE V round_to_float32(V x) {
  return __builtin_convertvector(__builtin_convertvector(x, Floats<V>), V);
}

template <class V>
JAXOPS_INLINE V round_to_bfloat16(V x) {
  using Bits = Vector<uint32_t, sizeof(Floats<V>)>;
  const Bits bits = (Bits) __builtin_convertvector(x, Floats<V>);
  const Bits rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
  return x == x ? __builtin_convertvector((Floats<V>)rounded, V) : x;
}

template <class V>
JAXOPS_INLINE V round_to_float16(V x) {
  using T = RealOf<V>;
  const V infinity = splat(std::numeric_limits<T>::infinity()), least_normal = splat<T>(0x1p-14);
  const V power = (V)((Mask<V>)x & (Mask<V>)infinity);
  constexpr T kToUnit = T(0x1p-10) / std::numeric_limits<T>::epsilon();
  const V rounded = round_beside(x, (power > least_normal ? power : least_normal) * kToUnit);
  return magnitude(x) >= 65520 ? copy_sign(infinity, x) : rounded;
}

// Applies the vector library's form of the instruction `Function`. If the library has none, it
// applies `scalar` to each lane.
template <Opcode Function, class Scalar, class V, class... Others>
JAXOPS_INLINE V from_library(Scalar scalar, V x, Others... others) {
  using T = RealOf<V>;
  static const auto function = reinterpret_cast<V (*)(V, Others...)>(
      vector_function(signature_of(Function).name, 1 + sizeof...(others), sizeof(T), sizeof(V)));
  if (function != nullptr) return function(x, others...);
#pragma GCC unroll 1
  for (int lane = 0; lane < kLanes<T>; ++lane) x[lane] = scalar(x[lane], others[lane]...);
  return x;
}

// Expands to a generic lambda that applies C's function `name`, which has the instruction `opcode`,
// to vectors.
#define JAXOPS_LIBRARY_FUNCTION(opcode, name)                                                \
  [](auto... xs) {                                                                           \
    return from_library<Opcode::opcode>([](auto... ys) { return std::name(ys...); }, xs...); \
  }

// Returns exp(x). Lanes that would underflow are set to zero directly, because the library handles
// them slowly, one at a time, and XLA flushes them to zero anyway.
template <class V>
JAXOPS_INLINE V exponential(V x) {
  using T = RealOf<V>;
  const auto underflows = x < T(sizeof(T) == 4 ? -87.34 : -708.4);
  const V result = JAXOPS_LIBRARY_FUNCTION(kExp, exp)(underflows ? V{} : x);
  return underflows ? V{} : result;
}

}  // namespace jaxops::JAXOPS_ISA
