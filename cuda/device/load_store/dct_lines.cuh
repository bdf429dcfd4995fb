// The Loads and Stores that turn a forward complex FFT, the core, into any cosine or sine
// transform.
//
// Types 2 and 3 reorder the line as Makhoul does, even points first and then odd ones backwards:
//
//   x0 x1 x2 x3 x4 x5 x6 x7  ->  x0 x2 x4 x6 x7 x5 x3 x1
//
// Type 1 is the real FFT of the line's even or odd extension. Type 4 multiplies by twiddles both
// before and after the core. The sine transforms of types 2 to 4 are the cosine ones with a
// reversal on one side and alternating signs on the other.
#pragma once

#include "cuda/device/load_store/array_lines.cuh"
#include "cuda/device/load_store/half_spectrum.cuh"

namespace jaxops {

// A variant is a transform's type together with the parity of its length, or for type 1 the choice
// of cosine or sine. A kernel that is compiled for kAny looks the variant up at run time.
enum class Variant { kCosine1, kSine1, kEven2, kOdd2, kEven3, kOdd3, kEven4, kOdd4, kAny };

template <Variant V>
struct Chosen {
  static constexpr Variant value = V;
};

// Calls body(Chosen<V>{}), where V is `Only`, or the run-time `variant` if `Only` is kAny.
template <Variant Only, class Body>
__device__ __forceinline__ void with_variant(Variant variant, Body&& body) {
  if constexpr (Only != Variant::kAny) {
    body(Chosen<Only>{});
  } else {
    unroll<static_cast<int>(Variant::kAny)>([&](auto index) {
      constexpr auto kVariant = static_cast<Variant>(decltype(index)::value);
      if (variant == kVariant) body(Chosen<kVariant>{});
    });
  }
}

// Describes the input or the output array, with the indices of the equivalent cosine transform.
template <class T>
struct DctView {
  Address address;
  // The offset of index 0 in a line and the distance between indices, in bytes. The step is
  // negative if the line is reversed.
  int64_t start, step;
  int first, count;  // The array has `count` indices, from `first` on.
  T weights[2];      // The factors on even and on odd indices.
  T first_weight, last_weight;
  Variant variant;
  int length;
  // Roots of unity of order 2 * length for kEven4, and otherwise 4 * length.
  const Complex<T>* twiddles;
  const Complex<T>* half_twiddles;  // Roots of unity of twice the core's length.
  LineOrigins<int64_t> origins;     // Where each line starts, in bytes.
};

// One line of a DctView. With a fixed geometry the lengths are constants, so the compiler
// simplifies the index arithmetic.
template <class T>
struct DctLine {
  const DctView<T>& view;
  char* data;
  int n, core;

  template <class G>
  __device__ DctLine(const DctView<T>& view, const G& geometry, const Buffers& buffers,
                     int64_t line)
      : view(view),
        data(buffers[view.address] + view.origins.at(line) + view.start),
        n(G::kFixed ? 2 * geometry.length : view.length),
        core(geometry.length) {}

  __device__ T weight(int i) const {
    return i == 0       ? view.first_weight
           : i == n - 1 ? view.last_weight
           : i & 1      ? view.weights[1]
                        : view.weights[0];
  }
  __device__ bool has(int i) const {
    return static_cast<unsigned>(i - view.first) < static_cast<unsigned>(view.count);
  }
  __device__ T* at(int i) const { return reinterpret_cast<T*>(data + i * view.step); }
  __device__ int reordered(int i) const { return 2 * i < n ? 2 * i : 2 * (n - i) - 1; }
  __device__ Complex<T> twiddle(int k) const { return load_constant(view.twiddles + k); }
  __device__ Complex<T> half_twiddle(int k) const { return load_constant(view.half_twiddles + k); }
};

template <class T, Variant Only = Variant::kAny>
struct DctLoad {
  static constexpr Access kAccess = Only == Variant::kEven2 ? Access::kRuns : Access::kPoints;
  static constexpr int kPointsInFlight = 4;

  DctView<T> view;

  template <class G>
  struct Line {
    DctLine<T> in;

    __device__ __forceinline__ T x(int i) const {
      return in.has(i) ? load_real(in.at(i)) * in.weight(i) : T(0);
    }

