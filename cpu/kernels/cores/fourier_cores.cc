#include "cpu/kernels/cores/fourier_cores.h"

#include <algorithm>

#include "common/base/coverage.h"
#include "cpu/kernels/cores/method.h"
#include "cpu/kernels/lines/plan_cache.h"
#include "cpu/kernels/lines/steps.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Returns how many line vectors of workspace hold `points` Points, with slack for aligning them.
template <class T, int Lanes>
constexpr int64_t room_for_points(int64_t points) {
  return 2 * (points + kCacheLine / sizeof(Vector<T>)) * (kLanes<T> / Lanes);
}

template <class T, int Lanes>
Points<T>* aligned_points(const Workspace<T, Lanes>& work) {
  return reinterpret_cast<Points<T>*>(round_up(reinterpret_cast<intptr_t>(work.data), kCacheLine));
}

template <class T, int Lanes>
RowResources<T> resources_of(const Workspace<T, Lanes>& work) {
  return {aligned_points(work), work.threads, work.workers};
}

}  // namespace

template <class T, int Lanes>
ComplexCore<T, Lanes>::ComplexCore(int64_t length, bool inverse, double scale)
    : length_(length), inverse_(inverse), scale_(scale) {
  const Method method = Lanes == 1 ? method_for_row<T>(length) : method_for_columns(length);
  if (method == Method::kChirp) {
    cover("fft: complex by chirp");
    chirp_ = cached_plan<ChirpFft<T, Lanes == 1>>(length);
  } else if (method == Method::kRader) {
    cover("layouts: by Rader's method");
    rader_ = cached_plan<RaderFft<T>>(length);
  } else if (method == Method::kDucc) {
    cover("layouts: by ducc0");
    ducc_ = cached_plan<DuccFft<T>>(length);
  } else if constexpr (Lanes == 1) {
    stages_ = cached_plan<RowFft<T>>(length, inverse);
  } else {
    stages_ = cached_plan<ColumnFft<T>>(length);
  }
}

template <class T, int Lanes>
CoreNeeds ComplexCore<T, Lanes>::needs() const {
  const int64_t work_size = room_for_points<T, Lanes>(chirp_   ? chirp_->work_size()
                                                      : rader_ ? rader_->work_size()
                                                      : ducc_  ? ducc_->work_size()
                                                               : stages_->work_size());
  const int64_t transforms = stages_  ? 1
                             : rader_ ? cpu_tuning::kTransformsPerRader
                                      : cpu_tuning::kTransformsPerChirp;
  return {2 * length_, work_size, transforms * length_ > cpu_tuning::kMinThreadedLength,
          transforms};
}

template <class T, int Lanes>
LineVector<T, Lanes>* ComplexCore<T, Lanes>::transform(V* data,
                                                       const Workspace<T, Lanes>& work) const {
  T* const reals = reinterpret_cast<T*>(data);
  auto* const points = reinterpret_cast<Points<T>*>(data);
  if (ducc_)
    return reinterpret_cast<V*>(ducc_->run(points, inverse_, scale_, aligned_points(work)));
  if (chirp_) {
    chirp_->run(reals, inverse_, scale_, resources_of(work));
  } else if (rader_) {
    rader_->run(points, inverse_, scale_, aligned_points(work));
  } else if constexpr (Lanes == 1) {
    stages_->run(reals, reals, scale_, resources_of(work));
  } else {
    stages_->run(points, inverse_, scale_, aligned_points(work));
  }
  return data;
}

template <class T, int Lanes>
RealCore<T, Lanes>::RealCore(int64_t length, bool to_half, HalfSpectrumFactors factors,
                             double scale)
    : length_(length), to_half_(to_half), factors_(factors), scale_(scale) {
  if (length % 2 == 0) {
    cover("fft: real in pairs");
    complex_.emplace(length / 2, !to_half, to_half ? kScaleOfPairs : scale);
    mixer_ = cached_plan<Mixer>(length, to_half);
  } else if (Lanes > 1 && odd_real_radix(length) > 0) {
    cover("fft: real in parts");
    parts_ = cached_plan<OddRealParts<T>>(length);
    complex_.emplace(parts_->part_length(), !to_half);
  } else {
    // A complex transform is twice the work, but lets a single line use vectors and threads.
    cover("fft: real as complex");
    complex_.emplace(length, !to_half, scale);
  }
}

template <class T, int Lanes>
CoreNeeds RealCore<T, Lanes>::needs() const {
  CoreNeeds needs = complex_->needs();
  if (!parts_) return needs;
  return {length_, needs.work_size + 2 * parts_->work_size(), false, needs.transforms};
}

template <class T, int Lanes>
LineVector<T, Lanes>* RealCore<T, Lanes>::transform(V* data,
                                                    const Workspace<T, Lanes>& work) const {
  if (length_ % 2 == 0) return in_pairs(data, work);
  return parts_ ? in_parts(data, work) : as_complex(data, work);
}

template <class T, int Lanes>
LineVector<T, Lanes>* RealCore<T, Lanes>::in_pairs(V* data, const Workspace<T, Lanes>& work) const {
  if (to_half_) data = complex_->transform(data, work);
  if constexpr (Lanes == 1) {
    mixer_->run(data, data, factors_, resources_of(work));
  } else {
    mixer_->run(reinterpret_cast<Points<T>*>(data), factors_);
  }
  return to_half_ ? data : complex_->transform(data, work);
}

template <class T, int Lanes>
LineVector<T, Lanes>* RealCore<T, Lanes>::in_parts(V* data, const Workspace<T, Lanes>& work) const {
  auto* const parts = reinterpret_cast<Points<T>*>(work.data);
  auto* const line = reinterpret_cast<Vector<T>*>(data);
  auto* const spectrum = reinterpret_cast<Points<T>*>(data);
  const Workspace<T, Lanes> rest{work.data + 2 * parts_->work_size(), work.threads, 1};
  const int64_t span = parts_->part_length();
  const auto transform_part = [&](Points<T>* part) {
    return span == 1 ? part
                     : reinterpret_cast<Points<T>*>(
                           complex_->transform(reinterpret_cast<V*>(part), rest));
  };
  to_half_ ? parts_->cut(line, parts) : weigh(data);
  for (int64_t q = 0; q < parts_->count(); ++q) {
    Points<T>* const part = parts + q * span;
    if (to_half_) {
      parts_->scatter(q, transform_part(part), spectrum);
    } else {
      parts_->gather(q, spectrum, part);
      if (const auto* result = transform_part(part); result != part)
        std::copy_n(result, span, part);
    }
  }
  to_half_ ? weigh(data) : parts_->join(parts, scale_, line);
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
    // The half spectrum is padded with zeros and its interior doubled, because each missing point
    // would add as much to the real part as its mirror image does.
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

// Applies the HalfSpectrumFactors at an odd length, which has no Nyquist point. At an even length,
// the mixers apply them.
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
}

#define JAXOPS_COMPILE(T, Lanes)        \
  template class ComplexCore<T, Lanes>; \
  template class RealCore<T, Lanes>;
JAXOPS_FOR_EACH_BUFFER(JAXOPS_COMPILE)

}  // namespace jaxops::JAXOPS_ISA
