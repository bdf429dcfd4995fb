// Computes the band part of matrices, as a Source for the kernel in banded.cuh. Chunks outside the
// band are never read.
#include "common/base/coverage.h"
#include "cuda/movement/banded.cuh"
#include "cuda/runtime/planners.h"

namespace jaxops {
namespace {

struct MaskedInput {
  using Loaded = Chunk;

  template <class Index>
  __device__ Chunk load(const Buffers& buffers, const Slice<Index>& slice, Index offset,
                        unsigned bits) const {
    return bits ? slice.load(buffers[Buffer::kOperand], offset) : Chunk{0, 0};
  }
  template <class Index>
  __device__ Chunk finish(const Buffers&, Chunk chunk, const Slice<Index>&, Index,
                          unsigned bits) const {
    return {chunk.low & bits_to_bytes(bits), chunk.high & bits_to_bytes(bits >> 8)};
  }
};

struct StaticBounds : MaskedInput {
  Band kept;

  __device__ Band band(const Buffers&, int64_t) const { return kept; }
};

struct DynamicBounds : MaskedInput {
  BandPart problem;
  Divisor<int64_t> matrices_per_bound;

  __device__ Band band(const Buffers& buffers, int64_t matrix) const {
    const bool one_band = problem.matrices_per_bound == problem.matrices;
    BandPart bound = problem;
    bound.bounds = buffers[Buffer::kLastOperand];
    return bound.band(one_band ? 0 : matrices_per_bound.divide(matrix).quotient);
  }
};

}  // namespace

void add_steps(Plan& plan, const BandPart& problem) {
  const auto write = [&](const auto& source) {
    add_banded_write(plan, source, problem.matrices, problem.rows, problem.columns,
                     problem.element_size);
  };
  cover(problem.bound_size ? "band: traced" : "band: static");
  if (problem.bound_size) {
    write(DynamicBounds{{}, problem, Divisor<int64_t>(problem.matrices_per_bound)});
  } else {
    write(StaticBounds{{}, problem.band(0)});
  }
}

}  // namespace jaxops
