// A block's share of the lines along one axis, held in shared memory, and the stages of a forward
// complex FFT on them. See fft_tables.h for the algorithm.
#pragma once

#include "common/radices.h"
#include "cuda/butterfly.cuh"
#include "cuda/indexing.cuh"

namespace jaxops {

constexpr int kMaxBatchAxes = 16;

// Registers allow this many threads on a multiprocessor.
template <class T>
constexpr int kMaxLineThreads = sizeof(T) == 4 ? 1024 : 512;

template <class T>
struct Stage {
  int radix, stride;  // The stride between a butterfly's slots.
  Divisor<int32_t> butterflies, parts, span;
  const Complex<T>* twiddles;
};

template <class T>
struct TileShape {
  int64_t total_lines;
  int lines, line_shift;
  bool side_by_side;  // Whether neighbours in memory are lines rather than points.
  int line_pitch, slot_pitch, part_pitch;
  Divisor<int32_t> length, part_length;
  const uint16_t* slots;
  int stage_count;
  Stage<T> stages[kMaxStages];
  LoopNest<int64_t, kMaxBatchAxes> batch;  // Strides count real numbers.
};

template <class T>
class LineTile {
 public:
  __device__ explicit LineTile(const TileShape<T>& shape) : shape_(shape) {
    extern __shared__ __align__(16) char shared[];
    origins_ = reinterpret_cast<Offsets*>(shared);
    slots_ = reinterpret_cast<Complex<T>*>(origins_ + shape.lines);
    const int64_t first = int64_t{blockIdx.x} * shape.lines;
    lines_ = static_cast<int>(smaller(shape.lines, shape.total_lines - first));
    for (int line = threadIdx.x; line < lines_; line += blockDim.x) {
      origins_[line] = shape.batch.at(first + line);
    }
    __syncthreads();
  }

  __device__ Offsets origin(int line) const { return origins_[line]; }
  __device__ Complex<T>* slot(int line, int index) const {
    return slots_ + (line * shape_.line_pitch + index * shape_.slot_pitch);
  }
  __device__ Complex<T>& input(int line, int point) const {
    const auto [part, offset] = shape_.part_length.divide(point);
    return *slot(line, part * shape_.part_pitch + offset);
  }
  __device__ Complex<T>& output(int line, int point) const {
    return *slot(line, __ldg(shape_.slots + point));
  }

  // Calls body(line, item) for all `items` of each line, in the order that coalesces.
  template <class Body>
  __device__ __forceinline__ void for_each(const Divisor<int32_t>& items, Body&& body) const {
#pragma unroll 1
    for (int index = threadIdx.x; index < shape_.lines * items.value(); index += blockDim.x) {
      const Task task = task_of(index, items);
      if (task.exists) body(task.line, task.item);
    }
  }

  // The same, but keeps several calls of `fetch` in flight before `use` takes their results.
  template <int InFlight, class Fetch, class Use>
  __device__ __forceinline__ void for_each(const Divisor<int32_t>& items, Fetch&& fetch,
                                           Use&& use) const {
    const int count = shape_.lines * items.value();
#pragma unroll 1
    for (int first = threadIdx.x; first < count; first += InFlight * blockDim.x) {
      decltype(fetch(0, 0)) fetched[InFlight];
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        const Task task = task_of(first + i * blockDim.x, items);
        if (task.exists) fetched[i] = fetch(task.line, task.item);
      }
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        const Task task = task_of(first + i * blockDim.x, items);
        if (task.exists) use(task.line, task.item, fetched[i]);
      }
    }
  }

  // The first stage, fed by load(line, first point, step, values) instead of by shared memory.
  template <class Load>
  __device__ __forceinline__ void run_first_stage(Load&& load) const {
    const Stage<T>& stage = shape_.stages[0];
    with_radix(stage.radix, [&](auto& values) {
      for_each(stage.butterflies, [&](int line, int index) {
        load(line, index, stage.span.value(), values);
        transform(stage, index, values);
        scatter(slot(line, index), stage.stride, values);
      });
    });
    __syncthreads();
  }

  __device__ __forceinline__ void run_stages(int begin, int end) const {
    for (const Stage<T>* stage = shape_.stages + begin; stage < shape_.stages + end; ++stage) {
      with_radix(stage->radix, [&](auto& values) {
        for_each(stage->butterflies, [&](int line, int index) {
          const auto [within_part, part] = stage->parts.divide(index);
          const auto [group, offset] = stage->span.divide(within_part);
          Complex<T>* const first = slot(
              line, part * shape_.part_pitch + group * stage->span.value() * stage->radix + offset);
          gather(first, stage->stride, values);
          transform(*stage, offset, values);
          scatter(first, stage->stride, values);
        });
      });
      __syncthreads();
    }
  }

  // The last stage, which hands its results to store(line, first point, step, values).
  template <class Store>
  __device__ __forceinline__ void run_last_stage(Store&& store) const {
    const Stage<T>& stage = shape_.stages[shape_.stage_count - 1];
    with_radix(stage.radix, [&](auto& values) {
      for_each(stage.butterflies, [&](int line, int index) {
        gather(&output(line, index), 1, values);
        butterfly(values);
        store(line, index, stage.butterflies.value(), values);
      });
    });
  }

 private:
  struct Task {
    int line, item;
    bool exists;
  };

  __device__ __forceinline__ Task task_of(int index, const Divisor<int32_t>& items) const {
    const auto [quotient, remainder] = items.divide(index);
    const int line = shape_.side_by_side ? index & (shape_.lines - 1) : quotient;
    const int item = shape_.side_by_side ? index >> shape_.line_shift : remainder;
    return {line, item, line < lines_ && item < items.value()};
  }

  // Calls `body` with registers for one butterfly.
  template <class Body>
  __device__ __forceinline__ static void with_radix(int radix, Body&& body) {
    switch (radix) {
#define JAXOPS_RADIX_CASE(N) \
  case N: {                  \
    Complex<T> values[N];    \
    return body(values);     \
  }
      JAXOPS_FOR_EACH_RADIX(JAXOPS_RADIX_CASE)
#undef JAXOPS_RADIX_CASE
    }
  }

  template <int N>
  __device__ __forceinline__ void gather(const Complex<T>* first, int stride,
                                         Complex<T> (&values)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = first[i * stride * shape_.slot_pitch];
  }

  template <int N>
  __device__ __forceinline__ void scatter(Complex<T>* first, int stride,
                                          const Complex<T> (&values)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) first[i * stride * shape_.slot_pitch] = values[i];
  }

  template <int N>
  __device__ __forceinline__ static void transform(const Stage<T>& stage, int offset,
                                                   Complex<T> (&values)[N]) {
    butterfly(values);
    if (stage.span.value() == 1) return;
#pragma unroll
    for (int i = 1; i < N; ++i) {
      values[i] = values[i] * load_constant(stage.twiddles + offset + (i - 1) * stage.span.value());
    }
  }

  const TileShape<T>& shape_;
  Offsets* origins_;
  Complex<T>* slots_;
  int lines_;
};

}  // namespace jaxops
