// Moves lines between an array and a buffer of vectors, in which each line has its own element of
// every vector, so that one scalar algorithm transforms all of them at once.
#pragma once

#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {

constexpr int kMaxBundleVectors = 8;

// Where the lines of a bundle lie in one array. Everything counts real numbers.
template <class T, int Lanes>
struct Bundle {
  int vectors;
  int width;       // 1 for real points, 2 for complex ones.
  int64_t points;  // Of each line.
  int64_t stride;  // Between points.
  T* lines[kMaxBundleVectors][Lanes];

  bool side_by_side(int vector) const {
    for (int lane = 1; lane < Lanes; ++lane) {
      if (lines[vector][lane] != lines[vector][0] + lane * width) return false;
    }
    return true;
  }
};

namespace bundle_detail {

// Hardware prefetchers do not follow long strides.
constexpr int64_t kMinPrefetchDistance = 8, kMaxPrefetchDistance = 32;
constexpr int64_t kMaxPrefetchedStretch = 64 << 10;

// Short lines share one small stretch of memory, which they cross in an order that hardware
// prefetchers do not follow either. The next bundle's stretch comes after it.
template <class T, int Lanes>
void prefetch_next(const Bundle<T, Lanes>& bundle) {
  const T* const end = bundle.lines[bundle.vectors - 1][Lanes - 1] + bundle.points * bundle.stride;
  const int64_t stretch = (end - bundle.lines[0][0]) * sizeof(T);
  if (stretch > kMaxPrefetchedStretch) return;
  for (int64_t at = 0; at < stretch; at += kCacheLine) prefetch(end + at / sizeof(T));
}

// Contiguous lines: register transposes, `Steps` of them side by side.
template <bool Load, int Steps, class T, int Lanes>
void move_along(T* const (&lines)[Lanes], int64_t count, T* buffer) {
  constexpr int kSide = kLaneBytes / sizeof(T);
  using V = Vector<T, Lanes * sizeof(T)>;
  cover(count, Steps * kSide, [&](int64_t at) __attribute__((always_inline)) {
    V blocks[Steps][kSide];
    const auto move_lines = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (int k = 0; k < kSide * Steps; ++k) {
        const int i = k / Steps, step = k % Steps;
        const auto address = [&](int lane) { return lines[lane * kSide + i] + at + step * kSide; };
        if constexpr (Load) {
          blocks[step][i] = load_lanes<V>(address);
        } else {
          store_lanes(blocks[step][i], address);
        }
      }
    };
    if constexpr (Load) move_lines();
#pragma GCC unroll 4
    for (int step = 0; step < Steps; ++step) {
      T* const slots = buffer + (at + step * kSide) * Lanes;
      for (int i = 0; !Load && i < kSide; ++i) blocks[step][i] = load<V>(slots + i * Lanes);
      transpose_lanes(blocks[step]);
      for (int i = 0; Load && i < kSide; ++i) store(slots + i * Lanes, blocks[step][i]);
    }
    if constexpr (!Load) move_lines();
  });
}

// Lines a multiple of 2 KiB apart share cache sets, and 16 of them evict each other. So each of
// their cache lines is finished before the next is touched.
template <bool Load, class T, int Lanes>
void move_rows(T* const (&lines)[Lanes], int64_t count, T* buffer) {
  if constexpr (Lanes >= 16) {
    if ((lines[1] - lines[0]) * sizeof(T) % 2048 == 0 && count * sizeof(T) >= kCacheLine) {
      return move_along<Load, kCacheLine / kLaneBytes>(lines, count, buffer);
    }
  }
  move_along<Load, 1>(lines, count, buffer);
}

// One point of each line. `transfer(half, vector)` moves that half of the lines' points between the
// array and a vector, in which their parts still alternate.
template <bool Load, int Width, class T, int Lanes, class Transfer>
JAXOPS_INLINE void move_point(T* buffer, Transfer&& transfer) {
  using V = Vector<T, Lanes * sizeof(T)>;
  V parts[Width];
  for (int i = 0; i < Width; ++i) {
    if constexpr (Load) {
      transfer(i, parts[i]);
    } else {
      parts[i] = load<V>(buffer + i * Lanes);
    }
  }
  if constexpr (Width == 2) {
    const V first = parts[0], second = parts[1];
    parts[0] = Load ? shuffle<Unzip<0>>(first, second) : shuffle<Zip<Lanes, 0>>(first, second);
    parts[1] = Load ? shuffle<Unzip<1>>(first, second) : shuffle<Zip<Lanes, 1>>(first, second);
  }
  for (int i = 0; i < Width; ++i) {
    if constexpr (Load) {
      store(buffer + i * Lanes, parts[i]);
    } else {
      transfer(i, parts[i]);
    }
  }
}

