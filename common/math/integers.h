// Integer types and arithmetic for the host, for nvcc and for NVRTC, which has no standard library.
#pragma once

#ifndef __CUDACC_RTC__
#include <cstddef>
#include <cstdint>
#endif

#ifdef __CUDACC__
#define JAXOPS_HOST_DEVICE __host__ __device__
#else
#define JAXOPS_HOST_DEVICE
#endif

namespace jaxops {

#ifdef __CUDACC_RTC__
using int32_t = int;
using int64_t = long;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
#else
using std::int64_t;
using std::size_t;
#endif

JAXOPS_HOST_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
JAXOPS_HOST_DEVICE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
JAXOPS_HOST_DEVICE constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
JAXOPS_HOST_DEVICE constexpr int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

JAXOPS_HOST_DEVICE constexpr int ceil_log2(int64_t value) {
  int shift = 0;
  while ((int64_t{1} << shift) < value) ++shift;
  return shift;
}

struct Range {
  int64_t begin, end;
};

// A pair of positions, one in the input and one in the output.
struct Offsets {
  int64_t in, out;
};

}  // namespace jaxops
