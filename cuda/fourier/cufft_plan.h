#pragma once

#include <cufft.h>

#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "common/math/integers.h"
#include "cuda/runtime/runtime.h"

namespace jaxops {

// The input or the output of a batched transform, in cuFFT's "advanced data layout".
struct CufftLayout {
  std::vector<long long> extents;
  long long stride, distance;

  auto key() const { return std::tie(extents, stride, distance); }
};

struct CufftProblem {
  cufftType type;
  std::vector<long long> lengths;
  long long batch;
  CufftLayout in, out;

  auto key() const { return std::tuple_cat(std::tie(type, lengths, batch), in.key(), out.key()); }
  bool operator<(const CufftProblem& other) const { return key() < other.key(); }
};

class CufftPlan {
 public:
  // Returns a plan for the current device, from a bounded cache that all threads share.
  static std::shared_ptr<CufftPlan> get(const CufftProblem& problem);

  explicit CufftPlan(CufftProblem problem);
  ~CufftPlan();

  int64_t work_bytes() const { return static_cast<int64_t>(work_bytes_); }
  int64_t footprint() const { return footprint_; }
  void execute(const void* input, void* output, bool inverse, void* work, cudaStream_t stream);

 private:
  std::mutex mutex_;  // A plan holds its stream and work area, so it takes one caller at a time.
  cufftHandle handle_;
  const int device_ = current_device();
  size_t work_bytes_ = 0;
  int64_t footprint_ = 0;
};

}  // namespace jaxops
