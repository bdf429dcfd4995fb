// The device function for each arithmetic instruction of common/fusion/instructions.h, and the
// conversions between a kernel's precision and the types in which arrays hold their values.
#pragma once

#include "common/math/complex.h"

namespace jaxops::instructions {

#define JAXOPS_FUNCTION(result) \
  template <class T>            \
  __device__ __forceinline__ result

struct Float16 {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};

template <class T, class Stored>
__device__ __forceinline__ T widen(Stored x) {
  return static_cast<T>(x);
}
JAXOPS_FUNCTION(T) widen(Bfloat16 x) { return __uint_as_float(uint32_t{x.bits} << 16); }
JAXOPS_FUNCTION(T) widen(Float16 x) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(x.bits));
  return value;
}

// Converts a value to an array's type. The program has already rounded it to that type. A GPU's
// conversions to integers of 32 and 64 bits saturate.
template <class T, class Stored>
__device__ __forceinline__ void narrow(T x, Stored& to) {
  to = static_cast<Stored>(x);
}
JAXOPS_FUNCTION(void) narrow(T x, Bfloat16& to) { to.bits = __float_as_uint(x) >> 16; }
JAXOPS_FUNCTION(void) narrow(T x, Float16& to) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(static_cast<float>(x)));
}

JAXOPS_FUNCTION(T) add(T a, T b) { return a + b; }
JAXOPS_FUNCTION(T) subtract(T a, T b) { return a - b; }
JAXOPS_FUNCTION(T) multiply(T a, T b) { return a * b; }
JAXOPS_FUNCTION(T) multiply_add(T a, T b, T c) { return a * b + c; }
JAXOPS_FUNCTION(T) divide(T a, T b) { return a / b; }
// Single precision divides as XLA does. The result is within two ulps over the whole range, and
// comes several times as fast as a correctly rounded one.
template <>
__device__ __forceinline__ float divide(float a, float b) {
  asm("div.full.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}
JAXOPS_FUNCTION(T) negate(T x) { return -x; }
JAXOPS_FUNCTION(T) abs(T x) { return ::fabs(x); }
JAXOPS_FUNCTION(T) copy_sign(T x, T sign) { return ::copysign(x, sign); }
JAXOPS_FUNCTION(T) maximum(T a, T b) { return a != a || b != b ? a + b : ::fmax(a, b); }
JAXOPS_FUNCTION(T) minimum(T a, T b) { return a != a || b != b ? a + b : ::fmin(a, b); }
JAXOPS_FUNCTION(T) less(T a, T b) { return a < b; }
JAXOPS_FUNCTION(T) less_equal(T a, T b) { return a <= b; }
JAXOPS_FUNCTION(T) equal(T a, T b) { return a == b; }
JAXOPS_FUNCTION(T) select(T which, T if_zero, T otherwise) {
  return which == 0 ? if_zero : otherwise;
}
JAXOPS_FUNCTION(T) round_to_integer(T x) { return ::rint(x); }
JAXOPS_FUNCTION(T) round_to_float32(T x) { return static_cast<float>(x); }

JAXOPS_FUNCTION(T) round_to_float16(T x) {
  Float16 half;
  narrow(x, half);
  return widen<T>(half);
}

JAXOPS_FUNCTION(T) round_to_bfloat16(T x) {
#if __CUDA_ARCH__ >= 800
  Bfloat16 half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(static_cast<float>(x)));
  return widen<T>(half);
#else
  const uint32_t bits = __float_as_uint(x);
  return x == x ? __uint_as_float((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000) : x;
#endif
}

using ::atan2, ::cbrt, ::cos, ::erf, ::erfc, ::exp, ::expm1, ::log, ::log1p, ::pow, ::sin, ::sqrt,
    ::tanh;

JAXOPS_FUNCTION(Complex<T>) multiply_complex(T a, T b, T c, T d) {
  return Complex<T>{a, b} * Complex<T>{c, d};
}

// Handles a complex division for which Smith's method gave two NaNs. If an operand is zero or
// infinite, C's rules for complex division decide the result.
template <class T>
__device__ __noinline__ Complex<T> divide_special(T a, T b, T c, T d, Complex<T> otherwise) {
  const T infinity = __uint_as_float(0x7f800000);
  const auto direction = [](T x) { return ::copysign(T(::isinf(x) ? 1 : 0), x); };
  const auto turned = [](T a, T b, T c, T d) { return Complex<T>{a, b} * Complex<T>{c, -d}; };
  if (c == 0 && d == 0) return Complex<T>{a, b} * ::copysign(infinity, c);
  if ((::isinf(a) || ::isinf(b)) && ::isfinite(c) && ::isfinite(d)) {
    return turned(direction(a), direction(b), c, d) * infinity;
  }
  if ((::isinf(c) || ::isinf(d)) && ::isfinite(a) && ::isfinite(b)) {
    return turned(a, b, direction(c), direction(d)) * T(0);
  }
  return otherwise;
}

// Divides complex numbers by Smith's method, which first divides through by the larger part of the
// divisor to avoid overflow.
JAXOPS_FUNCTION(Complex<T>) divide_complex(T a, T b, T c, T d) {
  const bool is_steep = ::fabs(c) < ::fabs(d);
  const T large = is_steep ? d : c, small = is_steep ? c : d;
  const T first = is_steep ? b : a, second = is_steep ? -a : b;
  const T slope = divide(small, large), divisor = large + small * slope,
          turn = is_steep ? -slope : slope;
  const Complex<T> result{divide(first + second * turn, divisor),
                          divide(second - first * turn, divisor)};
  return result.re == result.re || result.im == result.im ? result
                                                          : divide_special(a, b, c, d, result);
}

JAXOPS_FUNCTION(T) abs_complex(T re, T im) { return ::hypot(re, im); }

JAXOPS_FUNCTION(Complex<T>) exp_complex(T re, T im) {
  Complex<T> phase;
  if constexpr (sizeof(T) == 4) {
    ::sincosf(im, &phase.im, &phase.re);
  } else {
    ::sincos(im, &phase.im, &phase.re);
  }
  // exp(re) may overflow although the result's parts do not, so a large one is applied as two
  // factors of exp(re / 2).
  const bool is_large = re > 80;
  const T length = ::exp(is_large ? re / 2 : re);
  if (length == 0 && phase.re != phase.re) return {0, 0};
  const Complex<T> result = phase * length * (is_large ? length : 1);
  return {result.re, im == 0 ? im : result.im};
}

template <class To, class From>
__device__ __forceinline__ To bit_cast(From x) {
  To result;
  memcpy(&result, &x, sizeof(x));
  return result;
}

// A kernel's integers are as wide as its real numbers. A GPU's conversions to integers saturate.
__device__ __forceinline__ float to_real(int32_t x) { return x; }
__device__ __forceinline__ double to_real(int64_t x) { return x; }
__device__ __forceinline__ int32_t to_integer(float x) { return x; }
__device__ __forceinline__ int64_t to_integer(double x) { return x; }

// Sums and products are taken as unsigned numbers, whose overflow is defined.
JAXOPS_FUNCTION(T) add_integer(T a, T b) { return uint64_t(a) + uint64_t(b); }
JAXOPS_FUNCTION(T) subtract_integer(T a, T b) { return uint64_t(a) - uint64_t(b); }
JAXOPS_FUNCTION(T) multiply_integer(T a, T b) { return uint64_t(a) * uint64_t(b); }
JAXOPS_FUNCTION(T) divide_integer(T a, T b) {
  return b == 0 ? -1 : b == -1 ? subtract_integer(T(0), a) : a / b;
}
JAXOPS_FUNCTION(T) remainder_integer(T a, T b) { return b == 0 ? a : b == -1 ? 0 : a % b; }
template <class T, class Limit>
__device__ __forceinline__ Limit clamped(T x, Limit last) {
  return x < 0 ? 0 : x > last ? last : x;
}
JAXOPS_FUNCTION(T) and_integer(T a, T b) { return a & b; }
JAXOPS_FUNCTION(T) or_integer(T a, T b) { return a | b; }
JAXOPS_FUNCTION(T) xor_integer(T a, T b) { return a ^ b; }
JAXOPS_FUNCTION(auto) less_integer(T a, T b) { return decltype(to_real(a))(a < b); }
JAXOPS_FUNCTION(auto) equal_integer(T a, T b) { return decltype(to_real(a))(a == b); }
JAXOPS_FUNCTION(T) select_integer(decltype(to_real(T())) which, T if_zero, T otherwise) {
  return which == 0 ? if_zero : otherwise;
}

#undef JAXOPS_FUNCTION

}  // namespace jaxops::instructions
