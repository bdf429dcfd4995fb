// Maps each kind of sweep to its algorithm, and to the bandwidths for which that algorithm has a
// specialised instantiation.
#pragma once

#include "common/banded/cholesky.h"
#include "common/banded/elimination.h"
#include "common/banded/inverse.h"
#include "common/banded/reflection.h"

namespace jaxops::banded {

template <class Algorithm, class... Fixed, class Use>
void with_widths(const Widths& widths, Use&& use) {
  const auto took = [&](auto fixed) {
    if (widths.lower != fixed.lower || widths.width != fixed.width ||
        widths.columns != fixed.columns)
      return false;
    return use(Algorithm{}, fixed), true;
  };
  if (!(took(Fixed{}) || ...)) use(Algorithm{}, widths);
}

// Calls use(algorithm, widths) for the sweep. For tridiagonal and pentadiagonal matrices, `widths`
// is a FixedWidths, whose values are known at compile time.
template <class Use>
void with_algorithm(const Sweep& sweep, Use&& use) {
  using One = FixedWidths<0, 1, 0>;
  using Two = FixedWidths<0, 2, 0>;
  const Widths& widths = sweep.widths;
  switch (sweep.kind) {
    case SweepKind::kEliminate:
      return with_widths<Eliminate<true>, FixedWidths<1, 2, 1>, FixedWidths<2, 4, 1>>(widths, use);
    case SweepKind::kFactorLu:
      return with_widths<Eliminate<false>, FixedWidths<1, 2, 0>, FixedWidths<2, 4, 0>>(widths, use);
    case SweepKind::kApplyLower:
      return with_widths<ApplyLower, FixedWidths<1, 0, 0>, FixedWidths<2, 0, 0>>(widths, use);
    case SweepKind::kApplyLowerTransposed:
      return with_widths<ApplyLowerTransposed, FixedWidths<1, 0, 0>, FixedWidths<2, 0, 0>>(widths,
                                                                                           use);
    case SweepKind::kInvertBand:
      return with_widths<InvertBand, FixedWidths<1, 2, 0>, FixedWidths<2, 4, 0>>(widths, use);
    case SweepKind::kSubstitute:
      return with_widths<Substitute, FixedWidths<0, 1, 1>, FixedWidths<0, 2, 1>,
                         FixedWidths<0, 4, 1>, Two, FixedWidths<0, 4, 0>>(widths, use);
    case SweepKind::kCholesky:
      return with_widths<Cholesky, One, Two>(widths, use);
    case SweepKind::kCholeskyTangent:
      return with_widths<CholeskyTangent, One, Two>(widths, use);
    case SweepKind::kCholeskyCotangent:
      return with_widths<CholeskyCotangent, One, Two>(widths, use);
    case SweepKind::kReflect:
      return with_widths<Reflect, FixedWidths<0, 2, 1>>(widths, use);
  }
}

template <class W>
constexpr bool kIsFixed = !std::is_same_v<W, Widths>;

template <class Algorithm, class W>
constexpr int kFixedStateSize = Algorithm::state_size({W::lower, W::width, W::columns});

// Returns element `index` of the algorithm's initial state.
template <class Algorithm, class E>
JAXOPS_ARITHMETIC E first_state(const Widths& widths, int index) {
  const int pitch = Algorithm::pitch(widths), copies = widths.width + 1;
  const bool is_one = index % (pitch + 1) == 0 && index / (pitch + 1) < Algorithm::ones(widths);
  const bool is_copy = std::is_same_v<Algorithm, Reflect> && index % (pitch + 1) == copies &&
                       index / (pitch + 1) < widths.width;
  return from_real<E>(number<RealOf<E>>(is_one - is_copy));
}

}  // namespace jaxops::banded
