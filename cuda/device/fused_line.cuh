// The building blocks of a fused kernel, whose source common/fusion/gpu_source.h writes. A block
// holds a tile of lines in one or more shared buffers. The program's pointwise loops serve as the
// loads and stores of its transforms.
//
// Every function here that writes shared memory ends in a barrier.
#pragma once

#include "cuda/device/instructions.cuh"
#include "cuda/device/load_store/half_spectrum.cuh"
#include "cuda/device/load_store/overlap_add.cuh"
#include "cuda/device/pointwise.cuh"

namespace jaxops {

// Returns the scratch array that starts that many bytes into shared memory.
template <class T>
__device__ __forceinline__ T* scratch_at(int offset) {
  extern __shared__ __align__(16) char shared[];
  return reinterpret_cast<T*>(shared + offset);
}

// A pointwise loop's mapping says how its threads share a tile: as the stages of a transform do,
// with neighbouring threads on neighbouring lines, or else with a given number of them on each row.
constexpr int kAsStages = 0, kAcross = -1;

template <class Real, int Lines, int Threads, int LinePitch, int SlotPitch, int BufferSlots>
struct FusedTile {
  using T = Real;
  static constexpr int kLines = Lines, kThreads = Threads, kBufferSlots = BufferSlots;
  static constexpr bool kSideBySide = SlotPitch > 1;

  __device__ static constexpr TileSize size() { return {Lines, Threads, LinePitch, SlotPitch}; }
  __device__ static unsigned line(bool is_across = kSideBySide) {
    return is_across ? threadIdx.x % Lines : threadIdx.x / Threads;
  }

  __device__ static int thread(bool is_across = kSideBySide) {
    const int thread = is_across ? threadIdx.x / Lines : threadIdx.x % Threads;
    __builtin_assume(thread >= 0 && thread < Threads);
    return thread;
  }

  // Returns a point of a shared buffer that holds its lines in natural order, rather than as a
  // transform leaves them.
  __device__ static Complex<T>& complex_at(int buffer, unsigned line, unsigned point) {
    extern __shared__ __align__(16) char shared[];
    return reinterpret_cast<Complex<T>*>(
        shared)[buffer * BufferSlots + line * LinePitch + point * SlotPitch];
  }
  __device__ static T& real_at(int buffer, unsigned line, unsigned point) {
    return packed_sample(true, point,
                         [&](unsigned k) -> auto& { return complex_at(buffer, line, k); });
  }

  // Overlap-adds the frames that a shared buffer holds in natural order.
  __device__ __forceinline__ static void overlap_add(int buffer, const Framing& framing, T* output,
                                                     T* carries) {
    const auto point = [&](int other, unsigned index) { return real_at(buffer, other, index); };
    jaxops::overlap_add(framing, {Lines, static_cast<int>(line()), Threads, thread()}, output,
                        carries, [&](int64_t) { return point; });
  }

  // Runs this thread's share of a pointwise loop over `Count` points of each line.
  template <int Count, int Mapping, bool Unrolls, class Loop>
  __device__ __forceinline__ static void run(const Loop& loop) {
    for_each<Count, Mapping, Unrolls>(
        loop, [&](int, Place at, const auto& fetched) { loop.compute(at, fetched); });
  }

  // Fills a shared buffer with the points that a loop gives. All are computed before any is stored,
  // so the loop may read that same buffer.
  template <int Count, int Mapping, class Loop>
  __device__ __forceinline__ static void refill(int buffer, const Loop& loop) {
    using Value = decltype(loop.example());
    Value values[Share<Count, Mapping>::kPoints];
    for_each<Count, Mapping>(
        loop, [&](int i, Place at, const auto& fetched) { values[i] = loop.compute(at, fetched); });
    __syncthreads();
    for_each<Count, Mapping>(pointwise(0), [&](int i, Place place, int) {
      at<Value>(buffer, place.line, place.point) = values[i];
    });
    __syncthreads();
  }

  // Combines the points that a loop gives in a fixed order, and leaves the total in the first point
  // of a shared buffer, which the loop may read.
  template <int Count, class Combine, class Loop>
  __device__ __forceinline__ static void reduce(int buffer, Combine combine, const Loop& loop) {
    using Value = decltype(loop.example());
    const auto both = [&](Value a, Value b) -> Value {
      if constexpr (sizeof(Value) == sizeof(T)) {
        return combine(a, b);
      } else {
        return {combine(a.re, b.re), combine(a.im, b.im)};
      }
    };
    Value total{};
    for_each<Count, kAsStages>(loop, [&](int i, Place at, const auto& fetched) {
      const Value value = loop.compute(at, fetched);
      total = i ? both(total, value) : value;
    });
    __syncthreads();
    // Each round leaves an eighth as many partial totals.
#pragma unroll
    for (int count = Count < Threads ? Count : Threads;; count = (count + 7) / 8) {
      if (thread() < count) at<Value>(buffer, line(), thread()) = total;
      __syncthreads();
      if (count == 1) break;
      const int next = (count + 7) / 8;
#pragma unroll
      for (int i = 1; i < 8; ++i) {
        if (thread() < next && thread() + i * next < count)
          total = both(total, at<Value>(buffer, line(), thread() + i * next));
      }
    }
  }

