#include "cpu/kernels/lines/slice_blocks.h"

#include "common/base/coverage.h"
#include "cpu/kernels/lines/loop_geometry.h"
#include "cpu/kernels/lines/steps.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Copies `points` points of `width` vectors each. `from_step` and `to_step` count points.
template <class V>
JAXOPS_INLINE void copy_points(const V* from, int64_t from_step, V* to, int64_t to_step,
                               int64_t points, int width) {
  for (; points > 0; --points, from += from_step * width, to += to_step * width) {
    to[0] = from[0];
    if (width == 2) to[1] = from[1];
  }
}

// The core that runs `line_work` on each line of a slice block. Its workspace holds the block's
// result, then one line, and then that line's own workspace.
template <class T>
struct SliceBlockCore {
  using V = Vector<T>;

  const Slices<T>& slices;
  int64_t slices_per_block;
  const CoreNeeds& line_needs;
  const LineWork<T>& line_work;

  int64_t result_size() const { return slices_per_block * slices.out_size(); }
  int64_t line_room() const { return line_needs.buffer_size + 2 * kGuardVectors; }

  CoreNeeds needs() const {
    return {slices_per_block * slices.size(),
            result_size() + kGuardVectors + line_room() + line_needs.work_size, false,
            line_needs.transforms};
  }

  void operator()(Buffer<T, kLanes<T>, Offsets>& block, const Workspace<T, kLanes<T>>& work) const {
    const auto in = slices.in;
    const auto out = slices.out;
    const int64_t columns = slices.columns();
    V* const room = work.data + result_size() + kGuardVectors;
    const Workspace<T, kLanes<T>> rest{room + line_room(), work.threads, 1};
    Buffer<T, kLanes<T>, Offsets> line;
    for (int64_t slice = 0; slice < slices_per_block; ++slice) {
      const V* from = block.data + slice * slices.in_size();
      V* to = work.data + slice * slices.out_size();
      for (int64_t column = 0; column < columns; ++column, from += in.width, to += out.width) {
        copy_points(from, columns, room, 1, in.extent, in.width);
        line.data = room, line.size = in.extent * in.width;
        line_work(line, rest);
        const int64_t points = out.width == 2 ? line.size / 2 : line.size;
        copy_points(line.data, 1, to, columns, points, out.width);
        const V zeros[2] = {};
        copy_points(zeros, 0, to + points * columns * out.width, columns, out.extent - points,
                    out.width);
      }
    }
    block.data = work.data, block.size = result_size();
  }
};

}  // namespace

template <class T>
bool suit_slice_blocks(const Slices<T>& slices, const Threads& threads) {
  using namespace cpu_tuning;
  const int64_t columns = slices.columns(), bytes = slices.size() * sizeof(T);
  const bool are_short = smaller(slices.in_size(), slices.out_size()) * int64_t{sizeof(T)} <=
                         kMaxShortLineBytes * columns;
  const bool are_scattered = columns > 1 && columns != kLanes<T> && columns < 2 * kLanes<T>;
  const int workers = threads.workers_for(kCopiesPerTransform * slices.count * bytes);
  return (are_short || are_scattered) && bytes * kLanes<T> <= kMaxSliceBufferBytes &&
         slices.count >= kMinSliceOccupancy * round_up(slices.count, kLanes<T> * workers);
}

template <class T>
void run_in_slice_blocks(const Slices<T>& slices, const CoreNeeds& needs, const LineWork<T>& work,
                         const Threads& threads) {
  cover(slices.columns() == 1 ? "slice blocks: rows" : "slice blocks: columns");
  const int64_t in_size = slices.in_size(), out_size = slices.out_size();
  const int64_t wanted = cpu_tuning::kSliceBlockBufferBytes / (slices.size() * sizeof(Vector<T>));
  // Slices that fill no whole buffer of blocks go into shorter blocks, and finally one to a block.
  for (int64_t done = 0; done < slices.count;) {
    const int64_t left = slices.count - done;
    const int64_t per_block = larger(smaller(wanted, left / kLanes<T>), 1);
    const int64_t blocks = per_block > 1 ? left / per_block / kLanes<T> * kLanes<T> : left;
    const int64_t in_extent = per_block * in_size, out_extent = per_block * out_size;
    const std::vector<Loop> loops{{blocks, in_extent, out_extent}};
    const ReadArray<T> read{{slices.in.data + done * in_size, 1, in_extent, 1}};
    const WriteArray<T> write{{slices.out.data + done * out_size, 1, out_extent, 1}};
    run_pass<T, kLanes<T>>(LoopGeometry(loops), Load{read, in_order()},
                           SliceBlockCore<T>{slices, per_block, needs, work},
                           Store{in_order(), write}, threads);
    done += blocks * per_block;
  }
}

#define JAXOPS_COMPILE(T)                                                                   \
  template bool suit_slice_blocks(const Slices<T>&, const Threads&);                        \
  template void run_in_slice_blocks(const Slices<T>&, const CoreNeeds&, const LineWork<T>&, \
                                    const Threads&);
JAXOPS_COMPILE(float)
JAXOPS_COMPILE(double)

}  // namespace jaxops::JAXOPS_ISA
