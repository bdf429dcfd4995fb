// How each kind of array holds a vector of real numbers. A format has the type that is `Stored`,
// and converts a vector of those with `widen` and `narrow`. A program rounds a value before it
// stores it, so `narrow` need not.
#pragma once

#include "cpu/kernels/fusion/real_functions.h"

namespace jaxops::JAXOPS_ISA {

template <class S, class T>
using LanesOf = Vector<S, kLanes<T> * sizeof(S)>;

template <class S, class T>
struct NumberFormat {
  using Stored = S;
  // Small integers convert by way of 32 bits, for which there are instructions.
  using Between = LanesOf<std::conditional_t<(sizeof(S) < 4), int32_t, S>, T>;

  static Vector<T> widen(LanesOf<S, T> x) {
    return __builtin_convertvector(__builtin_convertvector(x, Between), Vector<T>);
  }

  static LanesOf<S, T> narrow(Vector<T> x) {
    if constexpr (std::is_integral_v<S>) {
      // T may be unable to hold the largest integer, and then has the next power of two for it.
      constexpr S kLeast = std::numeric_limits<S>::min(), kMost = std::numeric_limits<S>::max();
      const auto is_most = x >= static_cast<T>(kMost);
      const Vector<T> others = (x >= static_cast<T>(kLeast)) & ~is_most ? x : Vector<T>{};
      const Between most = __builtin_convertvector(is_most, Between) & kMost;
      return __builtin_convertvector(__builtin_convertvector(others, Between) | most, LanesOf<S, T>);
    } else {
      return __builtin_convertvector(x, LanesOf<S, T>);
    }
  }
};

// The upper half of a float.
template <class T>
struct Bfloat16Format {
  using Stored = uint16_t;
  using Bits = LanesOf<uint32_t, T>;

  static Vector<T> widen(LanesOf<Stored, T> x) {
    return __builtin_convertvector((LanesOf<float, T>)(__builtin_convertvector(x, Bits) << 16),
                                   Vector<T>);
  }

  static LanesOf<Stored, T> narrow(Vector<T> x) {
    return __builtin_convertvector((Bits) __builtin_convertvector(x, LanesOf<float, T>) >> 16,
                                   LanesOf<Stored, T>);
  }
};

// Its subnormal numbers are converted as integers, since the processor flushes those of a float.
template <class T>
struct Float16Format {
  using Stored = uint16_t;
  using Bits = LanesOf<int32_t, T>;
  using Float = LanesOf<float, T>;
  static constexpr int kShift = 13, kRebias = (127 - 15) << 23;

  static Vector<T> widen(LanesOf<Stored, T> x) {
    const Bits bits = __builtin_convertvector(x, Bits), size = bits & 0x7fff;
    const Bits normal = (size << kShift) + (size >= 0x7c00 ? 2 * kRebias + Bits{} : kRebias + Bits{});
    const Float value =
        size < 0x400 ? __builtin_convertvector(size, Float) * 0x1p-24f : (Float)normal;
    return __builtin_convertvector(bits > 0x7fff ? -value : value, Vector<T>);
  }

  static LanesOf<Stored, T> narrow(Vector<T> x) {
    const Bits bits = (Bits) __builtin_convertvector(x, Float), size = bits & 0x7fffffff;
    const Bits is_small = size < kRebias + (1 << 23);
    const Bits small = __builtin_convertvector((Float)(size & is_small) * 0x1p24f, Bits);
    const Bits finite = is_small ? small : (size - kRebias) >> kShift;
    const Bits special = 0x7c00 | ((size > 0x7f800000) & 0x200);
    return __builtin_convertvector((size >= 0x7f800000 ? special : finite) | (bits >> 16 & 0x8000),
                                   LanesOf<Stored, T>);
  }
};

// Returns body(format).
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

template <class T>
int64_t size_of(Scalar scalar) {
  return with_format<T>(scalar, [](auto format) { return sizeof(typename decltype(format)::Stored); });
}

}  // namespace jaxops::JAXOPS_ISA