 private:
  // The points that a thread takes. If rows get more threads than they have in a stage, the block
  // goes through its rows in several rounds.
  template <int Count, int Mapping>
  struct Share {
    static constexpr int kBlock = Lines * Threads;
    static constexpr bool kIsWide = Threads < Mapping && Mapping <= kBlock;
    static constexpr int kWidth = kIsWide ? Mapping : Threads, kRows = kBlock / kWidth;
    static constexpr int kPerRow = (Count + kWidth - 1) / kWidth;
    static constexpr int kPoints = (Lines + kRows - 1) / kRows * kPerRow;

    __device__ static Place place_of(int i) {
      const bool is_across = kSideBySide || Mapping == kAcross;
      if (!kIsWide) return {line(is_across), i * Threads + thread(is_across)};
      return {i / kPerRow * kRows + threadIdx.x / kWidth,
              i % kPerRow * kWidth + static_cast<int>(threadIdx.x % kWidth)};
    }

    __device__ static bool has(int i) {
      return ((i % kPerRow + 1) * kWidth <= Count || place_of(i).point < Count) &&
             ((i / kPerRow + 1) * kRows <= Lines || place_of(i).line < Lines) &&
             (kBlock % kWidth == 0 || threadIdx.x < kRows * kWidth);
    }
  };

  template <int Count, int Mapping, bool Unrolls = true, class Loop, class Use>
  __device__ __forceinline__ static void for_each(const Loop& loop, Use&& use) {
    using Own = Share<Count, Mapping>;
    loop.template for_each<Own::kPoints, Unrolls>([](int i) { return Own::has(i); },
                                                  [](int i) { return Own::place_of(i); }, use);
  }

  template <class Value>
  __device__ static Value& at(int buffer, unsigned line, unsigned point) {
    if constexpr (sizeof(Value) == sizeof(T)) {
      return real_at(buffer, line, point);
    } else {
      return complex_at(buffer, line, point);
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

  // Runs the first stage, on the inputs that a loop gives. It asks for each bin of a half spectrum
  // twice, and for any other input once. `ReadsBuffer` says that the loop reads the shared buffer
  // which the stage is about to overwrite.
  template <bool ReadsBuffer, class Loop>
  __device__ __forceinline__ void begin(const Loop& loop) const {
    Complex<T> values[First::radix] = {};
    if (Tile::kThreads == First::butterflies || Tile::thread() < First::butterflies) {
      if constexpr (kFromHalf) {
#pragma unroll
        for (int i = 0; i < First::radix; ++i)
          values[i] = packed_input(loop, Tile::thread() + i * First::butterflies);
      } else {
        for_points<First::radix, kToHalf && kInPairs>(
            loop, Tile::thread(), First::butterflies,
            [&](int i, bool is_second, Place at, const auto& fetched) {
              if constexpr (kToHalf) {
                (is_second ? values[i].im : values[i].re) = loop.compute(at, fetched);
              } else {
                values[i] = conjugated_if(Inverse, loop.compute(at, fetched));
              }
            });
      }
    }
    if (ReadsBuffer) __syncthreads();
    tile().run_first_stage([&](int, int, auto& inputs) {
#pragma unroll
      for (int i = 0; i < First::radix; ++i) inputs[i] = values[i];
    });
  }

  // Runs the remaining stages, after which `at` gives the result.
  __device__ __forceinline__ void finish() const { tile().run_stages(1, 0); }

  // Runs the remaining stages, and has the last one hand its points to a loop rather than write
  // them to shared memory. The transform must have at least two stages, and its result must not be
  // a half spectrum.
  template <class Loop>
  __device__ __forceinline__ void finish_into(const Loop& loop) const {
    tile().run_stages(1, 1);
    tile().run_last_stage([&](int first, int step, auto& values) {
      for_points<sizeof(values) / sizeof(values[0]), kInPairs>(
          loop, first, step, [&](int i, bool is_second, Place at, const auto& fetched) {
            if constexpr (kFromHalf) {
              loop.compute(at, fetched, (is_second ? values[i].im : values[i].re) * scale_);
            } else {
              loop.compute(at, fetched, conjugated_if(Inverse, values[i]) * scale_);
            }
          });
    });
  }

  // Returns a point of the result, in one of the tile's lines.
  __device__ __forceinline__ auto at(unsigned in_tile, unsigned index) const {
    const LineTile<T, G> line = tile().moved_to(in_tile, 0);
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

  // Goes through the loop's points that are the core's points `first + i * step`, or their parts.
  template <int Count, bool InPairs, class Loop, class Use>
  __device__ __forceinline__ static void for_points(const Loop& loop, int first, int step,
                                                    Use&& use) {
    constexpr int kParts = InPairs ? 2 : 1;
    loop.template for_each<Count * kParts>(
        [](int) { return true; },
        [&](int j) {
          return Place{Tile::line(), (first + j / kParts * step) * kParts + j % kParts};
        },
        [&](int j, Place at, const auto& fetched) { use(j / kParts, j % kParts, at, fetched); });
  }

  // Returns a point of the core's input, from the half spectrum that a loop gives.
  template <class Loop>
  __device__ __forceinline__ Complex<T> packed_input(const Loop& loop, int index) const {
    const auto bin = [&](int k) {
      const Place at{Tile::line(), k};
      return weighted(loop.compute(at, loop.fetch(at)), k, 1);
    };
    if constexpr (kInPairs) {
      return pack_bins<T>({bin(index), bin(kCore - index)}, load_constant(half_twiddles_ + index))
          .low;
    } else {
      const bool is_mirrored = 2 * index > Length;
      return conjugated_if(is_mirrored, bin(is_mirrored ? Length - index : index));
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
