#include "cuda/fourier/cufft_plan.h"

#include <cufftXt.h>

#include "common/base/lru_cache.h"
#include "cuda/runtime/libraries.h"
#include "cuda/runtime/planners.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCachedPlans = 128;
constexpr int64_t kMaxCachedBytes = 512 << 20;
// cuFFT does not report the memory that its tables take. The largest, those of Bluestein's
// algorithm, take about this much.
constexpr int64_t kTableBytesPerPoint = 64;

void check(cufftResult status, const char* action) {
  if (status == CUFFT_SUCCESS) return;
  if (status == CUFFT_ALLOC_FAILED) throw OutOfMemory(concat(action, " ran out of memory"));
  const char* cause = status == CUFFT_INVALID_SIZE     ? " (a size that cuFFT does not support)"
                      : status == CUFFT_INTERNAL_ERROR ? " (internal error, often lack of memory)"
                                                       : "";
  throw std::runtime_error(concat(action, " failed with cufftResult ", status, cause));
}

}  // namespace

int cufft_version() {
  int version = 0;
  check(JAXOPS_CUFFT(cufftGetVersion)(&version), "cufftGetVersion");
  return version;
}

std::shared_ptr<CufftPlan> CufftPlan::get(const CufftProblem& problem) {
  auto& cache = per_device<LruCache<CufftProblem, CufftPlan>>(kMaxCachedPlans, kMaxCachedBytes);
  return cache.get(problem, [&] { return std::make_shared<CufftPlan>(problem); });
}

CufftPlan::CufftPlan(CufftProblem problem) {
  check(JAXOPS_CUFFT(cufftCreate)(&handle_), "cufftCreate");
  try {
    check(JAXOPS_CUFFT(cufftSetAutoAllocation)(handle_, 0), "cufftSetAutoAllocation");
    check(JAXOPS_CUFFT(cufftMakePlanMany64)(
              handle_, static_cast<int>(problem.lengths.size()), problem.lengths.data(),
              problem.in.extents.data(), problem.in.stride, problem.in.distance,
              problem.out.extents.data(), problem.out.stride, problem.out.distance, problem.type,
              problem.batch, &work_bytes_),
          "cufftMakePlanMany64");
  } catch (...) {
    JAXOPS_CUFFT(cufftDestroy)(handle_);
    throw;
  }
  for (long long length : problem.lengths) footprint_ += length * kTableBytesPerPoint;
}

CufftPlan::~CufftPlan() {
  release_on_device(device_, [this] { JAXOPS_CUFFT(cufftDestroy)(handle_); });
}

void CufftPlan::execute(const void* input, void* output, bool inverse, void* work,
                        cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  check(JAXOPS_CUFFT(cufftSetStream)(handle_, stream), "cufftSetStream");
  if (work_bytes_ > 0) check(JAXOPS_CUFFT(cufftSetWorkArea)(handle_, work), "cufftSetWorkArea");
  check(JAXOPS_CUFFT(cufftXtExec)(handle_, const_cast<void*>(input), output,
                                  inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
        "cufftXtExec");
}

}  // namespace jaxops
