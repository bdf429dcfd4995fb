#include "common/base/routes.h"
#include "cuda/movement/banded.cuh"
#include "cuda/runtime/kernels.h"

namespace jaxops {
namespace {

struct MaskedInput {
  using Loaded = Chunk;

  const char* input;

  template <class Index>
  __device__ Chunk load(const Slice<Index>& slice, Index offset, unsigned bits) const {
    return bits ? slice.load(input, offset) : Chunk{0, 0};
  }
  template <class Index>
  __device__ Chunk finish(Chunk chunk, const Slice<Index>&, Index, unsigned bits) const {
    return {chunk.low & bits_to_bytes(bits), chunk.high & bits_to_bytes(bits >> 8)};
  }
};

struct StaticBounds : MaskedInput {
  Band kept;

  __device__ Band band(int64_t) const { return kept; }
};

struct DynamicBounds : MaskedInput {
  BandPart problem;
  Divisor<int64_t> matrices_per_bound;

  __device__ Band band(int64_t matrix) const {
    const bool one_band = problem.matrices_per_bound == problem.matrices;
    return problem.band(one_band ? 0 : matrices_per_bound.divide(matrix).quotient);
  }
};

}  // namespace

void band_part(const BandPart& problem, const Stream& stream) {
  const auto write = [&](const auto& source) {
    write_banded(source, problem.output, problem.matrices, problem.rows, problem.columns,
                 problem.element_size, stream);
  };
  take_route(problem.bounds ? "band: traced" : "band: static");
  if (problem.bounds) {
    write(DynamicBounds{{problem.input}, problem, Divisor<int64_t>(problem.matrices_per_bound)});
  } else {
    write(StaticBounds{{problem.input}, problem.band(0)});
  }
}

}  // namespace jaxops
