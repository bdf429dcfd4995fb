// LineTile is one thread's view of its line in shared memory, and runs the stages of a forward
// complex FFT on that line. stages.cuh explains the layout.
#pragma once

#include "cuda/device/fft/constant_twiddles.cuh"
#include "cuda/device/fft/line_geometry.cuh"
#include "cuda/device/global_memory.cuh"

namespace jaxops {

template <class T, int N>
__device__ constexpr int count_of(const T (&)[N]) {
  return N;
}

// Hides `value` from the optimiser, which would otherwise hoist every multiple of it out of a loop
// and then spill them. A fixed geometry's values are constants, and stay visible.
template <class G, class Integer>
__device__ __forceinline__ Integer opaque_index(Integer value) {
  if constexpr (!G::kFixed && sizeof(Integer) == 4) asm volatile("" : "+r"(value));
  if constexpr (!G::kFixed && sizeof(Integer) == 8) asm volatile("" : "+l"(value));
  return value;
}

// Hides a table's address from the optimiser, so that it reads the table again rather than keep the
// entries in registers and spill them.
template <class T>
__device__ __forceinline__ const T* opaque_pointer(const T* table) {
  asm volatile("" : "+l"(table));
  return table;
}

template <class T, class G>
class LineTile {
 public:
  __device__ LineTile(const G& geometry, const Complex<T>* twiddles, int64_t total_lines,
                      int first_slot = 0)
      : geometry_(geometry), twiddles_(twiddles), total_lines_(total_lines) {
    extern __shared__ __align__(16) char shared[];
    thread_ = position(threadIdx.x).thread;
    __builtin_assume(thread_ >= 0 && thread_ < geometry.tile().threads_per_line);
    slots_ = reinterpret_cast<Complex<T>*>(shared) + first_slot +
             position(threadIdx.x).line * geometry.tile().line_pitch;
  }

  // The last block may have more lines than the batch has left. Its extra lines repeat the batch's
  // last line, and must store nothing; `exists` is false for them.
  __device__ int64_t line() const { return smaller(nominal_line(), total_lines_ - 1); }
  __device__ bool exists() const { return nominal_line() < total_lines_; }
  __device__ const G& geometry() const { return geometry_; }
  __device__ int length() const { return geometry_.length; }
  // This thread's number among those of its line, and how many they are.
  __device__ int thread() const { return thread_; }
  __device__ int threads() const { return geometry_.tile().threads_per_line; }

  __device__ int line_in_tile() const { return position(threadIdx.x).line; }

  // Returns the view that another thread of the block would have. Only its slots and its loops are
  // valid: `line` and `exists` still describe this thread.
  __device__ LineTile moved_to(int line, int thread) const {
    LineTile other = *this;
    other.slots_ += (line - line_in_tile()) * geometry_.tile().line_pitch;
    other.thread_ = thread;
    __builtin_assume(thread >= 0 && thread < geometry_.tile().threads_per_line);
    return other;
  }

  __device__ LineTile with_twiddles(const Complex<T>* twiddles) const {
    LineTile other = *this;
    other.twiddles_ = twiddles;
    return other;
  }

  // `input` is a point's slot before the transform, and `output` its slot afterwards.
  __device__ Complex<T>& input(int point) const {
    const auto [part, offset] = geometry_.part_length.divide(point);
    return *slot(part * geometry_.part_pitch + offset);
  }
  __device__ Complex<T>& output(int point) const { return *slot(geometry_.output_slot(point)); }

  // Shares `items` among the line's threads, `Count` to a thread at a time, by calling body(first
  // item, step between items). With a run-time geometry, the last items of a call may lie beyond
  // `items`.
  template <int Count, class Body>
  __device__ __forceinline__ void for_each_batch(int items, Body&& body) const {
    const int step = threads();
    if constexpr (G::kFixed) {
#pragma unroll
      for (int first = 0; first < items; first += Count * step) {
        if (first + step <= items || first + thread_ < items) body(first + thread_, step);
      }
    } else {
#pragma unroll 1
      for (int first = thread_; first < items; first += Count * step) body(first, step);
    }
  }

  // Calls body(item) for this thread's share of `items`.
  template <class Body>
  __device__ __forceinline__ void for_each(int items, Body&& body) const {
    for_each_batch<1>(items, [&](int item, int) { body(item); });
  }

  // Runs the first stage, which gets its inputs from load(first point, step, values) rather than
  // from shared memory.
  template <class Load>
  __device__ __forceinline__ void run_first_stage(Load&& load) const {
    geometry_.template with_stage<0, T>([&](const auto& stage, auto& values) {
      for_each(stage.butterflies, [&](int index) {
        load(index, opaque_index<G>(stage.butterflies), values);
        butterfly<T>(values);
        twiddle(stage, index, values);
        scatter(slot(index), stage.stride, values);
      });
    });
    __syncthreads();
  }

