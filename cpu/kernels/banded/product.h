// Multiplies a banded matrix by vectors, diagonal by diagonal, on chunks of the result that stay in
// L1.
#pragma once

#include <algorithm>

#include "common/banded/banded.h"
#include "cpu/runtime/threads.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

template <class E>
void multiply_banded(const Banded& problem, const BandedPlan& plan, const Threads& threads) {
  const Streams& rows = plan.sweeps[0].in[0];
  const int64_t size = problem.size, columns = problem.columns;
  const int64_t chunk = larger(cpu_tuning::kBandedTileBytes / 4 / (columns * sizeof(E)), 1),
                chunks = ceil_div(size, chunk);
  const int workers =
      threads.workers_for(plan.lines.count * size * columns * rows.count * sizeof(E));
  threads.for_ranges(workers, plan.lines.count * chunks, [&](int, int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const auto starts = plan.lines.starts(task / chunks);
      const E* const __restrict matrix = static_cast<const E*>(problem.matrix) + starts.of[0];
      const E* const __restrict x = static_cast<const E*>(problem.other) + starts.of[1];
      E* const __restrict y = static_cast<E*>(problem.output) + starts.of[2];
      const int64_t low = task % chunks * chunk, high = smaller(low + chunk, size);
      std::fill(y + low * columns, y + high * columns, E{});
      for (int s = 0; s < rows.count; ++s) {
        const int64_t begin = larger(low, rows.steps(s).begin),
                      end = smaller(high, rows.steps(s).end);
        const int64_t diagonal = rows.first + s * rows.pitch, shift = rows.offset + s;
        if (columns == 1) {
          for (int64_t i = begin; i < end; ++i) y[i] = y[i] + matrix[diagonal + i] * x[i + shift];
          continue;
        }
        for (int64_t i = begin; i < end; ++i) {
          const E factor = matrix[diagonal + i];
          for (int64_t j = i * columns; j < (i + 1) * columns; ++j)
            y[j] = y[j] + factor * x[j + shift * columns];
        }
      }
    }
  });
}

}  // namespace jaxops::JAXOPS_ISA
