#include "cpu/kernels/movement/transpose_side.h"

#include "cpu/kernels/movement/transpose_tile.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {

TileSide::TileSide(TransposePlan& plan, const std::vector<int>& order,
                   int64_t TransposeAxis::* stride, Prefetch prefetch, bool is_staged)
    : run_bytes_(plan.run_bytes(order)) {
  if (prefetch == Prefetch::kNothing && !is_staged) return;
  const std::vector<int> outer_axes = slice(order, plan.run_rank(order));
  starts_ = tile_offsets(plan, outer_axes, stride);

  const bool has_partial_lines = plan.run_alignment(order) < kCacheLine;
  if (prefetch == Prefetch::kAllLines || (prefetch != Prefetch::kNothing && has_partial_lines)) {
    const int64_t step = prefetch == Prefetch::kAllLines ? kCacheLine : run_bytes_;
    lines_.reserve(starts_.size() * (ceil_div(run_bytes_, step) + 1));
    for (const int64_t start : starts_) {
      for (int64_t at = 0; at < run_bytes_; at += step) lines_.push_back(start + at);
      if (has_partial_lines) lines_.push_back(start + run_bytes_ - 1);
    }
  }

  if (!is_staged) return;
  // An odd number of cache lines spreads the runs over all sets of the cache.
  int64_t step = pitch_ = round_up(run_bytes_, kCacheLine) | kCacheLine;
  for (int index : outer_axes) {
    plan.axes[index].*stride = step;
    step *= plan.axes[index].tile;
  }
}

const char** TileSide::list_lines(const char* tile, const char** list) const {
  for (const int64_t line : lines_) *list++ = tile + line;
  return list;
}

void TileSide::read(const char* tile, char* staged, Prefetcher& prefetcher) const {
  for (const int64_t start : starts_) {
    copy_vectors(std::exchange(staged, staged + pitch_), tile + start, run_bytes_);
    prefetcher.moved(run_bytes_);
  }
}

void TileSide::stream(const char* staged, char* tile, Prefetcher prefetcher) const {
  const int64_t bytes = run_bytes_, pitch = pitch_;
  for (const int64_t start : starts_) {
    char* const run = tile + start;
    const int64_t head = smaller(-reinterpret_cast<intptr_t>(run) & (kCacheLine - 1), bytes);
    const int64_t tail = (bytes - head) % kCacheLine, end = bytes - tail;
    if (head > 0) copy_vectors(run, staged, head);
    for (int64_t at = head; at < end; at += kCacheLine) {
      stream_vectors(run + at, staged + at, kCacheLine);
      prefetcher.moved(kCacheLine);
    }
    if (tail > 0) copy_vectors(run + end, staged + end, tail);
    prefetcher.moved(head + tail);
    staged += pitch;
  }
}

}  // namespace jaxops::JAXOPS_ISA