// Moves a vector from or to points of `Bytes` each, point i being at address(i).
template <bool Load, int Bytes, class V, class Address>
JAXOPS_INLINE void move_scattered(V& value, Address&& address) {
  if constexpr (Bytes == kLaneBytes) {
    if constexpr (Load) {
      value = load_lanes<V>(address);
    } else {
      store_lanes(value, address);
    }
  } else {
    using Point = std::conditional_t<Bytes == 4, float, double>;
    auto points = Load ? Vector<Point, sizeof(V)>{} : (Vector<Point, sizeof(V)>)value;
#pragma GCC unroll 16
    for (int i = 0; i < static_cast<int>(sizeof(V) / Bytes); ++i) {
      if constexpr (Load) {
        points[i] = load<Point>(address(i));
      } else {
        store<Point>(address(i), points[i]);
      }
    }
    value = (V)points;
  }
}

template <bool Load, int Width, class T, int Lanes>
void move_strided(const Bundle<T, Lanes>& bundle, T* const* buffers) {
  const int vectors = bundle.vectors;
  const int64_t points = bundle.points, stride = bundle.stride;
  bool side_by_side[kMaxBundleVectors];
  for (int vector = 0; vector < vectors; ++vector)
    side_by_side[vector] = bundle.side_by_side(vector);
  if (stride < vectors * Lanes * Width) prefetch_next(bundle);
  const int64_t distance = smaller(larger(points / 8, kMinPrefetchDistance), kMaxPrefetchDistance);
  for (int64_t point = 0; point < points; ++point) {
    const int64_t ahead = smaller(point + distance, points - 1) * stride;
    for (int vector = 0; vector < vectors; ++vector) {
      T* const* lines = bundle.lines[vector];
      T* buffer = buffers[vector] + point * Width * Lanes;
      prefetch(lines[Lanes - 1] + ahead);
      const int64_t at = point * stride;
      if constexpr (Lanes == 1) {
        std::memcpy(Load ? buffer : lines[0] + at, Load ? lines[0] + at : buffer,
                    Width * sizeof(T));
      } else if (side_by_side[vector]) {
        if (vector == 0 || Width * Lanes * sizeof(T) > kCacheLine) prefetch(lines[0] + ahead);
        move_point<Load, Width, T, Lanes>(buffer, [&](int half, auto& value) {
          T* const run = lines[0] + at + half * Lanes;
          if constexpr (Load) {
            value = load<std::decay_t<decltype(value)>>(run);
          } else {
            store(run, value);
          }
        });
      } else {
        move_point<Load, Width, T, Lanes>(buffer, [&](int half, auto& value) {
          move_scattered<Load, Width * sizeof(T)>(
              value, [&](int i) { return lines[half * Lanes / 2 + i] + at; });
        });
      }
    }
  }
}

}  // namespace bundle_detail

// Copies the bundle into `buffers`, one for each of its vectors, or, unless `Load`, out of them.
template <bool Load, class T, int Lanes>
void move_bundle(const Bundle<T, Lanes>& bundle, T* const* buffers) {
  const int64_t count = bundle.points * bundle.width;
  if (bundle.stride == bundle.width && count * sizeof(T) >= kLaneBytes) {
    bundle_detail::prefetch_next(bundle);
    for (int vector = 0; vector < bundle.vectors; ++vector) {
      if constexpr (Lanes > 1) {
        bundle_detail::move_rows<Load>(bundle.lines[vector], count, buffers[vector]);
      } else {
        T* line = bundle.lines[vector][0];
        std::memcpy(Load ? buffers[vector] : line, Load ? line : buffers[vector],
                    count * sizeof(T));
      }
    }
  } else if (bundle.width == 1) {
    bundle_detail::move_strided<Load, 1>(bundle, buffers);
  } else {
    bundle_detail::move_strided<Load, 2>(bundle, buffers);
  }
}

// Zeroes the points from the bundle's last up to `end`.
template <class T, int Lanes>
void clear_tail(const Bundle<T, Lanes>& bundle, int64_t end) {
  const bool contiguous = bundle.stride == bundle.width;
  const int64_t step = contiguous ? end - bundle.points : 1;
  for (int64_t point = bundle.points; point < end; point += step) {
    for (int vector = 0; vector < bundle.vectors; ++vector) {
      for (T* line : bundle.lines[vector]) {
        T* const first = line + point * bundle.stride;
        if (contiguous) {
          std::memset(first, 0, step * bundle.width * sizeof(T));
        } else {
          first[0] = first[bundle.width - 1] = 0;
        }
      }
    }
  }
}

}  // namespace jaxops::JAXOPS_ISA
