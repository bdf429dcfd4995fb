// Passes that transform a tile, multiply it and transform it back, all in shared memory:
//
//   Load -> stage 1 ... stage n -> multiply -> stage n ... stage 1 -> Store
//
// The inverse runs the forward stages backwards on conjugated data, so the spectrum is never
// reordered, and the multiplication sits in registers between two butterflies. The Store gets the
// conjugate of the result. line_pass.cuh describes Loads and Stores.
#pragma once

#include "cuda/device/line_pass.cuh"

namespace jaxops {
namespace filter_pass_detail {

// Loads the tile and runs every stage of the forward transform but the last.
template <class Load, class T, class G, class Line>
__device__ __forceinline__ void begin_transform(const LineTile<T, G>& tile, const Line& line) {
  tile.run_stages(load_tile<Load>(tile, line, /*direct=*/true), 1);
}

// Runs the first stage of the inverse transform, on the registers that hold the results of the
// forward transform's last stage.
template <class T, class G, int N>
__device__ __forceinline__ void begin_inverse(const LineTile<T, G>& tile, int first,
                                              Complex<T> (&values)[N]) {
  butterfly<T>(values);
  tile.scatter(&tile.output(first), 1, values);
}

template <class T, class G, class Store>
__device__ __forceinline__ void finish_inverse(const LineTile<T, G>& tile, const Store& store,
                                               const Buffers& buffers) {
  tile.run_stages_backwards();
  if (!tile.exists()) return;
  const auto out = store.open(tile.geometry(), buffers, tile.line());
  tile.run_first_stage_backwards(
      [&](int first, int step, auto& values) { out.write(first, step, values); });
  out.close(tile.thread(), tile.threads());
}

}  // namespace filter_pass_detail

// The pass that multiplies each line's spectrum by the line that `factors` loads.
template <class Load, class Factors, class Store>
struct FilterPass {
  static constexpr bool kNeedsAllRegisters = false;

  Load load;
  Factors factors;
  Store store;

  template <class T, class G>
  __device__ __forceinline__ void run(const LineTile<T, G>& tile, const Buffers& buffers) const {
    using namespace filter_pass_detail;
    begin_transform<Load>(tile, load.open(tile.geometry(), buffers, tile.line()));
    const auto spectrum = factors.open(tile.geometry(), buffers, tile.line());
    tile.run_last_stage([&](int first, int step, auto& values) {
#pragma unroll
      for (int i = 0; i < count_of(values); ++i) {
        Complex<T> factor[1];
        spectrum.read(first + i * step, 0, factor);
        values[i] = (values[i] * factor[0]).conj();
      }
      begin_inverse(tile, first, values);
    });
    __syncthreads();
    finish_inverse(tile, store, buffers);
  }
};

// The pass for a sum of convolutions. It transforms a filter and a signal for each term, and
// inverts the sum of their products. Shared memory holds three tiles: the one being transformed,
// the filter's spectrum, and the sum so far.
template <class Load, class Store>
struct SummingPass {
  static constexpr bool kNeedsAllRegisters = true;
  static constexpr int kTiles = 3;

  Load loads[2];  // The filter's Load, and then the signal's.
  Store store;
  int terms, tile_slots;

  template <class T, class G>
  __device__ __forceinline__ void run(const LineTile<T, G>& tile, const Buffers& buffers) const {
    using namespace filter_pass_detail;
    const int pitch = tile.geometry().tile().slot_pitch;
    const T scale = T(1) / tile.length();
    for (int term = 0; term < terms; ++term) {
#pragma unroll 1
      for (int is_signal = 0; is_signal < 2; ++is_signal) {
        begin_transform<Load>(
            tile, loads[is_signal].open_term(tile.geometry(), buffers, tile.line(), term));
        // A thread meets the same slots in every term, so the other two tiles need no barriers.
        tile.run_last_stage([&](int first, int, auto& values) {
          Complex<T>* const filter = &tile.output(first) + tile_slots;
          Complex<T>* const sum = filter + tile_slots;
          if (!is_signal) return tile.scatter(filter, 1, values);
#pragma unroll
          for (int i = 0; i < count_of(values); ++i) {
            values[i] = (values[i] * filter[i * pitch]).conj() * scale;
            if (term > 0) values[i] = values[i] + sum[i * pitch];
          }
          term + 1 < terms ? tile.scatter(sum, 1, values) : begin_inverse(tile, first, values);
        });
        __syncthreads();
      }
    }
    finish_inverse(tile, store, buffers);
  }
};

}  // namespace jaxops
