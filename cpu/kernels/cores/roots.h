#pragma once

#include "common/math/complex.h"
#include "ducc0/math/unity_roots.h"

namespace jaxops::JAXOPS_ISA {

// roots(k) is exp(-2 pi i k / order), or its conjugate for an inverse transform.
template <class T>
class Roots {
 public:
  explicit Roots(int64_t order, bool inverse = false) : roots_(order), inverse_(inverse) {}

  // `k` is below the order.
  Complex<T> operator()(int64_t k) const {
    const auto [re, im] = roots_[k];
    return {re, inverse_ ? im : -im};
  }

 private:
  struct Pair {
    T re, im;
    Pair(T real, T imaginary) : re(real), im(imaginary) {}
  };

  ::DUCC0_NAMESPACE::UnityRoots<T, Pair> roots_;
  bool inverse_;
};

}  // namespace jaxops::JAXOPS_ISA
