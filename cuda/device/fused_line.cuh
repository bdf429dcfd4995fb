// The building blocks of a fused kernel, whose source common/fusion/gpu_source.h writes. A block
// holds a tile of lines in one or more shared buffers. The program's pointwise loops run on
// the tile, or as the loads and stores of its transforms (fused_transform.cuh).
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

}  // namespace jaxops