    // Returns point j of the core's input.
    template <Variant V>
    __device__ __forceinline__ Complex<T> point(int j) const {
      const int n = in.n, core = in.core;
      const auto extended = [&](int i) {
        if (V == Variant::kCosine1) return x(i <= core ? i : 2 * core - i);
        return x((i < core ? i : 2 * core - i) - 1) * (i < core ? 1 : -1);
      };
      const auto bin = [&](int k) { return Complex<T>{x(k), x(n - k)} * in.twiddle(k); };
      switch (V) {
        case Variant::kEven2:
        case Variant::kOdd2:
          return pack_samples<T>(V == Variant::kEven2, j,
                                 [&](int i) { return x(in.reordered(i)); });
        case Variant::kEven3:
          return pack_bins<T>({bin(j), bin(core - j)}, in.half_twiddle(j)).low;
        case Variant::kOdd3:
          return bin(j);
        case Variant::kEven4:
          return Complex<T>{x(2 * j), x(n - 1 - 2 * j)} * in.twiddle(j);
        case Variant::kOdd4:
          return j < n ? in.twiddle(j) * x(j) : Complex<T>{0, 0};
        default:
          return pack_samples<T>(true, j, extended);
      }
    }

    template <int N>
    __device__ __forceinline__ void read(int first, int step, Complex<T> (&values)[N]) const {
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = {0, 0};
      with_variant<Only>(in.view.variant, [&](auto variant) {
#pragma unroll
        for (int i = 0, j = first; i < N; ++i, j += step) {
          if (G::kFixed || j < in.core) values[i] = point<decltype(variant)::value>(j);
        }
      });
    }
    __device__ void close(int, int) const {}
  };

  template <class G>
  __device__ Line<G> open(const G& geometry, const Buffers& buffers, int64_t line) const {
    return {{view, geometry, buffers, line}};
  }
};

template <class T, Variant Only = Variant::kAny>
struct DctStore {
  static constexpr Access kAccess = Only == Variant::kEven3 ? Access::kPoints : Access::kMirrored;

  DctView<T> view;
  Complex<T> phase;  // exp(-pi i / (4 length))
  ZeroPadding<T> padding;

  struct Line {
    const DctStore& store;
    DctLine<T> out;

    __device__ __forceinline__ void y(int i, T value) const {
      if (out.has(i)) *out.at(i) = value * out.weight(i);
    }

    // Writes the results that point k of the core's output gives, in the variants where they depend
    // on no other point.
    template <Variant V>
    __device__ __forceinline__ void write_point(int k, Complex<T> z) const {
      if constexpr (V == Variant::kOdd2) {
        y(k, 2 * (z * out.twiddle(k)).re);
      } else if constexpr (V == Variant::kEven3) {
        y(out.reordered(2 * k), z.re);
        y(out.reordered(2 * k + 1), z.im);
      } else if constexpr (V == Variant::kOdd3) {
        y(out.reordered(k), z.re);
      } else if (k < out.n) {
        const Complex<T> value = z * store.phase * out.twiddle(k) * T(2);
        y(V == Variant::kOdd4 ? k : 2 * k, value.re);
        if (V == Variant::kEven4) y(out.n - 1 - 2 * k, -value.im);
      }
    }

    // Writes the results that bin k gives, in the variants whose core is a real transform. `twice`
    // is twice that bin of the half spectrum.
    template <Variant V>
    __device__ __forceinline__ void write_bin(int k, Complex<T> twice) const {
      if constexpr (V == Variant::kCosine1) {
        y(k, twice.re / 2);
      } else if constexpr (V == Variant::kSine1) {
        y(k - 1, -twice.im / 2);
      } else {
        const Complex<T> value = twice * out.twiddle(k);
        y(k, value.re);
        if (k != 0 && k != out.core) y(out.n - k, -value.im);
      }
    }

    __device__ __forceinline__ void write(int k, int, const Complex<T> (&value)[1]) const {
      write_point<Only>(k, value[0]);
    }

    __device__ __forceinline__ void write_mirrored(int k, MirroredPoints<T> points) const {
      with_variant<Only>(out.view.variant, [&](auto variant) {
        constexpr Variant kVariant = decltype(variant)::value;
        if constexpr (kVariant <= Variant::kEven2) {
          const MirroredPoints<T> twice = unpack_bins(points, out.half_twiddle(k));
          write_bin<kVariant>(k, twice.low);
          write_bin<kVariant>(out.core - k, twice.high);
        } else {
          write_point<kVariant>(k, points.low);
          if (k != 0) write_point<kVariant>(out.core - k, points.high);
        }
      });
    }

    __device__ void close(int thread, int threads) const {
      store.padding.write(out.data - out.view.start, thread, threads);
    }
  };

  template <class G>
  __device__ Line open(const G& geometry, const Buffers& buffers, int64_t line) const {
    return {*this, {view, geometry, buffers, line}};
  }
};

}  // namespace jaxops
