// The states at the boundaries of a filter's partitions, and the rest of the workspace that the
// passes share. `S` is the arrays' scalar type, real or complex.
#pragma once

#include "common/banded/numbers.h"
#include "common/filter/filter.h"
#include "common/math/double_double.h"

namespace jaxops::filtering {

// The join has twice the precision of the signal. A state that it computes is then as accurate as
// one that a single step has rounded.
JAXOPS_ARITHMETIC double widened(float x) { return x; }
JAXOPS_ARITHMETIC DoubleDouble widened(double x) { return {x, 0}; }
JAXOPS_ARITHMETIC float narrowed(double x) { return static_cast<float>(x); }
JAXOPS_ARITHMETIC double narrowed(const DoubleDouble& x) { return x.high; }

template <class R>
using WideReal = std::conditional_t<sizeof(R) == 4, double, DoubleDouble>;
template <class S>
using Wide = std::conditional_t<banded::kIsComplex<S>, Complex<WideReal<banded::RealOf<S>>>,
                                WideReal<banded::RealOf<S>>>;

template <class R>
JAXOPS_ARITHMETIC Complex<WideReal<R>> widened(const Complex<R>& z) {
  return {widened(z.re), widened(z.im)};
}
template <class R>
JAXOPS_ARITHMETIC auto narrowed(const Complex<R>& z) {
  return Complex<decltype(narrowed(z.re))>{narrowed(z.re), narrowed(z.im)};
}

// Returns 1 / x in the wide type, by one step of Newton's method.
template <class S>
JAXOPS_ARITHMETIC Wide<S> wide_reciprocal(banded::RealOf<S> x) {
  const Wide<S> one = widened(banded::from_real<S>(1)),
                guess = widened(banded::from_real<S>(1 / x));
  return guess + guess * (one - guess * widened(banded::from_real<S>(x)));
}

// A filter with its partitions and workspace.
template <class S>
struct Job : Filter {
  Partitions partitions;
  Wide<S>* work;
  LineStatus* statuses;  // The join writes one for each line.
  // A job for a remedy takes only the lines that have this status. Any other job takes all.
  LineStatus remedies = LineStatus::kAccurate;

  JAXOPS_HOST_DEVICE bool is_remedy() const { return remedies != LineStatus::kAccurate; }
  JAXOPS_HOST_DEVICE int64_t stride(const FilterArray& array) const {
    return array.is_shared ? 1 : inner;
  }
  JAXOPS_HOST_DEVICE S* start(const FilterArray& array, int64_t line) const {
    const int64_t offset = line / inner * array.length * inner + line % inner;
    return reinterpret_cast<S*>(array.data) + (array.is_shared ? 0 : offset);
  }

  // Returns where the join keeps the powers of a line's transition matrix.
  JAXOPS_HOST_DEVICE Wide<S>* powers(int64_t line) const { return work + line * work_per_line(); }
  // Returns the terms of a line's prefix sum, one for each partition in the order of the sweep.
  JAXOPS_HOST_DEVICE Wide<S>* terms(int64_t line, bool backwards) const {
    return powers(line) + powers_size() + (backwards && runs_forwards) * ends_size();
  }
  // Returns the best estimate so far of those partitions' final states.
  JAXOPS_HOST_DEVICE S* ends(int64_t line, bool backwards) const {
    S* const first = reinterpret_cast<S*>(terms(line, runs_backwards) + ends_size());
    return first + (backwards && runs_forwards) * ends_size();
  }
  // Returns where the gradient keeps the coefficients' cotangents, [coefficient][partition].
  JAXOPS_HOST_DEVICE S* partial_sums(int64_t line) const { return ends(line, true) + ends_size(); }

  JAXOPS_HOST_DEVICE int join_levels() const { return larger(ceil_log2(partitions.count), 1); }
  JAXOPS_HOST_DEVICE int64_t powers_size() const {
    return int64_t{join_levels() + 1} * state_size() * state_size();
  }

  int64_t work_bytes() const {
    return partitions.count ? lines * (work_per_line() * sizeof(Wide<S>) + sizeof(LineStatus)) : 0;
  }
  void place_work(char* memory) {
    if (partitions.count == 0) return;
    work = reinterpret_cast<Wide<S>*>(memory);
    statuses = reinterpret_cast<LineStatus*>(work + lines * work_per_line());
  }

  // Returns the job for the lines that have that status. For kAccurate, that is the job itself.
  Job remedy(LineStatus status) const {
    return {*this, status == LineStatus::kUnstable ? Partitions{} : partitions, work, statuses,
            status};
  }

 private:
  JAXOPS_HOST_DEVICE int64_t ends_size() const { return (partitions.count + 1) * state_size(); }
  JAXOPS_HOST_DEVICE int64_t work_per_line() const {
    const int64_t states = (1 + is_gradient()) * ends_size();
    const int64_t sums = is_gradient() * (partitions.count + 1) * coefficient_count();
    return powers_size() + states + ceil_div(states + sums, 2);
  }
};

}  // namespace jaxops::filtering
