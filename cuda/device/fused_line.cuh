// What the source of a fused kernel is made of; common/fusion/gpu_source.cc writes the rest. A
// block holds a tile of lines in one or more buffers, and its maps are the transforms' loads and
// stores.
//
// Every function here that writes shared memory ends in a barrier.
#pragma once

#include "cuda/device/instructions.cuh"
#include "cuda/device/load_store/half_spectrum.cuh"
#include "cuda/device/load_store/overlap_add.cuh"

namespace jaxops {

// `RunsAcross` says whether neighbouring threads take neighbouring lines.
template <class Real, int Lines, int Threads, int LinePitch, int SlotPitch, int BufferSlots,
          bool RunsAcross = (SlotPitch > 1)>
struct FusedTile {
  using T = Real;
  // The same slots, with the threads dealt out afresh.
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

  // In a buffer that holds its line in order.
  __device__ static Complex<T>& complex_at(int buffer, unsigned point) {
    extern __shared__ __align__(16) char shared[];
    return reinterpret_cast<Complex<T>*>(
        shared)[buffer * BufferSlots + line() * LinePitch + point * SlotPitch];
  }
  // `lines_on` selects a later or an earlier line of the tile than this thread's own.
  __device__ static T& real_at(int buffer, unsigned point, int lines_on = 0) {
    return packed_sample(true, point, [&](unsigned k) -> auto& {
      return (&complex_at(buffer, k))[lines_on * LinePitch];
    });
  }

  // Adds up the frames in a buffer that holds them in order.
  __device__ __forceinline__ static void overlap_add(int buffer, const Framing& framing, T* output,
                                                     T* carries) {
    const auto point = [&](int other, unsigned index) {
      return real_at(buffer, index, other - static_cast<int>(line()));
    };
    jaxops::overlap_add(framing, {Lines, static_cast<int>(line()), Threads, thread()}, output,
                        carries, [&](int64_t) { return point; });
  }

  // Calls body(point) for this thread's share of a map.
  template <int Count, bool Unrolls, class Body>
  __device__ __forceinline__ static void for_each(Body&& body) {
#pragma unroll Unrolls ? (Count + Threads - 1) / Threads : 1
    for (int first = 0; first < Count; first += Threads) {
      if (first + Threads <= Count || first + thread() < Count) body(first + thread());
    }
  }

  // Puts point(0), point(1) and so on into a buffer, which they may be computed from.
  template <int Count, class Point>
  __device__ __forceinline__ static void refill(int buffer, Point&& point) {
    decltype(point(0)) values[(Count + Threads - 1) / Threads];
    int next = 0;
    for_each<Count, true>([&](int index) { values[next++] = point(index); });
    __syncthreads();
    next = 0;
    for_each<Count, true>([&](int index) {
      if constexpr (sizeof(values[0]) == sizeof(T)) {
        real_at(buffer, index) = values[next++];
      } else {
        complex_at(buffer, index) = values[next++];
      }
    });
    __syncthreads();
  }
};

template <class Tile, int Length>
struct FusedGeometry : FixedStages<Length> {
  __device__ static constexpr TileSize tile() { return Tile::size(); }

  FixedDivisor<Tile::kSideBySide ? Tile::kLines : Tile::kThreads> minor_threads;
};

// `Kind` is an FftKind. The core is a forward complex transform, so conjugations give the other
// direction. A real line of even length goes through it in pairs.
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

  // The first stage. A half spectrum's points are asked for twice, and any others once. If
  // `ReadsBuffer`, they come from the buffer that the transform is about to overwrite.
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

  // The other stages, after which `at` gives the result.
  __device__ __forceinline__ void finish() const { tile().run_stages(1, 0); }

  // The same, but the last stage calls use(index, point). It takes two stages, and no half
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

  // In the line that this thread has in `Reader`.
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

  // A bin of the half spectrum, on its way to or from the core. Those at its ends are real.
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
