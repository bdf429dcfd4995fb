#include "common/fourier/unit_roots.h"

#include <cmath>

namespace jaxops {

UnitRoots::UnitRoots(int64_t order) : order_(order), fine_bits_(ceil_log2(order) / 2) {
  const auto root = [order](int64_t k) -> ExtendedComplex {
    const long double angle = -2 * std::acos(-1.0L) * k / order;
    return {std::cos(angle), std::sin(angle)};
  };
  const int64_t step = int64_t{1} << fine_bits_;
  for (int64_t k = 0; k < step; ++k) fine_.push_back(root(k));
  for (int64_t k = 0; 2 * k < order; k += step) coarse_.push_back(root(k));
}

ExtendedComplex UnitRoots::operator()(int64_t k) const {
  if (k >= order_) k %= order_;
  if (2 * k > order_) return (*this)(order_ - k).conj();
  if (2 * k == order_) return {-1, 0};
  if (4 * k == order_) return {0, -1};
  return coarse_[k >> fine_bits_] * fine_[k & (fine_.size() - 1)];
}

}  // namespace jaxops
