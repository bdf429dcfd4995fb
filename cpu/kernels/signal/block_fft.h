// The transforms inside a convolution, on one block in each lane.
//
// A real block x of 2n points is twisted into n complex ones, (x[j] - i x[j + n]) exp(-2 pi i j /
// 4n). Convolving twisted blocks convolves the real ones, except that whatever wraps around the
// block's end changes sign, and overlap-save discards that anyway.
#pragma once

#include <vector>

#include "cpu/kernels/cores/mixed_radix/column_fft.h"
#include "cpu/kernels/cores/mixed_radix/roots.h"

namespace jaxops::JAXOPS_ISA {

template <class T, bool IsReal>
class BlockFft {
 public:
  // `size` is the number of real or complex elements in a block.
  explicit BlockFft(int64_t size) : fft_(IsReal ? size / 2 : size) {
    const Roots<T> roots(4 * length());
    for (int64_t j = 0; IsReal && j < length(); ++j) twist_.push_back(roots(j));
  }

  int64_t length() const { return fft_.length(); }
  int64_t footprint() const { return 2 * fft_.footprint(); }
  // Returns the Points to allocate for a block and for its spectrum, since each serves as workspace
  // for the other.
  int64_t room() const { return fft_.work_size(); }

  // Transforms a block to its spectrum. Both forward() and inverse() destroy their input.
  void forward(Vector<T>* block, Points<T>* spectrum) const {
    const int64_t n = length();
    const Complex<T>* const twist = twist_.data();
    for (int64_t j = 0; j < n; ++j) {
      spectrum[j] = IsReal ? Points<T>{block[j], -block[j + n]} * twist[j]
                           : Points<T>{block[2 * j], block[2 * j + 1]};
    }
    fft_.run(spectrum, false, 1, reinterpret_cast<Points<T>*>(block));
  }

  // Transforms a spectrum back to its block, without dividing by length().
  void inverse(Points<T>* spectrum, Vector<T>* block) const {
    fft_.run(spectrum, true, 1, reinterpret_cast<Points<T>*>(block));
    const int64_t n = length();
    const Complex<T>* const twist = twist_.data();
    for (int64_t j = 0; j < n; ++j) {
      const Points<T> point = IsReal ? spectrum[j].conj() * twist[j] : spectrum[j];
      block[IsReal ? j : 2 * j] = point.re;
      block[IsReal ? j + n : 2 * j + 1] = point.im;
    }
  }

 private:
  ColumnFft<T> fft_;
  std::vector<Complex<T>> twist_;
};

}  // namespace jaxops::JAXOPS_ISA
