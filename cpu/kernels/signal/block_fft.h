// The transforms inside a convolution, on one block in each lane.
//
// A convolution only multiplies spectra, so the order of their points does not matter. Each stage
// can therefore work in place, and cut its data into parts that are independent from then on. One
// part is finished before the next is begun, so that the later stages stay in L1:
//
//   stage 0   [               1               ]     numbers give the order of the work
//   stage 1   [   2   |   4   |   6   |   8   ]
//   the rest  [   3   |   5   |   7   |   9   ]
//
// The inverse runs the same stages backwards on conjugated data.
//
// A real block x of 2n points becomes n complex ones, (x[j] - i x[j + n]) exp(-2 pi i j / 4n). This
// is the twist. Convolving twisted blocks convolves the real ones, except that whatever wraps round
// the block's end changes sign, and overlap-save discards that anyway.
#pragma once

#include <vector>

#include "common/math/butterfly.h"
#include "cpu/kernels/lines/ducc.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

template <class T, bool IsReal>
class BlockFft {
 public:
  using Point = Complex<Vector<T>>;

  // `size` counts elements, and is a power of two from 32 on, times 1, 3 or 5.
  explicit BlockFft(int64_t size) : length_(IsReal ? size / 2 : size) {
    const ducc::UnityRoots<T, ducc::Cmplx<T>> roots(4 * length_);
    const auto root = [&](int64_t k) { return Complex<T>{roots[k].r, -roots[k].i}; };
    for (int64_t j = 0; IsReal && j < length_; ++j) twist_.push_back(root(j));
    for (int64_t rest = length_; rest > 1;) {
      // Radix 4 fits the registers; one last stage of 8 makes up an odd power of two.
      const int radix = rest % 3 == 0 ? 3 : rest % 5 == 0 ? 5 : rest == 8 ? 8 : 4;
      Stage stage{radix, rest / radix, {}};
      for (int64_t t = 0; t < stage.span; ++t) {
        for (int q = 1; q < radix; ++q)
          stage.twiddles.push_back(root(4 * q * t * (length_ / rest)));
      }
      rest = stage.span;
      stages_.push_back(std::move(stage));
    }
  }

  int64_t length() const { return length_; }
  int64_t footprint() const { return 3 * length_ * sizeof(Complex<T>); }

  // Leaves the spectrum of `block` in `spectrum`. With `factor`, it goes on to convolve: it
  // multiplies each part while that is in cache, and the result replaces `block`.
  void forward(Vector<T>* block, Point* spectrum, const Point* factor = nullptr) const {
    run<true>(
        stages_[0], 1, [&](int64_t j) { return read(block, j); },
        [&](int64_t j, const Point& value) { spectrum[j] = value; });
    descend(spectrum, true, factor, factor != nullptr);
    if (factor) finish(spectrum, block);
  }

  // Takes the conjugate of a product of spectra. Neither function divides by length().
  void inverse(Point* spectrum, Vector<T>* block) const {
    descend(spectrum, false, nullptr, true);
    finish(spectrum, block);
  }

 private:
  static constexpr int64_t kCachedPoints = cpu_tuning::kMaxCachedSpectrumBytes / sizeof(Point);

  struct Stage {
    int radix;
    int64_t span;
    std::vector<Complex<T>> twiddles;
  };

  JAXOPS_INLINE Point read(const Vector<T>* block, int64_t j) const {
    if constexpr (IsReal) return Point{block[j], -block[j + length_]} * twist_[j];
    return {block[2 * j], block[2 * j + 1]};
  }

  void finish(const Point* spectrum, Vector<T>* block) const {
    run<false>(
        stages_[0], 1, [&](int64_t j) -> const Point& { return spectrum[j]; },
        [&](int64_t j, const Point& value) {
          const Point result = IsReal ? value * twist_[j] : value.conj();
          block[IsReal ? j : 2 * j] = result.re;
          block[IsReal ? j + length_ : 2 * j + 1] = result.im;
        });
  }

  // Runs the stages from `level` on, over each part that the stage before made. `down` runs them
  // forwards, and `up` then runs them backwards. Between the two, `factor` multiplies the spectrum.
  void descend(Point* data, bool down, const Point* factor, bool up, size_t level = 1) const {
    const int64_t points = stages_[level - 1].span * stages_[level - 1].radix;
    if (points <= kCachedPoints) {
      for (size_t i = level; down && i < stages_.size(); ++i) run_in_place<true>(i, data, points);
      for (int64_t j = 0; factor && j < points; ++j) data[j] = (data[j] * factor[j]).conj();
      for (size_t i = stages_.size(); up && i-- > level;) run_in_place<false>(i, data, points);
      return;
    }
    for (int64_t span = stages_[level - 1].span, at = 0; at < points; at += span) {
      if (down) run_in_place<true>(level, data + at, span);
      descend(data + at, down, factor ? factor + at : nullptr, up, level + 1);
      if (up) run_in_place<false>(level, data + at, span);
    }
  }

  template <bool Down>
  void run_in_place(size_t level, Point* data, int64_t points) const {
    const Stage& stage = stages_[level];
    run<Down>(
        stage, points / (stage.span * stage.radix),
        [data](int64_t j) -> const Point& { return data[j]; },
        [data](int64_t j, const Point& value) { data[j] = value; });
  }

  template <bool Down, class Read, class Write>
  static void run(const Stage& stage, int64_t groups, Read&& read, Write&& write) {
    switch (stage.radix) {
      case 3:
        return run<Down, 3>(stage, groups, read, write);
      case 4:
        return run<Down, 4>(stage, groups, read, write);
      case 5:
        return run<Down, 5>(stage, groups, read, write);
      default:
        return run<Down, 8>(stage, groups, read, write);
    }
  }

  // One stage: `groups` runs of span * Radix points, with `span` butterflies in each.
  template <bool Down, int Radix, class Read, class Write>
  [[gnu::flatten]] static void run(const Stage& stage, int64_t groups, Read read, Write write) {
    const int64_t span = stage.span;
    const Complex<T>* const twiddles = stage.twiddles.data();
    const auto one = [&](int64_t first, const Complex<T>* factors) {
      Point values[Radix];
      const auto twiddle = [&] {
        if (factors)
          unroll<Radix - 1>(
              [&](auto q) { values[q.value + 1] = values[q.value + 1] * factors[q.value]; });
      };
      unroll<Radix>([&](auto q) { values[q.value] = read(first + q.value * span); });
      if (!Down) twiddle();
      butterfly<T>(values);
      if (Down) twiddle();
      unroll<Radix>([&](auto q) { write(first + q.value * span, values[q.value]); });
    };
    for (int64_t start = 0; start < groups * span * Radix; start += span * Radix) {
      one(start, nullptr);
      for (int64_t t = 1; t < span; ++t) one(start + t, twiddles + t * (Radix - 1));
    }
  }

  int64_t length_;
  std::vector<Complex<T>> twist_;
  std::vector<Stage> stages_;
};

}  // namespace jaxops::JAXOPS_ISA
