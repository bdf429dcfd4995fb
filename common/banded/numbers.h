// The arithmetic that the sweep algorithms use. A number is real or complex, and on the CPU it may
// be a SIMD vector that holds one line in each lane.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "common/banded/sweep.h"
#include "common/math/complex.h"

// JAXOPS_UNROLLED forces unrolling. Otherwise nvcc may leave a loop over a register array rolled,
// and move the array to memory.
#if defined(__CUDA_ARCH__)
#define JAXOPS_UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define JAXOPS_UNROLLED
#else
#define JAXOPS_UNROLLED _Pragma("GCC unroll 8")
#endif

namespace jaxops::banded {

template <class R>
JAXOPS_ARITHMETIC R real(const R& x) {
  return x;
}
template <class R>
JAXOPS_ARITHMETIC R real(const Complex<R>& z) {
  return z.re;
}

template <class E>
using RealOf = decltype(real(E{}));
template <class E>
constexpr bool kIsComplex = sizeof(E) > sizeof(RealOf<E>);

template <class R>
JAXOPS_ARITHMETIC R number(int value) {
  return R{} + static_cast<float>(value);
}

template <class E>
JAXOPS_ARITHMETIC E from_real(const RealOf<E>& x) {
  if constexpr (kIsComplex<E>)
    return {x, RealOf<E>{}};
  else
    return x;
}

template <class E>
JAXOPS_ARITHMETIC E conj(const E& x) {
  if constexpr (kIsComplex<E>)
    return x.conj();
  else
    return x;
}

template <class Mask, class E>
JAXOPS_ARITHMETIC E select(const Mask& mask, const E& yes, const E& no) {
  if constexpr (kIsComplex<E>)
    return {mask ? yes.re : no.re, mask ? yes.im : no.im};
  else
    return mask ? yes : no;
}

// Returns |x|, or |re| + |im| for a complex number, which is also how LAPACK compares pivots.
template <class E>
JAXOPS_ARITHMETIC RealOf<E> magnitude(const E& x) {
  if constexpr (kIsComplex<E>) {
    return magnitude(x.re) + magnitude(x.im);
  } else if constexpr (std::is_floating_point_v<E>) {
    return std::abs(x);
  } else {
    return x < 0 ? -x : x;
  }
}

template <class R>
JAXOPS_ARITHMETIC R square_root(R x) {
  if constexpr (std::is_floating_point_v<R>) {
    return std::sqrt(x);
  } else {
    for (size_t lane = 0; lane < sizeof(R) / sizeof(x[0]); ++lane) x[lane] = std::sqrt(x[lane]);
    return x;
  }
}

template <class E>
JAXOPS_ARITHMETIC E reciprocal(const E& x) {
  if constexpr (kIsComplex<E>) {
    // x is scaled first, so that its squared modulus neither overflows nor underflows.
    const RealOf<E> scale = 1 / magnitude(x);
    const E unit = x * scale;
    return unit.conj() * (scale / (unit.re * unit.re + unit.im * unit.im));
  } else {
    return 1 / x;
  }
}

// Returns lane 0 of a SIMD vector, or a scalar itself.
template <class R>
JAXOPS_ARITHMETIC auto first_lane(const R& x) {
  if constexpr (std::is_floating_point_v<R>)
    return x;
  else
    return x[0];
}
template <class E>
using Limits = std::numeric_limits<decltype(first_lane(RealOf<E>{}))>;

// kSmall is LAPACK's SMLNUM: the magnitude below which a number's rounding error is subnormal.
template <class E>
constexpr auto kSmall = Limits<E>::min() / Limits<E>::epsilon();

// Returns a power of two that moves a very large or very small divisor towards 1, and returns 1 for
// any other divisor. The reciprocal of such an extreme divisor would be subnormal or infinite.
template <class E>
JAXOPS_ARITHMETIC RealOf<E> scale_for(const E& divisor) {
  constexpr auto kDown = Limits<E>::epsilon(), kUp = 1 / (kDown * kDown);
  const RealOf<E> size = magnitude(divisor), one = number<RealOf<E>>(1);
  return size > 1 / kSmall<E> ? one * kDown : size < kSmall<E> ? one * kUp : one;
}

// The reciprocal of a divisor of any magnitude, kept as two factors so that neither overflows.
template <class E>
class ScaledReciprocal {
 public:
  JAXOPS_ARITHMETIC explicit ScaledReciprocal(const E& divisor)
      : scale_(scale_for(divisor)), of_scaled_(reciprocal(divisor * scale_)) {}

