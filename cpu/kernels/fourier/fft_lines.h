// Fourier transforms of buffered lines, as `run_line_pass` takes them. Padding, promotion, weights
// and scale are all applied here, while the lines are in cache.
#pragma once

#include <algorithm>

#include "common/fourier/plan.h"
#include "cpu/kernels/lines/ducc.h"
#include "cpu/kernels/simd/simd.h"

namespace jaxops::JAXOPS_ISA {

inline double interior_weight(const FftPass& pass) {
  return pass.load_weights.interior * pass.store_weights.interior / pass.store_weights.ends;
}

// The factors between the halves of a SplitPass.
template <class T>
class SplitTwiddles {
 public:
  SplitTwiddles(const SplitPass& split, bool inverse)
      : roots_(split.rows * split.columns),
        rows_(split.rows),
        columns_(split.columns),
        lines_per_column_(split.lines_per_column),
        lines_(split.first.lines()),
        inverse_(inverse) {}

  // Each factor is a product of two table entries, so the error does not grow along the line.
  template <int Lanes>
  void apply(ducc::Cmplx<SlotOf<T, Lanes>>* points, int64_t first_line) const {
    constexpr int64_t kFineCount = 32;
    int64_t columns[Lanes];
    for (int lane = 0; lane < Lanes; ++lane) {
      columns[lane] = smaller(first_line + lane, lines_ - 1) / lines_per_column_ % columns_;
    }
    const auto factor = [&](int64_t k) {
      alignas(64) T parts[2][Lanes];
      for (int lane = 0; lane < Lanes; ++lane) {
        const ducc::Cmplx<T> root = roots_[k * columns[lane]];
        parts[0][lane] = root.r;
        parts[1][lane] = inverse_ ? root.i : -root.i;
      }
      return load<ducc::Cmplx<SlotOf<T, Lanes>>>(parts);
    };
    ducc::Cmplx<SlotOf<T, Lanes>> fine[kFineCount];
    for (int64_t k = 0; k < smaller(kFineCount, rows_); ++k) fine[k] = factor(k);
    for (int64_t start = 0; start < rows_; start += kFineCount) {
      const auto coarse = factor(start);
      for (int64_t k = start; k < smaller(start + kFineCount, rows_); ++k) {
        points[k] = points[k] * (coarse * fine[k - start]);
      }
    }
  }

 private:
  ducc::UnityRoots<T, ducc::Cmplx<T>> roots_;
  int64_t rows_, columns_, lines_per_column_, lines_;
  bool inverse_;
};

// Also serves the half-spectrum kinds, at twice the work, where that is still the faster way.
template <class T, int Lanes>
class ComplexLines {
 public:
  ComplexLines(const FftPass& pass, bool inverse, const SplitTwiddles<T>* twiddles = nullptr)
      : pass_(pass),
        plan_(cached_plan<ComplexPlan<T>>(pass.axes[0].length, Lanes == 1)),
        inverse_(inverse),
        twiddles_(twiddles) {}

  int64_t buffer_slots() const { return 2 * plan_->length(); }
  int64_t work_slots() const { return 2 * plan_->bufsize(); }
  int64_t load_slot() const { return 0; }
  bool uses_workers() const { return pass_.axes[0].length > kMinThreadedLength; }

  T* operator()(T* buffer, T* work, int64_t first_line, int workers) const {
    const FftAxis& axis = pass_.axes[0];
    Slot* slots = reinterpret_cast<Slot*>(buffer);
    if (pass_.real_input) {
      for (int64_t i = axis.in_extent; i-- > 0;) {
        slots[2 * i] = slots[i];
        slots[2 * i + 1] = 0;
      }
    }
    std::fill(slots + 2 * axis.in_extent, slots + 2 * axis.length, Slot(0));
    if (pass_.kind == FftKind::kHalfToReal) {
      slots[1] = 0;
      weigh(slots, 2 * interior_weight(pass_));
    }
    Point* points = plan_->exec(reinterpret_cast<Point*>(buffer), reinterpret_cast<Point*>(work),
                                static_cast<T>(pass_.store_weights.ends), !inverse_, workers);
    if (twiddles_) twiddles_->template apply<Lanes>(points, first_line);
    slots = reinterpret_cast<Slot*>(points);
    if (pass_.kind == FftKind::kRealToHalf) {
      slots[1] = 0;
      weigh(slots, interior_weight(pass_));
    }
    if (pass_.real_output) {
      for (int64_t i = 0; i < axis.length; ++i) slots[i] = slots[2 * i];
    }
    return reinterpret_cast<T*>(slots);
  }

 private:
  using Slot = SlotOf<T, Lanes>;
  using Point = ducc::Cmplx<Slot>;

  void weigh(Slot* slots, double weight) const {
    for (int64_t i = 2; i < (pass_.axes[0].length + 1) / 2 * 2; ++i) {
      slots[i] *= static_cast<T>(weight);
    }
  }

  const FftPass& pass_;
  std::shared_ptr<const ComplexPlan<T>> plan_;
  bool inverse_;
  const SplitTwiddles<T>* twiddles_;
};

// ducc0 keeps a half spectrum as r0, r1, i1, r2, i2, ...: the complex layout moved down one slot,
// without the imaginary parts of DC and Nyquist, which NumPy ignores too.
template <class T, int Lanes>
class RealLines {
 public:
  RealLines(const FftPass& pass, bool inverse)
      : pass_(pass),
        plan_(cached_plan<RealPlan<T>>(pass.axes[0].length, Lanes == 1)),
        to_half_(pass.kind == FftKind::kRealToHalf),
        conjugate_(inverse == to_half_) {}

  int64_t buffer_slots() const { return plan_->length(); }
  int64_t work_slots() const { return plan_->bufsize(); }
  int64_t load_slot() const { return to_half_ ? 0 : -1; }
  bool uses_workers() const { return pass_.axes[0].length > 2 * kMinThreadedLength; }

  T* operator()(T* buffer, T* work, int64_t, int workers) const {
    const int64_t length = pass_.axes[0].length, extent = pass_.axes[0].in_extent;
    Slot* slots = reinterpret_cast<Slot*>(buffer);
    std::fill(slots + smaller(to_half_ ? extent : 2 * extent - 1, length), slots + length, Slot(0));
    if (!to_half_) {
      slots[0] = slots[-1];
      weigh(slots);
    }
    slots = plan_->exec(slots, reinterpret_cast<Slot*>(work), T(1), to_half_, workers);
    if (!to_half_) return reinterpret_cast<T*>(slots);
    weigh(slots);
    slots[-1] = slots[0];
    slots[0] = slots[length] = 0;
    return reinterpret_cast<T*>(slots - 1);
  }

 private:
  using Slot = SlotOf<T, Lanes>;

  void weigh(Slot* spectrum) const {
    if (pass_.store_weights.ends == 1 && interior_weight(pass_) == 1 && !conjugate_) return;
    const int64_t length = pass_.axes[0].length;
    const T edge = pass_.store_weights.ends,
            real = pass_.store_weights.ends * interior_weight(pass_);
    const T imaginary = conjugate_ ? -real : real;
    spectrum[0] *= edge;
    for (int64_t i = 1; i + 1 < length; i += 2) {
      spectrum[i] *= real;
      spectrum[i + 1] *= imaginary;
    }
    if (length % 2 == 0) spectrum[length - 1] *= edge;
  }

  const FftPass& pass_;
  std::shared_ptr<const RealPlan<T>> plan_;
  bool to_half_, conjugate_;
};

}  // namespace jaxops::JAXOPS_ISA
