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

// A filter with its partitions and workspace.
template <class S>
struct Job : Filter {
  Partitions partitions;
  Wide<S>* work;
  // For each line, whether its filter grows too much to be cut. The join writes these flags, and a
  // job of whole lines that has them skips the lines without one.
  int* grows;

  JAXOPS_HOST_DEVICE int64_t stride(const FilterArray& array) const {
    return array.is_shared ? 1 : inner;
  }
  JAXOPS_HOST_DEVICE S* start(const FilterArray& array, int64_t line) const {
    const int64_t offset = line / inner * array.length * inner + line % inner;
    return reinterpret_cast<S*>(array.data) + (array.is_shared ? 0 : offset);
  }

  // Returns where a line's final states are, one for each partition in the order of the sweep.
  JAXOPS_HOST_DEVICE Wide<S>* ends(int64_t line, bool backwards) const {
    return work + line * work_per_line() + (backwards && runs_forwards ? ends_size() : 0);
  }
  // Returns where the join keeps the powers of a line's transition matrix.
  JAXOPS_HOST_DEVICE Wide<S>* powers(int64_t line) const {
    return ends(line, runs_backwards) + ends_size();
  }
  // Returns where the gradient keeps the coefficients' cotangents, [coefficient][partition].
  JAXOPS_HOST_DEVICE S* partial_sums(int64_t line) const {
    return reinterpret_cast<S*>(powers(line) + powers_size());
  }

  JAXOPS_HOST_DEVICE int join_levels() const { return larger(ceil_log2(partitions.count), 1); }
  int64_t work_bytes() const {
    return partitions.count ? lines * (work_per_line() * sizeof(Wide<S>) + sizeof(int)) : 0;
  }
  void place_work(char* memory) {
    if (partitions.count == 0) return;
    work = reinterpret_cast<Wide<S>*>(memory);
    grows = reinterpret_cast<int*>(work + lines * work_per_line());
  }

  // Returns the job that filters the lines again which should not have been cut.
  Job repair() const { return {*this, {}, nullptr, grows}; }

 private:
  JAXOPS_HOST_DEVICE int64_t ends_size() const { return (partitions.count + 1) * state_size(); }
  JAXOPS_HOST_DEVICE int64_t powers_size() const {
    return int64_t{join_levels() + 1} * state_size() * state_size();
  }
  JAXOPS_HOST_DEVICE int64_t work_per_line() const {
    const int64_t sums = ceil_div((partitions.count + 1) * coefficient_count(), 2);
    return ends_size() + powers_size() + (is_gradient() ? ends_size() + sums : 0);
  }
};

}  // namespace jaxops::filtering
