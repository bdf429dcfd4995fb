// A real transform of length 2 m as a complex one of length m, whose points are the real line's
// even and odd ones. Both directions take the twiddle exp(-pi i k / m).
#pragma once

#include "common/math/complex.h"

namespace jaxops {

// Bins k and m - k.
template <class T>
struct BinPair {
  Complex<T> low, high;
};

// From the half spectrum to the input of the forward complex transform.
template <class T>
__device__ __forceinline__ BinPair<T> fold(BinPair<T> bins, Complex<T> twiddle) {
  const Complex<T> sum = bins.low + bins.high.conj();
  const Complex<T> turned = ((bins.low - bins.high.conj()) * twiddle).times_i();
  return {sum + turned, (sum - turned).conj()};
}

// From the output of the forward complex transform to twice the half spectrum.
template <class T>
__device__ __forceinline__ BinPair<T> unfold(BinPair<T> bins, Complex<T> twiddle) {
  return fold(bins, {-twiddle.re, -twiddle.im});
}

}  // namespace jaxops
