// The Loads and Stores of a convolution. Here a line is one block, a window of a much longer
// sequence; common/math/blocking.h says where each window lies.
//
// A real block of 2 m points becomes m complex ones, (x[j] - i x[j + m]) w^j with w^m = -i. Their
// cyclic convolution is the negacyclic one of the real blocks, which serves overlap-save just as
// well, and unlike a half spectrum it needs no step that pairs bins up.
#pragma once

#include "common/math/blocking.h"
#include "cuda/device/line_pass.cuh"

namespace jaxops {

constexpr int kMaxSummedAxes = 8;

// Says where the blocks of one array lie: the signal, the filter or the output.
template <class T>
struct BlockView {
  Address address;
  Blocking blocking;
  const Complex<T>* twist;  // The table of w^j for real data; null for complex data.
  // Maps a task's number to the offset of its sequence, in elements, and the number of its block.
  LoopNest<int64_t, kMaxBatchAxes> tasks;
  // A long sum is split into parts, and each part has this many lines, one for each task.
  Divisor<int64_t> tasks_per_part;
};

// The addresses of one block.
template <class T>
struct BlockLine {
  __device__ BlockLine(const BlockView<T>& view, const Buffers& buffers, const Sequence& sequence,
                       int64_t origin, const Window& window, int length)
      : twist(view.twist), length(length), begin(window.begin), count(window.end - window.begin) {
    const int64_t size = twist ? sizeof(T) : sizeof(Complex<T>);
    const int64_t first = sequence.reversed ? sequence.length - 1 - window.start : window.start;
    step = (sequence.reversed ? -size : size) * sequence.stride;
    data = buffers[view.address] + (origin + first * sequence.stride) * size;
  }

  __device__ bool has(int element) const { return static_cast<unsigned>(element - begin) < count; }
  __device__ T* at(int64_t element) const { return reinterpret_cast<T*>(data + element * step); }

  const Complex<T>* twist;
  char* data;
  int64_t step;
  int length, begin;
  unsigned count;
};

// Loads blocks of the signal or of the filter. If `Periodic`, the signal's indices wrap around the
// period.
template <class T, bool Periodic>
struct BlockLoad {
  static constexpr Access kAccess = Periodic ? Access::kPoints : Access::kRuns;
  static constexpr int kPointsInFlight = 1;

  BlockView<T> view;
  bool is_signal;
  Divisor<int64_t> period;
  // The terms of a sum are numbered by segment of the filter first, and then by index along the
  // summed axes.
  int64_t terms, terms_per_part;
  Divisor<int64_t> segments;
  LoopNest<int64_t, kMaxSummedAxes, int64_t> summed;

  struct Line {
    const BlockLoad& load;
    BlockLine<T> block;
    int64_t start, phase;  // Where the window starts, and that start modulo the period.

    __device__ __forceinline__ const T* address(int element) const {
      if (!Periodic || !load.is_signal) return block.at(element);
      return block.at(load.period.divide(phase + element).remainder - start);
    }

    template <int N>
    __device__ __forceinline__ void read(int first, int step, Complex<T> (&values)[N]) const {
      if (!block.twist) {
#pragma unroll
        for (int i = 0, t = first; i < N; ++i, t += step) {
          values[i] = block.has(t) ? load_streaming(address(t)) : Complex<T>{0, 0};
        }
        return;
      }
      const auto element = [&](int t) { return block.has(t) ? load_real(address(t)) : T(0); };
#pragma unroll
      for (int i = 0, t = first; i < N; ++i, t += step) {
        values[i] = {element(t), element(t + block.length)};
      }
#pragma unroll
      for (int i = 0; i < N; ++i) {
        values[i] = values[i].conj() * load_constant(block.twist + first + i * step);
      }
    }
    __device__ void close(int, int) const {}
  };

  template <class G>
  __device__ __forceinline__ Line open(const G& geometry, const Buffers& buffers,
                                       int64_t line) const {
    const auto [origin, block] = view.tasks.at(line);
    return line_at(geometry, buffers, origin, window_of(block, 0));
  }

