#include "cuda/movement/transpose_layout.h"

#include <algorithm>

#include "cuda/tuning.h"

namespace jaxops {
namespace {

constexpr int kChunkBytes = 16, kBanks = 32, kBankBytes = 4;
constexpr int kNoPadding = 30, kMinPadShift = 7, kMaxPadShift = 12;

// Returns the most distinct words that any one bank must serve for these accesses.
int worst_conflict(const TileLayout& layout, const int64_t* addresses, int count) {
  int64_t words[kWarp];
  int served[kBanks] = {};
  for (int i = 0; i < count; ++i) {
    words[i] = layout.padded(addresses[i]) / kBankBytes;
    if (std::find(words, words + i, words[i]) == words + i) ++served[words[i] % kBanks];
  }
  return *std::max_element(served, served + kBanks);
}

// Every block tabulates the rows of its output and the columns of one row. Cutting a long row into
// equal parts trades columns for rows, so this takes the cut that costs least.
void shorten_output_run(TileLayout& layout) {
  std::vector<Loop>& run = layout.output_run;
  const int64_t elements = iteration_count(run) * iteration_count(layout.output_rows);
  const auto cost = [&](int64_t columns) {
    return columns + cuda_tuning::kColumnsPerTransposeRow * (elements / columns);
  };
  int64_t least = cost(iteration_count(run)), kept = 0, inner = 1;
  size_t cut_loop = 0;
  for (size_t loop = 0; loop < run.size(); inner *= run[loop++].size) {
    for (int64_t count = 1; count <= run[loop].size && inner * count < least; ++count) {
      const bool stays_aligned = count * run[loop].out_stride % kChunkBytes == 0;
      if (run[loop].size % count == 0 && (stays_aligned || !layout.aligned_output) &&
          cost(inner * count) < least) {
        least = cost(inner * count), kept = count, cut_loop = loop;
      }
    }
  }
  if (kept == 0) return;
  Loop& cut = run[cut_loop];
  std::vector<Loop> rows;
  add_outer_loop(rows, {cut.size / kept, kept * cut.in_stride, kept * cut.out_stride});
  rows.insert(rows.end(), run.begin() + cut_loop + 1, run.end());
  layout.output_rows.insert(layout.output_rows.begin(), rows.begin(), rows.end());
  cut.size = kept;
  run.resize(cut_loop + 1);
}

}  // namespace

TileLayout lay_out_tile(const TransposePlan& plan) {
  TileLayout layout;
  const bool aligned_input = plan.run_alignment(plan.input_order) >= kChunkBytes;
  const int64_t overhang = aligned_input ? 0 : kChunkBytes - plan.element_size;
  layout.input_run_bytes = plan.run_bytes(plan.input_order);
  layout.chunks_per_row = ceil_div(layout.input_run_bytes + overhang, kChunkBytes);
  layout.aligned_output = plan.run_alignment(plan.output_order) >= kChunkBytes;
  layout.pad_shift = kNoPadding;
  layout.pad_bytes = static_cast<int>(larger(plan.element_size, kBankBytes));

  Shape shared_strides(plan.axes.size(), 0);
  for (int i = 0, rank = plan.run_rank(plan.input_order); i < rank; ++i) {
    shared_strides[plan.input_order[i]] = plan.axes[plan.input_order[i]].in_stride;
  }
  int64_t extent = layout.input_run_bytes;
  for (size_t index = 0; index < plan.axes.size(); ++index) {
    const TransposeAxis& axis = plan.axes[index];
    if (axis.tile == 1 || shared_strides[index] != 0) continue;
    // No two rows may share a chunk, because whole chunks are stored.
    const int64_t least = extent + overhang;
    shared_strides[index] = least + ((axis.in_stride - least) & (kChunkBytes - 1));
    extent += (axis.tile - 1) * shared_strides[index];
    layout.input_rows.push_back({axis.tile, shared_strides[index], axis.in_stride});
  }
  layout.bytes = round_up(extent + overhang, kChunkBytes);

  const int run_rank = plan.run_rank(plan.output_order);
  const auto add = [&](std::vector<Loop>& loops, int index) {
    const TransposeAxis& axis = plan.axes[index];
    add_outer_loop(loops, {axis.tile, shared_strides[index], axis.out_stride});
  };
  for (int index = 0; index < run_rank; ++index) add(layout.output_run, index);
  shorten_output_run(layout);
  for (int index : plan.input_order) {
    if (index >= run_rank) add(layout.output_rows, index);
  }
  return layout;
}

void choose_padding(TileLayout& layout, int64_t element_size) {
  const int per_store = elements_per_store(element_size, layout.aligned_output);
  const int64_t stores_per_row = larger(iteration_count(layout.output_run) / per_store, 1);
  // Wide elements are served half or a quarter of a warp at a time.
  const int threads = kWarp * kBankBytes / layout.pad_bytes;
  int64_t addresses[kWarp];
  for (int thread = 0; thread < threads; ++thread) {
    addresses[thread] = offsets_at(layout.output_rows, thread / stores_per_row).in +
                        offsets_at(layout.output_run, thread % stores_per_row * per_store).in;
  }
  // Of equally good paddings the densest wins, because it also spreads the stores of the chunks.
  int best_shift = kNoPadding, best = worst_conflict(layout, addresses, threads) + 1;
  for (layout.pad_shift = kMinPadShift; layout.pad_shift <= kMaxPadShift; ++layout.pad_shift) {
    if (const int conflict = worst_conflict(layout, addresses, threads); conflict < best) {
      best = conflict;
      best_shift = layout.pad_shift;
    }
  }
  layout.pad_shift = best_shift;
}

}  // namespace jaxops
