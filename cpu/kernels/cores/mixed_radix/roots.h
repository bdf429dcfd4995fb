#pragma once

#include <vector>

#include "common/fourier/unit_roots.h"
#include "common/math/complex.h"

namespace jaxops::JAXOPS_ISA {

// A table of roots of unity: roots(k) is exp(-2 pi i k / order), or its conjugate for an inverse
// transform.
template <class T>
class Roots {
 public:
  explicit Roots(int64_t order, bool inverse = false) : roots_(order), inverse_(inverse) {}

  Complex<T> operator()(int64_t k) const {
    const auto [re, im] = roots_(k);
    return {T(re), T(inverse_ ? -im : im)};
  }

 private:
  UnitRoots roots_;
  bool inverse_;
};

// Returns rows and columns 1 to length / 2 of the DFT matrix of an odd length. The rest of the
// matrix follows from that quarter by symmetry.
template <class T>
std::vector<Complex<T>> half_matrix_of_roots(int64_t length) {
  const Roots<T> roots(length);
  std::vector<Complex<T>> matrix;
  for (int64_t row = 1; 2 * row < length; ++row) {
    for (int64_t column = 1; 2 * column < length; ++column)
      matrix.push_back(roots(row * column % length));
  }
  return matrix;
}

}  // namespace jaxops::JAXOPS_ISA
