#include "cpu/kernels/cores/real/real_fft.h"

#include "cpu/kernels/cores/mixed_radix/roots.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class V>
struct Mirrored {
  Complex<V> low, high;  // Points k and n - k of a spectrum.
};

template <bool ToHalf, class T>
struct Mixer {
  T ends, real, imaginary;

  explicit Mixer(const HalfSpectrumFactors& factors)
      : ends(factors.weights.ends / (ToHalf ? kScaleOfPairs : 1)),
        real(factors.weights.interior),
        imaginary(factors.conjugate ? -real : real) {}

  template <class V, class Twiddle>
  JAXOPS_INLINE Mirrored<V> operator()(Complex<V> low, Complex<V> high,
                                       const Twiddle& twiddle) const {
    if (!ToHalf)
      low = {low.re * real, low.im * imaginary}, high = {high.re * real, high.im * imaginary};
    const Complex<V> even{low.re + high.re, low.im - high.im};
    const Complex<V> odd = Complex<V>{low.re - high.re, low.im + high.im} * twiddle;
    low = even + odd, high = {even.re - odd.re, odd.im - even.im};
    if (ToHalf)
      low = {low.re * real, low.im * imaginary}, high = {high.re * real, high.im * imaginary};
    return {low, high};
  }

  // Converts the DC and Nyquist points, which share point 0 of the pairs' spectrum. Their imaginary
  // parts are never read.
  template <class V>
  JAXOPS_INLINE void mix_ends(const V* in, V* out, int64_t pairs) const {
    if constexpr (ToHalf) {
      const V first = in[0], second = in[1];
      out[0] = (first + second) * ends, out[2 * pairs] = (first - second) * ends;
      out[1] = out[2 * pairs + 1] = V{};
    } else {
      const V first = in[0] * ends, second = in[2 * pairs] * ends;
      out[0] = first + second, out[1] = first - second;
    }
  }
};

// Returns a function of k that gives -i exp(-2 pi i k / length), or its conjugate unless `to_half`.
template <class T>
auto mixing_twiddles(int64_t length, bool to_half) {
  return [roots = Roots<T>(length), to_half](int64_t k) {
    const Complex<T> root = roots(k);
    return Complex<T>{root.im, to_half ? -root.re : root.re};
  };
}

template <bool ToHalf, class T>
void mix_columns(Points<T>* data, int64_t pairs, const Complex<T>* twiddles,
                 const Mixer<ToHalf, T> mixer) {
  mixer.mix_ends(&data->re, &data->re, pairs);
  for (int64_t k = 1; 2 * k <= pairs; ++k) {
    const auto [low, high] = mixer(data[k], data[pairs - k], twiddles[k]);
    data[k] = low, data[pairs - k] = high;
  }
}

struct Reverse {
  static constexpr int source(int lane, int count) { return count - 1 - lane; }
};

template <class V>
JAXOPS_INLINE Complex<V> reversed(const Complex<V>& points) {
  return {shuffle<Reverse>(points.re, points.re), shuffle<Reverse>(points.im, points.im)};
}

}  // namespace

template <class T>
ColumnMixer<T>::ColumnMixer(int64_t length, bool to_half) : pairs_(length / 2), to_half_(to_half) {
  const auto twiddle = mixing_twiddles<T>(length, to_half);
  for (int64_t k = 0; 4 * k <= length; ++k) twiddles_.push_back(twiddle(k));
}

template <class T>
void ColumnMixer<T>::run(Points<T>* points, const HalfSpectrumFactors& factors) const {
  to_half_ ? mix_columns(points, pairs_, twiddles_.data(), Mixer<true, T>(factors))
           : mix_columns(points, pairs_, twiddles_.data(), Mixer<false, T>(factors));
}

template <class T>
RowMixer<T>::RowMixer(int64_t length, bool to_half) : pairs_(length / 2), to_half_(to_half) {
  const auto twiddle = mixing_twiddles<T>(length, to_half);
  for_each_block(length / 4, kLanes<T>, [&](int64_t first) {
    twiddles_.push_back(make_points<T>([&](int i) { return twiddle(1 + first + i); }));
  });
}

template <class T>
void RowMixer<T>::run(const T* in, T* out, const HalfSpectrumFactors& factors,
                      const RowResources<T>& resources) const {
  const auto for_ranges = [&](int64_t count, const auto& body) {
    resources.workers == 1 ? body(0, 0, count)
                           : resources.threads.for_ranges(resources.workers, count, body);
  };
  to_half_ ? mix(in, out, Mixer<true, T>(factors), for_ranges)
           : mix(in, out, Mixer<false, T>(factors), for_ranges);
}

