// Computes SciPy's unnormalised cosine and sine transforms, each as a Fourier transform in the
// workspace:
//
//   type 1      a real one of the line's even or odd extension
//   types 2, 3  a real one of the even points followed by the odd ones reversed, with twiddles
//   type 4      a complex one between twiddles, of half the length if that is even
//
// For types 2 to 4, a sine transform is a cosine transform with its input or its output reversed,
// and with alternating signs on the other.
#pragma once

#include <algorithm>

#include "common/fourier/dct.h"
#include "cpu/kernels/cores/fourier_cores.h"
#include "cpu/kernels/cores/mixed_radix/roots.h"
#include "cpu/kernels/lines/plan_cache.h"

namespace jaxops::JAXOPS_ISA {

// Returns the length of the Fourier transform that computes a cosine or sine transform of `length`.
constexpr int64_t fourier_length(int64_t length, const DctKind& kind) {
  if (kind.type == 1) return 2 * (kind.sine ? length + 1 : length - 1);
  return kind.type == 4 && length % 2 == 0 ? length / 2 : length;
}

// A table of `count` roots of unity of the given order, with exponents first, first + step and so
// on.
template <class T>
struct DctTwiddles : std::vector<Complex<T>> {
  DctTwiddles(int64_t order, int64_t first, int64_t step, int64_t count) {
    const Roots<T> roots(order);
    for (int64_t i = 0; i < count; ++i) this->push_back(roots(first + i * step));
  }
  int64_t footprint() const { return this->size() * sizeof(Complex<T>); }
};

template <class T, int Lanes>
class DctCore {
 public:
  DctCore(int64_t length, const DctKind& kind, double scale)
      : length_(length), type_(kind.type), sine_(kind.sine), scale_(scale) {
    const int64_t points = fourier_length(length, kind);
    const auto twiddles = [](int64_t order, int64_t first, int64_t step, int64_t count) {
      return cached_plan<DctTwiddles<T>>(order, first, step, count);
    };
    if (type_ == 4) {
      complex_.emplace(points, false, 2 * scale);
      before_ = twiddles(2 * length, 0, 1, points);
      after_ = twiddles(8 * length, 1, length % 2 == 0 ? 4 : 2, points);
    } else if (type_ == 3) {
      real_.emplace(points, false, HalfSpectrumFactors{}, scale);
      before_ = twiddles(4 * length, 0, 1, length / 2 + 1);
    } else {
      real_.emplace(points, true);
      if (type_ == 2) after_ = twiddles(4 * length, 0, 1, length / 2 + 1);
    }
    fourier_ = real_ ? real_->needs() : complex_->needs();
  }

  CoreNeeds needs() const {
    return {length_, fourier_work_start() + fourier_.work_size, fourier_.can_share_line,
            fourier_.transforms};
  }

  template <class Buffer>
  void operator()(Buffer& buffer, const Workspace<T, Lanes>& work) const {
    V* const line = buffer.data;
    const Workspace<T, Lanes> rest{work.data + fourier_work_start(), work.threads, work.workers};
    const auto fourier = [&] {
      real_ ? real_->transform(work.data, rest) : complex_->transform(work.data, rest);
      return work.data;
    };
    if (type_ == 1) {
      extend(line, work.data);
      return take_part(fourier(), line);
    }
    if (sine_) type_ == 2 ? alternate(line) : std::reverse(line, line + length_);
    if (type_ == 2) {
      fold(line, work.data);
      twiddle_half_spectrum(reinterpret_cast<Point*>(fourier()), line);
    } else if (type_ == 3) {
      make_half_spectrum(line, reinterpret_cast<Point*>(work.data));
      unfold(fourier(), line);
    } else {
      start_type_4(line, reinterpret_cast<Point*>(work.data));
      finish_type_4(reinterpret_cast<Point*>(fourier()), line);
    }
    if (sine_) type_ == 2 ? std::reverse(line, line + length_) : alternate(line);
  }

 private:
  using V = LineVector<T, Lanes>;
  // A complex point that, unlike a Complex, needs only the alignment of one vector.
  struct Point {
    V re, im;
  };

  static Point times(const V& re, const V& im, Complex<T> twiddle) {
    return {re * twiddle.re - im * twiddle.im, re * twiddle.im + im * twiddle.re};
  }

