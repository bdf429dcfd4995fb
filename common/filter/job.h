// A filter with its partitions, and with the workspace that its passes share.
#pragma once

#include "common/filter/filter.h"
#include "common/filter/wide.h"

namespace jaxops::filtering {

// `S` is the arrays' scalar type, real or complex.
template <class S>
struct Job : Filter {
  Partitions partitions;
  Wide<S>* work = nullptr;
  bool* is_unstable = nullptr;  // The join marks the lines whose states it cannot find.
  bool takes_only_unstable = false;

  JAXOPS_HOST_DEVICE int64_t stride(const FilterArray& array) const {
    return array.is_shared ? 1 : inner;
  }
  JAXOPS_HOST_DEVICE S* start(const FilterArray& array, int64_t line) const {
    const int64_t offset = line / inner * array.length * inner + line % inner;
    return reinterpret_cast<S*>(array.data) + (array.is_shared ? 0 : offset);
  }

  // Returns where the join keeps the powers of a line's transition matrix.
  JAXOPS_HOST_DEVICE Wide<S>* powers(int64_t line) const { return work + line * work_per_line(); }
  // Returns the final states of a line's partitions, in the order of the sweep. The first pass
  // writes those from a start of zero, and the join replaces them with the true ones.
  JAXOPS_HOST_DEVICE Wide<S>* ends(int64_t line, bool backwards) const {
    return powers(line) + powers_size() + (backwards && runs_forwards) * ends_size();
  }
  // Returns where the gradient keeps the coefficients' cotangents, [coefficient][partition].
  JAXOPS_HOST_DEVICE S* partial_sums(int64_t line) const {
    return reinterpret_cast<S*>(ends(line, true) + ends_size());
  }

  JAXOPS_HOST_DEVICE int join_levels() const { return larger(ceil_log2(partitions.count), 1); }
  JAXOPS_HOST_DEVICE int64_t powers_size() const {
    return int64_t{join_levels() + 1} * state_size() * state_size();
  }

  int64_t work_bytes() const {
    return partitions.count ? lines * (work_per_line() * sizeof(Wide<S>) + sizeof(bool)) : 0;
  }
  void place_work(char* memory) {
    if (partitions.count == 0) return;
    work = reinterpret_cast<Wide<S>*>(memory);
    is_unstable = reinterpret_cast<bool*>(work + lines * work_per_line());
  }

  // Returns the job that filters the unstable lines again, whole.
  Job for_unstable_lines() const { return {*this, {}, work, is_unstable, true}; }

 private:
  JAXOPS_HOST_DEVICE int64_t ends_size() const { return (partitions.count + 1) * state_size(); }
  JAXOPS_HOST_DEVICE int64_t work_per_line() const {
    const int64_t sums = is_gradient() * (partitions.count + 1) * coefficient_count();
    return powers_size() + (1 + is_gradient()) * ends_size() + ceil_div(sums, 2);
  }
};

}  // namespace jaxops::filtering
