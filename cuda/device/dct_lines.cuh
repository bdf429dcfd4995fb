// Every cosine and sine transform as a forward complex FFT, the core, between two hooks.
//
// Types 2 and 3 reorder the line as Makhoul does: even points, then odd ones backwards. Type 1 is
// the real FFT of the line's even or odd extension. Type 4 twiddles on both sides. The sine
// transforms of types 2 to 4 are the cosine ones with a reversal on one side and signs on the
// other.
#pragma once

#include "common/fourier/dct.h"
#include "cuda/device/global_memory.cuh"
#include "cuda/device/half_spectrum.cuh"

namespace jaxops {

enum class Variant { kCosine1, kSine1, kEven2, kOdd2, kEven3, kOdd3, kEven4, kOdd4 };

inline Variant variant_of(const DctKind& kind, int64_t length) {
  return static_cast<Variant>(2 * (kind.type - 1) + (kind.type == 1 ? kind.sine : length % 2));
}

inline int64_t core_length(Variant variant, int64_t length) {
  switch (variant) {
    case Variant::kCosine1:
      return length - 1;
    case Variant::kSine1:
      return length + 1;
    case Variant::kOdd2:
    case Variant::kOdd3:
      return length;
    case Variant::kOdd4:
      return 2 * length;
    default:
      return length / 2;
  }
}

// Passed to the hooks by value, so that a kernel that knows them has its index arithmetic folded.
struct DctSizes {
  int length, core;
};

// One side of the transform, indexed as the cosine transform sees it.
template <class T>
struct DctSide {
  char* data;        // Moved to index 0.
  int64_t step;      // In bytes; negative if reversed.
  int first, count;  // The indices that exist.
  T factor[2];       // For even and odd indices.
  T first_edge, last_edge;

  __device__ T weight(int index, int length) const {
    return index == 0            ? first_edge
           : index == length - 1 ? last_edge
           : index & 1           ? factor[1]
                                 : factor[0];
  }
  __device__ bool has(int index) const {
    return static_cast<unsigned>(index - first) < static_cast<unsigned>(count);
  }
  __device__ T* at(int64_t origin, int index) const {
    return reinterpret_cast<T*>(data + origin + index * step);
  }
};

template <class T>
struct DctHooks {
  DctSide<T> in, out;
  Variant variant;
  DctSizes sizes;
  const Complex<T>* twiddles;       // Of order 2 length for kEven4, else 4 length.
  const Complex<T>* half_twiddles;  // Of order 2 core.
  Complex<T> phase;                 // exp(-pi i / (4 length))
  char* tail;                       // Zeros past the end of the transform.
  int64_t tail_step, tail_points;

  // Point j of the core's input.
  template <Variant V>
  __device__ __forceinline__ Complex<T> load(DctSizes known, int64_t origin, int j) const {
    const int n = known.length, core = known.core;
    const auto x = [&](int i) {
      return in.has(i) ? load_real(in.at(origin, i)) * in.weight(i, n) : T(0);
    };
    const auto reordered = [&](int i) { return x(2 * i < n ? 2 * i : 2 * (n - i) - 1); };
    const auto extended = [&](int i) {
      if (V == Variant::kCosine1) return x(i <= core ? i : 2 * core - i);
      return x((i < core ? i : 2 * core - i) - 1) * (i < core ? 1 : -1);
    };
    const auto bin = [&](int k) {
      return Complex<T>{x(k), x(n - k)} * load_constant(twiddles + k);
    };
    switch (V) {
      case Variant::kEven2:
        return {reordered(2 * j), reordered(2 * j + 1)};
      case Variant::kOdd2:
        return {reordered(j), 0};
      case Variant::kEven3:
        return fold<T>({bin(j), bin(core - j)}, load_constant(half_twiddles + j)).low;
      case Variant::kOdd3:
        return bin(j);
      case Variant::kEven4:
        return Complex<T>{x(2 * j), x(n - 1 - 2 * j)} * load_constant(twiddles + j);
      case Variant::kOdd4:
        return j < n ? load_constant(twiddles + j) * x(j) : Complex<T>{0, 0};
      default:
        return {extended(2 * j), extended(2 * j + 1)};
    }
  }

  template <Variant V>
  __device__ static int store_count(DctSizes known) {
    return V == Variant::kEven2  ? (known.core + 1) / 2
           : V == Variant::kOdd4 ? known.length
                                 : known.core;
  }

  // Writes share k, of store_count, of the outputs. `z` reads the core's result.
  template <Variant V, class Core>
  __device__ __forceinline__ void store(DctSizes known, int64_t origin, int k, Core&& z) const {
    const int n = known.length, core = known.core;
    const auto y = [&](int i, T value) {
      if (out.has(i)) *out.at(origin, i) = value * out.weight(i, n);
    };
    const auto reordered = [&](int i, T value) { y(2 * i < n ? 2 * i : 2 * (n - i) - 1, value); };
    const auto bins = [&] {
      return unfold<T>({z(k), z(k == 0 ? 0 : core - k)}, load_constant(half_twiddles + k));
    };
    if constexpr (V == Variant::kCosine1) {
      const BinPair<T> twice = bins();
      y(k, twice.low.re / 2);
      if (k == 0) y(core, twice.high.re / 2);
    } else if constexpr (V == Variant::kSine1) {
      y(k - 1, -bins().low.im / 2);
    } else if constexpr (V == Variant::kEven2) {
      const BinPair<T> twice = bins();
      const auto both = [&](int i, Complex<T> bin) {
        const Complex<T> value = bin * load_constant(twiddles + i);
        y(i, value.re);
        if (i != 0 && i != core) y(n - i, -value.im);
      };
      both(k, twice.low);
      both(core - k, twice.high);
      if (k == 0 && core % 2 == 0) both(core / 2, z(core / 2).conj() * T(2));
    } else if constexpr (V == Variant::kOdd2) {
      y(k, 2 * (z(k) * load_constant(twiddles + k)).re);
    } else if constexpr (V == Variant::kEven3) {
      const Complex<T> value = z(k);
      reordered(2 * k, value.re);
      reordered(2 * k + 1, value.im);
    } else if constexpr (V == Variant::kOdd3) {
      reordered(k, z(k).re);
    } else {
      const Complex<T> value = z(k) * phase * load_constant(twiddles + k) * T(2);
      y(V == Variant::kOdd4 ? k : 2 * k, value.re);
      if (V == Variant::kEven4) y(n - 1 - 2 * k, -value.im);
    }
  }

  __device__ __forceinline__ void clear_tail(int64_t origin, int first, int step) const {
#pragma unroll 1
    for (int64_t i = first; i < tail_points; i += step)
      *reinterpret_cast<T*>(tail + origin + i * tail_step) = 0;
  }
};

template <Variant V>
struct Chosen {
  static constexpr Variant value = V;
};

template <class Body>
__device__ __forceinline__ void with_variant(Variant variant, Body&& body) {
  switch (variant) {
    case Variant::kCosine1:
      return body(Chosen<Variant::kCosine1>{});
    case Variant::kSine1:
      return body(Chosen<Variant::kSine1>{});
    case Variant::kEven2:
      return body(Chosen<Variant::kEven2>{});
    case Variant::kOdd2:
      return body(Chosen<Variant::kOdd2>{});
    case Variant::kEven3:
      return body(Chosen<Variant::kEven3>{});
    case Variant::kOdd3:
      return body(Chosen<Variant::kOdd3>{});
    case Variant::kEven4:
      return body(Chosen<Variant::kEven4>{});
    case Variant::kOdd4:
      return body(Chosen<Variant::kOdd4>{});
  }
}

}  // namespace jaxops
