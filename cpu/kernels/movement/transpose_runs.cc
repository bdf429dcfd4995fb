// Moves a tile by copying runs: stretches that are contiguous in both the input and the output.
// They are long when the innermost axis stays where it is, and single elements otherwise. All runs
// of a transpose have one length, so the cheapest way to copy that length is picked once.
#include "common/base/coverage.h"
#include "cpu/kernels/movement/transpose_tile.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Describes a tile as rows that are contiguous in the output, each made of equal runs of the input.
struct RunTile {
  int64_t run_bytes;
  std::vector<int64_t> runs;  // The offset in the input of each run of a row.
  std::vector<Offsets> rows;
};

template <bool AreLong = false, class Copy>
TileMover each_run(RunTile tile, Copy copy) {
  return [tile = std::move(tile), copy](const char* in, char* out, Prefetcher& shared) {
    Prefetcher prefetcher = shared;
    const int64_t bytes = tile.run_bytes, row_bytes = bytes * tile.runs.size();
    for (const Offsets row : tile.rows) {
      const char* const from = in + row.in;
      char* to = out + row.out;
#pragma GCC unroll 4
      for (const int64_t run : tile.runs) {
        copy(to, from + run, bytes);
        to += bytes;
        if (AreLong) prefetcher.moved(bytes);
      }
      if (!AreLong) prefetcher.moved(row_bytes);
    }
    shared = prefetcher;
  };
}

template <class T>
TileMover each_element(RunTile tile) {
  return each_run(std::move(tile),
                  [](char* to, const char* from, int64_t) { store(to, load<T>(from)); });
}

// Returns a mover for runs between one and two T's long, which copies one T from each end.
template <class T>
TileMover each_short_run(RunTile tile) {
  return each_run(std::move(tile), [](char* to, const char* from, int64_t bytes) {
    store(to, load<T>(from));
    store(to + bytes - sizeof(T), load<T>(from + bytes - sizeof(T)));
  });
}

TileMover conjugating_mover(const Transpose& problem, RunTile tile) {
  if (problem.element_size == 8 && tile.run_bytes == 8) {
    return each_run(std::move(tile),
                    [flip = problem.flip_low()](char* to, const char* from, int64_t) {
                      store(to, load<uint64_t>(from) ^ flip);
                    });
  }
  using Words = Vector<uint64_t, kSubvectorBytes>;
  const Words flip{problem.flip_low(), problem.flip_high()};
  return each_run<true>(std::move(tile), [flip](char* to, const char* from, int64_t bytes) {
    for_each_block(bytes, kSubvectorBytes,
                   [&](int64_t at) { store(to + at, load<Words>(from + at) ^ flip); });
  });
}

}  // namespace

TileMover run_mover(const Transpose& problem, const TransposePlan& plan) {
  const bool innermost_stays = !plan.axes.empty() && plan.input_order[0] == 0;
  const int64_t bytes = plan.element_size * (innermost_stays ? plan.axes[0].tile : 1);
  const int first = innermost_stays;
  int rank = first;
  // Rows are kept short, which also keeps the table of their runs short.
  for (int64_t runs = 1; rank < plan.run_rank(plan.output_order); runs *= plan.axes[rank++].tile) {
    const bool is_long = runs * plan.axes[rank].tile * bytes > cpu_tuning::kMaxRowOfRunsBytes;
    if (is_long && runs >= cpu_tuning::kMinRunsPerRow) break;
  }
  RunTile tile{bytes,
               tile_offsets(plan, slice(plan.output_order, first, rank), &TransposeAxis::in_stride),
               tile_offsets(plan, slice(plan.output_order, rank))};
  cover(problem.conjugate ? "transpose: conjugated runs"
        : bytes <= 32     ? "transpose: short runs"
                          : "transpose: long runs");
  if (problem.conjugate) return conjugating_mover(problem, std::move(tile));
  if (bytes == 1) return each_element<uint8_t>(std::move(tile));
  if (bytes == 2) return each_element<uint16_t>(std::move(tile));
  if (bytes < 4) return each_short_run<uint16_t>(std::move(tile));
  if (bytes == 4) return each_element<uint32_t>(std::move(tile));
  if (bytes < 8) return each_short_run<uint32_t>(std::move(tile));
  if (bytes == 8) return each_element<uint64_t>(std::move(tile));
  if (bytes < 16) return each_short_run<uint64_t>(std::move(tile));
  if (bytes <= 32) return each_short_run<Subvector>(std::move(tile));
  if (bytes < cpu_tuning::kMinMemcpyBytes) {
    return each_run<true>(std::move(tile), [](char* to, const char* from, int64_t size) {
      copy_vectors(to, from, size);
    });
  }
  return each_run<true>(std::move(tile), [](char* to, const char* from, int64_t size) {
    std::memcpy(to, from, size);
  });
}

}  // namespace jaxops::JAXOPS_ISA
