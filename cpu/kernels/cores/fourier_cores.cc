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
  const bool has_factors = Lanes > 1 && method != Method::kStages;
  const int64_t convolved = has_factors ? part_without_stages(length) : length;
  if (convolved < length) {
    cover("layouts: by prime factors");
    factors_ = cached_plan<PrimeFactorFft<T>>(length);
  }
  if (method == Method::kChirp) {
    cover("fft: complex by chirp");
    chirp_ = cached_plan<ChirpFft<T, Lanes == 1>>(convolved);
  } else if (method == Method::kRader) {
    cover("layouts: by Rader's method");
    rader_ = cached_plan<RaderFft<T>>(convolved);
  } else if constexpr (Lanes == 1) {
    stages_ = cached_plan<RowFft<T>>(length, inverse);
  } else {
    stages_ = cached_plan<ColumnFft<T>>(length);
  }
}

template <class T, int Lanes>
CoreNeeds ComplexCore<T, Lanes>::needs() const {
  const int64_t own = chirp_   ? chirp_->work_size()
                      : rader_ ? rader_->work_size()
                               : stages_->work_size();
  const int64_t work_size = room_for_points<T, Lanes>(factors_ ? factors_->work_size(own) : own);
  const int64_t transforms = transforms_per(stages_  ? Method::kStages
                                            : rader_ ? Method::kRader
                                                     : Method::kChirp);
  return {2 * length_, work_size, transforms * length_ > cpu_tuning::kMinThreadedLength,
          transforms};
}

template <class T, int Lanes>
void ComplexCore<T, Lanes>::transform(V* data, const Workspace<T, Lanes>& work) const {
  T* const reals = reinterpret_cast<T*>(data);
  auto* const points = reinterpret_cast<Points<T>*>(data);
  const auto convolve = [&](Points<T>* line, T scale, Points<T>* memory) {
    if (rader_) return rader_->run(line, inverse_, scale, memory);
    chirp_->run(reinterpret_cast<T*>(line), inverse_, scale, {memory, work.threads, work.workers});
  };
  if (factors_) {
    factors_->run(points, inverse_, scale_, aligned_points(work),
                  [&](Points<T>* row, Points<T>* memory) { convolve(row, 1, memory); });
  } else if (!stages_) {
    convolve(points, scale_, aligned_points(work));
  } else if constexpr (Lanes == 1) {
    stages_->run(reals, reals, scale_, resources_of(work));
  } else {
    stages_->run(points, inverse_, scale_, aligned_points(work));
  }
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
void RealCore<T, Lanes>::transform(V* data, const Workspace<T, Lanes>& work) const {
  if (length_ % 2 == 0) return in_pairs(data, work);
  return parts_ ? in_parts(data, work) : as_complex(data, work);
}

template <class T, int Lanes>
void RealCore<T, Lanes>::in_pairs(V* data, const Workspace<T, Lanes>& work) const {
  if (to_half_) complex_->transform(data, work);
  if constexpr (Lanes == 1) {
    mixer_->run(data, data, factors_, resources_of(work));
  } else {
    mixer_->run(reinterpret_cast<Points<T>*>(data), factors_);
  }
  if (!to_half_) complex_->transform(data, work);
}

template <class T, int Lanes>
void RealCore<T, Lanes>::in_parts(V* data, const Workspace<T, Lanes>& work) const {
  auto* const parts = reinterpret_cast<Points<T>*>(work.data);
  auto* const line = reinterpret_cast<Vector<T>*>(data);
  auto* const spectrum = reinterpret_cast<Points<T>*>(data);
  const Workspace<T, Lanes> rest{work.data + 2 * parts_->work_size(), work.threads, 1};
  const int64_t span = parts_->part_length();
  to_half_ ? parts_->cut(line, parts) : weigh(data);
  for (int64_t q = 0; q < parts_->count(); ++q) {
    Points<T>* const part = parts + q * span;
    if (!to_half_) parts_->gather(q, spectrum, part);
    if (span > 1) complex_->transform(reinterpret_cast<V*>(part), rest);
    if (to_half_) parts_->scatter(q, part, spectrum);
  }
  to_half_ ? weigh(data) : parts_->join(parts, scale_, line);
}

template <class T, int Lanes>
void RealCore<T, Lanes>::as_complex(V* data, const Workspace<T, Lanes>& work) const {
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
