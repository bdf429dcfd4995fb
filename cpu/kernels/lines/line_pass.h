// One pass over an array that loads lines, transforms them in cache and stores them.
#pragma once

#include <vector>

#include "common/fourier/plan.h"
#include "cpu/kernels/lines/bundle.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/threads.h"

namespace jaxops::JAXOPS_ISA {

// Slots that a transform may use before its buffers' start and after their end.
constexpr int64_t kGuardSlots = 2;

// Steps through the lines of a batch without dividing.
class LineCursor {
 public:
  LineCursor(const std::vector<Loop>& loops, int64_t line)
      : loops_(loops), offsets_(offsets_at(loops, line)) {
    for (size_t i = 0; i < loops.size(); ++i) {
      turns_[i] = line % loops[i].size;
      line /= loops[i].size;
    }
  }

  // The next `Lanes` lines; if only `count` are left, the last of them is repeated.
  template <int Lanes, class Take>
  JAXOPS_INLINE void take(int64_t count, Take&& take_line) {
    if (!loops_.empty() && turns_[0] + Lanes < loops_[0].size) {
      const Loop inner = loops_[0];
      Offsets line = offsets_;
      for (int lane = 0; lane < Lanes; ++lane) {
        take_line(lane, line);
        line = {line.in + inner.in_stride, line.out + inner.out_stride};
      }
      offsets_ = line;
      turns_[0] += Lanes;
      return;
    }
    Offsets line{};
    for (int lane = 0; lane < Lanes; ++lane) take_line(lane, line = lane < count ? next() : line);
  }

 private:
  JAXOPS_INLINE Offsets next() {
    const Offsets current = offsets_;
    for (size_t i = 0; i < loops_.size(); ++i) {
      const int64_t step = ++turns_[i] < loops_[i].size ? 1 : 1 - loops_[i].size;
      offsets_.in += step * loops_[i].in_stride;
      offsets_.out += step * loops_[i].out_stride;
      if (step == 1) break;
      turns_[i] = 0;
    }
    return current;
  }

  const std::vector<Loop>& loops_;
  Offsets offsets_;
  int64_t turns_[kMaxMergedAxes];
};

// A `Transform` works on slots, each a vector (or a scalar) with one real number of every line:
//   buffer_slots(), work_slots(): what it needs for each vector of lines, and shares between them;
//   uses_workers(): whether it can spread a single line over several workers;
//   load_slot(): where in its buffer a line is to be loaded;
//   operator()(buffer, work, first_line, workers): returns the result, which may lie in `work`.
template <class T, int Lanes, class Transform>
void run_line_pass(const FftPass& pass, const Transform& transform, const T* in, T* out,
                   const Threads& threads) {
  constexpr int64_t kSlotBytes = Lanes * sizeof(T);
  constexpr int64_t kStridedRunBytes = 256, kMaxBufferedBytes = 256 << 10;
  const FftAxis& axis = pass.axes[0];
  const int in_width = pass.real_input ? 1 : 2, out_width = pass.real_output ? 1 : 2;
  const int64_t lines = pass.lines(), line_bytes = transform.buffer_slots() * sizeof(T);
  const int all_workers = threads.workers_for(kCopiesPerTransform * lines * line_bytes);

  // A strided axis is read several vectors at a time, to use whole cache lines and DRAM bursts.
  const bool strided = axis.in_stride != 1 || axis.out_stride != 1;
  const int64_t wanted =
      strided ? kStridedRunBytes / (kSlotBytes * smaller(in_width, out_width)) : 1;
  const int64_t vectors =
      larger(std::min({wanted, int64_t{kMaxBundleVectors}, kMaxBufferedBytes / (line_bytes * Lanes),
                       lines / (Lanes * all_workers)}),
             1);
  const int64_t bundles = ceil_div(lines, vectors * Lanes);
  const bool share_lines = Lanes == 1 && lines < all_workers && transform.uses_workers();
  const int workers = share_lines ? 1 : static_cast<int>(smaller(all_workers, bundles));

  // An odd number of cache lines between buffers keeps them from evicting each other.
  const auto padded = [&](int64_t slots) {
    return (round_up((slots + 2 * kGuardSlots) * kSlotBytes, kCacheLine) | kCacheLine) / sizeof(T);
  };
  const int64_t pitch = padded(transform.buffer_slots());
  const int64_t share = vectors * pitch + padded(transform.work_slots());
  const Scratch scratch(workers * share * sizeof(T));

  threads.for_ranges(workers, bundles, [&](int worker, int64_t begin, int64_t end) {
    T* const buffers = scratch.data<T>() + worker * share + kGuardSlots * Lanes;
    T* const work = buffers + vectors * pitch;
    const int64_t stored_points = smaller(axis.out_extent, pass.out_points(0));
    Bundle<T, Lanes> source{0, in_width, axis.in_extent, axis.in_stride * in_width, {}};
    Bundle<T, Lanes> target{0, out_width, stored_points, axis.out_stride * out_width, {}};
    LineCursor cursor(pass.batch, begin * vectors * Lanes);
    for (int64_t bundle = begin; bundle < end; ++bundle) {
      const int64_t first_line = bundle * vectors * Lanes;
      source.vectors = target.vectors = smaller(vectors, ceil_div(lines - first_line, Lanes));
      T* slots[kMaxBundleVectors];
      for (int vector = 0; vector < source.vectors; ++vector) {
        slots[vector] = buffers + vector * pitch + transform.load_slot() * Lanes;
        cursor.take<Lanes>(lines - first_line - vector * Lanes, [&](int lane, Offsets line) {
          source.lines[vector][lane] = const_cast<T*>(in) + line.in * in_width;
          target.lines[vector][lane] = out + line.out * out_width;
        });
      }
      move_bundle<true>(source, slots);
      for (int vector = 0; vector < source.vectors; ++vector) {
        T* const buffer = buffers + vector * pitch;
        slots[vector] =
            transform(buffer, work, first_line + vector * Lanes, share_lines ? all_workers : 1);
        if (vector + 1 < source.vectors && slots[vector] >= work - kGuardSlots * Lanes) {
          std::memcpy(buffer, slots[vector], stored_points * out_width * kSlotBytes);
          slots[vector] = buffer;
        }
      }
      move_bundle<false>(target, slots);
      if (stored_points < axis.out_extent) clear_tail(target, axis.out_extent);
    }
  });
}

}  // namespace jaxops::JAXOPS_ISA
