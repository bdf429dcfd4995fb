// The input or the output side of a tile, as the runs that are contiguous there. A side can be
// prefetched, and it can be staged: the mover then sees a packed copy of it that stays in cache.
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

  // `order` and `stride` name the side. If it is staged, `plan` is given the strides of the copy.
  TileSide(TransposePlan& plan, const std::vector<int>& order, int64_t TransposeAxis::* stride,
           Prefetch prefetch, bool is_staged);

  bool is_staged() const { return pitch_ > 0; }
  int64_t staged_bytes() const { return starts_.size() * pitch_; }
  int64_t prefetched_lines() const { return lines_.size(); }

  // Lists the lines to prefetch of the tile that starts there, and returns the list's end.
  const char** list_lines(const char* tile, const char** list) const;

  void read(const char* tile, char* staged, Prefetcher& prefetcher) const;
  // Whole cache lines go past the cache, which spares fetching them first.
  void stream(const char* staged, char* tile, Prefetcher prefetcher) const;

 private:
  int64_t run_bytes_, pitch_ = 0;
  std::vector<int64_t> starts_, lines_;
};

}  // namespace jaxops::JAXOPS_ISA
