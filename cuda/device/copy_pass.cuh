// Passes with no transform, which move points from a Load straight to a Store. They run before and
// after cuFFT, for lines that do not fit in shared memory. line_pass.cuh describes Loads and
// Stores.
#pragma once

#include "cuda/device/early_launch.cuh"
#include "cuda/device/line_pass.cuh"

namespace jaxops {

constexpr int kCopyTileBits =
    ceil_log2(cuda_tuning::kMoveThreads * cuda_tuning::kCopyPointsPerThread);

template <class Index>
struct PointOfLine {
  Index line, point;
};

// The base of the copies' geometries. It holds the length, which Loads and Stores ask for, and the
// number of lines.
template <class Index>
struct CopyGeometry {
  static constexpr bool kFixed = false;

  Index length, lines;

  __device__ bool has(PointOfLine<Index> place) const {
    return place.line < lines && place.point < length;
  }
};

// The geometry in which threads take the elements of a [lines / inner_lines, points, inner_lines]
// array in order, `Count` to a thread. For a mirrored Store, `points` counts only the points up to
// the middle of a line.
template <class I, int Count = cuda_tuning::kCopyPointsPerThread>
struct InOrder : CopyGeometry<I> {
  using Index = I;
  static constexpr int kCount = Count;

  Divisor<Index> points, inner_lines;

  __device__ PointOfLine<Index> place(Index element) const {
    const auto [row, inner] = inner_lines.divide(element);
    const auto [outer, point] = points.divide(row);
    return {outer * inner_lines.value() + inner, point};
  }
};

// The geometry of a single contiguous line, which needs no division.
struct OneLine : CopyGeometry<int64_t> {
  using Index = int64_t;
  static constexpr int kCount = cuda_tuning::kCopyPointsPerThread;

  __device__ PointOfLine<Index> place(Index element) const { return {0, element}; }
};

// The geometry of a transposing copy. A block's tile has 2^line_bits lines and 2^(kCopyTileBits -
// line_bits) points of each. Neighbouring threads read neighbouring lines and write neighbouring
// points, or the other way round.
template <class Index>
struct Transposed : CopyGeometry<Index> {
  bool reads_across_lines;
  int line_bits;
  Divisor<Index> point_tiles;

  __device__ int minor_bits(bool across_lines) const {
    return across_lines ? line_bits : kCopyTileBits - line_bits;
  }
  __device__ PointOfLine<Index> place(int index, bool across_lines) const {
    const auto [line_tile, point_tile] = point_tiles.divide(blockIdx.x);
    const int bits = minor_bits(across_lines);
    const int minor = index & ((1 << bits) - 1), major = index >> bits;
    return {(line_tile << line_bits) + (across_lines ? minor : major),
            (point_tile << (kCopyTileBits - line_bits)) + (across_lines ? major : minor)};
  }
};

template <class T, class G, class Load, class Store>
struct CopyPass {
  G geometry;
  Load load;
  Store store;

  template <class Index>
  __device__ __forceinline__ Complex<T> read(const Buffers& buffers, PointOfLine<Index> at) const {
    Complex<T> value[1] = {};
    if (geometry.has(at)) load.open(geometry, buffers, at.line).read(at.point, 0, value);
    return value[0];
  }

  template <class Index>
  __device__ __forceinline__ void write(const Buffers& buffers, PointOfLine<Index> at,
                                        Complex<T> value) const {
    if (!geometry.has(at)) return;
    const auto line = store.open(geometry, buffers, at.line);
    if constexpr (Store::kAccess == Access::kMirrored) {
      const PointOfLine<Index> mirror{at.line, at.point == 0 ? 0 : geometry.length - at.point};
      line.write_mirrored(at.point, {value, read(buffers, mirror)});
      line.close(at.point, geometry.points.value());
    } else {
      const Complex<T> values[] = {value};
      line.write(at.point, 0, values);
      line.close(at.point, geometry.length);
    }
  }

  // Returns where this thread's i-th point lies in the block's tile.
  __device__ static int index(int i) { return i * cuda_tuning::kMoveThreads + threadIdx.x; }
};

template <class T, class G, class Load, class Store>
__global__ void __launch_bounds__(cuda_tuning::kMoveThreads)
    copy_kernel(const __grid_constant__ CopyPass<T, G, Load, Store> pass,
                const __grid_constant__ Buffers buffers) {
  using Index = typename G::Index;
  constexpr int kCount = G::kCount;
  wait_for_previous_kernel();
  PointOfLine<Index> places[kCount];
  Complex<T> values[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    places[i] = pass.geometry.place(Index(blockIdx.x) * (kCount * cuda_tuning::kMoveThreads) +
                                    pass.index(i));
    values[i] = pass.read(buffers, places[i]);
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) pass.write(buffers, places[i], values[i]);
}

template <class T, class Index, class Load, class Store>
__global__ void __launch_bounds__(cuda_tuning::kMoveThreads) transposing_copy_kernel(
    const __grid_constant__ CopyPass<T, Transposed<Index>, Load, Store> pass,
    const __grid_constant__ Buffers buffers) {
  constexpr int kCount = cuda_tuning::kCopyPointsPerThread;
  __shared__ Complex<T> tile[(1 << kCopyTileBits) + (1 << kCopyTileBits) / 32];
  const auto padded = [](int index) { return index + index / 32; };
  const bool across = pass.geometry.reads_across_lines;
  const int read_bits = pass.geometry.minor_bits(across), write_bits = kCopyTileBits - read_bits;

  wait_for_previous_kernel();
  Complex<T> values[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    values[i] = pass.read(buffers, pass.geometry.place(pass.index(i), across));
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) tile[padded(pass.index(i))] = values[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const int index = pass.index(i);
    const int source = (index & ((1 << write_bits) - 1)) << read_bits | index >> write_bits;
    pass.write(buffers, pass.geometry.place(index, !across), tile[padded(source)]);
  }
}

}  // namespace jaxops