  JAXOPS_ARITHMETIC E times(const E& x) const { return x * scale_ * of_scaled_; }

 private:
  RealOf<E> scale_;
  E of_scaled_;
};

// The reciprocal of a divisor that is known to be far from overflow and underflow.
template <class E>
struct PlainReciprocal {
  E value;

  JAXOPS_ARITHMETIC explicit PlainReciprocal(const E& divisor) : value(reciprocal(divisor)) {}
  JAXOPS_ARITHMETIC E times(const E& x) const { return x * value; }
};

template <class Team, class E>
using Reciprocal = std::conditional_t<Team::kGuardsRange, ScaledReciprocal<E>, PlainReciprocal<E>>;

// Returns x / divisor. The result is exactly 1 if the two are equal, so that a repeated row leaves
// a pivot of exactly zero.
template <class E, class Inverse>
JAXOPS_ARITHMETIC E quotient(const E& x, const E& divisor, const Inverse& its_reciprocal) {
  if constexpr (kIsComplex<E>) {
    const E one = from_real<E>(number<RealOf<E>>(1));
    return select(magnitude(x - divisor) == 0, one, its_reciprocal.times(x));
  } else {
    return x / divisor;
  }
}

// Points at the elements that a group of streams has at one step.
template <class E, class Index>
struct Cursor {
  E* data;
  Index pitch;

  JAXOPS_ARITHMETIC E& operator[](int stream) const { return data[stream * pitch]; }
};

// Widths that are known at compile time, so that the state can stay in registers.
template <int Lower, int Width, int Columns>
struct FixedWidths {
  static constexpr int lower = Lower, width = Width, columns = Columns;
};

// A team is the set of threads that runs the steps of one line. `rows`, `columns` (nested in
// `rows`) and `each` divide a loop's iterations among the threads, whereas in `all` every thread
// runs every iteration.
//
// Alone is the team of a single thread. `Unrolls` is for short loops of a fixed length.
template <bool Unrolls, bool GuardsRange = true>
struct Alone {
  // Whether the state is in registers, which a data-dependent index would force into memory.
  static constexpr bool kHoldsRegisters = Unrolls;
  // Whether the team's steps guard against overflow and underflow; see BandedPlan::guards_range.
  static constexpr bool kGuardsRange = GuardsRange;

  template <class Body>
  JAXOPS_ARITHMETIC static void all(int count, Body&& body) {
    if constexpr (Unrolls) {
      JAXOPS_UNROLLED
      for (int i = 0; i < count; ++i) body(i);
    } else {
      for (int i = 0; i < count; ++i) body(i);
    }
  }
  template <class Body>
  JAXOPS_ARITHMETIC static void each(int count, Body&& body) {
    all(count, body);
  }
  template <class Body>
  JAXOPS_ARITHMETIC static void rows(int count, Body&& body) {
    all(count, body);
  }
  template <class Body>
  JAXOPS_ARITHMETIC static void columns(int count, Body&& body) {
    all(count, body);
  }
  JAXOPS_ARITHMETIC static void sync() {}
};

// Returns element(index), where index < count. In a SIMD vector, each lane has its own index.
template <class Team, class R, class Element>
JAXOPS_ARITHMETIC auto pick(const R& index, int count, Element&& element) {
  if constexpr (Team::kHoldsRegisters || !std::is_floating_point_v<R>) {
    auto chosen = element(0);
    Team::all(count - 1, [&](int i) JAXOPS_INLINED {
      chosen = select(index == number<R>(i + 1), element(i + 1), chosen);
    });
    return chosen;
  } else {
    return element(index > 0 && index < count ? static_cast<int>(index) : 0);
  }
}

}  // namespace jaxops::banded
