// The building blocks of a fused kernel, whose source common/fusion/gpu_source.h writes. A block
// holds a tile of lines in one or more shared buffers. The program's pointwise loops serve as the
// loads and stores of its transforms.
//
// Every function here that writes shared memory ends in a barrier.
#pragma once

#include "cuda/device/instructions.cuh"
#include "cuda/device/load_store/half_spectrum.cuh"
#include "cuda/device/load_store/overlap_add.cuh"

namespace jaxops {

// Asks for an address to be brought into L2.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

// Returns the scratch array that starts that many bytes into shared memory.
template <class T>
__device__ __forceinline__ T* scratch_at(int offset) {
  extern __shared__ __align__(16) char shared[];
  return reinterpret_cast<T*>(shared + offset);
}

// A fused kernel's tile, and the mapping of threads onto it. `RunsAcross` says whether neighbouring
// threads take neighbouring lines, rather than neighbouring points.
template <class Real, int Lines, int Threads, int LinePitch, int SlotPitch, int BufferSlots,
          bool RunsAcross = (SlotPitch > 1)>
struct FusedTile {
  using T = Real;
  // The same tile in shared memory, with neighbouring threads on neighbouring lines.
  using Across = FusedTile<T, Lines, Threads, LinePitch, SlotPitch, BufferSlots, true>;
  static constexpr int kLines = Lines, kThreads = Threads, kBufferSlots = BufferSlots;
  static constexpr bool kSideBySide = SlotPitch > 1;

  __device__ static constexpr TileSize size() { return {Lines, Threads, LinePitch, SlotPitch}; }
  __device__ static unsigned line() {
    return RunsAcross ? threadIdx.x % Lines : threadIdx.x / Threads;
  }

  __device__ static int thread() {
    const int thread = RunsAcross ? threadIdx.x / Lines : threadIdx.x % Threads;
    __builtin_assume(thread >= 0 && thread < Threads);
    return thread;
  }

  // Returns a point of this thread's line, in a shared buffer that holds its lines in natural order
  // rather than as a transform leaves them.
  __device__ static Complex<T>& complex_at(int buffer, unsigned point) {
    extern __shared__ __align__(16) char shared[];
    return reinterpret_cast<Complex<T>*>(
        shared)[buffer * BufferSlots + line() * LinePitch + point * SlotPitch];
  }
  // Returns a point of a real line in such a buffer. The line lies `lines_on` after this thread's.
  __device__ static T& real_at(int buffer, unsigned point, int lines_on = 0) {
    return packed_sample(true, point, [&](unsigned k) -> auto& {
      return (&complex_at(buffer, k))[lines_on * LinePitch];
    });
  }

  // Overlap-adds the frames that a shared buffer holds in natural order.
  __device__ __forceinline__ static void overlap_add(int buffer, const Framing& framing, T* output,
                                                     T* carries) {
    const auto point = [&](int other, unsigned index) {
      return real_at(buffer, index, other - static_cast<int>(line()));
    };
    jaxops::overlap_add(framing, {Lines, static_cast<int>(line()), Threads, thread()}, output,
                        carries, [&](int64_t) { return point; });
  }

  // Calls body(point) for this thread's share of a pointwise loop over `Count` points.
  template <int Count, bool Unrolls, class Body>
  __device__ __forceinline__ static void for_each(Body&& body) {
#pragma unroll Unrolls ? (Count + Threads - 1) / Threads : 1
    for (int first = 0; first < Count; first += Threads) {
      if (first + Threads <= Count || first + thread() < Count) body(first + thread());
    }
  }

  // Fills a shared buffer with point(0), point(1) and so on. All are computed before any is stored,
  // so `point` may read that same buffer.
  template <int Count, class Point>
  __device__ __forceinline__ static void refill(int buffer, Point&& point) {
    decltype(point(0)) values[(Count + Threads - 1) / Threads];
    int next = 0;
    for_each<Count, true>([&](int index) { values[next++] = point(index); });
    __syncthreads();
    next = 0;
    for_each<Count, true>(
        [&](int index) { at<decltype(point(0))>(buffer, index) = values[next++]; });
    __syncthreads();
  }

  // Combines point(0) to point(Count - 1) in a fixed order, and leaves the total in the first point
  // of a shared buffer, which `point` may read.
  template <int Count, class Combine, class Point>
  __device__ __forceinline__ static void reduce(int buffer, Combine combine, Point&& point) {
    using Value = decltype(point(0));
    const auto both = [&](Value a, Value b) -> Value {
      if constexpr (sizeof(Value) == sizeof(T)) {
        return combine(a, b);
      } else {
        return {combine(a.re, b.re), combine(a.im, b.im)};
      }
    };
    Value total{};
    int done = 0;
    for_each<Count, true>([&](int index) {
      const Value value = point(index);
      total = done++ ? both(total, value) : value;
    });
    __syncthreads();
    // Each round leaves an eighth as many partial totals.
#pragma unroll
    for (int count = Count < Threads ? Count : Threads;; count = (count + 7) / 8) {
      if (thread() < count) at<Value>(buffer, thread()) = total;
      __syncthreads();
      if (count == 1) break;
      const int next = (count + 7) / 8;
#pragma unroll
      for (int i = 1; i < 8; ++i) {
        if (thread() < next && thread() + i * next < count)
          total = both(total, at<Value>(buffer, thread() + i * next));
      }
    }
  }

