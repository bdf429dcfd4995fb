#pragma once

#include <type_traits>

namespace jaxops {

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;

  __device__ Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
  __device__ Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
  __device__ Complex operator*(T factor) const { return {re * factor, im * factor}; }
  __device__ Complex operator*(Complex other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
  __device__ Complex conj() const { return {re, -im}; }
  __device__ Complex times_i() const { return {-im, re}; }
};

template <class T>
using NativePair = std::conditional_t<sizeof(T) == 4, float2, double2>;

// Tables should stay in L1, so the data that streams past them goes around it.
template <class T>
__device__ __forceinline__ Complex<T> load_constant(const Complex<T>* from) {
  const NativePair<T> pair = __ldg(reinterpret_cast<const NativePair<T>*>(from));
  return {pair.x, pair.y};
}

template <class T>
__device__ __forceinline__ Complex<T> load_streaming(const T* from) {
  const NativePair<T> pair = __ldcg(reinterpret_cast<const NativePair<T>*>(from));
  return {pair.x, pair.y};
}

template <class T>
__device__ __forceinline__ void store_streaming(T* to, Complex<T> value) {
  __stcg(reinterpret_cast<NativePair<T>*>(to), NativePair<T>{value.re, value.im});
}

}  // namespace jaxops
