// Real transforms of odd length, at little more than half the cost of complex ones. A butterfly of
// odd radix r cuts the line into r complex parts, and part q holds the spectrum's points q, q + r,
// q + 2r and so on. Part r - q mirrors part q, so only the first (r + 1) / 2 are made.
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/points.h"

namespace jaxops::JAXOPS_ISA {

// Returns the radix of the first butterfly for a line of odd length, or 0 if no factor is small
// enough.
int64_t odd_real_radix(int64_t length);

// The steps before and after the parts' complex transforms, with one line in each lane. Part q
// starts at parts[q * part_length()].
template <class T>
class OddRealParts {
 public:
  explicit OddRealParts(int64_t length);

  int64_t count() const { return half_ + 1; }
  int64_t part_length() const { return span_; }
  // Returns the workspace, in Points: the parts, followed by the values of one butterfly.
  int64_t work_size() const { return count() * span_ + half_; }
  int64_t footprint() const { return (roots_.size() + twiddles_.size()) * sizeof(Complex<T>); }

  void cut(const Vector<T>* line, Points<T>* parts) const;
  void scatter(int64_t q, const Points<T>* part, Points<T>* half_spectrum) const;

  void gather(int64_t q, const Points<T>* half_spectrum, Points<T>* part) const;
  void join(Points<T>* parts, T scale, Vector<T>* line) const;

 private:
  template <int Block = 4, class Emit>
  void multiply_by_roots(const Points<T>* values, Emit&& emit) const;

  int64_t radix_, half_, span_;
  // The butterfly's roots of unity, as a square matrix of side half_.
  std::vector<Complex<T>> roots_;
  std::vector<Complex<T>> twiddles_;  // Indexed by the point within a part, and then by the part.
};

}  // namespace jaxops::JAXOPS_ISA
