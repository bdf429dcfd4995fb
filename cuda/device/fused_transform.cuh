// One transform of a fused kernel: a core of fft/fused_cores.cuh, between the pointwise loops that
// serve as its load and its store.
#pragma once

#include "cuda/device/fft/fused_cores.cuh"
#include "cuda/device/fused_line.cuh"

namespace jaxops {

template <class Tile, class Stages>
struct FusedGeometry : Stages {
  __device__ static constexpr TileSize tile() { return Tile::size(); }

  FixedDivisor<Tile::kSideBySide ? Tile::kLines : Tile::kThreads> minor_threads;
};

// `Kind` is an FftKind. The core is a forward complex transform,
// so an inverse conjugates its input and its output. A real line of even length goes through the
// core in pairs of samples; see half_spectrum.cuh.
template <class Tile, int Kind, int Length, bool Inverse, class Core>
class FusedTransform {
  using T = typename Tile::T;
  static constexpr bool kToHalf = Kind == 1, kFromHalf = Kind == 2;
  static constexpr bool kInPairs = Kind != 0 && Length % 2 == 0;
  static constexpr int kCore = Core::kLength;
  using G = FusedGeometry<Tile, typename Core::Stages>;
  using First = typename Core::First;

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
    // A thread takes several butterflies if the first radix is small.
    constexpr int kRadix = First::radix, kStep = First::butterflies, kThreads = Tile::kThreads;
    constexpr int kCount = ceil_div(kStep, kThreads) * kRadix;
    const auto first_of = [](int i) { return Tile::thread() + i / kRadix * kThreads; };
    const auto point_of = [&](int i) { return first_of(i) + i % kRadix * kStep; };
    const auto has = [&](int i) {
      return (i < kRadix || (i / kRadix + 1) * kThreads <= kStep || first_of(i) < kStep) &&
             is_below(Core::kInputs, first_of(i), i % kRadix, kStep);
    };
    Complex<T> values[kCount] = {};
    if (kThreads <= kStep || Tile::thread() < kStep) {
      if constexpr (!kFromHalf) {
        for_points<kCount, kToHalf && kInPairs>(
            loop, has, point_of, [&](int i, bool is_second, Place at, const auto& fetched) {
              if constexpr (kToHalf) {
                (is_second ? values[i].im : values[i].re) = loop.compute(at, fetched);
              } else {
                values[i] = conjugated_if(Inverse, loop.compute(at, fetched));
              }
            });
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (!has(i)) continue;
        if constexpr (kFromHalf) values[i] = packed_input(loop, point_of(i));
        values[i] = Core::input(twiddles_, point_of(i), values[i]);
      }
    }
    if (ReadsBuffer) __syncthreads();
    int taken = 0;
    tile().run_first_stage([&](int, int, auto& inputs) {
#pragma unroll
      for (int i = 0; i < kRadix; ++i) inputs[i] = values[taken++];
    });
  }

  // Runs the remaining stages, after which `at` gives the result.
  __device__ __forceinline__ void finish() const { Core::finish(tile(), twiddles_); }

  // Runs the remaining stages, and has the last one hand its points to a loop rather than write
  // them to shared memory. The core must be able to, and the result must not be a half spectrum.
  template <class Loop>
  __device__ __forceinline__ void finish_into(const Loop& loop) const {
    Core::finish_into(tile(), twiddles_, [&](int first, int step, auto& values) {
      for_points<sizeof(values) / sizeof(values[0]), kInPairs>(
          loop, [&](int i) { return is_below(Core::kOutputs, first, i, step); },
          [&](int i) { return first + i * step; },
          [&](int i, bool is_second, Place at, const auto& fetched) {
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
      return packed_sample(kInPairs, index, [&](int k) -> auto& { return Core::result(line, k); }) *
             scale_;
    } else if constexpr (kInPairs) {
      const MirroredPoints<T> points{Core::result(line, index), Core::result(line, kCore - index)};
      return weighted(unpack_bins(points, load_constant(half_twiddles_ + index)).low, index,
                      scale_ / 2);
    } else if constexpr (kToHalf) {
      return weighted(Core::result(line, index), index, scale_);
    } else {
      return conjugated_if(Inverse, Core::result(line, index)) * scale_;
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

  // Goes through the loop's points that are the core's points `point_of(i)`, or their parts.
  template <int Count, bool InPairs, class Loop, class Has, class PointOf, class Use>
  __device__ __forceinline__ static void for_points(const Loop& loop, Has&& has, PointOf&& point_of,
                                                    Use&& use) {
    constexpr int kParts = InPairs ? 2 : 1;
    loop.template for_each<Count * kParts>(
        [&](int j) { return has(j / kParts); },
        [&](int j) { return Place{Tile::line(), point_of(j / kParts) * kParts + j % kParts}; },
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
    } else if constexpr (Core::kInputs < kCore) {
      // Each bin that is left out would add as much to the real part as its mirror image does.
      return bin(index) * T(index == 0 ? 1 : 2);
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
