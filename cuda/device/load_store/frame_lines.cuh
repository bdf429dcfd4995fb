// The passes of an STFT and of its inverse, whose lines are frames.
//
// A frame's samples are contiguous in its signal, but in the array of spectra each bin lies next to
// the same bin of the next frame. So threads run along the frames when they access the signal, and
// across the frames when they access the spectra. The half spectrum goes through shared memory
// anyway, so the change of thread mapping costs nothing.
#pragma once

#include "cuda/device/load_store/half_spectrum.cuh"
#include "cuda/device/load_store/overlap_add.cuh"

namespace jaxops {

// The parameters and helpers that the STFT and its inverse share. A frame of even length goes
// through the core in pairs of samples; see half_spectrum.cuh.
template <class T>
struct Frames {
  Framing framing;
  Divisor<int64_t> frames, signals_per_window;
  const Complex<T>* half_twiddles;
  // The factors on the real and imaginary parts of an interior bin. The second includes the sign of
  // the transform's exponent.
  Complex<T> interior_factors;

  __device__ bool in_pairs() const { return framing.length % 2 == 0; }

  __device__ const T* window_of(int64_t signal, const Buffers& buffers) const {
    return reinterpret_cast<const T*>(buffers[Buffer::kLastOperand]) +
           signals_per_window.divide(signal).quotient * framing.length;
  }

  // The half spectrum of one frame.
  struct Bins {
    template <class G>
    using Line = Bins;

    Complex<T>* data;
    int64_t stride;
    Complex<T> factors;
    T scale;

    __device__ Complex<T> weigh(Complex<T> bin, bool is_end) const {
      return Complex<T>{is_end ? bin.re : bin.re * factors.re, is_end ? 0 : bin.im * factors.im} *
             scale;
    }
    __device__ Complex<T> fetch(int k) const { return load_streaming(&data[k * stride].re); }
    __device__ void put(int k, Complex<T> bin, bool is_end) const {
      store_streaming(&data[k * stride].re, weigh(bin, is_end));
    }
  };

  __device__ Bins bins_of(int64_t line, char* spectra, T scale) const {
    const auto [signal, frame] = frames.divide(line);
    const int64_t first = signal * (framing.length / 2 + 1) * framing.frames + frame;
    return {reinterpret_cast<Complex<T>*>(spectra) + first, framing.frames, interior_factors,
            scale};
  }

  // The next three functions give this thread's line in the tile, its view of that line, and the
  // line's number in the batch, when threads run across the lines. They rely on a tile's number of
  // lines being a power of two.
  template <class G>
  __device__ static int line_across(const LineTile<T, G>& tile) {
    return threadIdx.x & (tile.geometry().tile().lines - 1);
  }
  template <class G>
  __device__ static LineTile<T, G> across(const LineTile<T, G>& tile) {
    return tile.moved_to(line_across(tile),
                         threadIdx.x >> (__ffs(tile.geometry().tile().lines) - 1));
  }
  template <class G>
  __device__ static int64_t number_across(const LineTile<T, G>& tile) {
    return int64_t{blockIdx.x} * tile.geometry().tile().lines + line_across(tile);
  }
};

// Loads one frame of a signal, times the window. Only points `begin` to `end` - 1 lie within the
// signal, and the others are zero.
template <class T>
struct WindowedFrame {
  static constexpr Access kAccess = Access::kPoints;
  static constexpr int kPointsInFlight = 4;

  const T *samples, *window;
  int begin, end;
  // A frame is whole if all its pairs of samples are aligned and lie within the signal.
  bool in_pairs, is_whole;

  __device__ T point(int j) const {
    return j >= begin && j < end ? __ldg(samples + j) * __ldg(window + j) : 0;
  }

