#include "cpu/kernels/cores/mixed_radix/column_fft.h"

#include <cmath>

#include "common/math/radices.h"
#include "cpu/kernels/cores/mixed_radix/roots.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

struct Factors {
  double cost = HUGE_VAL;
  // The radices ascend, because the last stage has no twiddles to hold in registers.
  std::vector<int> radices;
};

double stage_cost(int radix) {
  if (radix > kMaxRadix) return 1 + cpu_tuning::kCostPerMatrixLeg * radix;
  const int spilled = larger(2 * radix - kVectorRegisters, 0);
  return 1 + cpu_tuning::kCostPerSpilledVector * spilled + cpu_tuning::kCostPerButterfly / radix;
}

// Returns the cheapest factorisation of `length` into radices of at most `largest`.
Factors factor_smooth(int64_t length, int largest = kMaxRadix) {
  if (length == 1) return {0, {}};
  Factors best;
  for (int radix = largest; radix > 1; --radix) {
    if (!is_radix(radix) || length % radix != 0) continue;
    Factors factors = factor_smooth(length / radix, radix);
    factors.cost += stage_cost(radix);
    factors.radices.push_back(radix);
    if (factors.cost < best.cost) best = std::move(factors);
  }
  return best;
}

// Factors `length` into the radices of its stages. Each prime above 13 takes a stage of its own.
Factors factor(int64_t length) {
  int64_t rest = length;
  std::vector<int> primes;
  for (int divisor = 2; rest > 1; ++divisor) {
    for (; rest % divisor == 0; rest /= divisor) {
      if (divisor > kMaxRadix) primes.push_back(divisor), length /= divisor;
    }
  }
  Factors factors = factor_smooth(length);
  for (int prime : primes) factors.cost += stage_cost(prime), factors.radices.push_back(prime);
  return factors;
}

}  // namespace

int64_t part_without_stages(int64_t length) {
  if (has_radices(length)) return 1;
  for (int factor = 2; factor <= cpu_tuning::kMaxStagePrime && factor * factor <= length;
       ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length <= cpu_tuning::kMaxStagePrime ? 1 : length;
}

template <class T>
double ColumnFft<T>::cost(int64_t length) {
  return factor(length).cost;
}

template <class T>
ColumnFft<T>::ColumnFft(int64_t length) : length_(length), positions_{0} {
  const Roots<T> roots(length);
  int64_t parts = 1;
  for (int radix : length == 1 ? std::vector{1} : factor(length).radices) {
    Stage& stage =
        stages_.emplace_back(Stage{radix, length / parts / radix, stage_kernels<T>(radix), {}, {}});
    for (int64_t t = 0; t < stage.span; ++t) {
      for (int q = 1; q < radix; ++q) stage.twiddles.push_back(roots(q * t * parts));
    }
    if (radix > kMaxRadix) stage.roots = half_matrix_of_roots<T>(radix);
    parts *= radix;
  }
  for (size_t i = 0; i + 1 < stages_.size(); ++i) {
    std::vector<int32_t> finer;
    for (int32_t position : positions_) {
      for (int q = 0; q < stages_[i].radix; ++q) finer.push_back(position + q * positions_.size());
    }
    positions_ = std::move(finer);
  }
}

template <class T>
int64_t ColumnFft<T>::footprint() const {
  int64_t points = 0;
  for (const Stage& stage : stages_) points += stage.twiddles.size() + stage.roots.size();
  return points * sizeof(Complex<T>) + positions_.size() * sizeof(int32_t);
}

template <class T>
void ColumnFft<T>::run(const Columns<const T>& source, const Columns<T>& target, int64_t lines,
                       bool inverse, T scale, Points<T>* work) const {
  constexpr int64_t kVector = 2 * kLanes<T>;
  const bool to_packed_rows = target.layout == kInPackedRows;
  const int64_t width =
      to_packed_rows ? ceil_div(lines, kNarrowLanes<T>) : ceil_div(lines, kLanes<T>);
  const int64_t last_vector = 2 * (lines - (to_packed_rows ? kNarrowLanes<T> : kLanes<T>));
  const int64_t point = width * kVector;
  const Stage &first = stages_.front(), &last = stages_.back();
  const int64_t butterflies = positions_.size();
  const int64_t step = inverse ? -target.stride : target.stride;
  const StageSide<const T> in{source.data, first.span * source.stride, source.stride, last_vector,
                              source.ahead};
  LastStage<T> finish{in,
                      {target.data + (inverse ? length_ * target.stride : 0), butterflies * step,
                       step, last_vector, target.ahead, target.pitch},
                      target.data,
                      width,
                      1,
                      positions_.data(),
                      scale,
                      last.matrix()};
  if (&first == &last) {
    if (source.data != target.data || lines % kLanes<T> == 0) {
      return last.kernels.last[source.layout][target.layout](finish);
    }
    // In place, a single stage would overwrite lines that the last, overlapping vector has yet to
    // read. So that vector is copied to the workspace first.
    for (int64_t i = 0; i < length_; ++i)
      work[i] = load_points<true>(source.data + i * source.stride + last_vector);
    finish.width = width - 1;
    last.kernels.last[kInterleaved][kInterleaved](finish);
    finish.in = {reinterpret_cast<T*>(work), kVector, kVector, 0};
    finish.out.data += last_vector, finish.origin += last_vector, finish.width = 1;
    return last.kernels.last[kPlanar][kInterleaved](finish);
  }

  // Large sub-transforms go through the remaining stages one after another. A gap of one vector
  // between them keeps them out of each other's cache sets.
  const int64_t part_bytes = first.span * point * sizeof(T);
  const bool takes_turns = part_bytes >= cpu_tuning::kMinSeparatePartBytes;
  const int64_t pitch = first.span * point + (takes_turns ? kVector : 0);
  T* part = reinterpret_cast<T*>(work);
  first.kernels.twiddled[source.layout](
      {in, part, pitch, width, first.span, 1, first.twiddles.data(), first.matrix()});

  finish.in.leg = point;
  finish.count = takes_turns ? butterflies / first.radix : butterflies;
  for (int turn = 0; turn < (takes_turns ? first.radix : 1); ++turn, part += pitch) {
    int64_t groups = takes_turns ? 1 : first.radix;
    for (const Stage* stage = &first + 1; stage < &last; groups *= stage++->radix) {
      const int64_t leg = stage->span * point;
      stage->kernels.twiddled[kPlanar]({{part, leg, point, 0},
                                        part,
                                        leg,
                                        width,
                                        stage->span,
                                        groups,
                                        stage->twiddles.data(),
                                        stage->matrix()});
    }
    finish.in.data = part;
    last.kernels.last[kPlanar][target.layout](finish);
    finish.positions += finish.count;
  }
}

template class ColumnFft<float>;
template class ColumnFft<double>;

}  // namespace jaxops::JAXOPS_ISA
