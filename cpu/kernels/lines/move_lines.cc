#include "cpu/kernels/lines/move_lines.h"

#include "cpu/kernels/lines/lane_batch.h"
#include "cpu/kernels/simd/transpose_lines.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Prefetches the stretch of memory after a lane batch of short lines, where the next lane batch is
// likely to lie. Such lines are accessed in an order that hardware prefetchers do not follow.
template <class T, int Lanes>
void prefetch_next(const LineAddresses<T, Lanes>& array) {
  const T* const end = array.lines[array.buffers - 1][Lanes - 1] + array.points * array.stride;
  const int64_t stretch = (end - array.lines[0][0]) * sizeof(T);
  if (!array.has_next || stretch > cpu_tuning::kMaxPrefetchedStretchBytes) return;
  for (int64_t at = 0; at < stretch; at += kCacheLine) prefetch(end + at / sizeof(T));
}

// Moves `count` real numbers of each of `Lanes` contiguous lines.
template <bool Read, class T, int Lanes>
void move_rows(T* const (&shared_lines)[Lanes], int64_t count, T* buffer, bool has_next) {
  // The compiler knows that no store aliases this local copy, so it can keep it in registers.
  T* lines[Lanes];
  for (int i = 0; i < Lanes; ++i) lines[i] = shared_lines[i];
  const T* const next = has_next ? lines[Lanes - 1] + (lines[1] - lines[0]) : buffer;
  transpose_lines<Read>(
      lines, count, [buffer](int64_t at, int i) { return buffer + (at + i) * Lanes; }, next);
}

// Moves one point of each line. Complex points fill two vectors, and transfer(i, vector) moves the
// i-th from or to the array. Real and imaginary parts alternate there, but not in the buffer:
//
//   array   | a.re a.im b.re b.im | c.re c.im d.re d.im |
//   buffer  | a.re b.re c.re d.re | a.im b.im c.im d.im |
template <bool Read, int Width, class T, int Lanes, class Transfer>
JAXOPS_INLINE void move_point(T* buffer, Transfer&& transfer) {
  using V = Vector<T, Lanes * sizeof(T)>;
  V parts[Width];
  for (int i = 0; i < Width; ++i) {
    if constexpr (Read) {
      transfer(i, parts[i]);
    } else {
      parts[i] = load<V>(buffer + i * Lanes);
    }
  }
  if constexpr (Width == 2) {
    const V first = parts[0], second = parts[1];
    parts[0] = Read ? shuffle<Unzip<0>>(first, second) : shuffle<Zip<Lanes, 0>>(first, second);
    parts[1] = Read ? shuffle<Unzip<1>>(first, second) : shuffle<Zip<Lanes, 1>>(first, second);
  }
  for (int i = 0; i < Width; ++i) {
    if constexpr (Read) {
      store(buffer + i * Lanes, parts[i]);
    } else {
      transfer(i, parts[i]);
    }
  }
}

template <bool Read, int Width, class T, int Lanes>
void move_strided(const LineAddresses<T, Lanes>& array, T* const* data) {
  const int buffers = array.buffers;
  const int64_t points = array.points, stride = array.stride;
  bool side_by_side[cpu_tuning::kMaxLaneBatchBuffers];
  for (int buffer = 0; buffer < buffers; ++buffer)
    side_by_side[buffer] = array.side_by_side(buffer);
  if (stride < buffers * Lanes * Width) prefetch_next(array);
  // Points are prefetched `distance` ahead, because hardware prefetchers do not follow long
  // strides.
  const int64_t distance = smaller(
      larger(points / cpu_tuning::kPrefetchDistanceDivisor, cpu_tuning::kMinPrefetchDistance),
      cpu_tuning::kMaxPrefetchDistance);
  for (int64_t point = 0; point < points; ++point) {
    const int64_t ahead = smaller(point + distance, points - 1) * stride;
    for (int buffer = 0; buffer < buffers; ++buffer) {
      T* const* lines = array.lines[buffer];
      T* vectors = data[buffer] + point * Width * Lanes;
      prefetch(lines[Lanes - 1] + ahead);
      const int64_t at = point * stride;
      if constexpr (Lanes == 1) {
        std::memcpy(Read ? vectors : lines[0] + at, Read ? lines[0] + at : vectors,
                    Width * sizeof(T));
      } else if (side_by_side[buffer]) {
        if (buffer == 0 || Width * Lanes * sizeof(T) > kCacheLine) prefetch(lines[0] + ahead);
        move_point<Read, Width, T, Lanes>(vectors, [&](int half, auto& value) {
          T* const run = lines[0] + at + half * Lanes;
          if constexpr (Read) {
            value = load<std::decay_t<decltype(value)>>(run);
          } else {
            store(run, value);
          }
        });
      } else {
        move_point<Read, Width, T, Lanes>(vectors, [&](int half, auto& value) {
          move_scattered<Read, Width * sizeof(T)>(
              value, [&](int i) { return lines[half * Lanes / 2 + i] + at; });
        });
      }
    }
  }
}

}  // namespace

template <bool Read, class T, int Lanes>
void move_lines(const LineAddresses<T, Lanes>& array, T* const* data) {
  const int64_t count = array.points * array.width;
  if (array.stride == array.width && count * sizeof(T) >= kSubvectorBytes) {
    if (Lanes == 1) prefetch_next(array);
    for (int buffer = 0; buffer < array.buffers; ++buffer) {
      if constexpr (Lanes > 1) {
        move_rows<Read>(array.lines[buffer], count, data[buffer], array.has_next);
      } else {
        T* line = array.lines[buffer][0];
        std::memcpy(Read ? data[buffer] : line, Read ? line : data[buffer], count * sizeof(T));
      }
    }
  } else if (array.width == 1) {
    move_strided<Read, 1>(array, data);
  } else {
    move_strided<Read, 2>(array, data);
  }
}

template <class T, int Lanes>
void clear_tail(const LineAddresses<T, Lanes>& array, int64_t end) {
  const bool contiguous = array.stride == array.width;
  const int64_t step = contiguous ? end - array.points : 1;
  for (int64_t point = array.points; point < end; point += step) {
    for (int buffer = 0; buffer < array.buffers; ++buffer) {
      for (T* line : array.lines[buffer]) {
        T* const first = line + point * array.stride;
        if (contiguous) {
          std::memset(first, 0, step * array.width * sizeof(T));
        } else {
          first[0] = first[array.width - 1] = 0;
        }
      }
    }
  }
}

#define JAXOPS_COMPILE(T, Lanes)                                              \
  template void move_lines<true>(const LineAddresses<T, Lanes>&, T* const*);  \
  template void move_lines<false>(const LineAddresses<T, Lanes>&, T* const*); \
  template void clear_tail(const LineAddresses<T, Lanes>&, int64_t);
JAXOPS_FOR_EACH_BUFFER(JAXOPS_COMPILE)

}  // namespace jaxops::JAXOPS_ISA