  // Opens the block for one term of a line's sum. If the last part of the sum has fewer terms than
  // the others, its extra blocks are all zeros.
  template <class G>
  __device__ __forceinline__ Line open_term(const G& geometry, const Buffers& buffers, int64_t line,
                                            int term_in_part) const {
    const auto [part, task] = view.tasks_per_part.divide(line);
    const auto [origin, block] = view.tasks.at(task);
    const int64_t term = part * terms_per_part + term_in_part;
    const auto [summand, segment] = segments.divide(term);
    return line_at(geometry, buffers, origin + summed.at(summand),
                   term < terms ? window_of(block, segment) : Window{0, 0, 0});
  }

 private:
  __device__ Window window_of(int64_t block, int64_t segment) const {
    return is_signal ? view.blocking.signal_window(block, segment)
                     : view.blocking.filter_window(segment);
  }

  template <class G>
  __device__ __forceinline__ Line line_at(const G& geometry, const Buffers& buffers, int64_t origin,
                                          const Window& window) const {
    const Sequence& sequence = is_signal ? view.blocking.signal : view.blocking.filter;
    const int64_t length = period.value();
    return {*this,
            {view, buffers, sequence, origin, window, geometry.length},
            window.start,
            Periodic ? (window.start % length + length) % length : 0};
  }
};

// Stores blocks of the output. The inverse transform is computed as a forward one, so this Store
// receives the conjugate of the convolution, and conjugates it back.
template <class T>
struct BlockStore {
  static constexpr Access kAccess = Access::kRuns;

  BlockView<T> view;
  int64_t part_elements;  // Each part of a sum has an output of its own.

  struct Line {
    BlockLine<T> block;

    template <int N>
    __device__ __forceinline__ void write(int first, int step,
                                          const Complex<T> (&values)[N]) const {
      if (!block.twist) {
#pragma unroll
        for (int i = 0, t = first; i < N; ++i, t += step) {
          if (block.has(t)) store_streaming(block.at(t), values[i].conj());
        }
        return;
      }
      const Complex<T>* const twist = opaque_pointer(block.twist) + first;
#pragma unroll
      for (int i = 0, t = first; i < N; ++i, t += step) {
        const Complex<T> value = values[i] * load_constant(twist + i * step);
        if (block.has(t)) *block.at(t) = value.re;
        if (block.has(t + block.length)) *block.at(t + block.length) = value.im;
      }
    }
    __device__ void close(int, int) const {}
  };

  template <class G>
  __device__ __forceinline__ Line open(const G& geometry, const Buffers& buffers,
                                       int64_t line) const {
    const Blocking& blocking = view.blocking;
    const auto [part, task] = view.tasks_per_part.divide(line);
    const auto [origin, block] = view.tasks.at(task);
    return {{view,
             buffers,
             {nullptr, blocking.out_length, blocking.out_stride, false},
             origin + part * part_elements,
             blocking.output_window(block),
             geometry.length}};
  }
};

// The filters' spectra, which lie in workspace. This type is both the Store that writes them and
// the Load that reads them.
template <class T>
struct Spectra {
  static constexpr Access kAccess = Access::kRuns;

  Address address;
  int64_t stride;                // The distance between a spectrum's points.
  LineOrigins<int64_t> origins;  // Where each spectrum starts, counted in points.

  struct Line {
    Complex<T>* data;
    int64_t stride;
    int length;

    template <int N>
    __device__ __forceinline__ void read(int first, int step, Complex<T> (&values)[N]) const {
      const Complex<T>* point = data + first * stride;
#pragma unroll
      for (int i = 0; i < N; ++i, point += step * stride) values[i] = load_constant(point);
    }

    // The spectrum is stored with the inverse transform's factor of 1 / length already applied.
    template <int N>
    __device__ __forceinline__ void write(int first, int step,
                                          const Complex<T> (&values)[N]) const {
#pragma unroll
      for (int i = 0; i < N; ++i) data[(first + i * step) * stride] = values[i] * (T(1) / length);
    }
    __device__ void close(int, int) const {}
  };

  template <class G>
  __device__ Line open(const G& geometry, const Buffers& buffers, int64_t line) const {
    return {reinterpret_cast<Complex<T>*>(buffers[address]) + origins.at(line),
            G::kContiguous ? 1 : stride, geometry.length};
  }
};

}  // namespace jaxops
