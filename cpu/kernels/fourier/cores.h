// The cores of Fourier, cosine and sine passes: bare transforms of whole lines, by ducc0. They do
// not pad, crop or scale, which is left to Loads and Stores.
//
// With several lanes, ducc0 runs its scalar algorithm on vectors. With one, its Fourier plans
// vectorise along the line instead, and can spread a long line over workers.
#pragma once

#include <functional>

#include "common/fourier/dct.h"
#include "cpu/kernels/fourier/half_spectrum.h"
#include "cpu/kernels/lines/ducc.h"
#include "cpu/kernels/lines/pass.h"
#include "cpu/kernels/lines/plan_cache.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// Calls execute(data, work) with pointers to ducc0's `Element`, and keeps the result it points to.
template <class Element, class Buffer, class T, int Lanes, class Execute>
void run_ducc(Buffer& buffer, const Workspace<T, Lanes>& work, const Execute& execute) {
  const auto run = [&] {
    buffer.data = reinterpret_cast<typename Buffer::V*>(
        execute(reinterpret_cast<Element*>(buffer.data), reinterpret_cast<Element*>(work.data)));
  };
  if (Lanes > 1 || work.workers == 1) return run();
  const LendThreads lend(work.threads);
  run();
}

template <class T, int Lanes>
class ComplexCore {
 public:
  ComplexCore(int64_t length, bool inverse)
      : plan_(cached_plan<ComplexPlan<T>>(length, Lanes == 1)), inverse_(inverse) {}

  CoreNeeds needs() const {
    const int64_t length = plan_->length(), work_points = plan_->bufsize();
    return {2 * length, 2 * work_points, length > cpu_tuning::kMinThreadedLength};
  }

  template <class Buffer>
  void operator()(Buffer& buffer, const Workspace<T, Lanes>& work) const {
    using Point = ducc::Cmplx<typename DuccVector<T, Lanes>::type>;
    run_ducc<Point>(buffer, work, [&](Point* data, Point* spare) {
      return plan_->exec(data, spare, T(1), !inverse_, work.workers);
    });
  }

 private:
  std::shared_ptr<const ComplexPlan<T>> plan_;
  bool inverse_;
};

// From real lines to half spectra (forward) or back (inverse). Outside this core a half spectrum is
// plain complex points. ducc0 leaves out the imaginary parts of DC and Nyquist, which NumPy ignores
// too. The two layouts differ only at their ends, so a single move converts between them:
//
//   complex   r0  0   r1  i1  r2  i2  r3  0
//   ducc0         r0  r1  i1  r2  i2  r3
template <class T, int Lanes>
class RealCore {
 public:
  RealCore(int64_t length, bool to_half)
      : plan_(cached_plan<RealPlan<T>>(length, Lanes == 1)), length_(length), to_half_(to_half) {}

  CoreNeeds needs() const {
    return {length_, static_cast<int64_t>(plan_->bufsize()),
            length_ > 2 * cpu_tuning::kMinThreadedLength};
  }

  // A half spectrum is up to two vectors longer than its line, for which the guards leave room.
  template <class Buffer>
  void operator()(Buffer& buffer, const Workspace<T, Lanes>& work) const {
    using Element = typename DuccVector<T, Lanes>::type;
    if (!to_half_) {
      buffer.data[1] = buffer.data[0];
      ++buffer.data;
    }
    run_ducc<Element>(buffer, work, [&](Element* data, Element* spare) {
      return plan_->exec(data, spare, T(1), to_half_, work.workers);
    });
    if (to_half_) {
      auto* const spectrum = --buffer.data;
      spectrum[0] = spectrum[1];
      spectrum[1] = spectrum[length_ + 1] = typename Buffer::V{};
    }
    buffer.size = to_half_ ? half_spectrum_size(length_) : length_;
  }

 private:
  std::shared_ptr<const RealPlan<T>> plan_;
  int64_t length_;
  bool to_half_;
};

// SciPy's unnormalised cosine or sine transform.
template <class T, int Lanes>
class DctCore {
 public:
  DctCore(int64_t length, const DctKind& kind) {
    namespace plans = ducc::detail_fft;
    if (kind.type == 1) {
      kind.sine ? use<plans::T_dst1<T>>(length, kind) : use<plans::T_dct1<T>>(length, kind);
    } else {
      kind.type == 4 ? use<plans::T_dcst4<T>>(length, kind) : use<plans::T_dcst23<T>>(length, kind);
    }
  }

  CoreNeeds needs() const { return needs_; }

  template <class Buffer>
  void operator()(Buffer& buffer, const Workspace<T, Lanes>& work) const {
    run_ducc<Element>(buffer, work, [&](Element* data, Element* spare) {
      return execute_(data, spare, work.workers);
    });
  }

 private:
  using Element = typename DuccVector<T, Lanes>::type;

  // Hiding the plan's type lets all four share one compiled pass.
  template <class Plan>
  void use(int64_t length, const DctKind& kind) {
    const std::shared_ptr<const Plan> plan = cached_plan<Plan>(length);
    needs_ = {length, static_cast<int64_t>(plan->bufsize()),
              length > 2 * cpu_tuning::kMinThreadedLength};
    execute_ = [plan, type = kind.type, cosine = !kind.sine](Element* data, Element* spare,
                                                             int workers) {
      return plan->exec(data, spare, T(1), /*ortho=*/false, type, cosine, workers);
    };
  }

  CoreNeeds needs_;
  std::function<Element*(Element* data, Element* spare, int workers)> execute_;
};

}  // namespace jaxops::JAXOPS_ISA