  // Runs every stage but the first `begin` and the last `trim`.
  __device__ __forceinline__ void run_stages(int begin, int trim) const {
    geometry_.template for_stages<T, false>(begin, trim, [&](const auto& stage, auto& values) {
      for_each(stage.butterflies, [&](int index) {
        const Place place = place_of(stage, index);
        gather(place.first, stage.stride, values);
        butterfly<T>(values);
        twiddle(stage, place.offset, values);
        scatter(place.first, stage.stride, values);
      });
      __syncthreads();
    });
  }

  // Runs the last stage, and hands its results to store(first point, step, values).
  template <class Store>
  __device__ __forceinline__ void run_last_stage(Store&& store) const {
    geometry_.template with_stage<-1, T>([&](const auto& stage, auto& values) {
      for_each(stage.butterflies, [&](int index) {
        gather(&output(index), 1, values);
        butterfly<T>(values);
        store(index, opaque_index<G>(stage.butterflies), values);
      });
    });
  }

  // The DFT matrix is symmetric, so running the stages in reverse, with the twiddles before each
  // butterfly, also computes the transform. It then takes its input from the output slots, and
  // leaves its result in natural order. This function runs all those stages but the first and the
  // last.
  __device__ __forceinline__ void run_stages_backwards() const {
    geometry_.template for_stages<T, true>(1, 1, [&](const auto& stage, auto& values) {
      for_each(stage.butterflies, [&](int index) {
        const Place place = place_of(stage, index);
        gather(place.first, stage.stride, values);
        twiddle(stage, place.offset, values);
        butterfly<T>(values);
        scatter(place.first, stage.stride, values);
      });
      __syncthreads();
    });
  }

  template <class Store>
  __device__ __forceinline__ void run_first_stage_backwards(Store&& store) const {
    geometry_.template with_stage<0, T>([&](const auto& stage, auto& values) {
      for_each(stage.butterflies, [&](int index) {
        gather(slot(index), stage.stride, values);
        twiddle(stage, index, values);
        butterfly<T>(values);
        store(index, opaque_index<G>(stage.butterflies), values);
      });
    });
  }

  template <int N>
  __device__ __forceinline__ void scatter(Complex<T>* first, int stride,
                                          const Complex<T> (&values)[N]) const {
    const int step = opaque_index<G>(stride * geometry_.tile().slot_pitch);
#pragma unroll
    for (int i = 0; i < N; ++i) first[i * step] = values[i];
  }

 private:
  struct Place {
    Complex<T>* first;
    int offset;  // The butterfly's index within its sub-transform.
  };

  struct Position {
    int line, thread;
  };

  __device__ Position position(int thread) const {
    const auto [major, minor] = geometry_.minor_threads.divide(thread);
    return geometry_.tile().slot_pitch > 1 ? Position{minor, major} : Position{major, minor};
  }

  // Returns the line's number in the batch, which may lie beyond its end. The volatile read makes
  // the compiler compute it again at each use; held across the stages, it would be spilled.
  __device__ int64_t nominal_line() const {
    int thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    return int64_t{geometry_.tile_index()} * geometry_.tile().lines + position(thread).line;
  }

  __device__ Complex<T>* slot(int index) const {
    return slots_ + index * geometry_.tile().slot_pitch;
  }

  template <class Stage>
  __device__ __forceinline__ Place place_of(const Stage& stage, int index) const {
    const auto [within_part, part] = stage.parts.divide(index);
    const auto [group, offset] = stage.sub_length.divide(within_part);
    return {
        slot(part * geometry_.part_pitch + group * stage.sub_length.value() * stage.radix + offset),
        offset};
  }

  template <int N>
  __device__ __forceinline__ void gather(const Complex<T>* first, int stride,
                                         Complex<T> (&values)[N]) const {
    const int step = opaque_index<G>(stride * geometry_.tile().slot_pitch);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = first[i * step];
  }

  template <class Stage, int N>
  __device__ __forceinline__ void twiddle(const Stage& stage, int offset,
                                          Complex<T> (&values)[N]) const {
    if (stage.sub_length.value() == 1) return;
    if constexpr (G::kHasConstantTwiddles) {
#pragma unroll
      for (int i = 1; i < N; ++i)
        values[i] = values[i] * kConstantTwiddles<G::length>.first_stage[offset][i];
    } else {
      const Complex<T>* factors =
          opaque_pointer(twiddles_) + (stage.twiddle_offset + twiddle_index(N, offset, 1));
#pragma unroll
      for (int i = 1; i < N; ++i)
        values[i] = values[i] * load_constant(factors + (i - 1) * kTwiddleGroup);
    }
  }

  const G& geometry_;
  const Complex<T>* twiddles_;
  const int64_t total_lines_;
  Complex<T>* slots_;
  int thread_;
};

}  // namespace jaxops