 private:
  template <class Value>
  __device__ static Value& at(int buffer, unsigned point) {
    if constexpr (sizeof(Value) == sizeof(T)) {
      return real_at(buffer, point);
    } else {
      return complex_at(buffer, point);
    }
  }
};

template <class Tile, int Length>
struct FusedGeometry : FixedStages<Length> {
  __device__ static constexpr TileSize tile() { return Tile::size(); }

  FixedDivisor<Tile::kSideBySide ? Tile::kLines : Tile::kThreads> minor_threads;
};

// One transform of a fused kernel; `Kind` is an FftKind. The core is a forward complex transform,
// so an inverse conjugates its input and its output. A real line of even length goes through the
// core in pairs of samples; see half_spectrum.cuh.
template <class Tile, int Kind, int Length, bool Inverse>
class FusedTransform {
  using T = typename Tile::T;
  static constexpr bool kToHalf = Kind == 1, kFromHalf = Kind == 2;
  static constexpr bool kInPairs = Kind != 0 && Length % 2 == 0;
  static constexpr int kCore = kInPairs ? Length / 2 : Length;
  using G = FusedGeometry<Tile, kCore>;
  using First = FixedStage<kCore, 0>;

 public:
  __device__ FusedTransform(int buffer, const Complex<T>* twiddles, const Complex<T>* half_twiddles,
                            T scale, T interior_weight)
      : buffer_(buffer),
        twiddles_(twiddles),
        half_twiddles_(half_twiddles),
        scale_(scale),
        interior_weight_(interior_weight) {}

  // Runs the first stage, on the inputs that point(index) gives. It asks for each bin of a half
  // spectrum twice, and for any other input once. `ReadsBuffer` says that `point` reads the shared
  // buffer which the stage is about to overwrite.
  template <bool ReadsBuffer, class Point>
  __device__ __forceinline__ void begin(Point&& point) const {
    Complex<T> values[First::radix];
    if (Tile::kThreads == First::butterflies || Tile::thread() < First::butterflies) {
#pragma unroll
      for (int i = 0; i < First::radix; ++i)
        values[i] = core_input(point, Tile::thread() + i * First::butterflies);
    }
    if (ReadsBuffer) __syncthreads();
    tile().run_first_stage([&](int, int, auto& inputs) {
#pragma unroll
      for (int i = 0; i < First::radix; ++i) inputs[i] = values[i];
    });
  }

  // Runs the remaining stages, after which `at` gives the result.
  __device__ __forceinline__ void finish() const { tile().run_stages(1, 0); }

  // Runs the remaining stages, and has the last one call use(index, point) rather than write to
  // shared memory. The transform must have at least two stages, and its result must not be a half
  // spectrum.
  template <class Use>
  __device__ __forceinline__ void finish_into(Use&& use) const {
    tile().run_stages(1, 1);
    tile().run_last_stage([&](int first, int step, auto& values) {
#pragma unroll
      for (int i = 0; i < count_of(values); ++i) {
        const int index = first + i * step;
        if constexpr (!kFromHalf) {
          use(index, conjugated_if(Inverse, values[i]) * scale_);
        } else if constexpr (kInPairs) {
          use(2 * index, values[i].re * scale_), use(2 * index + 1, values[i].im * scale_);
        } else {
          use(index, values[i].re * scale_);
        }
      }
    });
  }

  // Returns a point of the result, from the line that the thread mapping `Reader` gives this
  // thread.
  template <class Reader>
  __device__ __forceinline__ auto at(unsigned index) const {
    const LineTile<T, G> line = tile().moved_to(Reader::line(), Reader::thread());
    if constexpr (kFromHalf) {
      return packed_sample(kInPairs, index, [&](int k) -> auto& { return line.output(k); }) *
             scale_;
    } else if constexpr (kInPairs) {
      const MirroredPoints<T> points{line.output(index), line.output(kCore - index)};
      return weighted(unpack_bins(points, load_constant(half_twiddles_ + index)).low, index,
                      scale_ / 2);
    } else if constexpr (kToHalf) {
      return weighted(line.output(index), index, scale_);
    } else {
      return conjugated_if(Inverse, line.output(index)) * scale_;
    }
  }

 private:
  __device__ static Complex<T> conjugated_if(bool condition, Complex<T> value) {
    return condition ? value.conj() : value;
  }

  // Scales a bin of the half spectrum on its way to or from the core. DC and Nyquist are made real.
  __device__ Complex<T> weighted(Complex<T> bin, int index, T scale) const {
    if (index == 0 || 2 * index == Length) return {bin.re * scale, 0};
    return conjugated_if(Inverse, bin) * (scale * interior_weight_);
  }

  template <class Point>
  __device__ __forceinline__ Complex<T> core_input(Point& point, int index) const {
    const auto bin = [&](auto k) { return weighted(point(k), k, 1); };
    if constexpr (kFromHalf && kInPairs) {
      return pack_bins<T>({bin(index), bin(kCore - index)}, load_constant(half_twiddles_ + index))
          .low;
    } else if constexpr (kFromHalf) {
      const bool is_mirrored = 2 * index > Length;
      return conjugated_if(is_mirrored, bin(is_mirrored ? Length - index : index));
    } else if constexpr (kToHalf) {
      return pack_samples<T>(kInPairs, index, point);
    } else {
      return conjugated_if(Inverse, point(index));
    }
  }

  __device__ LineTile<T, G> tile() const {
    return {geometry_, twiddles_, 0, buffer_ * Tile::kBufferSlots};
  }

  G geometry_;
  int buffer_;
  const Complex<T>*twiddles_, *half_twiddles_;
  T scale_, interior_weight_;
};

}  // namespace jaxops
