// Rader's method for a prime length p, with one line in each lane. The powers of a generator g run
// through 1 to p - 1, and in that order the transform is a circular convolution of length p - 1:
//
//   X[g^-q] = x[0] + sum over m of x[g^m] w^(g^(m - q))
//
// Unlike Bluestein's convolution, this one needs no padding, so it is about half the work if p - 1
// has only small prime factors.
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"

namespace jaxops::JAXOPS_ISA {

// Whether `length` is a prime for which Rader's method is faster than Bluestein's.
bool suits_rader(int64_t length);

template <class T>
class RaderFft {
 public:
  explicit RaderFft(int64_t length);

  int64_t footprint() const;
  int64_t work_size() const { return stages_.length() + stages_.work_size(); }  // Counts Points.

  void run(Points<T>* points, bool inverse, T scale, Points<T>* work) const;

 private:
  ColumnFft<T> stages_;
  std::vector<int32_t> powers_;
  std::vector<Complex<T>> filter_;
};

}  // namespace jaxops::JAXOPS_ISA