template <class T>
[[gnu::flatten]] void RowMixer<T>::run(const T* in, T* out, const HalfSpectrumFactors& factors,
                                       Offsets pitch) const {
  const auto mix_rows = [&](const auto mixer) {
    for (int row = 0; row < (pitch.in == 0 ? 1 : kPackedRows); ++row) {
      mix(in + row * pitch.in, out + row * pitch.out, mixer,
          [](int64_t count, const auto& body) { body(0, 0, count); });
    }
  };
  to_half_ ? mix_rows(Mixer<true, T>(factors)) : mix_rows(Mixer<false, T>(factors));
}

template <class T>
template <class Mixer, class ForRanges>
void RowMixer<T>::mix(const T* in, T* out, const Mixer& mixer, const ForRanges& for_ranges) const {
  const int64_t pairs = pairs_, vectors = twiddles_.size() - 1;
  const auto mirror = [=](int64_t k) { return 2 * (pairs - k - kLanes<T> + 1); };
  const auto mixed = [=](int64_t k, const Points<T>& twiddle) JAXOPS_INLINED {
    return mixer(load_points<true>(in + 2 * k), reversed(load_points<true>(in + mirror(k))),
                 twiddle);
  };
  const auto write = [=](int64_t k, const Mirrored<Vector<T>>& points) JAXOPS_INLINED {
    store_points<true>(out + 2 * k, points.low);
    store_points<true>(out + mirror(k), reversed(points.high));
  };
  // The middle vector may overlap the one before, so it is read before that is overwritten.
  const int64_t middle = pairs / 2 - kLanes<T> + 1;
  const Mirrored<Vector<T>> last = mixed(middle, twiddles_.back());
  const auto some = [=, twiddles = twiddles_.data()](int, int64_t begin, int64_t end) {
    // The compiler knows that no store aliases these local copies, so it can keep them in
    // registers.
    const auto [read_one, write_one] = std::pair(mixed, write);
    for (int64_t i = begin; i < end; ++i) {
      write_one(1 + i * kLanes<T>, read_one(1 + i * kLanes<T>, twiddles[i]));
    }
  };
  for_ranges(vectors, some);
  write(middle, last);
  mixer.mix_ends(in, out, pairs);
}

template <class T>
void RealRowFft<T>::run(const T* in, T* out, const HalfSpectrumFactors& factors, T scale,
                        const RowResources<T>& resources) const {
  if (!to_half_) mixer_.run(in, out, factors, resources);
  RowResources<T> rest = resources;
  if (!to_half_) rest.next_row.in = rest.next_row.out;
  complex_.run(to_half_ ? in : out, out, to_half_ ? kScaleOfPairs : scale, rest);
  if (to_half_) mixer_.run(out, out, factors, resources);
}

// The pairs' spectrum is kept in the workspace, because the rows of a half spectrum are not
// aligned.
template <class T>
void RealPackedRowsFft<T>::run(PackedRows<T> packed, const HalfSpectrumFactors& factors, T scale,
                               Points<T>* work) const {
  T* const pairs = reinterpret_cast<T*>(work);
  const int64_t pitch = packed.pitch.in == 0 ? 0 : row_size() * 2 * kLanes<T>;
  work += kPackedRows * row_size();
  if (to_half_) {
    T* const out = std::exchange(packed.out, pairs);
    const int64_t out_pitch = std::exchange(packed.pitch.out, pitch);
    complex_.run(packed, kScaleOfPairs, work);
    mixer_.run(pairs, out, factors, Offsets{pitch, out_pitch});
  } else {
    mixer_.run(packed.in, pairs, factors, Offsets{packed.pitch.in, pitch});
    packed.in = pairs, packed.pitch.in = pitch;
    complex_.run(packed, scale, work);
  }
}

template class ColumnMixer<float>;
template class ColumnMixer<double>;
template class RowMixer<float>;
template class RowMixer<double>;
template class RealRowFft<float>;
template class RealRowFft<double>;
// Packed rows need vectors of several subvectors.
#ifdef __AVX2__
template class RealPackedRowsFft<float>;
template class RealPackedRowsFft<double>;
#endif

}  // namespace jaxops::JAXOPS_ISA
