#include "cpu/kernels/cores/fourier_cores.h"

#include "common/base/routes.h"
#include "cpu/kernels/cores/ducc.h"
#include "cpu/kernels/lines/plan_cache.h"
#include "cpu/kernels/lines/steps.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Whether the stages take a complex transform of that length, with that many lanes.
template <class T, int Lanes>
bool has_stages(int64_t length) {
  return Lanes == 1 ? RowFft<T>::takes(length) : Lanes == kLanes<T> && has_radices(length);
}

// The vectors that hold that many Points, wherever they start.
template <class T, int Lanes>
constexpr int64_t room_for_points(int64_t points) {
  return 2 * (points + kCacheLine / sizeof(Vector<T>)) * (kLanes<T> / Lanes);
}

template <class T, int Lanes>
Points<T>* aligned_points(const Workspace<T, Lanes>& work) {
  return reinterpret_cast<Points<T>*>(round_up(reinterpret_cast<intptr_t>(work.data), kCacheLine));
}

}  // namespace

template <class T, int Lanes>
ComplexCore<T, Lanes>::ComplexCore(int64_t length, bool inverse, double scale)
    : length_(length), inverse_(inverse), scale_(scale) {
  if (!has_stages<T, Lanes>(length)) {
    take_route("fft: complex by ducc0");
    ducc_ = cached_plan<DuccComplexPlan<T>>(length, Lanes == 1);
  } else if constexpr (Lanes == 1) {
    stages_ = cached_plan<RowFft<T>>(length, inverse);
  } else {
    stages_ = cached_plan<ColumnFft<T>>(length);
  }
}

template <class T, int Lanes>
CoreNeeds ComplexCore<T, Lanes>::needs() const {
  const int64_t work_size =
      ducc_ ? 2 * ducc_->bufsize() : room_for_points<T, Lanes>(stages_->work_size());
  return {2 * length_, work_size, length_ > cpu_tuning::kMinThreadedLength};
}

template <class T, int Lanes>
LineVector<T, Lanes>* ComplexCore<T, Lanes>::transform(V* data,
                                                       const Workspace<T, Lanes>& work) const {
  T* const reals = reinterpret_cast<T*>(data);
  if (ducc_) {
    using Point = ducc::Cmplx<typename DuccVector<T, Lanes>::type>;
    return run_ducc<Point>(data, work, [&](Point* line, Point* spare) {
      return ducc_->exec(line, spare, scale_, !inverse_, work.workers);
    });
  } else if constexpr (Lanes == 1) {
    stages_->run(reals, reals, scale_, {aligned_points(work), work.threads, work.workers});
  } else {
    stages_->run(reinterpret_cast<Points<T>*>(data), inverse_, scale_, aligned_points(work));
  }
  return data;
}

template <class T, int Lanes>
RealCore<T, Lanes>::RealCore(int64_t length, bool to_half, HalfSpectrumFactors factors,
                             double scale)
    : length_(length), to_half_(to_half), factors_(factors), scale_(scale) {
  if (length % 2 == 0 && has_stages<T, Lanes>(length / 2)) {
    take_route("fft: real in pairs");
    pairs_ = cached_plan<Pairs>(length, to_half);
  } else if (Lanes == 1 && length % 2 == 1 &&
             (length > cpu_tuning::kMinThreadedLength || has_stages<T, Lanes>(length))) {
    // A single real line of odd length gets neither vectors nor threads. A complex one gets both,
    // and is therefore faster despite being twice the work.
    take_route("fft: real as complex");
    complex_.emplace(length, !to_half, scale);
  } else {
    take_route("fft: real by ducc0");
    ducc_ = cached_plan<DuccRealPlan<T>>(length, Lanes == 1);
  }
}

template <class T, int Lanes>
CoreNeeds RealCore<T, Lanes>::needs() const {
  if (complex_) return complex_->needs();
  const int64_t work_size =
      ducc_ ? ducc_->bufsize() : room_for_points<T, Lanes>(pairs_->work_size());
  return {length_, work_size, length_ > 2 * cpu_tuning::kMinThreadedLength};
}

template <class T, int Lanes>
LineVector<T, Lanes>* RealCore<T, Lanes>::transform(V* data,
                                                    const Workspace<T, Lanes>& work) const {
  if (complex_) return as_complex(data, work);
  if (ducc_) return by_ducc(data, work);
  if constexpr (Lanes == 1) {
    pairs_->run(data, data, factors_, scale_, {aligned_points(work), work.threads, work.workers});
  } else {
    pairs_->run(reinterpret_cast<Points<T>*>(data), factors_, scale_, aligned_points(work));
  }
  return data;
}

template <class T, int Lanes>
LineVector<T, Lanes>* RealCore<T, Lanes>::as_complex(V* data,
                                                     const Workspace<T, Lanes>& work) const {
  Buffer<T, Lanes, Offsets> line;
  line.data = data;
  if (to_half_) {
    line.size = length_;
    PromoteToComplex{}(line);
  } else {
    // Each missing point would add as much to the real part as its mirror image does.
    weigh(data, 2);
    data[1] = V{};
    line.size = half_spectrum_size(length_);
    Pad{2 * length_}(line);
  }
  (*complex_)(line, work);
  if (to_half_) {
    weigh(line.data);
    line.data[1] = V{};
  } else {
    KeepRealPart{}(line);
  }
  return line.data;
}

// ducc0 leaves out the imaginary parts of the ends. So a single move converts to its layout:
//
//   complex   r0  0   r1  i1  r2  i2  r3  0
//   ducc0         r0  r1  i1  r2  i2  r3
template <class T, int Lanes>
LineVector<T, Lanes>* RealCore<T, Lanes>::by_ducc(V* data, const Workspace<T, Lanes>& work) const {
  using Element = typename DuccVector<T, Lanes>::type;
  if (!to_half_) {
    weigh(data);
    data[1] = data[0];
    ++data;
  }
  data = run_ducc<Element>(data, work, [&](Element* line, Element* spare) {
    return ducc_->exec(line, spare, scale_, to_half_, work.workers);
  });
  if (to_half_) {
    --data;
    data[0] = data[1];
    data[1] = data[length_ + 1] = V{};
    weigh(data);
  }
  return data;
}

template <class T, int Lanes>
void RealCore<T, Lanes>::weigh(V* spectrum, T extra_interior_weight) const {
  const T ends = factors_.weights.ends, real = factors_.weights.interior * extra_interior_weight;
  const T imaginary = factors_.conjugate ? -real : real;
  if (ends == 1 && real == 1 && imaginary == 1) return;
  spectrum[0] *= ends;
  for (int64_t k = 1, end = (length_ + 1) / 2; k < end; ++k) {
    spectrum[2 * k] *= real;
    spectrum[2 * k + 1] *= imaginary;
  }
  if (length_ % 2 == 0) spectrum[length_] *= ends;
}

#define JAXOPS_COMPILE(T, Lanes)        \
  template class ComplexCore<T, Lanes>; \
  template class RealCore<T, Lanes>;
JAXOPS_FOR_EACH_BUFFER(JAXOPS_COMPILE)

}  // namespace jaxops::JAXOPS_ISA
