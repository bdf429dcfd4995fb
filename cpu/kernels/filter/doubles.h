// Vectors of doubles, from which a filter's first pass makes its numbers of twice the precision.
#pragma once

#include <cmath>

#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

// A vector with the fused multiply-add that DoubleDouble needs.
struct Doubles {
  Vector<double> lanes;

  JAXOPS_INLINE Doubles operator+(Doubles other) const { return {lanes + other.lanes}; }
  JAXOPS_INLINE Doubles operator-(Doubles other) const { return {lanes - other.lanes}; }
  JAXOPS_INLINE Doubles operator*(Doubles other) const { return {lanes * other.lanes}; }
  JAXOPS_INLINE Doubles operator-() const { return {-lanes}; }
};

JAXOPS_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) {
#if defined(__AVX512BW__)
  return {_mm512_fmadd_pd(a.lanes, b.lanes, c.lanes)};
#elif defined(__AVX2__) && defined(__FMA__)
  return {_mm256_fmadd_pd(a.lanes, b.lanes, c.lanes)};
#else
  for (int i = 0; i < kLanes<double>; ++i)
    a.lanes[i] = std::fma(a.lanes[i], b.lanes[i], c.lanes[i]);
  return a;
#endif
}

// A DoublesPair holds the lanes of a vector of floats in double precision, which takes two vectors.
struct DoublesPair {
  Vector<double> first, second;

  JAXOPS_INLINE DoublesPair operator+(const DoublesPair& other) const {
    return {first + other.first, second + other.second};
  }
  JAXOPS_INLINE DoublesPair operator-(const DoublesPair& other) const {
    return {first - other.first, second - other.second};
  }
  JAXOPS_INLINE DoublesPair operator*(const DoublesPair& other) const {
    return {first * other.first, second * other.second};
  }
};

}  // namespace jaxops::JAXOPS_ISA
