// Adds up the partial sums of a result, with an error that does not grow with their number. A
// worker takes one column panel of the result through all the parts, so it reads contiguous runs
// and its sums stay in cache:
//
//   part 0   | panel 0 | panel 1 | ...
//   part 1   | panel 0 | panel 1 | ...
#pragma once

#include <algorithm>
#include <vector>

#include "common/math/compensated_sum.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/threads.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// Writes the sum of `count` arrays of `size` real numbers, which lie one after another in `parts`.
template <class T>
void add_parts(const T* parts, int64_t count, int64_t size, T* output, const Threads& threads) {
  using namespace cpu_tuning;
  const int workers = threads.workers_for(kCopiesPerCompensatedSum * count * size * sizeof(T));
  const int64_t panel =
      smaller(round_up(ceil_div(size, workers), kCacheLine / sizeof(T)), kMaxRunningSums);
  threads.for_ranges(workers, ceil_div(size, panel), [&](int, int64_t begin, int64_t end) {
    std::vector<CompensatedSum> memory(panel);
    CompensatedSum* const sums = memory.data();
    for (int64_t first = begin * panel; first < end * panel; first += panel) {
      const int64_t width = smaller(panel, size - first);
      std::fill_n(sums, width, CompensatedSum{});
      for (int64_t part = 0; part < count; ++part) {
        const T* const terms = parts + part * size + first;
        for (int64_t i = 0; i < width; ++i) sums[i].add(terms[i]);
      }
      T* const totals = output + first;
      for (int64_t i = 0; i < width; ++i) totals[i] = static_cast<T>(sums[i].total());
    }
  });
}

}  // namespace jaxops::JAXOPS_ISA
