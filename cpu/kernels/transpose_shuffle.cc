#include <algorithm>
#include <array>
#include <numeric>

#include "common/routes.h"
#include "cpu/kernels/simd.h"
#include "cpu/kernels/transpose_tile.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Building the steps costs about as much as moving this many bytes one element at a time.
constexpr int64_t kMinShuffledBytes = 16 << 10;
constexpr int64_t kMaxPeriodBytes = 512;

// One load, and where its bytes go in a vector of output.
struct Source {
  Lane indices;
  int64_t offset;
};

// Writes the vector at `out_offset` of every row, and its like in each of `repeats` periods.
struct Step {
  int64_t out_offset, repeats;
  size_t first_source;
  int source_count;
};

struct ShuffleTile {
  std::vector<Offsets> rows;
  Offsets period;
  std::vector<Step> steps;
  std::vector<Source> sources;
  int64_t reach = 0;  // How far past the start of a tile the loads go.
};

template <int Count>
void run_step(const ShuffleTile& tile, const Step& step, const char* in, char* out) {
  Source sources[Count];
  std::copy_n(&tile.sources[step.first_source], Count, sources);
  const Offsets period = tile.period;
  const int64_t repeats = step.repeats;
  out += step.out_offset;
  for (const Offsets row : tile.rows) {
    const char* from = in + row.in;
    char* to = out + row.out;
    for (int64_t i = 0; i < repeats; ++i, from += period.in, to += period.out) {
      Lane bytes{};
#pragma GCC unroll 16
      for (const Source& source : sources) {
        if constexpr (kHasByteLookup) {
          bytes |= lookup_bytes(load<Lane>(from + source.offset), source.indices);
        }
      }
      store(to, bytes);
    }
  }
}

template <int... I>
constexpr auto step_kernels(std::integer_sequence<int, I...>) {
  return std::array{run_step<I + 1>...};
}
constexpr auto kStepKernels = step_kernels(std::make_integer_sequence<int, kLaneBytes>{});

// Covers the elements of one output vector with the fewest loads.
void add_step(ShuffleTile& tile, const Offsets* elements, int64_t element_size, int64_t repeats) {
  const int64_t count = kLaneBytes / element_size;
  Offsets sorted[kLaneBytes];
  std::partial_sort_copy(elements, elements + count, sorted, sorted + count,
                         [](const Offsets& a, const Offsets& b) { return a.in < b.in; });
  Step step{elements[0].out, repeats, tile.sources.size(), 0};
  for (int64_t i = 0; i < count; ++i) {
    if (i == 0 || sorted[i].in >= tile.sources.back().offset + kLaneBytes) {
      tile.sources.push_back({Lane{} + 0x80, sorted[i].in});
      ++step.source_count;
    }
    Source& source = tile.sources.back();
    for (int64_t byte = 0; byte < element_size; ++byte) {
      source.indices[sorted[i].out - step.out_offset + byte] = sorted[i].in - source.offset + byte;
    }
  }
  tile.steps.push_back(step);
  tile.reach = larger(tile.reach, tile.rows.back().in + (repeats - 1) * tile.period.in +
                                      tile.sources.back().offset + kLaneBytes);
}

ShuffleTile build_tile(const TransposePlan& plan) {
  // The pattern of a row repeats along its outermost axis. Axes beyond a short period become rows.
  int rank = 1;
  while (rank < plan.run_rank(plan.output_order) && plan.axes[rank].out_stride <= kMaxPeriodBytes) {
    ++rank;
  }
  const TransposeAxis& outermost = plan.axes[rank - 1];
  const int64_t row_bytes = outermost.tile * outermost.out_stride;
  const int64_t turns = outermost.out_stride >= 4 * kLaneBytes
                            ? 1
                            : kLaneBytes / std::gcd<int64_t>(outermost.out_stride, kLaneBytes);
  ShuffleTile tile;
  if (row_bytes < kLaneBytes) return tile;
  tile.rows = tile_offsets(plan, slice(plan.output_order, rank));
  tile.period = {turns * outermost.in_stride, turns * outermost.out_stride};
  const std::vector<Offsets> inner = tile_offsets(plan, slice(plan.output_order, 0, rank - 1));

  const auto add_vector = [&](int64_t at, int64_t repeats) {
    Offsets elements[kLaneBytes];
    int64_t turn = at / outermost.out_stride;
    size_t index = at % outermost.out_stride / plan.element_size;
    for (int64_t i = 0; i * plan.element_size < kLaneBytes; ++i) {
      elements[i] = {inner[index].in + turn * outermost.in_stride, at + i * plan.element_size};
      if (++index == inner.size()) index = 0, ++turn;
    }
    add_step(tile, elements, plan.element_size, repeats);
  };
  cover(smaller(tile.period.out, row_bytes), kLaneBytes,
        [&](int64_t at) { add_vector(at, (row_bytes - kLaneBytes - at) / tile.period.out + 1); });
  if (row_bytes > tile.period.out && row_bytes % tile.period.out % kLaneBytes != 0) {
    add_vector(row_bytes - kLaneBytes, 1);
  }
  return tile;
}

}  // namespace

TileMover shuffle_mover(const Transpose& problem, const TransposePlan& plan) {
  TileMover one_by_one = run_mover(problem, plan);
  if (!kHasByteLookup || plan.element_size > 4 || problem.bytes() < kMinShuffledBytes) {
    return one_by_one;
  }
  ShuffleTile tile = build_tile(plan);
  if (tile.steps.empty()) return one_by_one;
  take_route("transpose: shuffle");
  return [tile = std::move(tile), one_by_one = std::move(one_by_one),
          end = problem.input + problem.bytes()](const char* in, char* out, char* staging) {
    // A load takes more bytes than it needs, which at the very end of the input are not there.
    if (tile.reach > end - in) return one_by_one(in, out, staging);
    for (const Step& step : tile.steps) kStepKernels[step.source_count - 1](tile, step, in, out);
  };
}

}  // namespace jaxops::JAXOPS_ISA
