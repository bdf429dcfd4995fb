#pragma once

#include "common/math/integers.h"

#ifdef __CUDACC__
#define JAXOPS_ARITHMETIC __device__ __forceinline__
#define JAXOPS_INLINED
#else
#define JAXOPS_ARITHMETIC [[gnu::always_inline]] inline
// JAXOPS_INLINED marks lambdas, which GCC stops inlining once a function has grown large.
#define JAXOPS_INLINED __attribute__((always_inline))
#endif

namespace jaxops {

// A complex number whose parts have type T, a real number or, on the CPU, a SIMD vector of them. In
// both cases it can be multiplied by a scalar factor.
template <class T>
struct alignas(sizeof(T) <= 8 ? 2 * sizeof(T) : sizeof(T)) Complex {
  T re, im;

#ifndef __CUDACC__
  // The assignment is written out, because GCC would otherwise copy a struct of vectors through
  // memory, 16 bytes at a time.
  Complex() = default;
  Complex(const Complex&) = default;
  JAXOPS_ARITHMETIC Complex& operator=(const Complex& other) {
    re = other.re;
    im = other.im;
    return *this;
  }
#endif

  JAXOPS_ARITHMETIC Complex operator+(const Complex& other) const {
    return {re + other.re, im + other.im};
  }
  JAXOPS_ARITHMETIC Complex operator-(const Complex& other) const {
    return {re - other.re, im - other.im};
  }
  template <class Real>
  JAXOPS_ARITHMETIC Complex operator*(Real factor) const {
    return {re * factor, im * factor};
  }
  template <class Real>
  JAXOPS_ARITHMETIC Complex operator*(const Complex<Real>& other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
  JAXOPS_ARITHMETIC Complex conj() const { return {re, -im}; }
  JAXOPS_ARITHMETIC Complex times_i() const { return {-im, re}; }
};

}  // namespace jaxops
