// The line engine. A block brings a tile of lines into shared memory, transforms it and writes it:
//
//   pass = geometry  x  Load  x  transform  x  Store
//
// The transform is always a forward complex one. The Load and the Store do everything else, such as
// padding, scaling, the conjugations of an inverse, and packing a half spectrum.
//
// A Load or a Store has a constant `kAccess`, and a method `open(geometry, buffers, line)`, which
// returns an object for that line. `kAccess` says which methods that object has:
//
//   Access     a Load's line has                  a Store's line has
//   kRuns      read(first, step, values)          write(first, step, values)
//   kPoints    the same                           the same, for one value at a time
//   kMirrored  fetch(k), combine(k, fetched)      write_mirrored(k, points)
//
// `values` are points first, first + step, and so on. Each line also has close(thread, threads),
// which all of the line's threads call when it has been read or written.
#pragma once

#include "cuda/device/buffers.cuh"
#include "cuda/device/fft/line_tile.cuh"

namespace jaxops {

enum class Access {
  kRuns,      // The access is cheap enough to feed a butterfly directly.
  kPoints,    // The access is too long to repeat for each radix, so it goes via shared memory.
  kMirrored,  // The access needs points k and length - k together, or point 0 twice.
};

template <class T>
struct MirroredPoints {
  Complex<T> low, high;
};

namespace line_pass_detail {

template <int InFlight, class T, class G, class Line>
__device__ __forceinline__ void load_points(const LineTile<T, G>& tile, const Line& line) {
  tile.template for_each_batch<InFlight>(tile.length(), [&](int first, int step) {
    Complex<T> values[InFlight];
    line.read(first, step, values);
#pragma unroll
    for (int i = 0; i < InFlight; ++i) {
      if (G::kFixed || first + i * step < tile.length()) tile.input(first + i * step) = values[i];
    }
  });
}

// Fills the tile from a mirrored Load. A thread starts several fetches before it uses the first, so
// that their latencies overlap.
template <class T, class G, class Line>
__device__ __forceinline__ void load_mirrored(const LineTile<T, G>& tile, const Line& line) {
  constexpr int kInFlight = G::kFixed ? cuda_tuning::kPointsPerThread / 2 : 4;
  const int length = tile.length(), pairs = (length + 1) / 2;
  const bool has_middle = tile.thread() == 0 && length % 2 == 0;
  const MirroredPoints<T> middle = has_middle ? line.fetch(length / 2) : MirroredPoints<T>{};
  tile.template for_each_batch<kInFlight>(pairs, [&](int first, int step) {
    MirroredPoints<T> fetched[kInFlight] = {};
#pragma unroll
    for (int i = 0, k = first; i < kInFlight; ++i, k += step) {
      if (G::kFixed || k < pairs) fetched[i] = line.fetch(k);
    }
#pragma unroll
    for (int i = 0, k = first; i < kInFlight; ++i, k += step) {
      if (!G::kFixed && k >= pairs) continue;
      const MirroredPoints<T> points = line.combine(k, fetched[i]);
      tile.input(k) = points.low;
      if (k != 0) tile.input(length - k) = points.high;
    }
  });
  if (has_middle) tile.input(length / 2) = line.combine(length / 2, middle).low;
}

template <class T, class G, class Line>
__device__ __forceinline__ void store_mirrored(const LineTile<T, G>& tile, const Line& line) {
  const int length = tile.length();
  const auto write = [&](int k) {
    line.write_mirrored(k, {tile.output(k), tile.output(k == 0 ? 0 : length - k)});
  };
  // With a fixed geometry, every thread takes the same number of pairs, and the first thread then
  // takes the middle point too.
  tile.for_each(length / 2 + !G::kFixed, write);
  if (G::kFixed && tile.thread() == 0) write(length / 2);
}

}  // namespace line_pass_detail

// Fills the tile from a Load's line. If `direct`, the first stage reads the line itself. Returns
// the number of stages that have run.
template <class Load, class T, class G, class Line>
__device__ __forceinline__ int load_tile(const LineTile<T, G>& tile, const Line& line,
                                         bool direct) {
  using namespace line_pass_detail;
  if constexpr (Load::kAccess == Access::kRuns) {
    if (direct) {
      tile.run_first_stage(
          [&](int first, int step, auto& values) { line.read(first, step, values); });
      return 1;
    }
  }
  if constexpr (Load::kAccess == Access::kMirrored) {
    load_mirrored(tile, line);
  } else {
    load_points<Load::kPointsInFlight>(tile, line);
  }
  __syncthreads();
  return 0;
}

// Writes the tile to a Store's line. If `direct`, the last stage has not run yet; it runs here, and
// writes its results straight to the line.
template <class Store, class T, class G, class Line>
__device__ __forceinline__ void store_tile(const LineTile<T, G>& tile, const Line& line,
                                           bool direct) {
  if constexpr (Store::kAccess == Access::kRuns) {
    if (direct) {
      return tile.run_last_stage(
          [&](int first, int step, auto& values) { line.write(first, step, values); });
    }
  }
  if constexpr (Store::kAccess == Access::kMirrored) {
    line_pass_detail::store_mirrored(tile, line);
  } else {
    tile.for_each(tile.length(), [&](int point) {
      const Complex<T> value[] = {tile.output(point)};
      line.write(point, 0, value);
    });
  }
}

// The plain pass, which loads a tile, transforms it and stores it.
template <class Load, class Store>
struct TransformPass {
  static constexpr bool kNeedsAllRegisters = false;

  Load load;
  Store store;
  // Whether the first stage may read global memory itself, and the last stage write it. In short
  // lines those accesses would not coalesce.
  bool direct_load, direct_store;

  template <class T, class G>
  __device__ __forceinline__ void run(const LineTile<T, G>& tile, const Buffers& buffers) const {
    const bool stores_runs = Store::kAccess == Access::kRuns && (G::kFixed || direct_store);
    const auto in = load.open(tile.geometry(), buffers, tile.line());
    const int stages_done = load_tile<Load>(tile, in, G::kFixed || direct_load);
    in.close(tile.thread(), tile.threads());
    tile.run_stages(stages_done, stores_runs);
    if (!tile.exists()) return;
    // The Store is opened only now, so that it takes no registers during the stages.
    const auto out = store.open(tile.geometry(), buffers, tile.line());
    store_tile<Store>(tile, out, stores_runs);
    out.close(tile.thread(), tile.threads());
  }
};

template <class T, class G, class Pass>
struct LineKernelParams {
  Pass pass;
  G geometry;
  const Complex<T>* twiddles;
  int64_t lines;

  // These two functions give the kernel's __launch_bounds__.
  JAXOPS_HOST_DEVICE static constexpr int max_threads() {
    if constexpr (G::kFixed) return G::tile().threads();
    return max_line_threads(sizeof(Complex<T>));
  }
  JAXOPS_HOST_DEVICE static constexpr int min_blocks() {
    return Pass::kNeedsAllRegisters ? 1 : max_line_threads(sizeof(Complex<T>)) / max_threads();
  }
};

template <class T, class G, class Pass, class Params = LineKernelParams<T, G, Pass>>
__global__ void __launch_bounds__(Params::max_threads(), Params::min_blocks())
    line_kernel(const __grid_constant__ Params params, const __grid_constant__ Buffers buffers) {
  params.pass.run(LineTile<T, G>(params.geometry, params.twiddles, params.lines), buffers);
}

}  // namespace jaxops
