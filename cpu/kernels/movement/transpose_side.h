// The input or the output side of a tile, described as the runs that are contiguous there. A side
// can be prefetched. It can also be staged, and the mover then sees a packed copy that stays in
// cache:
//
//   array     ...aaaa.........bbbb.........cccc...
//   staged    aaaa.bbbb.cccc.
#pragma once

#include <vector>

#include "common/movement/transpose.h"
#include "cpu/kernels/movement/prefetcher.h"

namespace jaxops::JAXOPS_ISA {

class TileSide {
 public:
  enum class Prefetch { kNothing, kPartialLines, kAllLines };

  // `order` and `stride` select the input or the output side. If the side is staged, its strides in
  // `plan` are replaced by those of the packed copy.
  TileSide(TransposePlan& plan, const std::vector<int>& order, int64_t TransposeAxis::* stride,
           Prefetch prefetch, bool is_staged);

  bool is_staged() const { return pitch_ > 0; }
  int64_t staged_bytes() const { return starts_.size() * pitch_; }
  int64_t prefetched_lines() const { return lines_.size(); }

  // Appends to `list` the cache lines to prefetch for the tile at `tile`, and returns the list's
  // new end.
  const char** list_lines(const char* tile, const char** list) const;

  void read(const char* tile, char* staged, Prefetcher& prefetcher) const;
  // Copies the staged tile to the output. Whole cache lines use streaming stores, which bypass the
  // cache and so need not fetch them first.
  void stream(const char* staged, char* tile, Prefetcher prefetcher) const;

 private:
  int64_t run_bytes_, pitch_ = 0;
  std::vector<int64_t> starts_, lines_;
};

}  // namespace jaxops::JAXOPS_ISA
