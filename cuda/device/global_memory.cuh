// Loads and stores of the transforms' data and tables.
#pragma once

#include "common/math/complex.h"

namespace jaxops {

template <class T>
struct NativePairOf {
  using type = double2;
};
template <>
struct NativePairOf<float> {
  using type = float2;
};
template <class T>
using NativePair = typename NativePairOf<T>::type;

template <class T>
__device__ __forceinline__ Complex<T> load_constant(const Complex<T>* from) {
  const NativePair<T> pair = __ldg(reinterpret_cast<const NativePair<T>*>(from));
  return {pair.x, pair.y};
}

// A strided pass reads short runs. These loads have L2 fetch 256 bytes, which brings in the
// neighbouring blocks' runs while the DRAM page is open.
#if __CUDA_ARCH__ >= 800
#define JAXOPS_STREAMING_LOAD "ld.global.L2::256B"
#else
#define JAXOPS_STREAMING_LOAD "ld.global"
#endif

__device__ __forceinline__ float load_real(const float* from) {
  float value;
  asm volatile(JAXOPS_STREAMING_LOAD ".f32 %0, [%1];" : "=f"(value) : "l"(from));
  return value;
}

__device__ __forceinline__ double load_real(const double* from) {
  double value;
  asm volatile(JAXOPS_STREAMING_LOAD ".f64 %0, [%1];" : "=d"(value) : "l"(from));
  return value;
}

__device__ __forceinline__ Complex<float> load_streaming(const float* from) {
  Complex<float> value;
  asm volatile(JAXOPS_STREAMING_LOAD ".v2.f32 {%0, %1}, [%2];"
               : "=f"(value.re), "=f"(value.im)
               : "l"(from));
  return value;
}

__device__ __forceinline__ Complex<double> load_streaming(const double* from) {
  Complex<double> value;
  asm volatile(JAXOPS_STREAMING_LOAD ".v2.f64 {%0, %1}, [%2];"
               : "=d"(value.re), "=d"(value.im)
               : "l"(from));
  return value;
}

template <class T>
__device__ __forceinline__ void store_streaming(T* to, Complex<T> value) {
  __stcg(reinterpret_cast<NativePair<T>*>(to), NativePair<T>{value.re, value.im});
}

}  // namespace jaxops
