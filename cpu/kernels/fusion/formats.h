// Converts between the element types of arrays and vectors of real numbers. A format names the
// `Stored` type, loads a vector of it with `widen`, and prepares one for storing with `narrow`. A
// program rounds a value before it stores it, so `narrow` need not round.
#pragma once

#include "cpu/kernels/fusion/real_functions.h"

namespace jaxops::JAXOPS_ISA {

template <class S, class T>
using LanesOf = Vector<S, kLanes<T> * sizeof(S)>;

// Converts each lane, as a cast does. With AVX2, GCC generates poor code between 32-bit and
// narrower integers, so those use intrinsics.
template <class To, class From>
JAXOPS_INLINE To converted(From x) {
#if defined(__AVX2__) && !defined(__AVX512BW__)
  using Source = RealOf<From>;
  using Target = RealOf<To>;
  constexpr bool kAreIntegers = std::is_integral_v<Source> && std::is_integral_v<Target>;
  if constexpr (kAreIntegers && sizeof(To) == 32 && sizeof(Target) == 4 && sizeof(Source) < 4) {
    __m128i packed{};
    std::memcpy(&packed, &x, sizeof(x));
    constexpr bool kIsSigned = std::is_signed_v<Source>;
    if (sizeof(Source) == 1)
      return (To)(kIsSigned ? _mm256_cvtepi8_epi32(packed) : _mm256_cvtepu8_epi32(packed));
    return (To)(kIsSigned ? _mm256_cvtepi16_epi32(packed) : _mm256_cvtepu16_epi32(packed));
  }
  if constexpr (kAreIntegers && sizeof(From) == 32 && sizeof(Source) == 4 && sizeof(Target) < 4) {
    const auto low = (__m256i)(x & ((1 << 8 * sizeof(Target)) - 1));
    __m128i packed =
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    if (sizeof(Target) == 1) packed = _mm_packus_epi16(packed, packed);
    return load<To>(&packed);
  }
#endif
  return __builtin_convertvector(x, To);
}

template <class S, class T>
struct NumberFormat {
  using Stored = S;
  // Small integers convert by way of 32 bits, for which there are instructions.
  using Between = LanesOf<std::conditional_t<(sizeof(S) < 4), int32_t, S>, T>;

  static Vector<T> widen(LanesOf<S, T> x) { return converted<Vector<T>>(converted<Between>(x)); }

  static LanesOf<S, T> narrow(Vector<T> x) {
    if constexpr (std::is_integral_v<S>) {
      // If T cannot represent the largest integer, that rounds up to the next power of two, which
      // is out of range. So the lanes at the upper limit are set separately.
      constexpr S kLeast = std::numeric_limits<S>::min(), kMost = std::numeric_limits<S>::max();
      const auto is_most = x >= static_cast<T>(kMost);
      const Vector<T> others = (x >= static_cast<T>(kLeast)) & ~is_most ? x : Vector<T>{};
      const Between most = converted<Between>(is_most) & kMost;
      return converted<LanesOf<S, T>>(converted<Between>(others) | most);
    } else {
      return converted<LanesOf<S, T>>(x);
    }
  }
};

// The format of an array of integers whose values stay integers.
template <class S, class T>
struct IntegerFormat {
  using Stored = S;
  using Integers = Vector<IntegerOf<T>>;

  static Vector<T> widen(LanesOf<S, T> x) { return (Vector<T>)converted<Integers>(x); }
  static LanesOf<S, T> narrow(Vector<T> x) { return converted<LanesOf<S, T>>((Integers)x); }
};

// The format of bfloat16, which is the upper half of a float.
template <class T>
struct Bfloat16Format {
  using Stored = uint16_t;
  using Bits = LanesOf<uint32_t, T>;
  using Float = LanesOf<float, T>;

  static Vector<T> widen(LanesOf<Stored, T> x) {
    return converted<Vector<T>>((Float)(converted<Bits>(x) << 16));
  }

  static LanesOf<Stored, T> narrow(Vector<T> x) {
    return converted<LanesOf<Stored, T>>((Bits)converted<Float>(x) >> 16);
  }
};

// The format of float16. Its subnormal numbers are converted as integers, because the processor
// flushes subnormal floats to zero.
template <class T>
struct Float16Format {
  using Stored = uint16_t;
  using Bits = LanesOf<int32_t, T>;
  using Float = LanesOf<float, T>;
  static constexpr int kShift = 13, kRebias = (127 - 15) << 23;

  static Vector<T> widen(LanesOf<Stored, T> x) {
    const Bits bits = converted<Bits>(x), size = bits & 0x7fff;
    const Bits normal = (size << kShift) + kRebias + ((size >= 0x7c00) & kRebias);
    const Float value = size < 0x400 ? converted<Float>(size) * 0x1p-24f : (Float)normal;
    return converted<Vector<T>>(bits > 0x7fff ? -value : value);
  }

  static LanesOf<Stored, T> narrow(Vector<T> x) {
    const Bits bits = (Bits)converted<Float>(x), size = bits & 0x7fffffff;
    const Bits is_small = size < kRebias + (1 << 23);
    const Bits small = converted<Bits>((Float)(size & is_small) * 0x1p24f);
    const Bits finite = is_small ? small : (size - kRebias) >> kShift;
    const Bits special = 0x7c00 | ((size > 0x7f800000) & 0x200);
    const Bits sign = bits >> 16 & 0x8000;
    return converted<LanesOf<Stored, T>>((size >= 0x7f800000 ? special : finite) | sign);
  }
};

// Returns body(format), with the format of `scalar`.
template <class T, class Body>
auto with_format(Scalar scalar, Body body) {
  switch (scalar) {
    case Scalar::kBool:
    case Scalar::kUint8:
      return body(NumberFormat<uint8_t, T>{});
    case Scalar::kInt8:
      return body(NumberFormat<int8_t, T>{});
    case Scalar::kInt16:
      return body(NumberFormat<int16_t, T>{});
    case Scalar::kUint16:
      return body(NumberFormat<uint16_t, T>{});
    case Scalar::kInt32:
      return body(NumberFormat<int32_t, T>{});
    case Scalar::kUint32:
      return body(NumberFormat<uint32_t, T>{});
    case Scalar::kInt64:
      return body(NumberFormat<int64_t, T>{});
    case Scalar::kFloat16:
      return body(Float16Format<T>{});
    case Scalar::kBfloat16:
      return body(Bfloat16Format<T>{});
    case Scalar::kFloat32:
      return body(NumberFormat<float, T>{});
    default:
      return body(NumberFormat<double, T>{});
  }
}

}  // namespace jaxops::JAXOPS_ISA