  int64_t fourier_work_start() const { return fourier_.buffer_size + 2 * kGuardVectors; }

  void alternate(V* __restrict line) const {
    for (int64_t i = 1; i < length_; i += 2) line[i] = -line[i];
  }

  void extend(const V* __restrict line, V* __restrict extension) const {
    const int64_t n = length_;
    if (sine_) {
      extension[0] = extension[n + 1] = V{};
      for (int64_t i = 0; i < n; ++i)
        extension[i + 1] = -line[i], extension[2 * n + 1 - i] = line[i];
    } else {
      extension[0] = line[0];
      for (int64_t i = 1; i < n; ++i) extension[i] = extension[2 * n - 2 - i] = line[i];
    }
  }

  void take_part(const V* __restrict spectrum, V* __restrict line) const {
    const V* const parts = spectrum + (sine_ ? 3 : 0);
    for (int64_t k = 0; k < length_; ++k) line[k] = parts[2 * k] * scale_;
  }

  void fold(const V* __restrict line, V* __restrict folded) const {
    const int64_t n = length_;
    for (int64_t i = 0; i < n / 2; ++i)
      folded[i] = line[2 * i], folded[n - 1 - i] = line[2 * i + 1];
    if (n % 2 == 1) folded[n / 2] = line[n - 1];
  }

  void unfold(const V* __restrict folded, V* __restrict line) const {
    const int64_t n = length_;
    for (int64_t i = 0; i < n / 2; ++i)
      line[2 * i] = folded[i], line[2 * i + 1] = folded[n - 1 - i];
    if (n % 2 == 1) line[n - 1] = folded[n / 2];
  }

  void twiddle_half_spectrum(const Point* __restrict spectrum, V* __restrict line) const {
    const int64_t n = length_;
    const T factor = 2 * scale_;
    const Complex<T>* const twiddles = after_->data();
    line[0] = spectrum[0].re * factor;
    for (int64_t k = 1; 2 * k <= n; ++k) {
      const Point point = times(spectrum[k].re, spectrum[k].im, twiddles[k]);
      line[n - k] = point.im * -factor, line[k] = point.re * factor;
    }
  }

  void make_half_spectrum(const V* __restrict line, Point* __restrict spectrum) const {
    const int64_t n = length_;
    const Complex<T>* const twiddles = before_->data();
    spectrum[0].re = line[0], spectrum[0].im = V{};
    for (int64_t k = 1; 2 * k <= n; ++k) {
      const Point point = times(line[k], line[n - k], twiddles[k]);
      spectrum[k].re = point.re, spectrum[k].im = -point.im;
    }
  }

  void start_type_4(const V* __restrict line, Point* __restrict points) const {
    const int64_t n = length_;
    const Complex<T>* const twiddles = before_->data();
    const auto put = [&](int64_t i, const Point& point) {
      points[i].re = point.re, points[i].im = point.im;
    };
    if (n % 2 == 0) {
      for (int64_t i = 0; i < n / 2; ++i)
        put(i, times(line[2 * i], line[n - 1 - 2 * i], twiddles[i]));
      return;
    }
    for (int64_t i = 0; i < n; ++i) {
      const V folded = 2 * i < n ? line[2 * i] : -line[2 * (n - i) - 1];
      put(i, {folded * twiddles[i].re, folded * twiddles[i].im});
    }
  }

  void finish_type_4(const Point* __restrict points, V* __restrict line) const {
    const int64_t n = length_;
    const Complex<T>* const twiddles = after_->data();
    const auto point = [&](int64_t k) { return times(points[k].re, points[k].im, twiddles[k]); };
    if (n % 2 == 0) {
      for (int64_t k = 0; k < n / 2; ++k)
        line[2 * k] = point(k).re, line[n - 1 - 2 * k] = -point(k).im;
    } else {
      for (int64_t k = 0; k < n; ++k) line[k] = point(k).re;
    }
  }

  int64_t length_;
  int type_;
  bool sine_;
  T scale_;
  // Exactly one of these two Fourier cores is set.
  std::optional<RealCore<T, Lanes>> real_;
  std::optional<ComplexCore<T, Lanes>> complex_;
  CoreNeeds fourier_;
  std::shared_ptr<const DctTwiddles<T>> before_, after_;
};

}  // namespace jaxops::JAXOPS_ISA
