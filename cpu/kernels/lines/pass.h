// The driver of every pass. A worker brings a lane batch of lines into its cache, transforms them
// there and writes them out, so that main memory is crossed once however much is done to them:
//
//   |------- Load -------|            |------- Store -------|
//     read  ->  steps      ->  Core ->   steps  ->  write
//    batch     |------- one buffer at a time -----| batch
//
// The driver knows nothing of what these components do. It needs only this interface:
//
//   Geometry   lines(), wanted_lane_batch_lines(), and cursor(line), whose take(count, places)
//              gives the Place of each of the next lines
//   read       read(batch) fills each buffer and sets its size
//   step       step(buffer) changes the buffer in place, and may change its `data` and `size`
//   Core       needs(), and core(buffer, workspace), which may leave `data` in the workspace
//   write      write(batch) takes each buffer's `size` vectors
#pragma once

#include "cpu/kernels/lines/lane_batch.h"
#include "cpu/kernels/lines/pass_layout.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/threads.h"

namespace jaxops::JAXOPS_ISA {

template <class Read, class Step>
struct Load {
  Read read;
  Step step;
};
template <class Read, class Step>
Load(Read, Step) -> Load<Read, Step>;

template <class Step, class Write>
struct Store {
  Step step;
  Write write;
};
template <class Step, class Write>
Store(Step, Write) -> Store<Step, Write>;

// The memory and threads that a core may use besides its buffer.
template <class T, int Lanes>
struct Workspace {
  // The memory keeps its contents between buffers, for as long as one cursor is in use.
  LineVector<T, Lanes>* data;
  const Threads& threads;
  int workers;  // The number of workers that may share this one buffer's transform.
};

template <class T, int Lanes, class Geometry, class Load, class Core, class Store>
void run_pass(const Geometry& geometry, const Load& load, const Core& core, const Store& store,
              const Threads& threads) {
  using V = LineVector<T, Lanes>;
  const int64_t lines = geometry.lines();
  const PassLayout layout = lay_out_pass(lines, geometry.wanted_lane_batch_lines(), Lanes,
                                         sizeof(T), core.needs(), threads);
  const Scratch scratch(layout.workers * layout.share * sizeof(V));
  const bool is_cached = threads.keep_in_cache(lines * layout.pitch * sizeof(T));

  threads.for_ranges(
      layout.workers, layout.lane_batches, [&](int worker, int64_t begin, int64_t end) {
        const int64_t pitch = layout.pitch, buffers = layout.buffers_per_lane_batch;
        V* const memory = scratch.data<V>() + worker * layout.share + kGuardVectors;
        const Workspace<T, Lanes> work{memory + buffers * pitch, threads, layout.workers_per_line};
        const int64_t end_line = smaller(end * buffers * Lanes, lines);
        int64_t line = begin * buffers * Lanes;
        auto cursor = geometry.cursor(line);
        LaneBatch<T, Lanes, typename Geometry::Place> lane_batch;
        while (line < end_line) {
          const int count = lane_batch.count = smaller(buffers, ceil_div(end_line - line, Lanes));
          for (int i = 0; i < count; ++i, line += Lanes) {
            lane_batch.buffers[i].data = memory + i * pitch;
            lane_batch.buffers[i].first_line = line;
            cursor.take(lines - line, lane_batch.buffers[i].places);
          }
          lane_batch.has_next = line < end_line || !is_cached;
          load.read(lane_batch);
          for (int i = 0; i < count; ++i) {
            auto& buffer = lane_batch.buffers[i];
            load.step(buffer);
            core(buffer, work);
            store.step(buffer);
            // A result that lies in the workspace is copied back, because the next buffer's
            // transform would overwrite it.
            if (i + 1 < count && buffer.data >= work.data - kGuardVectors) {
              std::memcpy(memory + i * pitch, buffer.data, buffer.size * sizeof(V));
              buffer.data = memory + i * pitch;
            }
          }
          store.write(lane_batch);
        }
      });
}

}  // namespace jaxops::JAXOPS_ISA
