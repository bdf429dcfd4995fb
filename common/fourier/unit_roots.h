// Roots of unity in extended precision, from which both backends round their tables.
#pragma once

#include <vector>

#include "common/math/integers.h"

namespace jaxops {

struct ExtendedComplex {
  long double re, im;

  ExtendedComplex operator+(ExtendedComplex other) const { return {re + other.re, im + other.im}; }
  ExtendedComplex operator*(ExtendedComplex other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
  ExtendedComplex conj() const { return {re, -im}; }
};

// Each root is the product of a coarse and a fine one, since a sine and a cosine for every entry of
// a long table would take seconds.
class UnitRoots {
 public:
  explicit UnitRoots(int64_t order);

  // Returns exp(-2 pi i k / order), for k from 0 on. Roots on the axes are exact, and those of k
  // and -k are exact conjugates.
  ExtendedComplex operator()(int64_t k) const;

 private:
  int64_t order_;
  int fine_bits_;
  std::vector<ExtendedComplex> coarse_, fine_;
};

}  // namespace jaxops
