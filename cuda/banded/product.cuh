// Multiplies a banded matrix by vectors, with a thread for each element of the result.
#pragma once

#include "common/banded/banded.h"
#include "cuda/device/indexing.cuh"
#include "cuda/runtime/plan.h"
#include "cuda/tuning.h"

namespace jaxops {

struct BandedProduct {
  Streams rows;
  BandedLines lines;
  Divisor<int64_t> columns, size;
};

template <class E>
__global__ void product_kernel(const __grid_constant__ BandedProduct product,
                               const __grid_constant__ Buffers buffers) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x,
                columns = product.columns.value();
  const auto [rest, column] = product.columns.divide(index);
  const auto [line, i] = product.size.divide(rest);
  if (line >= product.lines.count) return;
  const Streams& rows = product.rows;
  const auto starts = product.lines.starts(line);
  const E* const matrix = reinterpret_cast<const E*>(buffers[Buffer::kOperand]) + starts.of[0];
  const E* const x = reinterpret_cast<const E*>(buffers[Buffer::kLastOperand]) + starts.of[1];
  const int64_t first = i + rows.offset;
  E sum{};
#pragma unroll 4
  for (int s = larger(-first, 0), end = smaller(rows.size - first, rows.count); s < end; ++s) {
    sum = sum + matrix[rows.first + s * rows.pitch + i] * x[(first + s) * columns + column];
  }
  reinterpret_cast<E*>(buffers[Buffer::kResult])[index] = sum;
}

template <class E>
void add_product(Plan& plan, const Banded& problem, const BandedPlan& banded) {
  const int64_t elements = banded.lines.count * problem.size * problem.columns;
  plan.launch(product_kernel<E>,
              {ceil_div(elements, cuda_tuning::kMoveThreads), cuda_tuning::kMoveThreads},
              {banded.sweeps[0].in[0], banded.lines, Divisor<int64_t>(problem.columns),
               Divisor<int64_t>(problem.size)});
}

}  // namespace jaxops
