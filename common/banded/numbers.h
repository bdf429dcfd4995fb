// What the sweeps' algorithms compute with. A number is real or complex, and on the CPU it may be a
// vector that has a line in each lane.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "common/banded/sweep.h"
#include "common/math/complex.h"

// Without this, nvcc may leave a loop over registers rolled, and move them to memory.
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

// The sum of its parts' sizes, by which LAPACK too picks pivots.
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
    // Scaled first, so that its square stays in range.
    const RealOf<E> scale = 1 / magnitude(x);
    const E unit = x * scale;
    return unit.conj() * (scale / (unit.re * unit.re + unit.im * unit.im));
  } else {
    return 1 / x;
  }
}

// A real number that is no vector is its own first lane.
template <class R>
JAXOPS_ARITHMETIC auto first_lane(const R& x) {
  if constexpr (std::is_floating_point_v<R>)
    return x;
  else
    return x[0];
}
template <class E>
using Limits = std::numeric_limits<decltype(first_lane(RealOf<E>{}))>;

// Below this size, a number's rounding error is subnormal. It is LAPACK's SMLNUM.
template <class E>
constexpr auto kSmall = Limits<E>::min() / Limits<E>::epsilon();

// The reciprocal of a divisor near either end of the range would be infinite or subnormal. This is
// a power of two that moves such a divisor away from there, and 1 for any other.
template <class E>
JAXOPS_ARITHMETIC RealOf<E> scale_for(const E& divisor) {
  constexpr auto kDown = Limits<E>::epsilon(), kUp = 1 / (kDown * kDown);
  const RealOf<E> size = magnitude(divisor), one = number<RealOf<E>>(1);
  return size > 1 / kSmall<E> ? one * kDown : size < kSmall<E> ? one * kUp : one;
}

// A factor that divides by a number of any size.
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

// The same factor, for a divisor that is well within the range.
template <class E>
struct PlainReciprocal {
  E value;

  JAXOPS_ARITHMETIC explicit PlainReciprocal(const E& divisor) : value(reciprocal(divisor)) {}
  JAXOPS_ARITHMETIC E times(const E& x) const { return x * value; }
};

template <class Team, class E>
using Reciprocal = std::conditional_t<Team::kGuardsRange, ScaledReciprocal<E>, PlainReciprocal<E>>;

// Exact if they are equal, so that a repeated row leaves a pivot of zero.
template <class E, class Inverse>
JAXOPS_ARITHMETIC E quotient(const E& x, const E& divisor, const Inverse& its_reciprocal) {
  if constexpr (kIsComplex<E>) {
    const E one = from_real<E>(number<RealOf<E>>(1));
    return select(magnitude(x - divisor) == 0, one, its_reciprocal.times(x));
  } else {
    return x / divisor;
  }
}

// The elements of some streams at one step.
template <class E, class Index>
struct Cursor {
  E* data;
  Index pitch;

  JAXOPS_ARITHMETIC E& operator[](int stream) const { return data[stream * pitch]; }
};

// Widths that the compiler knows, so that a state can stay in registers.
template <int Lower, int Width, int Columns>
struct FixedWidths {
  static constexpr int lower = Lower, width = Width, columns = Columns;
};

// A team runs the steps of one line. It shares out loops over `rows` and the `columns` within
// them, or over `each` of some items, and all its threads run `all` of a loop.
// This team is a single thread, whose loops are short if it `Unrolls` them.
template <bool Unrolls, bool GuardsRange = true>
struct Alone {
  // Whether an index that depends on the data would move registers to memory.
  static constexpr bool kHoldsRegisters = Unrolls;
  // Whether it runs the sweeps of a plan that guards the range, as banded.h explains.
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

// element(index) for an index below `count`, which each lane may have of its own.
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
