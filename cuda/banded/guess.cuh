// Checks a guess at the solution of one system, so that its sweeps can stop at once if it is right.
#pragma once

#include <limits>

#include "common/banded/banded.h"
#include "common/banded/numbers.h"
#include "cuda/runtime/plan.h"
#include "cuda/tuning.h"

namespace jaxops {

// The bits of two doubles, which are in the order of their values, with NaN last.
struct Verdict {
  unsigned long long largest_unknown, largest_residual;

  __device__ bool is_right() const {
    return largest_residual <= largest_unknown && isfinite(__longlong_as_double(largest_unknown));
  }
};

struct GuessCheck {
  Streams rows;
  Address verdict;
};

// An equation's residual is measured against the sizes of its entries, in tolerances.
template <class E>
__global__ void guess_kernel(const __grid_constant__ GuessCheck check,
                             const __grid_constant__ Buffers buffers) {
  using R = banded::RealOf<E>;
  constexpr R kTolerance = 16 * std::numeric_limits<R>::epsilon();
  const Streams& rows = check.rows;
  const E* const matrix = reinterpret_cast<const E*>(buffers[Buffer::kOperand]);
  const E* const x = reinterpret_cast<const E*>(buffers[Buffer::kResult]);
  Verdict own{};
  const auto keep = [](unsigned long long& largest, double value) {
    largest = max(largest, static_cast<unsigned long long>(__double_as_longlong(value)) << 1 >> 1);
  };
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < rows.size;
       i += gridDim.x * blockDim.x) {
    E residual = reinterpret_cast<const E*>(buffers[Buffer::kLastOperand])[i];
    R size = 0;
#pragma unroll 3
    for (int s = 0; s < rows.count; ++s) {
      const int64_t column = i + rows.offset + s;
      const bool exists = column >= 0 && column < rows.size;
      const E entry = exists ? matrix[rows.first + s * rows.pitch + i] : E{};
      residual = residual - entry * (exists ? x[column] : E{}), size += banded::magnitude(entry);
    }
    keep(own.largest_unknown, banded::magnitude(x[i]));
    keep(own.largest_residual, banded::magnitude(residual) / size / kTolerance);
  }
  for (int other = 16; other > 0; other /= 2) {
    own.largest_unknown =
        max(own.largest_unknown, __shfl_xor_sync(~0u, own.largest_unknown, other));
    own.largest_residual =
        max(own.largest_residual, __shfl_xor_sync(~0u, own.largest_residual, other));
  }
  Verdict* const verdict = reinterpret_cast<Verdict*>(buffers[check.verdict]);
  if (threadIdx.x % 32 != 0) return;
  // Most warps find that another has already seen more.
  if (own.largest_unknown > __ldcg(&verdict->largest_unknown))
    atomicMax(&verdict->largest_unknown, own.largest_unknown);
  if (own.largest_residual > __ldcg(&verdict->largest_residual))
    atomicMax(&verdict->largest_residual, own.largest_residual);
}

// Returns where the verdict will lie.
template <class E>
Address add_guess_check(Plan& plan, const BandedPlan& banded) {
  const Address verdict = plan.reserve(sizeof(Verdict));
  plan.add([verdict](const Buffers& buffers, cudaStream_t stream) {
    check(cudaMemsetAsync(buffers[verdict], 0, sizeof(Verdict), stream), "clearing a verdict");
  });
  const Streams& rows = banded.sweeps[0].in[0];
  const int threads = cuda_tuning::kMoveThreads;
  const int64_t resident =
      multiprocessors() * device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / threads;
  plan.launch(guess_kernel<E>, {smaller(ceil_div(rows.size, threads), resident), threads},
              {rows, verdict});
  return verdict;
}

}  // namespace jaxops