  template <int N>
  __device__ __forceinline__ void read(int first, int step, Complex<T> (&values)[N]) const {
    if (is_whole) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const int pair = smaller(first + i * step, end / 2 - 1);
        const Complex<T> x = load_constant(reinterpret_cast<const Complex<T>*>(samples) + pair);
        const Complex<T> w = load_constant(reinterpret_cast<const Complex<T>*>(window) + pair);
        values[i] = {x.re * w.re, x.im * w.im};
      }
      return;
    }
#pragma unroll
    for (int i = 0, at = first; i < N; ++i, at += step)
      values[i] = pack_samples<T>(in_pairs, at, [&](int j) { return point(j); });
  }
};

template <class T>
struct StftPass : Frames<T> {
  template <class G>
  __device__ __forceinline__ void run(const LineTile<T, G>& tile, const Buffers& buffers) const {
    const Framing& framing = this->framing;
    const bool in_pairs = this->in_pairs();
    const auto [signal, frame] = this->frames.divide(tile.line());
    const T* const samples = reinterpret_cast<const T*>(buffers[Buffer::kOperand]) +
                             (signal * framing.samples + framing.start(frame));
    const int begin = framing.inside(frame, framing.length).begin,
              end = framing.inside(frame, framing.length).end;
    const bool is_aligned = reinterpret_cast<uint64_t>(samples) % sizeof(Complex<T>) == 0;
    const WindowedFrame<T> in{samples,  this->window_of(signal, buffers),
                              begin,    end,
                              in_pairs, in_pairs && is_aligned && end - begin == framing.length};
    tile.run_stages(load_tile<WindowedFrame<T>>(tile, in, true), 0);

    const int64_t line = this->number_across(tile);
    if (line >= framing.lines()) return;
    const LineTile<T, G> out = this->across(tile);
    const auto bins = this->bins_of(line, buffers[Buffer::kResult], in_pairs ? 0.5 : 1);
    using Store = HalfSpectrum<T, typename Frames<T>::Bins>;
    if (in_pairs) {
      const typename Store::template Line<G> store{bins, this->half_twiddles, tile.length()};
      return store_tile<Store>(out, store, false);
    }
    out.for_each(tile.length() / 2 + 1, [&](int k) { bins.put(k, out.output(k), k == 0); });
  }
};

template <class T>
struct IstftPass : Frames<T> {
  template <class G>
  __device__ __forceinline__ void run(const LineTile<T, G>& tile, const Buffers& buffers) const {
    const bool in_pairs = this->in_pairs();
    const LineTile<T, G> in = this->across(tile);
    const int64_t line = smaller(this->number_across(tile), this->framing.lines() - 1);
    const auto bins = this->bins_of(line, buffers[Buffer::kOperand], 1);
    using Load = HalfSpectrum<T, typename Frames<T>::Bins>;
    if (in_pairs) {
      const typename Load::template Line<G> load{bins, this->half_twiddles, tile.length()};
      load_tile<Load>(in, load, false);
    } else {
      in.for_each(tile.length() / 2 + 1, [&](int k) {
        in.input(k) = bins.weigh(bins.fetch(k), k == 0);
        if (k > 0) in.input(tile.length() - k) = in.input(k).conj();
      });
      __syncthreads();
    }
    tile.run_stages(0, 0);

    const TileSize size = tile.geometry().tile();
    const LineTile<T, G> first = tile.moved_to(0, 0);
    overlap_add(this->framing, {size.lines, tile.line_in_tile(), tile.threads(), tile.thread()},
                reinterpret_cast<T*>(buffers[Buffer::kResult]),
                reinterpret_cast<T*>(buffers[Buffer::kWork]), [&](int64_t signal) {
                  return [&, window = this->window_of(signal, buffers)](int line, unsigned j) {
                    const auto slot = [&](int k) -> auto& {
                      return (&first.output(k))[line * size.line_pitch];
                    };
                    return packed_sample(in_pairs, j, slot) * __ldg(window + j);
                  };
                });
  }
};

}  // namespace jaxops
