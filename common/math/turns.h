// Sines and cosines, at compile time, of angles that are given as fractions of a full turn.
#pragma once

#include "common/math/complex.h"
#include "common/math/integers.h"

namespace jaxops {
namespace turns_detail {

// Returns sin (first = 1) or cos (first = 0) of `angle` by its Taylor series, for |angle| <= pi /
// 4.
JAXOPS_HOST_DEVICE constexpr double series(double angle, int first) {
  double sum = 1;
  for (int power = 20 + first; power > 1; power -= 2) {
    sum = 1 - sum * angle * angle / (power * (power - 1));
  }
  return first ? sum * angle : sum;
}

}  // namespace turns_detail

// Returns cos(2 pi k / n). The angle is reduced to the first octant in integers, so that no
// accuracy is lost.
JAXOPS_HOST_DEVICE constexpr double cos_turns(int k, int n) {
  using turns_detail::series;
  constexpr double kPi = 3.14159265358979323846;
  k = (k % n + n) % n;
  if (2 * k > n) return cos_turns(n - k, n);
  if (4 * k > n) return -cos_turns(n - 2 * k, 2 * n);
  return 8 * k > n ? series(kPi * (n - 4 * k) / (2 * n), 1) : series(2 * kPi * k / n, 0);
}

JAXOPS_HOST_DEVICE constexpr double sin_turns(int k, int n) { return cos_turns(4 * k - n, 4 * n); }

// Returns exp(-2 pi i k / n).
template <class Real>
JAXOPS_HOST_DEVICE constexpr Complex<Real> unit_root(int k, int n) {
  return {static_cast<Real>(cos_turns(k, n)), static_cast<Real>(-sin_turns(k, n))};
}

}  // namespace jaxops
